//! Drains against the real eviction API and scheduler.

use holdfast_e2e::{Match, eventually};
use serde_json::{Value, json};

use crate::support::*;

fn drain(mode: &str) -> Value {
    json!({"upgrade": {"nodes": {"drain": mode}}})
}

async fn cordoned(case: &Case<'_>) -> Vec<String> {
    let mut nodes = case.list("Node", &format!("case={}", case.name)).await;
    nodes.retain(|it| it["spec"]["unschedulable"] == true);
    nodes
        .iter()
        .map(|it| text(&it["metadata"]["name"]).into())
        .collect()
}

/// Three nodes with the agent, and someone else's `app` on the first.
async fn install(case: &Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    case.apply(&case.own(case.app("v1"))).await;
    case.wait_pods("app", &["v1"]).await;
    for node in [2, 3] {
        case.simulated()
            .add(&case.node(node), &[("case", &case.name)])
            .await;
    }
    case.wait_pods("daemon", &["v1"; 3]).await;
}

async fn a_budget_holds_its_node_and_the_others_go_first(case: Case<'_>) {
    install(&case).await;
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "app"}}});
    case.apply(&case.own(object(
        "policy/v1",
        "PodDisruptionBudget",
        "keep-app",
        json!({"spec": spec}),
    )))
    .await;
    case.wait_field(
        "PodDisruptionBudget",
        "keep-app",
        "/status/currentHealthy",
        json!(1),
    )
    .await;
    case.kubectl(&["cordon", &case.node(3)]).await;
    let app = case.uids("app").await;
    case.release_with(&[case.daemon_set("v2")], drain("All"))
        .await;
    assert_says(
        &case.reason("DrainBlocked").await,
        &[&case.node(1), "/app-", "keep-app"],
    );
    case.wait_pods("daemon", &["v1", "v2", "v2"]).await;
    assert_eq!(case.uids("app").await, app);

    let mark = case.mark().await;
    case.delete("PodDisruptionBudget", &case.key("keep-app"))
        .await;
    case.ready().await;
    let mut writes = case.writes(mark).await;
    writes.retain(|it| it.resource == "pods");
    assert_eq!(
        Vec::from_iter(writes.iter().map(|it| (&*it.verb, &*it.subresource))),
        [("create", "eviction"), ("delete", "")]
    );
    assert_eq!(cordoned(&case).await, [case.node(3)]);
}

async fn others_drain_under_wait(case: Case<'_>) {
    install(&case).await;
    case.release_with(&[case.daemon_set("v2")], drain("Wait"))
        .await;
    assert_says(&case.ready().await, &["3 of 3 nodes still have an old pod"]);
    case.kubectl(&["drain", &case.node(2), "--ignore-daemonsets"])
        .await;
    case.wait_pods("daemon", &["v1", "v2", "v1"]).await;
}

async fn an_upgrade_waits_for_its_window(case: Case<'_>) {
    install(&case).await;
    let hour = |hours| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours))
            .strftime("%H:%M")
            .to_string()
    };
    let window = |from, to| json!({"upgrade": {"windows": [{"from": hour(from), "to": hour(to)}]}});
    let mark = case.mark().await;
    case.release_with(&[case.daemon_set("v2")], window(2, 3))
        .await;
    assert_says(&case.reason("AwaitingWindow").await, &["the next opens on"]);
    case.assert_untouched(mark).await;
    case.release_with(&[case.daemon_set("v2")], window(-1, 1))
        .await;
    case.ready().await;
}

#[tokio::test]
async fn p2_budgets_other_drains_and_windows_are_respected() {
    let site = Site::start().await;
    cases!(site; a_budget_holds_its_node_and_the_others_go_first, others_drain_under_wait, an_upgrade_waits_for_its_window);
}

#[tokio::test]
async fn p4_two_installations_drain_one_node_at_a_time_through_crashes() {
    let mut site = Site::running(3, &v1()).await;
    let other = |tag| {
        [workload(
            "DaemonSet",
            "other",
            json!({"app": "other"}),
            &holdfast_e2e::Sample::image(tag),
        )]
    };
    site.installation("other").roll_out(&other("v1")).await;
    let nodes = History::record(&site, "Node").await;

    let mut held = site
        .operator
        .proxy()
        .hold(Match::any().path("/nodes/").method("PATCH"));
    site.installation("other")
        .release_with(&other("v2"), drain("All"))
        .await;
    site.release_with(&node_release("v2"), drain("All")).await;
    held.arrived().await;
    site.restart_operator().await;
    drop(held);
    eventually("a cordoned node", async || {
        holds(
            !site.list("Node", "holdfast.dev/cordoned").await.is_empty(),
            "none",
        )
    })
    .await;
    site.restart_operator().await;
    site.ready().await;
    site.installation("other").ready().await;

    let (mut cordoned, mut ever) = (std::collections::BTreeSet::new(), 0);
    for (name, is_cordoned) in
        nodes.select(|it| Some((key(&it.object), it.object["spec"]["unschedulable"] == true)))
    {
        match is_cordoned {
            true => ever += usize::from(cordoned.insert(name)),
            false => drop(cordoned.remove(&name)),
        }
        assert!(cordoned.len() <= 1, "{cordoned:?}");
    }
    assert_eq!((ever, cordoned.len()), (6, 0));
}
