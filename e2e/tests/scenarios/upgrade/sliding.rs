//! How far the batch gets past a node that hangs.

use std::time::Duration;

use holdfast_e2e::{Sample, consistently, eventually};
use serde_json::json;

use crate::support::*;

/// The nodes that have had a pod of v2, by the ends of their names.
fn reached(site: &Site) -> String {
    let mut nodes = site.pods.reached("v2");
    nodes.sort();
    nodes.join(" ").replace("node-", "")
}

#[tokio::test]
async fn p3_the_batch_slides_up_to_a_pod_that_hangs_and_stops_for_one_that_is_unhealthy() {
    let site = Site::running(9, &v1()).await;
    let nodes = json!({"canary": 1, "batch": 3, "soak": "1h"});
    site.release_with(&node_release("v2"), json!({"upgrade": {"nodes": nodes}}))
        .await;
    site.wait_progress(&[("soaking", 1), ("waiting", 8)]).await;

    // A node joins. First it gets no pod, and then its pod hangs. The rest of one batch goes past it.
    site.kubectl(&["create", "quota", "none", "-nsample", "--hard=pods=0"])
        .await;
    site.wait_for("ResourceQuota", "sample/none", "to count", |it| {
        it["status"]["used"]["pods"].is_string()
    })
    .await;
    site.simulated().hold_starts(&["node-a"]);
    site.simulated().add("node-a", &[]).await;
    site.wait_progress(&[("soaking", 2), ("waiting", 8)]).await;
    site.set_spec(json!({"upgrade": {"nodes": {"soak": "0s"}}}))
        .await;
    site.says("Ready", &["3 of 10 nodes have no pod"]).await;
    site.kubectl(&["delete", "quota", "none", "-nsample"]).await;
    site.wait_progress(&[("updated", 3), ("soaking", 1), ("waiting", 6)])
        .await;
    site.says("Ready", &["node-a"]).await;
    site.stays_untouched(1).await;
    assert_eq!(reached(&site), "1 2 3 a");

    site.simulated().hold_starts(&["node-5", "node-7"]);
    // node-7 takes the place of node-4. That of node-6 is not free before node-5 is done.
    site.wait_progress(&[("updated", 6), ("soaking", 2), ("waiting", 2)])
        .await;
    site.stays_untouched(1).await;
    assert_eq!(reached(&site), "1 2 3 4 5 6 7 a");

    // Only node-7 is behind now, so two nodes would begin if all updated pods were well.
    site.set_spec(json!({"suspend": true})).await;
    site.reason("Suspended").await;
    site.simulated().hold_starts(&["node-7"]);
    site.wait_progress(&[("updated", 7), ("soaking", 1), ("waiting", 2)])
        .await;
    let restarts = json!({"status": {"containerStatuses": [
        {"name": "node", "image": "", "imageID": "", "ready": false, "restartCount": 1},
    ]}});
    let pods = site.list("Pod", Sample::NODE_PODS).await;
    let behind = pods.iter().find(|it| it["spec"]["nodeName"] == "node-7");
    let name = behind.unwrap()["metadata"]["name"].as_str().unwrap();
    let patch = [
        "patch",
        "pod",
        name,
        "-nsample",
        "--subresource=status",
        "-p",
    ];
    site.kubectl(&[&patch[..], &[&restarts.to_string()]].concat())
        .await;
    site.says("Ready", &["node-7", "has restarted once"]).await;
    site.set_spec(json!({"suspend": false})).await;
    site.reason("Progressing").await;
    site.stays_untouched(1).await;
    assert_eq!(reached(&site), "1 2 3 4 5 6 7 a");

    site.simulated().hold_starts(&[]);
    site.ready().await;
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 3);
}

#[tokio::test]
async fn p3_a_node_that_hangs_takes_one_place_in_a_rollback_and_holds_up_no_other() {
    let site = Site::running(5, &v1()).await;
    let soak = |soak| json!({"nodes": {"canary": 1, "batch": 2, "soak": soak}});
    site.release_with(&node_release("v2"), json!({"upgrade": soak("1h")}))
        .await;
    site.wait_progress(&[("soaking", 1), ("waiting", 4)]).await;
    site.simulated().hold_starts(&["node-5"]);
    site.set_spec(json!({"upgrade": soak("0s")})).await;
    let all_but_one = [("updated", 4), ("soaking", 1), ("waiting", 0)];
    site.wait_progress(&all_but_one).await;

    site.release_with(&v1(), json!({"upgrade": soak("0s")}))
        .await;
    eventually("every node to be taken back", async || {
        let pods = site.pods.node_pods("v1").len();
        (pods == 10).then_some(()).ok_or(format!("{pods} pods"))
    })
    .await;
    site.wait_progress(&all_but_one).await;
    site.simulated().hold_starts(&[]);
    site.ready().await;
    site.wait_node_pods(&["v1"; 5]).await;
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 2);
}

#[tokio::test]
async fn p3_a_pod_that_an_earlier_rollout_left_starting_takes_a_place_in_a_rollback() {
    let site = Site::running(3, &v1()).await;
    site.simulated().hold_starts(&["node-3"]);
    site.release(&node_release("v2")).await;
    site.wait_progress(&[("updated", 2), ("soaking", 1)]).await;
    site.release(&v1()).await;
    site.wait_progress(&[("soaking", 1), ("waiting", 2)]).await;

    // Two more rollouts begin, to the same DaemonSet. The second is a rollback.
    for release in [v1().with(data_claim("none")), v1()] {
        site.release(&release).await;
        site.says("Ready", &["node-3", "not ready"]).await;
        consistently(Duration::from_secs(2), "one node out", async || {
            let out = site.pods.most_unserved("sample-node", |_| true);
            (out == 1).then_some(()).ok_or(format!("{out} are out"))
        })
        .await;
    }
    site.simulated().hold_starts(&[]);
    site.wait_node_pods(&["v1"; 3]).await;
}
