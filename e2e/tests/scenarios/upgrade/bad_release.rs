//! A bad release stops at one batch, and is taken back or halted.

use std::time::Instant;

use holdfast_e2e::{Behaviour, Mark, Sample, eventually};
use jiff::SignedDuration;
use serde_json::json;

use crate::support::*;

/// How many node pods of the first release the audit log shows being deleted, by anyone.
async fn old_node_pods_deleted(site: &Site, mark: Mark) -> usize {
    let (audit, old) = (site.audit_since(mark).await, site.pods.node_pods("v1"));
    let deleted = |name: &&String| {
        audit
            .iter()
            .any(|it| it.verb == "delete" && it.name == **name)
    };
    old.iter().filter(deleted).count()
}

/// The time between the operator's first two deletes of pods.
async fn first_pause(site: &Site, mark: Mark) -> SignedDuration {
    let deletes = site.deletes(mark, "pods").await;
    deletes[1].received.duration_since(deletes[0].received)
}

#[tokio::test]
async fn p3_a_real_pod_that_crashes_after_three_seconds_reaches_one_node() {
    let Some(site) = Site::real(3, &v1()).await else {
        return;
    };
    let (mark, account) = (
        site.mark().await,
        site.uid("ServiceAccount", DAEMON_SET).await,
    );

    let bad = node_release("v2").rename_account("agent").crash_after(3);
    site.release_with(&bad, json!({"upgrade": {"nodes": {"soak": "10s"}}}))
        .await;
    let message = site.wait_reason("Stalled", "RolledBack").await;

    site.wait_node_pods(&["v1"; 3]).await;
    assert_eq!(site.pods.reached("v2"), ["node-1"]);
    assert!(message.contains("node-1"), "{message}");
    assert_eq!(old_node_pods_deleted(&site, mark).await, 1);
    assert_eq!(site.uid("ServiceAccount", DAEMON_SET).await, account);
    site.wait_gone("ServiceAccount", "sample/agent").await;
    let installation = site.get("Installation", "sample").await;
    assert_eq!(installation["spec"]["sources"][0]["inline"], bad.yaml());
}

#[tokio::test]
async fn p3_a_real_pod_that_crashes_after_fifteen_seconds_reaches_only_the_canary() {
    let Some(site) = Site::real(3, &v1()).await else {
        return;
    };
    site.label_node("node-2", "canary", "yes").await;
    let mark = site.mark().await;

    let canaries = json!({"matchLabels": {"canary": "yes"}});
    let nodes = json!({"soak": "40s", "canary": 1, "canarySelector": canaries, "batch": "100%"});
    site.release_with(
        &node_release("v2").crash_after(15),
        json!({"upgrade": {"nodes": nodes}}),
    )
    .await;
    site.wait_progress(&[("soaking", 1), ("waiting", 2)]).await;
    site.says("Ready", &["node-2", "exited with code 1"]).await;
    site.reason("RolledBack").await;

    site.wait_node_pods(&["v1"; 3]).await;
    assert_eq!(site.pods.reached("v2"), ["node-2"]);
    assert_eq!(old_node_pods_deleted(&site, mark).await, 1);
}

#[tokio::test]
async fn p3_a_crash_loop_stops_at_max_unavailable_and_is_only_tried_again_on_request() {
    let release = |tag| rolling(node_release(tag), json!({"maxUnavailable": 2}));
    let mut site = Site::running(5, &release("v1")).await;
    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::Crashes);
    let mark = site.mark().await;

    site.release(&release("v2")).await;
    site.reason("RolledBack").await;
    site.wait_node_pods(&["v1"; 5]).await;
    assert_eq!(site.pods.reached("v2").len(), 2);
    assert_eq!(old_node_pods_deleted(&site, mark).await, 2);

    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::Healthy);
    site.restart_operator().await;
    site.stays_untouched(2).await;
    site.reason("RolledBack").await;

    site.annotate("holdfast.dev/retry", "1").await;
    site.ready().await;
    site.wait_node_pods(&["v2"; 5]).await;
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 2);
    let strategy = &site.get("DaemonSet", DAEMON_SET).await["spec"]["updateStrategy"];
    assert_eq!(strategy["type"], "RollingUpdate");
}

