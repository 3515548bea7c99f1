//! A bad release is not taken for a good one, nor a good one for bad.

use std::time::Duration;

use holdfast_e2e::{Behaviour, Cluster, Operator, Signal, eventually};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn p3_a_release_is_judged_by_what_it_did() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        a_dropped_toleration_is_refused_unless_the_nodes_are_left_out_on_purpose,
        a_pod_that_could_not_be_replaced_is_left_running,
        clocks_that_are_behind_do_not_cut_the_soak_short,
        a_canary_that_has_crashed_once_must_outlast_that_run,
        a_pod_that_was_sick_before_blocks_neither_an_upgrade_nor_a_rollback,
    );
}

#[tokio::test]
async fn p3_a_node_that_is_taken_away_fails_no_release_and_two_that_go_silent_do() {
    let site = Site::on(
        Cluster::builder()
            .nodes(1)
            .node_grace(Duration::from_secs(12))
            .start()
            .await,
    )
    .await;
    cases!(site; the_autoscaler_takes_a_canary, a_silent_canary_is_deleted, a_second_node_goes_silent);
}

#[tokio::test]
async fn p4_a_lost_status_or_revision_leaves_the_way_back_open() {
    let site = Site::with_nodes(1).await;
    let operator = &site.operator;
    cases!(site;
        the_status_is_lost_in_mid_rollout,
        deleted_revisions_are_stored_again_and_no_upgrade_begins_until_then,
    );
    the_installation_is_restored_in_mid_rollout(Case::new(&site, "restored"), operator).await;
}

async fn a_dropped_toleration_is_refused_unless_the_nodes_are_left_out_on_purpose(case: Case<'_>) {
    case.add_nodes(2).await;
    case.taint(2, "storage").await;
    case.roll_out(&[with_pod(
        case.daemon_set("v1"),
        "/tolerations",
        json!([{"operator": "Exists"}]),
    )])
    .await;

    case.assert_refused(
        &[case.daemon_set("v1")],
        &[&case.node(2), "storage:NoSchedule"],
    )
    .await;
    case.roll_out(&[with_pod(
        case.daemon_set("v1"),
        "/nodeSelector/kubernetes.io~1hostname",
        json!(case.node(1)),
    )])
    .await;
    case.wait_pods("daemon", &["v1"]).await;
}

async fn a_pod_that_could_not_be_replaced_is_left_running(case: Case<'_>) {
    case.add_nodes(2).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    case.taint(2, "later").await;
    assert_says(
        &case.roll_out(&[case.daemon_set("v2")]).await,
        &["skipped", &case.node(2)],
    );
    case.wait_pods("daemon", &["v2", "v1"]).await;
}

async fn clocks_that_are_behind_do_not_cut_the_soak_short(case: Case<'_>) {
    case.add_nodes(3).await;
    (1..=3).for_each(|node| {
        case.simulated()
            .skew_clock(&case.node(node), SignedDuration::from_secs(-15))
    });
    case.roll_out(&[case.daemon_set("v1")]).await;
    let mark = case.mark().await;
    case.set_image("v2", Behaviour::CrashesAfter(Duration::from_secs(3)));
    case.release_with(&[case.daemon_set("v2")], soak_for("10s"))
        .await;
    case.reason("RolledBack").await;
    assert_eq!(case.pods_deleted(mark).await, 2, "one node, there and back");
}

/// Its second run would outlast the soak, as the first one did while the other node was starting.
async fn a_canary_that_has_crashed_once_must_outlast_that_run(case: Case<'_>) {
    case.add_nodes(2).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    let (nodes, image) = (case.simulated(), case.image("v2"));
    nodes.set_image_on(
        &case.node(1),
        &image,
        Behaviour::CrashesAfter(Duration::from_secs(10)),
    );
    nodes.set_image_on(&case.node(2), &image, Behaviour::NeverReady);
    case.release_with(&[case.daemon_set("v2")], soak_for("1s"))
        .await;
    eventually("the canary to crash", async || {
        let restarts = case
            .pods("daemon")
            .await
            .first()
            .map(|it| it["status"]["containerStatuses"][0]["restartCount"].clone());
        (restarts == Some(json!(1)))
            .then_some(())
            .ok_or(format!("{restarts:?}"))
    })
    .await;
    nodes.set_image_on(&case.node(2), &image, Behaviour::Healthy);
    case.reason("RolledBack").await;
    assert_eq!(case.status().await["current"]["number"], 1);
}

async fn a_pod_that_was_sick_before_blocks_neither_an_upgrade_nor_a_rollback(case: Case<'_>) {
    case.add_nodes(2).await;
    case.roll_out(&[case.app("v1"), case.daemon_set("node")])
        .await;
    (case.simulated()).set_image_on(&case.node(2), &case.image("node"), Behaviour::Crashes);
    case.wait_reason("Stalled", "Degraded").await;

    case.release_with(&[case.app("v2"), case.daemon_set("node")], soak_for("1h"))
        .await;
    case.says(
        "Ready",
        &[
            "must stay up",
            &format!("unhealthy on node {}", case.node(2)),
        ],
    )
    .await;
    case.release(&[case.app("v2"), case.daemon_set("node")])
        .await;
    assert_says(&case.reason("Degraded").await, &[&case.node(2)]);
    assert_eq!(case.status().await["current"]["number"], 2);

    case.release(&[case.crashing_app(), case.daemon_set("node")])
        .await;
    case.reason("RolledBack").await;
    case.wait_pods("app", &["v2"]).await;
}

