//! A rollout across many nodes, beside the native RollingUpdate with the same budget.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use holdfast_e2e::{
    AuditEvent, Cluster, RateLimits, Sample, condition, eventually_within, is_current,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::figures::{Samples, row};
use crate::tool::writes_add_on;

const ROUNDS: usize = 3;
const DAEMON_SET: &str = "sample/sample-node";
/// How long a simulated pod takes to start.
const POD_START: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Figures {
    most_unavailable: Samples,
    requests: Samples,
    peak_mib: Samples,
    seconds: Samples,
    /// Of those, the seconds from when the DaemonSet was changed, which is after the preflight.
    rolling_seconds: Samples,
    native_seconds: Samples,
}

pub async fn roll(limits: RateLimits) {
    let setting = match limits {
        RateLimits::Stock => "",
        RateLimits::Lifted => ", rate limits lifted",
    };
    let mut sizes = [50, 500].map(|nodes| (nodes, Figures::default()));
    for _ in 0..ROUNDS {
        for (nodes, figures) in &mut sizes {
            measure(*nodes, limits, figures).await;
        }
    }
    for (nodes, it) in &sizes {
        let work = |what| format!("A rollout to {nodes} nodes{setting}: {what}");
        let (out, budget) = (it.most_unavailable.most(), (nodes / 10) as f64);
        row(
            &work("most nodes out at once"),
            out.to_string(),
            &format!("at most {budget}"),
            (1.0..=budget).contains(&out),
        );
        let most = if *nodes == 500 && !setting.is_empty() {
            1.1
        } else {
            1.2
        };
        let (seconds, native) = (&it.seconds, &it.native_seconds);
        let (ratio, rolling) = (seconds.over(native), it.rolling_seconds.over(native));
        let measured = format!(
            "{ratio} times RollingUpdate, or {rolling} without the preflight; \
             {seconds:.1} s against {native:.1} s"
        );
        row(
            &work("time"),
            measured,
            &format!("at most {most}"),
            ratio.median() <= most,
        );
        row(
            &work("peak memory"),
            format!("{:.0} MiB", it.peak_mib),
            "under 64 MiB",
            it.peak_mib.most() < 64.0,
        );
    }
    let [small, large] = sizes.map(|(_, it)| it.requests);
    let ratio = large.over(&small);
    let measured = format!("{ratio:.1} times; {large:.0} against {small:.0}");
    row(
        &format!("Requests for 500 nodes, against 50{setting}"),
        measured,
        "at most 10",
        ratio.most() <= 10.0,
    );
}

async fn measure(nodes: usize, limits: RateLimits, figures: &mut Figures) {
    let release = |tag| {
        let strategy =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": nodes / 10}});
        let sample = Sample::version("v1").node_version(tag);
        sample.edit("DaemonSet", "sample-node", |it| {
            it["spec"]["updateStrategy"] = strategy;
            it["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "linux"});
        })
    };
    let cluster = super::cluster(nodes, limits).await;
    cluster.simulated().slow_start(POD_START);

    // Kubernetes rolls from v1 to v2, and Holdfast adopts that and rolls on to v3.
    cluster.kubectl_apply(&release("v1").yaml()).await;
    wait_rolled(&cluster, nodes).await;
    let (v2, began) = (release("v2"), Instant::now());
    let daemon_set = v2.objects().iter().find(|it| it["kind"] == "DaemonSet");
    cluster.apply(daemon_set.unwrap()).await;
    wait_rolled(&cluster, nodes).await;
    let native = began.elapsed();

    let operator = cluster.start_operator().await;
    upgrade(&cluster, &v2).await;
    let old = cluster.list("Pod", Sample::NODE_PODS).await;
    let (mark, began, asked) = (cluster.mark().await, Instant::now(), Timestamp::now());
    upgrade(&cluster, &release("v3")).await;
    let took = began.elapsed();

    let audit = cluster.audit_since(mark).await;
    let changed = audit
        .iter()
        .find(|it| writes_add_on(it) && it.resource == "daemonsets");
    let preflight = changed.expect("a write").received.duration_since(asked);
    let requests = audit.iter().filter(|it| it.user == operator.user());
    figures
        .most_unavailable
        .push(most_unavailable(&audit, &old) as f64);
    figures.requests.push(requests.count() as f64);
    figures.peak_mib.push(operator.peak_mib());
    figures.seconds.push(took.as_secs_f64());
    figures
        .rolling_seconds
        .push(took.as_secs_f64() - preflight.as_secs_f64());
    figures.native_seconds.push(native.as_secs_f64());
}

async fn upgrade(cluster: &Cluster, release: &Sample) {
    let adopt = json!({"adopt": "Unowned"});
    cluster
        .installation("sample")
        .release_with(release, adopt)
        .await;
    wait(cluster, "Installation", "sample", |it| {
        condition(it, "Ready")["status"] == "True"
    })
    .await;
}

async fn wait_rolled(cluster: &Cluster, nodes: usize) {
    let counters = ["updatedNumberScheduled", "numberAvailable"];
    wait(cluster, "DaemonSet", DAEMON_SET, |it| {
        counters.iter().all(|name| it["status"][name] == nodes)
    })
    .await;
}

async fn wait(cluster: &Cluster, kind: &str, key: &str, is_done: impl Fn(&Value) -> bool) {
    eventually_within(PATIENCE, &format!("{kind} {key}"), async || {
        let it = cluster.get(kind, key).await;
        (is_current(&it) && is_done(&it))
            .then_some(())
            .ok_or(it["status"].to_string())
    })
    .await;
}

/// A node is out from the first delete of its old pod until a new pod's last report, which is the
/// one that says Ready.
fn most_unavailable(audit: &[AuditEvent], old: &[Value]) -> usize {
    let mut running: BTreeSet<_> = old
        .iter()
        .filter_map(|it| it["metadata"]["name"].as_str())
        .collect();
    let node_pods =
        || (audit.iter()).filter(|it| it.name.starts_with("sample-node-") && it.succeeded());
    let stops = node_pods().filter(|it| it.verb == "delete" && running.remove(&*it.name));
    let mut steps: Vec<_> = stops.map(|it| (it.received, 1)).collect();
    assert!(running.is_empty(), "{running:?} were never deleted");
    // A new pod may draw the name of an old one, whose last event was its delete.
    let mut seen = BTreeSet::new();
    let starts = (node_pods().rev())
        .filter(|it| it.verb == "delete" || it.subresource == "status")
        .filter(|it| seen.insert(&it.name) && it.subresource == "status");
    steps.extend(starts.map(|it| (it.received, -1)));
    assert_eq!(steps.len(), 2 * old.len(), "each node gets one new pod");
    steps.sort();
    let levels = steps.iter().scan(0_isize, |level, (_, step)| {
        *level += step;
        Some(*level)
    });
    levels.max().unwrap_or(0).unsigned_abs()
}
