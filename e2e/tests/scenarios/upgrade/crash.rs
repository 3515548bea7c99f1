//! The operator is killed at its Nth request, in each part of an add-on's life (P4).
//!
//! A soak takes every N, until no part makes that many requests. Otherwise N is drawn from a seed,
//! until each part has had a kill. Watches and the Lease's requests are not counted.

use holdfast_e2e::{
    Behaviour, Cluster, Hold, Match, OPERATOR_NAMESPACE, Operator, Sample, eventually, soaking,
};
use serde_json::{Value, json};

use super::use_log::UseLog;
use crate::support::*;

const KINDS: [&str; 7] = [
    "ServiceAccount",
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "CSIDriver",
    "Deployment",
    "DaemonSet",
];

/// What no part may delete (P6).
const DATA: [(&str, &str); 3] = [
    ("CustomResourceDefinition", WIDGETS),
    ("PersistentVolumeClaim", "sample/data"),
    ("Namespace", "sample"),
];

/// A takeover is a few stamps and a write of the status.
const TAKEOVER_WRITES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    BeforeDelivery,
    BeforeReply,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Install,
    Upgrade,
    Rollback,
    Adoption,
    Uninstall,
}

/// Each leaves the cluster as the next one needs it.
const LIFE: [Part; 6] = [
    Part::Install,
    Part::Upgrade,
    Part::Rollback,
    Part::Uninstall,
    Part::Adoption,
    Part::Uninstall,
];

#[tokio::test]
async fn p4_killed_before_a_request_is_delivered_it_carries_on() {
    crash_at_requests(Moment::BeforeDelivery).await;
}

#[tokio::test]
async fn p4_killed_before_a_request_is_answered_it_carries_on() {
    crash_at_requests(Moment::BeforeReply).await;
}

async fn crash_at_requests(moment: Moment) {
    let cluster = Cluster::start().await;
    (cluster.simulated()).set_image(&Sample::image("bad"), Behaviour::Crashes);
    let uses = UseLog::start(&cluster).await;
    let mut rng = fastrand::Rng::with_seed(moment as u64);
    let mut operator = start(&cluster).await;

    // Round 0 only counts the requests that each part takes.
    let (mut lengths, mut kills) = ([0; LIFE.len()], [0; LIFE.len()]);
    for round in 0.. {
        let kills_before = kills;
        for (index, part) in LIFE.into_iter().enumerate() {
            let nth = match round {
                _ if soaking() => Some(round).filter(|_| round > 0),
                _ if round == 0 || kills[index] > 0 => None,
                _ => Some(rng.usize(1..=lengths[index])),
            };
            let (made, killed);
            (operator, made, killed) = live_through(&cluster, operator, part, nth, moment).await;
            println!("{part:?}: {made} requests, to be killed at number {nth:?}");
            lengths[index] = made;
            kills[index] += usize::from(killed);
        }
        uses.assert_no_pod_lacked_anything().await;
        if !kills.contains(&0) && (!soaking() || kills == kills_before) {
            break;
        }
        clear_data(&cluster).await;
    }

    println!("{moment:?}: {kills:?} kills in {LIFE:?}");
    let data = [
        "customresourcedefinitions",
        "persistentvolumeclaims",
        "namespaces",
    ];
    let mut deletes = cluster.audit().await;
    deletes.retain(|it| it.user.starts_with("operator-") && it.verb == "delete");
    deletes.retain(|it| data.contains(&&*it.resource));
    assert!(deletes.is_empty(), "P6: {deletes:?}");
}

/// So that the next install is a first one again.
async fn clear_data(cluster: &Cluster) {
    for (kind, key) in DATA {
        cluster.delete(kind, key).await;
        cluster.wait_gone(kind, key).await;
    }
}

/// Returns the operator that takes over, how many requests the one given came to, and whether it
/// was killed at the Nth.
async fn live_through(
    cluster: &Cluster,
    operator: Operator,
    part: Part,
    nth: Option<usize>,
    moment: Moment,
) -> (Operator, usize, bool) {
    if part == Part::Adoption {
        cluster.kubectl_apply(&first().yaml()).await;
        cluster.wait_pods_ready(Sample::PODS, 3).await;
    }
    let pods = cluster.pod_uids(Sample::PODS).await;
    let requests = || {
        Match::any()
            .except_path("/leases")
            .when(|it| !it.is_watch())
    };
    let before = operator.proxy().count(&requests());
    let hold = (operator.proxy()).hold(requests().nth(nth.unwrap_or(usize::MAX)));
    begin(cluster, part).await;
    let killed = kill_at(cluster, &operator, hold, part, moment).await;
    let made = operator.proxy().count(&requests()) - before;

    // Its successor dies too, in its takeover or just after.
    if let Some(nth) = nth.filter(|_| killed) {
        let mut successor = cluster.operator();
        let writes = requests().when(|it| it.is_write());
        let hold = (successor.proxy().await).hold(writes.nth(1 + nth % TAKEOVER_WRITES));
        kill_at(cluster, &successor.start().await, hold, part, moment).await;
    }

    let operator = start(cluster).await;
    wait_end(cluster, part).await;
    for (kind, key) in DATA {
        let object = cluster.get(kind, key).await;
        assert!(object["metadata"]["deletionTimestamp"].is_null(), "{key}");
    }
    if part == Part::Adoption {
        assert_eq!(cluster.pod_uids(Sample::PODS).await, pods);
    }
    (operator, made, killed)
}

