//! Deleting an Installation, under each `deletionPolicy`.

use holdfast_e2e::{Behaviour, Match, Sample};
use serde_json::json;

use crate::support::*;

const DRIVER: &str = "sample.csi.holdfast.dev";

fn with_data() -> Sample {
    v1().with(widgets(&["v1"]))
        .with(widget("v1"))
        .with(data_claim("a"))
}

#[tokio::test]
async fn p6_delete_removes_webhooks_custom_resources_workloads_and_the_rest_in_turn_but_no_data() {
    let site = Site::running(
        2,
        &with_data().with(service("hook")).with(webhook("sample")),
    )
    .await;
    let finalizers = |list| json!({"metadata": {"finalizers": list}});
    site.patch(
        "Widget",
        "sample/widget",
        finalizers(json!(["example.com/clean-up"])),
    )
    .await;
    let mark = site.mark().await;

    site.delete("Installation", "sample").await;
    site.says("Ready", &["Widget sample/widget"]).await;
    site.wait_gone(WEBHOOK, "sample").await;
    site.stays_untouched(1).await;
    assert!(site.exists("Deployment", CONTROLLER).await);

    site.patch("Widget", "sample/widget", finalizers(json!(null)))
        .await;
    site.wait_gone("Installation", "sample").await;
    let hook = site
        .deleted_at(mark, "validatingwebhookconfigurations", "sample")
        .await;
    assert!(hook < site.deleted_at(mark, "widgets", "widget").await);
    let gone = site.last_node_pod_gone(mark, "v1").await;
    for (resource, name) in [
        ("serviceaccounts", "sample-node"),
        ("clusterrolebindings", "sample-node"),
        ("clusterroles", "sample-node"),
        ("configmaps", "sample-config"),
        ("services", "hook"),
        ("csidrivers", DRIVER),
    ] {
        assert!(
            gone < site.deleted_at(mark, resource, name).await,
            "{resource}"
        );
    }
    assert!(site.exists("CustomResourceDefinition", WIDGETS).await);
    assert!(site.exists("PersistentVolumeClaim", "sample/data").await);
    assert!(site.exists("Namespace", "sample").await);
}

#[tokio::test]
async fn p2_a_driver_that_a_volume_uses_keeps_running_and_purge_then_removes_the_data_too() {
    let mut site = Site::running(2, &with_data()).await;
    site.set_spec(json!({"deletionPolicy": "Purge"})).await;
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": DRIVER, "volumeHandle": "one"},
    });
    site.apply(&object(
        "v1",
        "PersistentVolume",
        "one",
        json!({"spec": spec}),
    ))
    .await;
    let mark = site.mark().await;

    site.delete("Installation", "sample").await;
    let message = site.reason("InUse").await;
    assert!(message.contains("PersistentVolume one"), "{message}");
    site.stays_untouched(1).await;
    assert!(site.writes(mark).await.is_empty());
    site.operator.kill();
    site.delete("DaemonSet", DAEMON_SET).await;
    site.delete("Deployment", CONTROLLER).await;
    site.restart_operator().await;
    site.wait_for("DaemonSet", DAEMON_SET, "to be repaired", |it| {
        it["status"]["numberReady"] == 2
    })
    .await;

    site.delete("PersistentVolume", "one").await;
    site.wait_gone("Installation", "sample").await;
    assert!(!site.exists("CSIDriver", DRIVER).await);
    assert!(!site.exists("CustomResourceDefinition", WIDGETS).await);
    assert!(!site.exists("Namespace", "sample").await);
}

#[tokio::test]
async fn p4_a_pod_that_checks_an_image_does_not_hold_up_an_uninstall() {
    let mut site = Site::running(1, &v1()).await;
    (site.simulated()).set_image(&Sample::image("v2"), Behaviour::PullFails);
    let mut create = (site.operator.proxy()).hold(Match::writes().body("/holdfast-pull-check"));
    site.release(&node_release("v2")).await;
    create.arrived().await;
    site.operator.kill();
    create.release().await;
    assert_eq!(site.list("Pod", "holdfast.dev/pull-check").await.len(), 1);

    site.delete("Installation", "sample").await;
    site.operator = site.standby().await;
    site.wait_gone("Installation", "sample").await;
    assert!(!site.exists("ServiceAccount", DAEMON_SET).await);
}

/// A rollout that has stopped after its canary, and whose DaemonSet is therefore `OnDelete`.
async fn in_mid_rollout(policy: &str) -> Site {
    let site = Site::running(2, &v1()).await;
    site.set_spec(json!({"deletionPolicy": policy})).await;
    site.release_with(
        &node_release("v2"),
        json!({"upgrade": {"nodes": {"promotion": "Manual"}}}),
    )
    .await;
    site.reason("AwaitingPromotion").await;
    assert_eq!(
        site.get("DaemonSet", DAEMON_SET).await["spec"]["updateStrategy"]["type"],
        "OnDelete"
    );
    site
}

/// The DaemonSet's own controller takes the unpromoted canary back, so it has its strategy again.
async fn assert_orphaned(site: &Site) {
    site.wait_node_pods(&["v1"; 2]).await;
    for object in v1().objects() {
        let key = key(object);
        assert!(
            site.exists(text(&object["kind"]), &key).await,
            "{key} is gone"
        );
    }
}

#[tokio::test]
async fn p6_orphan_leaves_everything_and_gives_a_daemon_set_its_strategy_back() {
    let site = in_mid_rollout("Orphan").await;
    site.delete("Installation", "sample").await;
    site.wait_gone("Installation", "sample").await;
    assert_orphaned(&site).await;
}

#[tokio::test]
async fn p6_deleting_the_operators_crd_orphans_the_add_on_even_under_purge() {
    let site = in_mid_rollout("Purge").await;
    let (kind, name) = ("CustomResourceDefinition", "installations.holdfast.dev");
    site.delete(kind, name).await;
    site.wait_gone(kind, name).await;
    assert_orphaned(&site).await;
}
