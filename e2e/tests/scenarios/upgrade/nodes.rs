//! Canaries, batches, zones and promotion, on nodes that may change in mid-rollout.

use std::time::Duration;

use holdfast_e2e::{Behaviour, Sample, eventually};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::support::*;

fn on_nodes(names: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": names}]})
}

fn sorted(mut nodes: Vec<String>) -> Vec<String> {
    nodes.sort();
    nodes
}

#[tokio::test]
async fn manual_promotion_waits_without_timing_out_and_names_its_revision() {
    let site = Site::running(4, &v1()).await;
    let nodes = json!({"canary": "50%", "batch": 2, "promotion": "Manual"});
    site.release_with(&node_release("v2"), json!({"upgrade": {"nodes": nodes}}))
        .await;
    site.reason("AwaitingPromotion").await;
    site.set_spec(json!({"upgrade": {"timeout": "1s"}})).await;
    site.stays_untouched(4).await;
    site.reason("AwaitingPromotion").await;
    site.wait_node_pods(&["v2", "v2", "v1", "v1"]).await;

    site.set_spec(json!({"upgrade": {"timeout": "10m"}})).await;
    site.promote().await;
    site.ready().await;
    site.wait_node_pods(&["v2"; 4]).await;

    site.release_with(&node_release("v3"), json!({"upgrade": {"nodes": nodes}}))
        .await;
    let message = site.reason("AwaitingPromotion").await;
    assert!(message.contains("holdfast.dev/promote to 3"), "{message}");
    site.stays_untouched(1).await;
    site.wait_node_pods(&["v3", "v3", "v2", "v2"]).await;
}

#[tokio::test]
async fn p3_the_chosen_canaries_soak_before_any_other_node_is_touched() {
    let site = Site::running(4, &v1()).await;
    let mark = site.mark().await;
    let with = |canaries| json!({"nodes": {"canarySelector": on_nodes(canaries), "soak": "3s"}});

    site.release_with(&node_release("v2"), json!({"upgrade": with(&["mistyped"])}))
        .await;
    site.says("Ready", &["canarySelector matches no node"])
        .await;
    assert!(site.deletes(mark, "pods").await.is_empty());

    site.release_with(
        &node_release("v2"),
        json!({"upgrade": with(&["node-2", "node-4"])}),
    )
    .await;
    site.ready().await;
    assert_eq!(
        site.pods.reached("v2"),
        ["node-2", "node-4", "node-1", "node-3"]
    );
    let deletes = site.deletes(mark, "pods").await;
    assert!(
        deletes[2].received.duration_since(deletes[1].received) >= SignedDuration::from_secs(3)
    );
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 1);
}

#[tokio::test]
async fn broken_pods_go_first_and_cost_no_budget() {
    let site = Site::running(4, &v1()).await;
    let last_two =
        json!({"canarySelector": on_nodes(&["node-3", "node-4"]), "promotion": "Manual"});
    site.release_with(&node_release("v2"), json!({"upgrade": {"nodes": last_two}}))
        .await;
    site.reason("AwaitingPromotion").await;
    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::NeverReady);
    site.wait_progress(&[("soaking", 2), ("waiting", 2)]).await;

    site.release_with(
        &node_release("v3"),
        json!({"upgrade": {"nodes": {"batch": 1, "soak": "1h"}}}),
    )
    .await;
    site.wait_node_pods(&["v1", "v1", "v3", "v3"]).await;
    site.stays_untouched(1).await;
}

#[tokio::test]
async fn one_zone_finishes_before_the_next_begins() {
    let site = Site::running(6, &v1()).await;
    let (first, second) = (
        ["node-2", "node-4", "node-6"],
        ["node-1", "node-3", "node-5"],
    );
    for (a, b) in first.into_iter().zip(second) {
        site.label_node(a, "zone", "a").await;
        site.label_node(b, "zone", "b").await;
    }
    site.simulated().slow_start(Duration::from_millis(500));

    site.release_with(
        &node_release("v2"),
        json!({"upgrade": {"nodes": {"batch": "33%", "topologyKey": "zone"}}}),
    )
    .await;
    site.ready().await;

    let log = site.pods.of("sample-node");
    let is_new = |image: &str| image == Sample::image("v2");
    let began = log
        .iter()
        .position(|it| is_new(&it.image) && second.contains(&&*it.node));
    let before = log[..began.unwrap()].iter();
    let done = before.filter(|it| is_new(&it.image) && it.serving);
    let mut done = sorted(done.map(|it| it.node.clone()).collect());
    done.dedup();
    assert_eq!(done, first);
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 2);
}

#[tokio::test]
async fn suspend_pauses_between_batches_and_a_revert_takes_back_only_the_nodes_reached() {
    let site = Site::running(4, &v1()).await;
    let soak = |soak| json!({"nodes": {"soak": soak}});
    site.release_with(&node_release("v2"), json!({"upgrade": soak("1h")}))
        .await;
    site.wait_node_pods(&["v2", "v1", "v1", "v1"]).await;
    let mark = site.mark().await;
    site.roll_out(&v1()).await;
    site.wait_node_pods(&["v1"; 4]).await;
    assert_eq!(site.deletes(mark, "pods").await.len(), 1);
    assert_eq!(site.pods.node_pods("v1").len(), 5);

    site.release_with(&node_release("v3"), json!({"upgrade": soak("1h")}))
        .await;
    site.wait_node_pods(&["v3", "v1", "v1", "v1"]).await;
    site.set_spec(json!({"suspend": true, "upgrade": soak("0s")}))
        .await;
    site.reason("Suspended").await;
    site.stays_untouched(2).await;
    site.wait_progress(&[("updated", 1), ("waiting", 3)]).await;

    site.set_spec(json!({"suspend": false})).await;
    site.ready().await;
    site.wait_node_pods(&["v3"; 4]).await;
}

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

    // Kubernetes gives a node that joins the new pod, soak or no soak.
    site.simulated().add("joined", &[]).await;
    site.wait_progress(&[("updated", 1), ("soaking", 2), ("waiting", 10)])
        .await;
    assert_eq!(site.pods.reached("v2")[2], "joined");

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
async fn a_manifest_that_says_on_delete_is_left_to_its_owner() {
    let release = |tag| {
        node_release(tag).edit("DaemonSet", "sample-node", |it| {
            it["spec"]["updateStrategy"] = json!({"type": "OnDelete"})
        })
    };
    let site = Site::running(2, &release("v1")).await;
    let mark = site.mark().await;
    site.release(&release("v2")).await;
    site.reason("AwaitingOwner").await;

    site.kubectl(&[
        "delete",
        "pods",
        "--namespace=sample",
        "--selector",
        Sample::NODE_PODS,
    ])
    .await;
    site.ready().await;
    site.wait_node_pods(&["v2"; 2]).await;
    assert!(site.deletes(mark, "pods").await.is_empty());
    assert_eq!(
        site.get("DaemonSet", DAEMON_SET).await["spec"]["updateStrategy"]["type"],
        "OnDelete"
    );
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