/// Kills it at the request that is held, or else at the end of the part. Returns whether it was at
/// the request.
async fn kill_at(
    cluster: &Cluster,
    operator: &Operator,
    mut hold: Hold,
    part: Part,
    moment: Moment,
) -> bool {
    let arrived = tokio::select! {
        _ = hold.arrived() => true,
        () = wait_end(cluster, part) => false,
    };
    operator.kill();
    if arrived && moment == Moment::BeforeReply {
        hold.release().await;
    }
    // Spares the wait for the Lease to expire.
    let lease = format!("--namespace={OPERATOR_NAMESPACE}");
    cluster
        .kubectl(&["delete", "leases", "--all", "--wait=false", &lease])
        .await;
    arrived
}

async fn start(cluster: &Cluster) -> Operator {
    cluster.operator().proxied().start().await
}

fn first() -> Sample {
    v1().with(data_claim("none")).with(widgets(&["v1"]))
}

/// It renames the account and the ConfigMap, swaps a right, and drops the claim and the CRD. The
/// controller and the DaemonSet's binding must be replaced.
fn second() -> Sample {
    (v1().node_version("v2").rename_account("sample-agent"))
        .rename_config("sample-settings")
        .swap_permission("services")
        .edit("Deployment", "sample-controller", reselect)
        .edit("ClusterRole", "sample-node", |role| {
            role["metadata"]["name"] = json!("sample-agent")
        })
        .edit("ClusterRoleBinding", "sample-node", |it| {
            it["roleRef"]["name"] = json!("sample-agent")
        })
}

async fn begin(cluster: &Cluster, part: Part) {
    let release = match part {
        Part::Install | Part::Adoption => first(),
        Part::Upgrade => second(),
        Part::Rollback => v1().node_version("bad"),
        Part::Uninstall => return cluster.delete("Installation", "sample").await,
    };
    let mut spec = json!({"upgrade": {"replace": "Always"}, "deletionPolicy": "Delete"});
    if part == Part::Adoption {
        spec["adopt"] = json!("Unowned");
    }
    cluster
        .installation("sample")
        .release_with(&release, spec)
        .await;
}

async fn wait_end(cluster: &Cluster, part: Part) {
    let (reason, release) = match part {
        Part::Install | Part::Adoption => ("Installed", first()),
        Part::Upgrade => ("Installed", second()),
        Part::Rollback => ("RolledBack", second()),
        Part::Uninstall => {
            cluster.wait_gone("Installation", "sample").await;
            return wait_exactly(cluster, &[], 0).await;
        }
    };
    cluster.installation("sample").reason(reason).await;
    wait_exactly(cluster, release.objects(), 3).await;
}

/// Waits until the add-on has these objects, no others but data, and this many pods.
async fn wait_exactly(cluster: &Cluster, manifests: &[Value], pods: usize) {
    eventually("the objects of the release and no others", async || {
        for kind in KINDS {
            let mut live = cluster.list(kind, "holdfast.dev/installation").await;
            let typed = manifests.iter().find(|it| it["kind"] == kind);
            // The items of a list do not state their type.
            for (object, manifest) in live.iter_mut().zip(typed.iter().cycle()) {
                (object["apiVersion"], object["kind"]) =
                    (manifest["apiVersion"].clone(), json!(kind));
            }
            let wanted = Vec::from_iter(manifests.iter().filter(|it| it["kind"] == kind));
            let is_live = |manifest: &&Value| live.iter().any(|it| covers(it, manifest));
            let is_rolling = |it: &Value| {
                it["spec"]["updateStrategy"]["type"] == "OnDelete"
                    || it["metadata"]["labels"]["holdfast.dev/rolling"].is_string()
            };
            if live.len() != wanted.len()
                || !wanted.iter().all(is_live)
                || live.iter().any(is_rolling)
            {
                return Err(json!(live).to_string());
            }
        }
        Ok(())
    })
    .await;
    cluster.wait_pods_ready("", pods).await;
}

/// Whether `live` is `manifest` with fields added.
fn covers(live: &Value, manifest: &Value) -> bool {
    match (live, manifest) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, it)| covers(&live[name], it)),
        (Value::Array(live), Value::Array(items)) => {
            live.len() == items.len() && live.iter().zip(items).all(|(a, b)| covers(a, b))
        }
        _ => live == manifest,
    }
}