#[tokio::test]
async fn p3_halt_leaves_the_failed_batch_in_place_until_a_fix_arrives() {
    let site = Site::running(3, &v1()).await;
    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::Crashes);

    site.release_with(
        &node_release("v2"),
        json!({"upgrade": {"onFailure": "Halt"}}),
    )
    .await;
    site.wait_reason("Stalled", "Halted").await;
    let progress = site.wait_progress(&[("failed", 1), ("waiting", 2)]).await;
    assert_eq!(progress["failedNodes"], json!(["node-1"]));
    site.stays_untouched(2).await;
    assert_eq!(site.pods.node_pods("v1").len(), 3, "a pod was rolled back");

    site.roll_out(&node_release("v3")).await;
    site.wait_node_pods(&["v3"; 3]).await;
    assert_eq!(site.pods.reached("v2"), ["node-1"]);
    assert_eq!(site.pods.most_unserved("sample-node", |_| true), 1);
}

#[tokio::test]
async fn p3_a_failed_job_or_a_crashing_controller_is_rolled_back_before_any_node_is_reached() {
    let site = Site::running(2, &v1()).await;
    site.simulated()
        .set_image(&Sample::image("bad"), Behaviour::Crashes);

    site.release(&node_release("v2").with(migration("bad")))
        .await;
    let message = site.reason("RolledBack").await;
    assert!(message.contains("Job sample/migrate"), "{message}");
    site.wait_gone("Job", "sample/migrate").await;

    site.release(&controller_version(node_release("v2"), "bad"))
        .await;
    site.says(
        "Stalled",
        &["was rolled back", "Deployment sample/sample-controller"],
    )
    .await;
    let pods = site.wait_pods_ready(Sample::CONTROLLER_PODS, 1).await;
    assert_eq!(
        pods[0]["spec"]["containers"][0]["image"],
        Sample::image("v1")
    );
    assert_eq!(site.pods.reached("v2"), [""; 0]);
}

#[tokio::test]
async fn a_sidecar_that_restarts_once_is_no_failure_and_min_ready_seconds_paces_the_nodes() {
    let site = Site::running(2, &v1()).await;
    site.simulated()
        .set_image("sidecar", Behaviour::RestartsOnce);
    let with_sidecar = node_release("v2").edit_node_pod(|pod| {
        let sidecar = json!({"name": "sidecar", "image": "sidecar"});
        pod["containers"].as_array_mut().unwrap().push(sidecar);
    });
    site.release_with(&with_sidecar, json!({"upgrade": {"nodes": {"soak": "1s"}}}))
        .await;
    site.ready().await;
    for pod in site.wait_pods_ready(Sample::NODE_PODS, 2).await {
        assert_eq!(pod["status"]["containerStatuses"][1]["restartCount"], 1);
    }

    let mark = site.mark().await;
    let paced = node_release("v3").edit("DaemonSet", "sample-node", |it| {
        it["spec"]["minReadySeconds"] = json!(2)
    });
    site.roll_out(&paced).await;
    assert!(first_pause(&site, mark).await >= SignedDuration::from_secs(2));
}