/// A good release that soaks on this many of three nodes.
async fn on_canaries(case: &Case<'_>, count: usize) {
    case.add_nodes(3).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    case.release_with(
        &[case.daemon_set("v2")],
        json!({"upgrade": {"nodes": {"soak": "1h", "batch": count}}}),
    )
    .await;
    let mut tags = ["v1"; 3];
    tags[..count].fill("v2");
    case.wait_pods("daemon", &tags).await;
}

async fn the_autoscaler_takes_a_canary(case: Case<'_>) {
    on_canaries(&case, 1).await;
    case.taint(1, "ToBeDeletedByClusterAutoscaler").await;
    case.stop_node(&case.node(1)).await;
    case.roll_out(&[case.daemon_set("v2")]).await;
}

async fn a_silent_canary_is_deleted(case: Case<'_>) {
    on_canaries(&case, 1).await;
    case.stop_node(&case.node(1)).await;
    case.release(&[case.daemon_set("v2")]).await;
    case.says("Reconciling", &["went down after its update"])
        .await;
    case.wait_pods("daemon", &["v2?", "v1", "v1"]).await;
    case.simulated().remove(&case.node(1)).await;
    case.reason("Installed").await;
}

async fn a_second_node_goes_silent(case: Case<'_>) {
    on_canaries(&case, 2).await;
    case.simulated().stop(&case.node(1));
    case.stop_node(&case.node(2)).await;
    assert_says(&case.reason("RolledBack").await, &["and so did node"]);
}

fn release(case: &Case, tag: &str) -> [Value; 3] {
    let settings = object(
        "v1",
        "ConfigMap",
        "settings",
        json!({"data": {"release": tag}}),
    );
    let daemon_set = with_pod(case.daemon_set(tag), "/serviceAccountName", json!(tag));
    [
        settings,
        object("v1", "ServiceAccount", tag, json!({})),
        daemon_set,
    ]
}

/// Loses something while a release soaks on its canary, which then turns out to crash.
async fn lose_and_crash(case: &Case<'_>, lose: impl AsyncFnOnce()) {
    case.add_nodes(3).await;
    case.roll_out(&release(case, "v1")).await;
    let mark = case.mark().await;
    case.release_with(&release(case, "v2"), soak_for("1h"))
        .await;
    case.says("Ready", &["must stay up"]).await;

    lose().await;
    case.says("Ready", &["must stay up"]).await;
    case.set_image("v2", Behaviour::Crashes);
    case.reason("RolledBack").await;
    case.wait_pods("daemon", &["v1"; 3]).await;
    assert_eq!(case.pods_deleted(mark).await, 2, "one node, there and back");
    assert!(case.exists("ServiceAccount", &case.key("v1")).await);
}

async fn the_status_is_lost_in_mid_rollout(case: Case<'_>) {
    let patch = r#"--patch=[{"op": "replace", "path": "/status", "value": {}}]"#;
    let erase = [
        "patch",
        "installation",
        &case.name,
        "--subresource=status",
        "--type=json",
        patch,
    ];
    lose_and_crash(&case, async || drop(case.kubectl(&erase).await)).await;
    case.wait_gone("ServiceAccount", &case.key("v2")).await;
    assert_eq!(
        case.get("ConfigMap", &case.key("settings")).await["data"]["release"],
        "v1"
    );
}

/// Its revisions go with its UID. Under the new one, the add-on is as the old one left it.
async fn the_installation_is_restored_in_mid_rollout(case: Case<'_>, operator: &Operator) {
    let mut successor = None;
    lose_and_crash(&case, async || {
        operator.signal(Signal::TERM);
        operator.wait_exit().await;
        case.patch(
            "Installation",
            &case.name,
            json!({"metadata": {"finalizers": null}}),
        )
        .await;
        case.delete("Installation", &case.name).await;
        case.release_with(&release(&case, "v2"), soak_for("1h"))
            .await;
        successor = Some(case.start_operator().await);
    })
    .await;
}

async fn deleted_revisions_are_stored_again_and_no_upgrade_begins_until_then(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.app("v1")]).await;
    let selector = format!(
        "holdfast.dev/revision-of={}",
        case.uid("Installation", &case.name).await
    );
    let delete = [
        "delete",
        "secrets",
        "--all-namespaces",
        "--wait=false",
        "--selector",
        &selector,
    ];
    let stored = async |count: usize| {
        eventually("the revisions to be stored", async || {
            let found = case.list("Secret", &selector).await.len();
            (found == count).then_some(()).ok_or(format!("{found}"))
        })
        .await
    };
    case.kubectl(&delete).await;
    stored(1).await;

    let (label, uid) = selector.split_once('=').unwrap();
    let creates = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}]);
    let constraints = json!({"resourceRules": creates, "objectSelector": {"matchLabels": {label: uid, "holdfast.dev/revision": "1"}}});
    let admission = |kind, spec| {
        object(
            "admissionregistration.k8s.io/v1",
            kind,
            &case.name,
            json!({"spec": spec}),
        )
    };
    let binding = "ValidatingAdmissionPolicyBinding";
    case.apply(&admission(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": constraints, "validations": [{"expression": "false"}]}),
    ))
    .await;
    case.apply(&admission(
        binding,
        json!({"policyName": case.name, "validationActions": ["Deny"]}),
    ))
    .await;
    eventually(
        "the policy to keep the revision from being stored",
        async || {
            case.kubectl(&delete).await;
            let status = case.status().await["conditions"].to_string();
            status
                .contains("revision 1 cannot be stored")
                .then_some(())
                .ok_or(status)
        },
    )
    .await;
    case.assert_refused(&[case.app("v2")], &["revision 1 cannot be stored"])
        .await;

    case.delete(binding, &case.name).await;
    case.reason("Installed").await;
    stored(2).await;
}
