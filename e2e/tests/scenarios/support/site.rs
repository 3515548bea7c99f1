//! A cluster with an operator: how a scenario begins.

use std::{ops::Deref, time::Duration};

use holdfast_e2e::{Cluster, Installation, Operator, OperatorBuilder, Sample};

use super::pod_log::PodLog;

/// Longer than any test.
pub const FOR_EVER: Duration = Duration::from_secs(3600);
/// The node grace of a scenario that stops a node.
pub const SHORT_GRACE: Duration = Duration::from_secs(8);

/// It dereferences to its Installation `sample`, and that to the cluster.
pub struct Site {
    pub operator: Operator,
    pub pods: PodLog,
    sample: Installation<Cluster>,
}

impl Deref for Site {
    type Target = Installation<Cluster>;

    fn deref(&self) -> &Self::Target {
        &self.sample
    }
}

impl Site {
    /// Two simulated nodes, and an operator with the default settings.
    pub async fn start() -> Self {
        Self::with_nodes(2).await
    }

    pub async fn with_nodes(nodes: usize) -> Self {
        Self::on(Cluster::builder().nodes(nodes).start().await).await
    }

    pub async fn on(cluster: Cluster) -> Self {
        Self::new(cluster, |operator| operator).await
    }

    /// Like [`Site::start`], with other settings for the operator.
    pub async fn start_with(settings: impl FnOnce(OperatorBuilder) -> OperatorBuilder) -> Self {
        Self::new(Cluster::start().await, settings).await
    }

    /// Simulated nodes on which `release` is Ready, under an operator that can be restarted.
    pub async fn running(nodes: usize, release: &Sample) -> Self {
        Self::installed(Cluster::builder().nodes(nodes).start().await, release).await
    }

    /// Like [`Site::running`], where a node that is stopped is soon declared down.
    pub async fn with_mortal_nodes(nodes: usize, release: &Sample) -> Self {
        let cluster = Cluster::builder().nodes(nodes).node_grace(SHORT_GRACE);
        Self::installed(cluster.start().await, release).await
    }

    /// Like [`Site::running`] on real kubelets, or `None` if the test is skipped.
    pub async fn real(nodes: usize, release: &Sample) -> Option<Self> {
        Some(Self::installed(Cluster::start_real(nodes).await?, release).await)
    }

    async fn installed(cluster: Cluster, release: &Sample) -> Self {
        let site = Self::new(cluster, replaceable).await;
        site.roll_out(release).await;
        site
    }

    async fn new(
        cluster: Cluster,
        settings: impl FnOnce(OperatorBuilder) -> OperatorBuilder,
    ) -> Self {
        let operator = settings(cluster.operator()).start().await;
        let pods = PodLog::start(&cluster).await;
        Self {
            operator,
            pods,
            sample: Installation::new(cluster, "sample"),
        }
    }

    /// Another replica, which stands by while the first one leads.
    pub async fn standby(&self) -> Operator {
        replaceable(self.operator()).start().await
    }

    /// Kills the operator, starts another, and waits until that has taken the Installation over.
    pub async fn restart_operator(&mut self) {
        self.operator.kill();
        let term = self.status().await["term"].clone();
        self.operator = self.standby().await;
        self.wait_status("to be taken over", |status| status["term"] != term)
            .await;
    }
}

/// Behind a fault proxy, and with a Lease that a successor soon outwaits.
fn replaceable(operator: OperatorBuilder) -> OperatorBuilder {
    operator.lease_duration("5s").proxied()
}
