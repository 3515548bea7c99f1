//! Watches that end, requests that get no answer, and APIs that refuse or go away.

use std::time::{Duration, Instant};

use holdfast_e2e::{
    Cluster, Fault, Match, Operator, condition, consistently, eventually, eventually_within,
};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn p5_what_changed_while_the_watches_expired_is_repaired_without_alarm() {
    let site = Site::start_with(|it| it.lease_duration(LONG_LEASE).proxied()).await;
    let operator = &site.operator;
    site.installation("addon")
        .release(&config_maps("v1", &["edited", "deleted"]))
        .await;
    let before = site.wait_ready("addon").await;
    let lists = Match::any().when(|it| it.uri.path() == "/api/v1/configmaps" && !it.is_watch());
    let listed = operator.proxy().count(&lists);

    operator.proxy().cut();
    site.patch(
        "ConfigMap",
        "default/edited",
        json!({"data": {"version": "edited"}}),
    )
    .await;
    site.delete("ConfigMap", "default/deleted").await;
    site.compact().await;
    site.restart_apiserver().await;
    operator.proxy().restore();
    wait_version(&site, "edited", "v1").await;
    wait_version(&site, "deleted", "v1").await;
    assert!(
        operator.proxy().count(&lists) > listed,
        "the watch did not expire"
    );

    // And once while the operator looks on.
    site.restart_apiserver().await;
    site.delete("ConfigMap", "default/deleted").await;
    wait_version(&site, "deleted", "v1").await;

    let after = site.wait_ready("addon").await;
    assert_eq!(after["status"]["term"], before["status"]["term"]);
    assert_logged_nothing_above_info(operator);
}

#[tokio::test]
async fn p5_a_silent_watch_and_an_unanswered_write_both_time_out() {
    let site = Site::start_with(|it| it.lease_duration(LONG_LEASE).proxied()).await;
    let operator = &site.operator;
    run_version(&site, "watched", "v1").await;
    run_version(&site, "written", "v1").await;
    let mut unanswered = operator
        .proxy()
        .hold(Match::writes().path("/configmaps/written"));
    site.installation("written")
        .release(&config_maps("v2", &["written"]))
        .await;
    unanswered.arrived().await;

    let watches = Match::watches().path("/configmaps");
    let opened = operator.proxy().count(&watches);
    operator.proxy().silence_watches();
    site.delete("ConfigMap", "default/watched").await;

    eventually_within(Duration::from_secs(60), "a new watch", async || {
        holds(operator.proxy().count(&watches) > opened, "none")
    })
    .await;
    wait_version(&site, "watched", "v1").await;
    wait_version(&site, "written", "v2").await;
    assert_eq!(unanswered.release().await.code, 409);
    assert_logged_nothing_above_info(operator);
}

#[tokio::test]
async fn an_uninstall_removes_an_object_that_neither_a_reply_nor_the_watch_has_shown() {
    let site = Site::start_with(|it| it.proxied()).await;
    let operator = &site.operator;
    let mut watch = operator.proxy().hold(Match::watches().path("/configmaps"));
    let create = Match::writes().path("/configmaps/unseen").body("v1");
    let create = create.when(|it| !it.uri.to_string().contains("dryRun"));
    operator.proxy().fail(create, Fault::DropReply);
    let (release, delete) = (
        config_maps("v1", &["unseen"]),
        json!({"deletionPolicy": "Delete"}),
    );
    site.installation("addon")
        .release_with(&release, delete)
        .await;
    watch.arrived().await;
    let has_tombstone = |it: &Value| it["status"]["tombstones"][0]["name"] == "unseen";
    site.wait_for("Installation", "addon", "to have no answer", has_tombstone)
        .await;

    site.get("ConfigMap", "default/unseen").await;
    site.delete("Installation", "addon").await;
    site.wait_gone("ConfigMap", "default/unseen").await;
    drop(watch);
    site.wait_gone("Installation", "addon").await;
}

#[tokio::test]
async fn a_failed_write_is_made_again_and_not_before_retry_after() {
    let site = Site::start_with(|it| it.proxied()).await;
    let operator = &site.operator;
    run_version(&site, "addon", "v1").await;
    let write = || Match::writes().path("/configmaps/addon");

    let retry_after = Duration::from_secs(3);
    operator
        .proxy()
        .fail(write().times(1), Fault::TooManyRequests { retry_after });
    run_version(&site, "addon", "throttled").await;
    let tries = operator.proxy().requests(&write().body("throttled"));
    assert!(tries[1].arrived - tries[0].arrived >= retry_after);

    for fault in [Fault::InternalError, Fault::Unavailable, Fault::DropReply] {
        let rule = operator.proxy().fail(write().times(1), fault);
        run_version(&site, "addon", &format!("{fault:?}")).await;
        assert_eq!(rule.hits(), 1);
    }
}