#[tokio::test]
async fn p3_the_soak_and_the_time_out_survive_a_restart_of_the_operator() {
    let mut site = Site::running(2, &v1()).await;
    let mark = site.mark().await;
    site.release_with(
        &node_release("v2"),
        json!({"upgrade": {"nodes": {"soak": "9s"}}}),
    )
    .await;
    site.says("Ready", &["must stay up until"]).await;
    site.restart_operator().await;
    site.says("Ready", &["is running"]).await;
    assert!(first_pause(&site, mark).await >= SignedDuration::from_secs(9));

    site.simulated()
        .set_image(&Sample::image("v3"), Behaviour::NeverReady);
    site.release(&node_release("v3")).await;
    site.says("Ready", &["node-1", "not ready"]).await;
    site.stays_untouched(1).await;
    let timers = site.status().await["rollout"].take();
    assert!(timers["progressed"].is_string());
    site.restart_operator().await;
    site.stays_untouched(1).await;
    assert_eq!(site.status().await["rollout"], timers);

    site.set_spec(json!({"upgrade": {"timeout": "2s"}})).await;
    let message = site.reason("RolledBack").await;
    assert!(message.contains("no progress in 2s"), "{message}");
    site.wait_node_pods(&["v2"; 2]).await;
    assert_eq!(site.pods.reached("v3"), ["node-1"]);
}

#[tokio::test]
async fn p3_a_crash_that_the_watch_has_not_shown_still_fails_the_soak() {
    let site = Site::running(2, &v1()).await;
    // More nodes follow the first soak. The other two are the last step of their upgrades.
    for (tag, release, batch, node_pods) in [
        ("v2", node_release("v2"), 1, ["v2", "v2", "v1"]),
        ("v3", node_release("v3"), 3, ["v3"; 3]),
        ("v4", controller_version(v1(), "v4"), 1, ["v1"; 3]),
    ] {
        let nodes = |seconds| json!({"nodes": {"soak": format!("{seconds}s"), "batch": batch}});
        let began = Instant::now();
        site.release_with(&release, json!({"upgrade": nodes(3600)}))
            .await;
        site.says("Ready", &["must stay up until"]).await;
        if tag == "v2" {
            site.simulated().add("joined", &[]).await;
        }
        site.wait_node_pods(&node_pods).await;
        site.says("Ready", &["must stay up until"]).await;

        site.operator.proxy().silence_watches_of("/pods");
        let image = Sample::image(tag);
        site.simulated().set_image(&image, Behaviour::Crashes);
        eventually("a crash loop", async || {
            let pods = site.list("Pod", "").await;
            let restarts = pods
                .iter()
                .filter_map(|pod| pod["status"]["containerStatuses"][0]["restartCount"].as_u64());
            let most = restarts.max();
            (most >= Some(3)).then_some(()).ok_or(format!("{most:?}"))
        })
        .await;
        let until_just_after_now = nodes(began.elapsed().as_secs());
        site.release_with(&release, json!({"upgrade": until_just_after_now}))
            .await;
        site.wait_status("to end the soak", |status| {
            status["failure"].is_object() || status["rollout"].is_null()
        })
        .await;

        site.operator.proxy().cut_watches();
        assert_eq!(site.status().await["current"]["number"], 1, "{tag}");
        site.reason("RolledBack").await;
        let reached = node_pods.iter().filter(|it| **it == tag).count();
        assert_eq!(site.pods.reached(tag).len(), reached, "{tag}");
    }
}

#[tokio::test]
async fn p3_a_node_that_goes_down_after_its_update_pauses_the_rollout_and_fails_it_at_the_time_out()
{
    let site = Site::with_mortal_nodes(3, &v1()).await;
    let canaries = json!({"matchLabels": {"kubernetes.io/hostname": "node-2"}});
    let nodes = json!({"soak": "1h", "canarySelector": canaries});
    site.release_with(&node_release("v2"), json!({"upgrade": {"nodes": nodes}}))
        .await;
    site.says("Ready", &["node-2", "must stay up until"]).await;

    site.stop_node("node-2").await;
    site.says("Reconciling", &["node-2", "went down after its update"])
        .await;
    site.stays_untouched(2).await;
    assert_eq!(site.status().await["failure"], json!(null));

    site.set_spec(json!({"upgrade": {"timeout": "5s"}})).await;
    let message = site.reason("RolledBack").await;
    assert!(message.contains("went down after its update"), "{message}");

    site.resume_node("node-2").await;
    site.wait_node_pods(&["v1"; 3]).await;
    assert_eq!(site.pods.reached("v2"), ["node-2"]);
}
