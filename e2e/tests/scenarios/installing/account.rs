//! Reading and writing as `spec.serviceAccount`.

use holdfast_e2e::{Cluster, Match, Sample, Signal};
use serde_json::json;

use crate::support::*;

const ACCOUNT: &str = "system:serviceaccount:team:installer";

fn settings(value: &str) -> serde_json::Value {
    let manifest = config_map("team/settings", json!({"value": value}));
    config_map("team/manifests", json!({"all.yaml": manifest.to_string()}))
}

#[tokio::test]
async fn sources_are_read_and_objects_written_as_the_account_and_missing_rights_are_all_listed() {
    let site = Site::start().await;
    let team_addon = site.installation("team-addon");
    let mark = site.mark().await;
    apply_example(&site, "service-account").await;
    site.apply(&settings("1")).await;
    site.wait_ready("team-addon").await;
    let writes = site.attempted_writes(mark).await;
    assert!(!writes.is_empty());
    assert!(
        writes
            .iter()
            .all(|it| it.impersonated.as_deref() == Some(ACCOUNT)),
        "{writes:#?}"
    );

    let mark = site.mark().await;
    let too_much = json!({"all.yaml": Sample::version("v1").yaml()});
    site.apply(&config_map("team/manifests", too_much)).await;
    let message = team_addon.wait_reason("Stalled", "PreflightFailed").await;
    let lacks = [
        "clusterroles",
        "clusterrolebindings",
        "csidrivers",
        "daemonsets.apps in sample",
    ];
    assert_says(&message, &lacks);

    site.apply(&config_map(
        "default/elsewhere",
        json!({"a.yaml": setting("a", "1")}),
    ))
    .await;
    let sources = json!([{"configMap": {"namespace": "default", "name": "elsewhere"}}]);
    team_addon.set_spec(json!({"sources": sources})).await;
    let message = team_addon.wait_reason("Stalled", "InvalidSource").await;
    assert_says(&message, &["default/elsewhere"]);
    site.assert_untouched(mark).await;
}

#[tokio::test]
async fn p1_a_former_leaders_write_as_the_account_is_fenced_too() {
    let cluster = Cluster::start().await;
    let former = cluster
        .operator()
        .proxied()
        .lease_duration("5s")
        .start()
        .await;
    apply_example(&cluster, "service-account").await;
    cluster.apply(&settings("1")).await;
    cluster.wait_ready("team-addon").await;
    let mut write = former
        .proxy()
        .hold(Match::writes().path("/configmaps/settings"));
    cluster.apply(&settings("2")).await;
    write.arrived().await;
    former.signal(Signal::STOP);

    // Back at the first release the next leader has nothing to apply, so only the fence is left.
    cluster.apply(&settings("1")).await;
    let term = cluster.get("Installation", "team-addon").await["status"]["term"].clone();
    let _next = cluster.operator().lease_duration("5s").start().await;
    let taken_over = |it: &serde_json::Value| it["status"]["term"] != term;
    cluster
        .wait_for("Installation", "team-addon", "to be taken over", taken_over)
        .await;

    assert_eq!(write.release().await.json()["code"], 409);
    cluster.wait_ready("team-addon").await;
    assert_eq!(
        cluster.get("ConfigMap", "team/settings").await["data"]["value"],
        "1"
    );
}
