//! What goes wrong, and what came of it by the audit log and the pods.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use holdfast_e2e::{AuditEvent, Cluster, Sample};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{NODES, installer::Installer};

const DAEMON_SET: &str = "sample/sample-node";
/// How long the pods are watched after a tool has finished.
const AFTERMATH: Duration = Duration::from_secs(30);
/// How long the neighbours have been running when a release comes.
const STEADY: Duration = Duration::from_secs(35);
const RACES: usize = 5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Accident {
    Rename,
    CrashingRelease,
    CrashingReleaseWithWait,
    NeverRegisters,
    BreaksNeighbours,
    BreaksPodNetwork,
    DeletedAccount,
    Killed,
    ConcurrentInstalls,
}

/// The Namespace is the cluster's, as Helm and kubectl keep their records there.
pub fn first() -> Sample {
    Sample::version("v1").without("Namespace", "sample")
}

impl Accident {
    pub fn title(self) -> &'static str {
        match self {
            Self::Rename => "A release renames the account and ConfigMap, and swaps a right",
            Self::CrashingRelease => "A release whose DaemonSet crashes after 3 s",
            Self::CrashingReleaseWithWait => {
                "The same, with `minReadySeconds: 10` added to its manifest"
            }
            Self::NeverRegisters => {
                "A node plugin that is Ready, and never registers with the kubelet"
            }
            Self::BreaksNeighbours => {
                "A node agent that is Ready, and cuts off the node's other pods"
            }
            Self::BreaksPodNetwork => {
                "A node agent that is Ready, and under which new pods get no network"
            }
            Self::DeletedAccount => "The DaemonSet's account is deleted, and the tool is run again",
            Self::Killed => "`kill -9` in mid-upgrade, and the tool is run again",
            Self::ConcurrentInstalls => "Three first installs at once, five times",
        }
    }

    pub async fn befall(self, installer: &mut Installer<'_>) -> String {
        if let Self::ConcurrentInstalls = self {
            return concurrent_installs(installer).await;
        }
        let good = match self {
            Self::BreaksNeighbours | Self::BreaksPodNetwork => first().keeping_the_network(),
            _ => first(),
        };
        let installed = installer.deploy(&installer.release(&good)).await;
        installed.expect("every tool can install the sample");
        installer
            .cluster
            .wait_pods_ready(Sample::PODS, NODES + 1)
            .await;
        match self {
            Self::Rename => rename(installer).await,
            Self::CrashingRelease => crashing_release(installer, 0).await,
            Self::CrashingReleaseWithWait => crashing_release(installer, 10).await,
            Self::NeverRegisters => bad_release(installer, first().never_registering()).await,
            Self::BreaksNeighbours => {
                among_neighbours(installer, first().breaking_its_neighbours()).await
            }
            Self::BreaksPodNetwork => {
                among_neighbours(installer, first().breaking_the_pod_network()).await
            }
            Self::DeletedAccount => deleted_account(installer).await,
            _ => killed(installer).await,
        }
    }
}

async fn rename(installer: &Installer<'_>) -> String {
    let renamed = (first().node_version("v2").rename_account("sample-agent"))
        .rename_config("sample-settings")
        .swap_permission("services");
    let mark = installer.cluster.mark().await;
    let outcome = installer.deploy(&installer.release(&renamed)).await;
    sleep(AFTERMATH).await;
    let audit = installer.cluster.audit_since(mark).await;
    let refused = audit.iter().filter(|it| is_refused_pod(it)).count();
    format!("{refused} requests of pods refused; {}", said(outcome))
}

fn is_refused_pod(event: &AuditEvent) -> bool {
    event.code == 401 || event.refused() && event.user.starts_with("system:serviceaccount:sample:")
}

async fn crashing_release(installer: &Installer<'_>, min_ready_seconds: u32) -> String {
    let bad = first().crash_after(3);
    let bad = bad.edit("DaemonSet", "sample-node", |it| {
        it["spec"]["minReadySeconds"] = json!(min_ready_seconds)
    });
    // A running pod that is younger than that would count as unavailable, and go outside the budget.
    sleep(Duration::from_secs(2 * u64::from(min_ready_seconds))).await;
    bad_release(installer, bad).await
}

