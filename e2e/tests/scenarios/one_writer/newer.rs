//! An older operator among what a newer one has left: it stalls, says so, and destroys nothing.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_e2e::{Cluster, Mark, Operator, Signal, consistently};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_spec_field_of_a_newer_release_is_named_and_nothing_is_touched() {
    let cluster = Cluster::start().await;
    let addon = cluster.installation("addon");
    add_to_the_crd(&cluster, "spec", "window").await;
    let operator = cluster.start_operator().await;
    run_version(&cluster, "addon", "v1").await;

    let mark = cluster.mark().await;
    let sources = json!([{"inline": config_maps("v2", &["renamed"])}]);
    addon
        .set_spec(json!({"window": "night", "sources": sources}))
        .await;
    let message = addon.wait_reason("Stalled", "Unsupported").await;
    assert!(message.contains("spec.window"), "{message}");
    assert_only_reports(&cluster, &operator, mark).await;

    addon.set_spec(json!({"window": null})).await;
    wait_version(&cluster, "renamed", "v2").await;

    // The field might say how to uninstall.
    cluster.wait_ready("addon").await;
    addon.set_spec(json!({"window": "night"})).await;
    let mark = cluster.mark().await;
    cluster.delete("Installation", "addon").await;
    addon.wait_reason("Stalled", "Unsupported").await;
    assert_only_reports(&cluster, &operator, mark).await;
}

#[tokio::test]
async fn status_fields_of_a_newer_release_outlive_an_upgrade_and_a_takeover() {
    let cluster = Cluster::start().await;
    add_to_the_crd(&cluster, "status", "forecast").await;
    add_to_the_crd(&cluster, "status/properties/ledger", "tally").await;
    let first = cluster.start_operator().await;
    run_version(&cluster, "addon", "v1").await;
    let patch = json!({"status": {"forecast": "fair", "ledger": {"tally": "seven"}}}).to_string();
    cluster
        .kubectl(&[
            "patch",
            "installation/addon",
            "--subresource=status",
            "--type=merge",
            "--patch",
            &patch,
        ])
        .await;

    first.signal(Signal::TERM);
    let _second = cluster.start_operator().await;
    let status = &run_version(&cluster, "addon", "v2").await["status"];
    assert_eq!(
        (&status["forecast"], &status["ledger"]["tally"]),
        (&json!("fair"), &json!("seven"))
    );
}

#[tokio::test]
async fn a_revision_in_an_unknown_format_is_named_and_nothing_is_touched() {
    let cluster = Cluster::start().await;
    let addon = cluster.installation("addon");
    let newer = cluster.start_operator().await;
    run_version(&cluster, "addon", "v1").await;
    newer.signal(Signal::TERM);
    newer.wait_exit().await;

    // Revisions are immutable, so this one is made anew.
    let mut secret = cluster
        .list("Secret", "holdfast.dev/revision")
        .await
        .remove(0);
    let stored = secret["metadata"].take();
    cluster
        .delete(
            "Secret",
            &format!("holdfast-system/{}", stored["name"].as_str().unwrap()),
        )
        .await;
    for field in ["namespace", "name", "labels", "ownerReferences"] {
        secret["metadata"][field] = stored[field].clone();
    }
    (secret["apiVersion"], secret["kind"]) = (json!("v1"), json!("Secret"));
    secret["data"]["format"] = json!(BASE64_STANDARD.encode("2"));
    cluster.apply(&secret).await;
    addon.release(&config_maps("v2", &["renamed"])).await;

    let mark = cluster.mark().await;
    let older = cluster.start_operator().await;
    let message = addon.wait_reason("Stalled", "Unsupported").await;
    assert!(message.contains("format 2 of revision 1"), "{message}");
    assert_only_reports(&cluster, &older, mark).await;
}

async fn add_to_the_crd(cluster: &Cluster, parent: &str, field: &str) {
    cluster.install_crd().await;
    let path =
        format!("/spec/versions/0/schema/openAPIV3Schema/properties/{parent}/properties/{field}");
    let patch = json!([{"op": "add", "path": path, "value": {"type": "string"}}]).to_string();
    cluster
        .kubectl(&[
            "patch",
            "crd/installations.holdfast.dev",
            "--type=json",
            "--patch",
            &patch,
        ])
        .await;
}

async fn assert_only_reports(cluster: &Cluster, operator: &Operator, mark: Mark) {
    consistently(Duration::from_secs(2), "only status writes", async || {
        let changes = changes_by(cluster, operator, mark).await;
        holds(changes.iter().all(|it| it.subresource == "status"), changes)
    })
    .await;
}