#[tokio::test]
async fn p8_a_missing_watch_permission_is_named_where_it_matters_and_clears() {
    let cluster = Cluster::start().await;
    let affected = cluster.installation("affected");
    let other_verbs = ["get", "list", "create", "update", "patch", "delete"];
    let watched = [
        "",
        "apps",
        "batch",
        "holdfast.dev",
        "coordination.k8s.io",
        "apiextensions.k8s.io",
    ];
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": other_verbs},
        {"apiGroups": watched, "resources": ["*"], "verbs": ["watch"]},
    ]);
    let operator = cluster.operator().rules(rules).proxied().start().await;
    let bystander = Bystander::install(&cluster).await;

    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1});
    affected.release(&class.to_string()).await;
    let message = affected.reason("WatchFailed").await;
    assert!(message.contains("watch PriorityClass"), "{message}");
    assert_backs_off(&operator, "/priorityclasses").await;
    bystander.assert_untroubled(&cluster).await;

    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    cluster.grant(operator.user(), everything).await;
    cluster.wait_ready("affected").await;
    cluster.get("PriorityClass", "high").await;
}

#[tokio::test]
async fn p8_a_kind_whose_crd_went_away_is_named_where_it_matters_and_clears() {
    let site = Site::start_with(|it| it.proxied()).await;
    let operator = &site.operator;
    let affected = site.installation("affected");
    let bystander = Bystander::install(&site).await;
    site.apply(&widget_crd()).await;
    affected.release(WIDGET).await;
    site.wait_ready("affected").await;

    site.delete("CustomResourceDefinition", "widgets.example.com")
        .await;
    let message = affected.reason("ApiUnavailable").await;
    assert!(message.contains("Widget"), "{message}");
    assert_backs_off(operator, "/example.com/").await;
    bystander.assert_untroubled(&site).await;

    site.apply(&widget_crd()).await;
    site.wait_ready("affected").await;
    site.get("Widget", "blue").await;
}

#[tokio::test]
async fn p8_a_broken_aggregated_api_is_named_where_it_matters_and_clears() {
    let cluster = Cluster::start().await;
    let affected = cluster.installation("affected");
    let service = json!({"namespace": "default", "name": "absent"});
    cluster
        .apply(&json!({
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1.example.com"},
            "spec": {"group": "example.com", "version": "v1", "service": service, "groupPriorityMinimum": 100, "versionPriority": 100},
        }))
        .await;
    let operator = cluster.operator().proxied().start().await;
    let bystander = Bystander::install(&cluster).await;

    affected.release(WIDGET).await;
    let message = affected.reason("ApiUnavailable").await;
    assert!(message.contains("example.com/v1"), "{message}");
    assert_backs_off(&operator, "/example.com/").await;
    bystander.assert_untroubled(&cluster).await;

    cluster.delete("APIService", "v1.example.com").await;
    cluster.apply(&widget_crd()).await;
    cluster.wait_ready("affected").await;
    cluster.get("Widget", "blue").await;
}

#[tokio::test]
async fn p8_a_terminating_namespace_is_named_where_it_matters_and_clears() {
    let site = Site::start_with(|it| it.proxied()).await;
    let operator = &site.operator;
    let affected = site.installation("affected");
    let bystander = Bystander::install(&site).await;
    let config = |metadata| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    affected
        .release(&config(json!({"namespace": "leaving", "name": "ours"})).to_string())
        .await;
    site.wait_ready("affected").await;
    let pin = json!({"namespace": "leaving", "name": "pin", "finalizers": ["example.com/pin"]});
    site.apply(&config(pin)).await;

    site.delete("Namespace", "leaving").await;
    let message = affected.reason("NamespaceTerminating").await;
    assert!(message.contains("leaving"), "{message}");
    assert_backs_off(operator, "/leaving/configmaps").await;
    bystander.assert_untroubled(&site).await;

    site.patch(
        "ConfigMap",
        "leaving/pin",
        json!({"metadata": {"finalizers": null}}),
    )
    .await;
    site.wait_ready("affected").await;
    site.get("ConfigMap", "leaving/ours").await;
}

/// An Installation that has nothing to do with the fault.
struct Bystander(Trail);

impl Bystander {
    async fn install(cluster: &Cluster) -> Self {
        run_version(cluster, "bystander", "v1").await;
        Self(Trail::follow(cluster, "Installation", "bystander", "/status/conditions").await)
    }

    /// Its conditions have not changed, and it can still be upgraded.
    async fn assert_untroubled(&self, cluster: &Cluster) {
        let conditions = self.0.so_far();
        assert_eq!(conditions.len(), 1, "{conditions:#?}");
        let upgraded = run_version(cluster, "bystander", "v2").await;
        assert_eq!(
            condition(&upgraded, "Ready")["message"],
            "revision 2 is running"
        );
    }
}

/// The tries thin out until there is a pause of 2 s, which a hot loop or a short fixed delay never leaves.
async fn assert_backs_off(operator: &Operator, path: &str) {
    let tries = Match::any().path(path);
    eventually("a pause between tries", async || {
        let last = operator
            .proxy()
            .requests(&tries)
            .last()
            .ok_or("no try")?
            .arrived;
        holds(
            Instant::now() - last > Duration::from_secs(2),
            operator.proxy().count(&tries),
        )
    })
    .await;
    let so_far = operator.proxy().count(&tries);
    consistently(Duration::from_secs(2), "few tries", async || {
        let tries = operator.proxy().requests(&tries).split_off(so_far);
        holds(tries.len() <= 8, tries)
    })
    .await;
}

const WIDGET: &str = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: blue}";

fn widget_crd() -> Value {
    with(widgets(&["v1"]), "/spec/scope", json!("Cluster"))
}