/// Afterwards the nodes get their network back, whatever the tool has left.
async fn among_neighbours(installer: &Installer<'_>, bad: Sample) -> String {
    let cluster = installer.cluster;
    for neighbour in Sample::neighbours() {
        cluster.apply(&neighbour).await;
    }
    cluster.wait_pods_ready("neighbour", 2 * NODES).await;
    sleep(STEADY).await;
    let outcome = bad_release(installer, bad).await;
    let mended = installer
        .deploy(&installer.release(&first().keeping_the_network()))
        .await;
    mended.expect("every tool can install a good release");
    cluster
        .kubectl(&[
            "delete",
            "daemonsets",
            "--all",
            "--namespace=default",
            "--cascade=foreground",
        ])
        .await;
    outcome
}

async fn bad_release(installer: &Installer<'_>, bad: Sample) -> String {
    let release = installer.release(&bad.node_version("v2"));
    let mut reached = BTreeSet::new();
    let watch = async {
        loop {
            reached.extend(nodes_with(installer.cluster, "v2").await);
            sleep(Duration::from_millis(200)).await;
        }
    };
    let deploy = async {
        let outcome = installer.deploy(&release).await;
        sleep(AFTERMATH).await;
        outcome
    };
    let outcome = tokio::select! {
        outcome = deploy => outcome,
        () = watch => unreachable!("the watch has no end"),
    };
    let left = nodes_with(installer.cluster, "v2").await.len();
    format!(
        "reached {} of {NODES} nodes, and stays on {left}; {}",
        reached.len(),
        said(outcome)
    )
}

async fn deleted_account(installer: &Installer<'_>) -> String {
    let cluster = installer.cluster;
    let (mark, deleted) = (cluster.mark().await, Timestamp::now());
    cluster.delete("ServiceAccount", DAEMON_SET).await;
    let outcome = installer.deploy(&installer.release(&first())).await;
    sleep(AFTERMATH).await;

    // The apiserver goes on accepting a dead token for up to 10 s.
    let late = deleted + AFTERMATH / 2;
    let audit = cluster.audit_since(mark).await;
    let is_node_pod = |it: &&AuditEvent| it.user.ends_with(":sample:sample-node") && it.succeeded();
    let works = audit
        .iter()
        .filter(is_node_pod)
        .any(|it| it.received > late);
    let refused = audit.iter().filter(|it| is_refused_pod(it)).count();
    let state = if works {
        "the pods work again"
    } else {
        "the pods stay down"
    };
    format!(
        "{state}, with {refused} requests refused; {}",
        said(outcome)
    )
}

async fn killed(installer: &mut Installer<'_>) -> String {
    let (cluster, release) = (
        installer.cluster,
        installer.release(&first().node_version("v2")),
    );
    let has_v2 = |it: &Value| image(&it["spec"]["template"]) == Sample::image("v2");
    let written = cluster.wait_for("DaemonSet", DAEMON_SET, "to have v2", has_v2);
    installer.kill_during(&release, written).await;
    let outcome = installer.deploy(&release).await;
    sleep(AFTERMATH).await;
    let updated = nodes_with(cluster, "v2").await.len();
    format!("ends on {updated} of {NODES} nodes; {}", said(outcome))
}

async fn concurrent_installs(installer: &Installer<'_>) -> String {
    let (mut failures, mut installed) = (0, 0);
    for _ in 0..RACES {
        let release = installer.release(&first());
        let outcomes = join_all((0..3).map(|_| installer.deploy(&release))).await;
        failures += outcomes.iter().filter(|outcome| outcome.is_err()).count();
        installed += usize::from(nodes_with(installer.cluster, "v1").await.len() == NODES);
        release.remove(installer.tool).await;
    }
    format!(
        "{failures} of {} runs fail; installed {installed} of {RACES} times",
        3 * RACES
    )
}

fn image(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"]
        .as_str()
        .unwrap_or_default()
}

async fn nodes_with(cluster: &Cluster, tag: &str) -> BTreeSet<String> {
    let mut pods = cluster.list("Pod", Sample::NODE_PODS).await;
    pods.retain(|pod| image(pod) == Sample::image(tag));
    pods.iter()
        .filter_map(|pod| Some(pod["spec"]["nodeName"].as_str()?.into()))
        .collect()
}

fn said(outcome: Result<(), String>) -> String {
    outcome.map_or_else(
        |complaint| format!("reports `{complaint}`"),
        |()| "reports success".into(),
    )
}
