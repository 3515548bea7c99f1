//! A bad release stops at its canaries and is taken back, with real kubelets or a silent watch.

use std::time::Instant;

use holdfast_e2e::{Behaviour, Mark, Sample, eventually};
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
async fn p3_a_crash_that_the_watch_has_not_shown_still_fails_the_soak() {
    let site = Site::running(3, &v1()).await;
    // More nodes follow the first soak. The other two are the last step of their upgrades.
    for (tag, release, batch, node_pods) in [
        ("v2", node_release("v2"), 1, ["v2", "v1", "v1"]),
        ("v3", node_release("v3"), 3, ["v3"; 3]),
        ("v4", controller_version(v1(), "v4"), 1, ["v1"; 3]),
    ] {
        let nodes = |seconds| json!({"nodes": {"soak": format!("{seconds}s"), "batch": batch}});
        let began = Instant::now();
        site.release_with(&release, json!({"upgrade": nodes(3600)}))
            .await;
        site.says("Ready", &["must stay up until"]).await;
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
