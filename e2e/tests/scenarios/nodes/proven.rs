//! The ways by which an unproven release could reach other nodes, against the real controllers.

use std::collections::BTreeSet;

use holdfast_e2e::Behaviour;
use serde_json::{Value, json};

use crate::support::*;

fn manual() -> Value {
    json!({"upgrade": {"nodes": {"promotion": "Manual"}}})
}

async fn a_joiner_and_a_deleted_pod_get_the_proven_release(case: Case<'_>) {
    case.add_nodes(2).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    case.release_with(&[case.daemon_set("v2")], manual()).await;
    case.reason("AwaitingPromotion").await;
    let is_proven = |it: &Value| {
        it["metadata"]["labels"]["holdfast.dev/canary"].is_string()
            && it["status"]["observedGeneration"] == it["metadata"]["generation"]
    };
    case.wait_for(
        "DaemonSet",
        &case.key("daemon"),
        "to have the proven template",
        is_proven,
    )
    .await;
    let mark = case.mark().await;
    case.simulated()
        .add(&case.node(3), &[("case", &case.name)])
        .await;
    case.delete("Pod", &key(&case.pods("daemon").await[1]))
        .await;
    case.wait_pods("daemon", &["v2", "v1", "v1"]).await;
    case.uninstall("Orphan").await;
    case.wait_pods("daemon", &["v1"; 3]).await;
    assert_eq!(case.pods_deleted(mark).await, 0);
}

async fn edited_config_reaches_only_the_canary(case: Case<'_>) {
    let release = |value| {
        let volumes = json!([{"name": "settings", "configMap": {"name": "settings"}}]);
        [
            with_pod(case.daemon_set("v1"), "/volumes", volumes),
            config_map(&case.key("settings"), json!({"mode": value})),
        ]
    };
    let mounted = async || {
        let mut values = Vec::new();
        for pod in case.pods("daemon").await {
            let name = text(&pod["spec"]["volumes"][0]["configMap"]["name"]);
            values.push(case.get("ConfigMap", &case.key(name)).await["data"]["mode"].take());
        }
        values
    };
    case.add_nodes(2).await;
    case.roll_out(&release("old")).await;
    let add = async |value| {
        case.patch(
            "ConfigMap",
            &case.key("settings"),
            json!({"data": {"theirs": value}}),
        )
        .await
    };
    add("first").await;
    case.release_with(&release("new"), manual()).await;
    case.reason("AwaitingPromotion").await;
    assert_eq!(mounted().await, ["new", "old"]);
    case.promote().await;
    case.ready().await;
    case.wait_field("ConfigMap", "settings", "/data/mode", json!("new"))
        .await;
    assert_eq!(mounted().await, ["new", "new"]);

    let pods = case.pods("daemon").await;
    let copy = text(&pods[0]["spec"]["volumes"][0]["configMap"]["name"]);
    case.wait_field("ConfigMap", copy, "/data/theirs", json!("first"))
        .await;
    add("second").await;
    case.wait_field("ConfigMap", copy, "/data/theirs", json!("second"))
        .await;
    case.stays_untouched(1).await;
}

async fn an_added_daemon_set_has_a_canary(case: Case<'_>) {
    add(&case, "RollingUpdate").await;
}

async fn so_has_one_that_is_on_delete_and_its_pod_runs_on(case: Case<'_>) {
    let canary = add(&case, "OnDelete").await;
    assert!(case.uids("daemon").await.is_superset(&canary));
    let daemon_set = case.get("DaemonSet", &case.key("daemon")).await;
    assert_eq!(daemon_set["spec"]["updateStrategy"]["type"], "OnDelete");
    case.wait_field(
        "DaemonSet",
        "daemon",
        "/status/updatedNumberScheduled",
        json!(3),
    )
    .await;
}

/// A bad release of a new DaemonSet, and then a good one. Returns the UID of the good one's canary.
async fn add(case: &Case<'_>, strategy: &str) -> BTreeSet<String> {
    let release = |tag| {
        [
            case.app("v1"),
            with(
                case.daemon_set(tag),
                "/spec/updateStrategy",
                json!({"type": strategy}),
            ),
        ]
    };
    case.add_nodes(3).await;
    case.roll_out(&[case.app("v1")]).await;
    let pods = History::record(case, "Pod").await;
    case.set_image("bad", Behaviour::Crashes);
    case.release(&release("bad")).await;
    case.reason("RolledBack").await;
    let mut reached = pods.select(|it| {
        (it.object["spec"]["containers"][0]["image"] == *case.image("bad")
            && it.object["metadata"]["labels"]["app"] == "daemon")
            .then(|| key(&it.object))
    });
    reached.dedup();
    assert_eq!(reached.len(), 1, "{reached:?}");

    case.release_with(&release("v1"), manual()).await;
    case.reason("AwaitingPromotion").await;
    case.wait_pods("daemon", &["v1"]).await;
    let canary = case.uids("daemon").await;
    case.promote().await;
    case.ready().await;
    case.wait_pods("daemon", &["v1"; 3]).await;
    canary
}

