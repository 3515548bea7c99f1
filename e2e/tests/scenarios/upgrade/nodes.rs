//! Budgets and counts across nodes, with the real DaemonSet controller and nodes that come and go.

use std::time::Duration;

use holdfast_e2e::{Behaviour, Sample, eventually};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn p3_the_budget_holds_while_nodes_join_drain_vanish_and_return_and_the_leader_changes() {
    let site = Site::running(12, &v1()).await;
    let _standby = site.standby().await;
    site.release_with(
        &node_release("v2"),
        json!({"upgrade": {"nodes": {"batch": 2, "soak": "1h"}}}),
    )
    .await;
    site.wait_progress(&[("soaking", 2), ("waiting", 10)]).await;

    let is_proven = |it: &serde_json::Value| {
        it["metadata"]["labels"]["holdfast.dev/canary"].is_string()
            && it["status"]["observedGeneration"] == it["metadata"]["generation"]
    };
    site.wait_for(
        "DaemonSet",
        "sample/sample-node",
        "to have the proven template",
        is_proven,
    )
    .await;
    site.simulated().add("joined", &[]).await;
    site.wait_progress(&[("soaking", 2), ("waiting", 11)]).await;
    assert_eq!(site.pods.reached("v2").len(), 2);

    let wait_reached = async |count| {
        eventually(&format!("{count} nodes to be reached"), async || {
            let reached = site.pods.reached("v2");
            (reached.len() >= count)
                .then_some(())
                .ok_or(format!("{reached:?}"))
        })
        .await
    };
    site.simulated().slow_start(Duration::from_secs(1));
    site.set_spec(json!({"upgrade": {"nodes": {"soak": "0s"}}}))
        .await;
    wait_reached(4).await;
    site.operator.kill();
    site.kubectl(&["drain", "node-7", "--ignore-daemonsets"])
        .await;
    site.simulated().remove("node-8").await;
    wait_reached(6).await;
    site.simulated().remove("node-9").await;
    site.simulated().add("node-8", &[]).await;

    site.ready().await;
    site.wait_node_pods(&["v2"; 12]).await;
    let stayed = |node: &str| !["node-8", "node-9"].contains(&node);
    assert_eq!(site.pods.most_unserved("sample-node", stayed), 2);
}

#[tokio::test]
async fn several_daemon_sets_each_keep_their_budget_and_one_with_no_node_holds_nothing_up() {
    let release = |tag| {
        rolling(node_release(tag), json!({"maxUnavailable": "50%"}))
            .with(sample_workload("DaemonSet", "logs", tag))
            .with(sample_workload("DaemonSet", "windows", tag))
            .edit("DaemonSet", "windows", |it| {
                it["spec"]["template"]["spec"]["nodeSelector"] =
                    json!({"kubernetes.io/os": "windows"})
            })
    };
    let site = Site::running(4, &release("v1")).await;
    site.simulated().slow_start(Duration::from_millis(300));

    site.roll_out(&release("v2")).await;
    site.wait_node_pods(&["v2"; 4]).await;
    for pod in site.wait_pods_ready("app.kubernetes.io/name=logs", 4).await {
        assert_eq!(pod["spec"]["containers"][0]["image"], Sample::image("v2"));
    }
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 2);
    assert_eq!(site.pods.most_unserved("logs", |_| true), 1);
    for daemon_set in site.list("DaemonSet", "").await {
        assert_eq!(
            daemon_set["spec"]["updateStrategy"]["type"],
            "RollingUpdate"
        );
    }
}

#[tokio::test]
async fn max_surge_leaves_no_node_without_a_pod_in_an_upgrade_or_a_rollback() {
    let release = |tag| {
        rolling(
            node_release(tag),
            json!({"maxSurge": 1, "maxUnavailable": 0}),
        )
    };
    let site = Site::running(3, &release("v1")).await;
    site.simulated().slow_start(Duration::from_millis(300));
    site.roll_out(&release("v2")).await;
    site.wait_node_pods(&["v2"; 3]).await;
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 0);

    site.simulated()
        .set_image(&Sample::image("v3"), Behaviour::Crashes);
    site.release(&release("v3")).await;
    site.reason("RolledBack").await;
    site.wait_node_pods(&["v2"; 3]).await;
    assert_eq!(site.pods.reached("v3").len(), 1);
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 0);
}

#[tokio::test]
async fn p8_status_and_metrics_count_every_node_and_name_only_a_few() {
    let site = Site::running(24, &v1()).await;
    site.release_with(
        &node_release("v2"),
        json!({"upgrade": {"nodes": {"batch": 15, "soak": "1h"}}}),
    )
    .await;

    // A node that is between two pods is counted and not named.
    site.wait_node_pods(&[&["v2"; 15][..], &["v1"; 9]].concat())
        .await;
    site.wait_progress(&[("soaking", 15), ("waiting", 9)]).await;
    site.wait_status("to name ten nodes", |status| {
        status["daemonSets"][0]["soakingNodes"]
            .as_array()
            .map(Vec::len)
            == Some(10)
    })
    .await;
    let counts = [
        ("updated", 0),
        ("soaking", 15),
        ("waiting", 9),
        ("skipped", 0),
        ("failed", 0),
    ];
    for (state, count) in counts {
        let labels = format!(r#"installation="sample",daemonset="{DAEMON_SET}",state="{state}""#);
        let line = format!("holdfast_rollout_nodes{{{labels}}} {count}\n");
        eventually(&line, async || {
            let page = site.operator.metrics().await;
            page.contains(&line).then_some(()).ok_or(page)
        })
        .await;
    }
}
