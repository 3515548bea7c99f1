//! The cluster of one test: how it is started, restarted and, after a failure, described.

mod audit;
mod commands;
mod deploy;
mod installation;
mod objects;
mod operator;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use kube::Client;
use serde_json::Value;
use tokio::sync::OnceCell;

use self::objects::Kinds;
pub use self::{
    audit::{AuditEvent, Mark},
    installation::{Installation, Manifests, inline, installation, with_spec},
    operator::{OPERATOR_NAMESPACE, Operator, OperatorBuilder},
};
use crate::{
    Port, Proxy, RealNodes, SimulatedNodes, condition,
    control_plane::{ControlPlane, RateLimits},
    eventually, pki,
    process::{Sandbox, read_log, tail},
    programs, real, skip,
};

/// A control plane and its nodes, named `node-1`, `node-2` and so on. All of it goes when this is dropped.
pub struct Cluster {
    nodes: Nodes,
    control_plane: ControlPlane,
    kinds: Kinds,
    crd_installed: OnceCell<()>,
    operators_started: AtomicUsize,
    sandbox: Arc<Sandbox>,
}

enum Nodes {
    Simulated(SimulatedNodes),
    Real(RealNodes),
}

/// The settings of a [`Cluster`].
#[must_use]
pub struct ClusterBuilder {
    nodes: usize,
    node_grace: Duration,
    rate_limits: RateLimits,
    cni: bool,
    webhooks: bool,
}

impl ClusterBuilder {
    pub fn nodes(mut self, count: usize) -> Self {
        self.nodes = count;
        self
    }

    /// How long a silent node stays Ready. By default longer than any test, so that a busy machine
    /// makes no node look dead. A test that calls [`Cluster::stop_node`] needs a few seconds.
    pub fn node_grace(mut self, grace: Duration) -> Self {
        self.node_grace = grace;
        self
    }

    /// By default they are lifted, so that a test does not wait on them.
    pub fn rate_limits(mut self, limits: RateLimits) -> Self {
        self.rate_limits = limits;
        self
    }

    /// Real nodes start with no CNI configuration, and so NotReady.
    pub fn without_cni(mut self) -> Self {
        self.cni = false;
        self
    }

    /// The apiserver calls no admission webhook, as a simulated pod could not answer.
    pub fn without_webhooks(mut self) -> Self {
        self.webhooks = false;
        self
    }

    /// Starts it with simulated nodes.
    pub async fn start(self) -> Cluster {
        let sandbox = Arc::new(Sandbox::new());
        let control_plane = ControlPlane::start(
            sandbox.clone(),
            self.node_grace,
            self.rate_limits,
            self.webhooks,
        )
        .await;
        let kubelet = control_plane.kubeconfig_for("simulated-kubelet", Some("system:masters"));
        let nodes =
            SimulatedNodes::start(pki::client(&kubelet).await, self.nodes, self.node_grace).await;
        self.finish(sandbox, control_plane, Nodes::Simulated(nodes))
            .await
    }

    /// Starts it with real kubelets, or skips the test on a machine that cannot run them.
    pub async fn start_real(self) -> Option<Cluster> {
        if let Err(why) = real::check_machine() {
            return skip(&why);
        }
        let sandbox = Arc::new(Sandbox::new());
        let control_plane = ControlPlane::start(
            sandbox.clone(),
            self.node_grace,
            self.rate_limits,
            self.webhooks,
        )
        .await;
        let nodes = RealNodes::start(sandbox.clone(), &control_plane, self.nodes, self.cni).await;
        Some(
            self.finish(sandbox, control_plane, Nodes::Real(nodes))
                .await,
        )
    }

    async fn finish(
        self,
        sandbox: Arc<Sandbox>,
        control_plane: ControlPlane,
        nodes: Nodes,
    ) -> Cluster {
        let cluster = Cluster {
            nodes,
            control_plane,
            kinds: Kinds::default(),
            crd_installed: OnceCell::new(),
            operators_started: AtomicUsize::new(0),
            sandbox,
        };
        eventually(
            "the controllers to start and the nodes to take pods",
            async || {
                cluster.control_plane.assert_running();
                cluster
                    .try_get("ServiceAccount", "default/default")
                    .await
                    .ok_or("no default account")?;
                let nodes = cluster.list("Node", "").await;
                let usable = nodes
                    .iter()
                    .filter(|node| !self.cni || takes_pods(node))
                    .count();
                if usable == self.nodes {
                    Ok(())
                } else {
                    Err(format!("{usable} usable nodes"))
                }
            },
        )
        .await;
        cluster
    }
}

fn takes_pods(node: &Value) -> bool {
    condition(node, "Ready")["status"] == "True" && node["spec"]["taints"][0].is_null()
}