async fn hand_over(case: &Case<'_>, edit: fn(&mut Value)) {
    let successor = |tag| {
        let mut daemon_set = case.daemon_set(tag);
        edit(&mut daemon_set);
        [daemon_set]
    };
    case.add_nodes(3).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    let (before, pods) = (
        case.uids("daemon").await,
        History::record(case, "Pod").await,
    );
    case.set_image("bad", Behaviour::Crashes);
    case.release(&successor("bad")).await;
    case.reason("RolledBack").await;
    case.wait_pods("daemon", &["v1"; 3]).await;
    assert_eq!(case.uids("daemon").await.intersection(&before).count(), 2);
    case.roll_out(&successor("v2")).await;
    case.wait_pods("daemon", &["v2"; 3]).await;

    let mut agents = std::collections::BTreeMap::new();
    let own = pods.select(|it| {
        (it.object["metadata"]["namespace"] == *case.name
            && it.object["metadata"]["labels"]["app"] == "daemon")
            .then(|| (it.exists, it.object.clone()))
    });
    for (exists, pod) in own {
        match exists && pod["status"]["phase"] != "Failed" && pod["status"]["phase"] != "Succeeded"
        {
            true => agents.insert(key(&pod), pod["metadata"]["deletionTimestamp"].is_null()),
            false => agents.remove(&key(&pod)),
        };
        assert!(
            agents.len() <= 3 && agents.values().filter(|it| !**it).count() <= 1,
            "{agents:?}"
        );
    }
    let templates = case
        .list("ControllerRevision", &format!("case={}", case.name))
        .await;
    assert!(
        templates
            .iter()
            .all(|it| it["metadata"]["ownerReferences"][0].is_object()),
        "{templates:?}"
    );
}

async fn a_new_selector_takes_over_node_by_node(case: Case<'_>) {
    hand_over(&case, reselect).await;
}

async fn a_new_name_takes_over_node_by_node(case: Case<'_>) {
    hand_over(&case, |it| it["metadata"]["name"] = json!("agent")).await;
}

async fn a_rolling_deployment_changes_its_selector_with_no_gap(case: Case<'_>) {
    let rolling = |tag| with(case.app(tag), "/spec/strategy/type", json!("RollingUpdate"));
    let reselected = |tag| {
        let mut app = rolling(tag);
        reselect(&mut app);
        [app]
    };
    case.add_nodes(1).await;
    case.roll_out(&[rolling("v1")]).await;
    let before = case.uids("app").await;
    case.set_image("bad", Behaviour::Crashes);
    case.release(&reselected("bad")).await;
    case.reason("RolledBack").await;
    case.wait_pods("app", &["v1"]).await;

    case.set_image("v2", Behaviour::NeverReady);
    case.release(&reselected("v2")).await;
    case.says("Ready", &["it is not ready"]).await;
    assert!(case.uids("app").await.is_superset(&before));
    case.set_image("v2", Behaviour::Healthy);
    case.ready().await;
    case.wait_pods("app", &["v2"]).await;
}

async fn a_role_that_becomes_aggregated_keeps_its_old_rights(case: Case<'_>) {
    let (rbac, name) = ("rbac.authorization.k8s.io/v1", &case.name);
    let subject = json!({"kind": "ServiceAccount", "namespace": name, "name": "default"});
    let binding = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}, "subjects": [subject]});
    let release = |tag, role| {
        [
            case.daemon_set(tag),
            object(rbac, "ClusterRole", name, role),
            object(rbac, "ClusterRoleBinding", name, binding.clone()),
        ]
    };
    let may_list = async || {
        let question = [
            "auth",
            "can-i",
            "list",
            "nodes",
            &format!("--as=system:serviceaccount:{name}:default"),
        ];
        case.program("kubectl")
            .await
            .args(question)
            .output()
            .await
            .stdout
            .trim()
            == "yes"
    };
    case.add_nodes(2).await;
    case.roll_out(&release(
        "v1",
        json!({"rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]}),
    ))
    .await;
    let aggregated =
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part-of": name}}]}});
    case.release_with(&release("v2", aggregated), manual())
        .await;
    case.reason("AwaitingPromotion").await;
    assert!(may_list().await);
    case.promote().await;
    case.ready().await;
    assert!(!may_list().await);
}

#[tokio::test]
async fn p3_an_unproven_release_stays_with_its_canaries() {
    let site = Site::start().await;
    cases!(site;
        a_joiner_and_a_deleted_pod_get_the_proven_release,
        edited_config_reaches_only_the_canary,
        an_added_daemon_set_has_a_canary, so_has_one_that_is_on_delete_and_its_pod_runs_on,
        a_new_selector_takes_over_node_by_node,
        a_new_name_takes_over_node_by_node,
        a_rolling_deployment_changes_its_selector_with_no_gap,
        a_role_that_becomes_aggregated_keeps_its_old_rights,
    );
}
