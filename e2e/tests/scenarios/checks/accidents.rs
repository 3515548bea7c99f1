//! Three releases that pass every probe, on real kubelets. Their long form has the default start limit.

use std::time::Duration;

use holdfast_e2e::{Sample, eventually_within, soaking};
use serde_json::{Value, json};

use crate::support::*;

async fn assert_stopped(site: &Site, bad: Sample, tag: &str, start_limit: &str, cause: &[&str]) {
    let mut upgrade = json!({"nodes": {"soak": "10s"}});
    if !soaking() {
        upgrade["startLimit"] = json!(start_limit);
    }
    site.release_with(&bad.node_version(tag), json!({"upgrade": upgrade}))
        .await;
    let has_failed = async || {
        let status = site.get("Installation", "sample").await;
        holds(
            holdfast_e2e::is_current(&status) && status["status"]["failure"].is_object(),
            &status["status"]["conditions"],
        )
    };
    eventually_within(Duration::from_secs(180), "the release to fail", has_failed).await;
    assert_says(&site.reason("RolledBack").await, cause);
    site.wait_node_pods(&["v1"; 3]).await;
    assert_eq!(site.pods.reached(tag), ["node-1"]);
}

fn is_registered(csi_node: &Value) -> bool {
    csi_node["spec"]["drivers"][0]["name"] == "sample.csi.holdfast.dev"
}

#[tokio::test]
async fn p3_a_real_plugin_that_never_registers_reaches_one_node_and_leaves_its_last_words() {
    let Some(site) = Site::real(3, &v1()).await else {
        return;
    };
    site.wait_for("CSINode", "node-1", "to have the driver", is_registered)
        .await;
    site.apply(&sample_object(
        "v1",
        "Secret",
        "token",
        json!({"stringData": {"folder": "/registraton"}}),
    ))
    .await;
    let bad = v1().edit_node_pod(|pod| {
        pod["containers"][0]["env"][2] = json!({"name": "REGISTRATION_DIR", "valueFrom": {"secretKeyRef": {"name": "token", "key": "folder"}}})
    });
    assert_stopped(
        &site,
        bad,
        "v2",
        "20s",
        &["CsiRegistration has failed", "node-1"],
    )
    .await;
    let logs = holdfast(&site, "logs sample").await;
    assert_prints(
        &logs,
        0,
        "Revision 2 of sample: check CsiRegistration
        == Pod sample/sample-node-... on node node-1
        -- container node
        waiting for the kubelet at ***/sample.csi.holdfast.dev@node.sock
        -- events
        Started",
    );
    assert!(
        !site
            .status()
            .await
            .to_string()
            .contains("waiting for the kubelet")
    );

    // The driver works again, and a good release passes with nothing unverified.
    site.wait_for("CSINode", "node-1", "to have the driver", is_registered)
        .await;
    site.start_writer("plain", "node-1", false).await;
    site.start_writer("fuse", "node-2", true).await;
    assert_eq!(
        site.roll_out(&node_release("v3")).await,
        "revision 3 is running"
    );
}

#[tokio::test]
async fn p3_real_releases_that_break_the_pod_network_or_their_neighbours_reach_one_node() {
    let good = v1().keeping_the_network();
    let Some(site) = Site::real(3, &good).await else {
        return;
    };
    for neighbour in Sample::neighbours() {
        site.apply(&neighbour).await;
    }
    site.wait_pods_ready("neighbour", 6).await;
    assert_stopped(
        &site,
        v1().breaking_the_pod_network(),
        "v2",
        "30s",
        &["PodNetwork has failed", "node-1", "FailedCreatePodSandBox"],
    )
    .await;

    super::wait_steady(&site, "neighbour", 6).await;
    assert_stopped(
        &site,
        v1().breaking_its_neighbours(),
        "v3",
        "70s",
        &["Neighbours has failed", "node-1"],
    )
    .await;
    site.wait_pods_ready("neighbour", 6).await;
    assert!(site.list("Pod", "holdfast.dev/check").await.is_empty());
}