impl Cluster {
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder {
            nodes: 2,
            node_grace: Duration::from_secs(3600),
            rate_limits: RateLimits::Lifted,
            cni: true,
            webhooks: true,
        }
    }

    /// A cluster of two simulated nodes.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// A cluster of real kubelets, or `None` if the test is skipped.
    pub async fn start_real(nodes: usize) -> Option<Self> {
        Self::builder().nodes(nodes).start_real().await
    }

    pub fn simulated(&self) -> &SimulatedNodes {
        match &self.nodes {
            Nodes::Simulated(nodes) => nodes,
            Nodes::Real(_) => panic!("this cluster has real nodes"),
        }
    }

    pub fn real(&self) -> &RealNodes {
        match &self.nodes {
            Nodes::Real(nodes) => nodes,
            Nodes::Simulated(_) => panic!("this cluster has simulated nodes"),
        }
    }

    /// A client for the user `admin`.
    pub fn client(&self) -> Client {
        self.control_plane.client.clone()
    }

    /// The kubeconfig of the user `admin`.
    pub fn kubeconfig(&self) -> &Path {
        &self.control_plane.kubeconfig
    }

    /// A kubeconfig for a user with no rights until a binding names it.
    pub fn kubeconfig_for(&self, user: &str) -> PathBuf {
        self.write_file(
            &format!("users/{user}"),
            self.control_plane.kubeconfig_for(user, None),
        )
    }

    /// A fault proxy that forwards as `user`.
    pub async fn proxy(&self, user: &str) -> Proxy {
        Proxy::start(pki::client(&self.control_plane.kubeconfig_for(user, None)).await).await
    }

    /// A folder that goes with the cluster.
    pub fn dir(&self) -> &Path {
        &self.sandbox.dir
    }

    /// Writes a file under [`Cluster::dir`], with its folders.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.sandbox.write(name, content)
    }

    /// Kills the apiserver, and the controller-manager and scheduler with it.
    pub fn stop_apiserver(&self) {
        self.control_plane.stop_apiserver();
    }

    pub async fn start_apiserver(&self) {
        self.control_plane.start_apiserver().await;
    }

    pub async fn restart_apiserver(&self) {
        self.stop_apiserver();
        self.start_apiserver().await;
    }

    /// Drops etcd's history. The apiserver's watch cache keeps its own until it restarts.
    pub async fn compact(&self) {
        self.control_plane.etcd.compact().await;
    }

    pub async fn save_etcd(&self) {
        self.control_plane.etcd.save_snapshot().await;
    }

    /// Takes the cluster back to that snapshot, with its resourceVersions.
    pub async fn restore_etcd(&self) {
        self.stop_apiserver();
        self.control_plane.etcd.restore_snapshot().await;
        self.start_apiserver().await;
    }

    pub fn apiserver_port(&self) -> &Port {
        &self.control_plane.port
    }

    /// Silences a node's kubelet, and waits until the node is no longer Ready. Its pods stay.
    pub async fn stop_node(&self, name: &str) {
        match &self.nodes {
            Nodes::Simulated(nodes) => nodes.stop(name),
            Nodes::Real(nodes) => nodes.stop_kubelet(name).await,
        }
        self.wait_for("Node", name, "to be down", |node| {
            condition(node, "Ready")["status"] == "Unknown" && !node["spec"]["taints"][0].is_null()
        })
        .await;
    }

    /// Undoes [`Cluster::stop_node`], and waits until the node is Ready.
    pub async fn resume_node(&self, name: &str) {
        match &self.nodes {
            Nodes::Simulated(nodes) => nodes.resume(name).await,
            Nodes::Real(nodes) => nodes.resume_kubelet(name).await,
        }
        self.wait_for("Node", name, "to be Ready", |node| {
            condition(node, "Ready")["status"] == "True"
        })
        .await;
    }

    pub async fn label_node(&self, name: &str, key: &str, value: &str) {
        self.patch(
            "Node",
            name,
            serde_json::json!({"metadata": {"labels": {key: value}}}),
        )
        .await;
    }

    fn print_diagnosis(&self) {
        let files = fs::read_dir(self.dir()).into_iter().flatten().flatten();
        let mut names: Vec<_> = files
            .filter_map(|file| file.file_name().into_string().ok())
            .collect();
        names.sort();
        for name in names.iter().filter(|name| name.starts_with("operator-")) {
            eprintln!(
                "--- {name}\n{}",
                tail(&read_log(&self.dir().join(name)), 40)
            );
        }

        // This runs in `drop`, where the asynchronous client cannot.
        let Ok(kubectl) = programs::fetch("kubectl") else {
            return;
        };
        let statuses =
            r#"--output=jsonpath={range .items[*]}{.metadata.name}: {.status}{"\n"}{end}"#;
        for (kind, format) in [("installations", statuses), ("pods", "--output=wide")] {
            let mut command = self.sandbox.command(&kubectl);
            command
                .env("KUBECONFIG", self.kubeconfig())
                .env("HOME", self.dir());
            command.args([
                "get",
                kind,
                format,
                "--all-namespaces",
                "--request-timeout=5s",
            ]);
            if let Ok(output) = command.output() {
                eprintln!(
                    "--- {kind}\n{}",
                    tail(&String::from_utf8_lossy(&output.stdout), 40)
                );
            }
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_diagnosis();
        }
    }
}
