//! `/metrics`, and the alert rules that read it.

use std::{process::Command, time::Duration};

use holdfast_e2e::{Behaviour, Cluster, Invocation, Match, Operator, Sample, eventually, programs};
use serde_json::json;

use crate::support::*;

const CONDITION: &str = "holdfast_installation_condition";
const REVISION: &str = "holdfast_installation_revision";
const HELD: &str = "holdfast_installation_held_objects";
const EXPIRY: &str = "holdfast_generated_secret_expiry_timestamp_seconds";

/// The sum of a metric's series that have all of `labels`, if there are any.
fn value(page: &str, metric: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let samples = page.lines().filter_map(|line| line.rsplit_once(' '));
    let matching = samples.filter(|(series, _)| {
        let has = |(name, value): &(_, _)| series.contains(&format!("{name}=\"{value}\""));
        series.split('{').next() == Some(metric) && labels.iter().all(has)
    });
    let values = matching.map(|(_, value)| value.parse::<f64>().unwrap());
    values.reduce(|sum, value| sum + value)
}

async fn wait_value(operator: &Operator, metric: &str, labels: &[(&str, &str)], wanted: f64) {
    eventually(&format!("{metric} {labels:?} to be {wanted}"), async || {
        let page = operator.metrics().await;
        let found = value(&page, metric, labels) == Some(wanted);
        found.then_some(()).ok_or(page)
    })
    .await;
}

/// The manual lists every metric, and the alerts use no other.
fn assert_documented(page: &str) {
    let declared = page.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let names: Vec<_> = declared.filter_map(|it| it.split(' ').next()).collect();
    let manual = read("docs/metrics.md");
    for name in &names {
        assert!(manual.contains(&format!("| `{name}")), "{name}");
    }
    let rules = read("manifests/monitoring/alerts.yaml");
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    for used in words.filter(|word| word.starts_with("holdfast_")) {
        assert!(names.contains(&used), "{used}");
    }
}

#[tokio::test]
async fn metrics_follow_an_installation_through_its_life_and_go_with_it() {
    let site = Site::start().await;
    let (nodes, operator) = (site.simulated(), &site.operator);
    let wait = async |metric, labels: &[_], wanted| {
        let labels = [labels, &[("installation", "sample")]].concat();
        wait_value(operator, metric, &labels, wanted).await
    };
    site.release(&Sample::version("v1")).await;
    wait(CONDITION, &[("type", "Ready")], 1.0).await;
    wait("holdfast_repairs_total", &[], 0.0).await;

    site.delete("ConfigMap", "sample/sample-config").await;
    wait("holdfast_repairs_total", &[], 1.0).await;

    nodes.set_image(&Sample::image("bad"), Behaviour::NeverReady);
    let bad = Sample::version("v1").node_version("bad");
    site.release_with(&bad, soak_for("1s")).await;
    for state in ["soaking", "waiting"] {
        let labels = [("daemonset", "sample/sample-node"), ("state", state)];
        wait("holdfast_rollout_nodes", &labels, 1.0).await;
    }
    wait(REVISION, &[("revision", "current")], 1.0).await;
    wait(REVISION, &[("revision", "target")], 2.0).await;
    nodes.set_image(
        &Sample::image("bad"),
        Behaviour::CrashesAfter(Duration::ZERO),
    );
    let stalled = [("type", "Stalled"), ("reason", "RolledBack")];
    wait(CONDITION, &stalled, 1.0).await;
    wait("holdfast_rollbacks_total", &[], 1.0).await;

    let spec =
        json!({"serviceAccountName": "sample-node", "containers": [{"name": "it", "image": "it"}]});
    let metadata = json!({"namespace": "sample", "name": "user"});
    let user = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    site.apply(&user).await;
    site.release(&Sample::version("v1").rename_account("agent"))
        .await;
    site.wait_ready("sample").await;
    wait(HELD, &[], 1.0).await;
    site.delete("Pod", "sample/user").await;
    wait(HELD, &[], 0.0).await;

    let certificate = json!({"cert": "tls.crt", "key": "tls.key", "names": ["sample"]});
    let tls = json!({"ca": {"cert": "ca.crt"}, "certificates": [certificate]});
    let secrets = json!([{"name": "tls", "tls": tls}]);
    site.set_spec(json!({"generatedSecrets": secrets})).await;
    let page = eventually("the certificates' expiry", async || {
        let page = operator.metrics().await;
        match value(&page, EXPIRY, &[("secret", "default/tls")]) {
            Some(time) if time > jiff::Timestamp::now().as_second() as f64 => Ok(page),
            _ => Err(page),
        }
    })
    .await;
    assert!(value(&page, "holdfast_reconcile_duration_seconds_sum", &[]) > Some(0.0));
    assert_documented(&page);

    site.delete("Installation", "sample").await;
    eventually("its series to go", async || {
        let page = operator.metrics().await;
        (!page.contains("sample")).then_some(()).ok_or(page)
    })
    .await;
}

#[tokio::test]
async fn metrics_show_a_takeover_its_fenced_write_and_broken_watches() {
    let cluster = Cluster::start().await;
    let replica = || cluster.operator().proxied().start();
    let first = replica().await;
    cluster
        .installation("sample")
        .release(&Sample::version("v1"))
        .await;
    let term = cluster.wait_ready("sample").await["status"]["term"].as_f64();
    wait_value(&first, "holdfast_leader", &[], 1.0).await;
    wait_value(&first, "holdfast_term", &[], term.unwrap()).await;
    let second = replica().await;
    let standby = second.metrics().await;
    assert_eq!(value(&standby, "holdfast_leader", &[]), Some(0.0));
    assert!(!standby.contains("sample"), "{standby}");

    let mut repair = first.proxy().hold(Match::writes().path("sample-config"));
    let drift = json!({"metadata": {"labels": {"holdfast.dev/applied": "other"}}});
    cluster
        .patch("ConfigMap", "sample/sample-config", drift)
        .await;
    repair.arrived().await;
    first.proxy().cut();

    wait_value(&second, "holdfast_leader", &[], 1.0).await;
    wait_value(&second, "holdfast_fenced_writes_total", &[], 1.0).await;
    assert!(value(&second.metrics().await, "holdfast_term", &[]) > term);
    wait_value(&first, "holdfast_term", &[], 0.0).await;
    let deposed = first.metrics().await;
    assert!(!deposed.contains("sample"), "{deposed}");

    let restarts = async || {
        value(
            &second.metrics().await,
            "holdfast_watch_restarts_total",
            &[],
        )
    };
    let before = restarts().await;
    eventually("a broken watch to be counted", async || {
        second.proxy().cut_watches();
        let now = restarts().await;
        (now > before).then_some(()).ok_or(format!("{now:?}"))
    })
    .await;
}

#[tokio::test]
async fn the_alert_rules_pass_their_promtool_tests() {
    let Some(promtool) = programs::installed("promtool", "prometheus") else {
        return;
    };
    let tests = path("manifests/monitoring/alerts.test.yaml");
    let promtool = Invocation::new(Command::new(promtool)).args(["test", "rules", &tests]);
    assert!(promtool.success().await.contains("SUCCESS"));
}
