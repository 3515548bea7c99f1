//! A rollback passes the same guards as an upgrade, and finishes where something cannot go back.

use holdfast_e2e::{Behaviour, Converter, eventually};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn p9_the_way_back_is_open_and_loses_nothing() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        a_field_that_is_set_once_stays_through_a_rollback_and_a_revert,
        a_replacement_that_the_upgrade_made_is_undone,
        a_claim_that_has_grown_stays_grown,
        a_field_that_the_failed_release_added_to_a_schema_is_not_pruned,
        a_conversion_webhook_that_objects_need_halts_the_way_back,
        a_conversion_webhook_that_nothing_needs_is_taken_back,
        a_container_that_started_with_the_bad_config_is_restarted,
        a_crashing_pod_is_replaced_under_on_delete,
        a_hung_node_holds_up_no_other_with_a_batch_of_one,
    );
}

fn strings(names: &[&str]) -> Value {
    json!({"properties": Value::from_iter(names.iter().map(|name| (*name, json!({"type": "string"}))))})
}

async fn a_field_that_is_set_once_stays_through_a_rollback_and_a_revert(case: Case<'_>) {
    case.add_nodes(1).await;
    let rule =
        json!([{"rule": "!has(oldSelf.zone) || has(self.zone)", "message": "zone is immutable"}]);
    let crd = case.crd(&[(
        "v1",
        with(
            strings(&["zone", "size"]),
            "/x-kubernetes-validations",
            rule,
        ),
    )]);
    let release = |a, b, app| {
        [
            crd.clone(),
            case.resource("v1", "a", a),
            case.resource("v1", "b", b),
            app,
        ]
    };
    let (old, new) = (json!({"size": "1"}), json!({"size": "2", "zone": "east"}));
    let v1 = release(old.clone(), old.clone(), case.app("v1"));
    let always = json!({"upgrade": {"replace": "Always", "nodes": {"soak": "1h"}}});
    case.roll_out(&v1).await;
    let mark = case.mark().await;

    case.release_with(
        &release(new.clone(), old.clone(), case.crashing_app()),
        always.clone(),
    )
    .await;
    assert_says(&case.reason("RolledBack").await, &["keeps its /spec/zone"]);
    case.release_with(&release(old.clone(), new, case.app("v2")), always)
        .await;
    case.wait_pods("app", &["v2"]).await;
    case.roll_out(&v1).await;

    for name in ["a", "b"] {
        let resource = case.get(&case.kind(), &case.key(name)).await;
        assert_eq!(resource["spec"], json!({"size": "1", "zone": "east"}));
    }
    assert!(case.writes(mark).await.iter().all(|it| it.verb != "delete"));
}

async fn a_replacement_that_the_upgrade_made_is_undone(case: Case<'_>) {
    case.add_nodes(1).await;
    let service = object(
        "v1",
        "Service",
        "api",
        json!({"spec": {"clusterIP": "None", "selector": {"app": "app"}, "ports": [{"port": 80}]}}),
    );
    case.roll_out(&[service.clone(), case.app("v1")]).await;
    let addressed = with(service, "/spec/clusterIP", json!("10.96.0.99"));
    case.release_with(
        &[addressed, case.crashing_app()],
        json!({"upgrade": {"replace": "Always"}}),
    )
    .await;
    case.reason("RolledBack").await;
    assert_eq!(
        case.get("Service", &case.key("api")).await["spec"]["clusterIP"],
        "None"
    );
}

/// The release also asks for a node that the cluster does not have.
async fn a_claim_that_has_grown_stays_grown(case: Case<'_>) {
    case.add_nodes(1).await;
    let classed = |object| with(object, "/spec/storageClassName", json!(case.name));
    let class = json!({"provisioner": "none.invalid", "allowVolumeExpansion": true});
    case.apply(&object(
        "storage.k8s.io/v1",
        "StorageClass",
        &case.name,
        class,
    ))
    .await;
    case.apply(&classed(volume(
        &case.name,
        "hostPath",
        json!({"path": "/none"}),
    )))
    .await;
    case.roll_out(&[classed(claim("data", "1Gi")), case.app("v1")])
        .await;
    let (kind, key) = ("PersistentVolumeClaim", case.key("data"));
    case.wait_for(kind, &key, "to be bound", |it| {
        it["status"]["phase"] == "Bound"
    })
    .await;

    let nowhere = with_pod(case.app("v2"), "/nodeSelector/none", json!("none"));
    case.release(&[classed(claim("data", "2Gi")), nowhere])
        .await;
    assert_says(
        &case.reason("RolledBack").await,
        &["no node can take", "cannot be changed back"],
    );
    case.wait_pods("app", &["v1"]).await;
    assert_eq!(
        case.get(kind, &key).await["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
    case.stays_untouched(1).await;
}

/// Has a release soak for ever, until [`fail`] makes it crash.
async fn soak(case: &Case<'_>, crd: Value) {
    case.release_with(&[crd, case.app("v2")], soak_for("1h"))
        .await;
    case.wait_pods("app", &["v2"]).await;
}

fn fail(case: &Case) {
    case.set_image("v2", Behaviour::Crashes);
}

async fn write(case: &Case<'_>, resource: &Value) {
    eventually("the new schema to be served", async || {
        case.try_apply(resource).await.map_err(|it| it.to_string())
    })
    .await;
}

async fn a_field_that_the_failed_release_added_to_a_schema_is_not_pruned(case: Case<'_>) {
    case.add_nodes(1).await;
    let v1 = [case.crd(&[("v1", strings(&["old"]))]), case.app("v1")];
    case.roll_out(&v1).await;
    soak(&case, case.crd(&[("v1", strings(&["old", "new"]))])).await;
    write(
        &case,
        &case.resource("v1", "users", json!({"new": "value"})),
    )
    .await;

    fail(&case);
    case.reason("RolledBack").await;
    case.roll_out(&v1).await;
    let edited = case
        .patch(
            &case.kind(),
            &case.key("users"),
            json!({"spec": {"old": "edit"}}),
        )
        .await;
    assert_eq!(edited["spec"]["new"], "value");
}

/// Returns the first release. The second adds a stored version and a webhook.
async fn add_conversion(case: &Case<'_>, converter: &mut Converter) -> [Value; 2] {
    case.add_nodes(1).await;
    converter.start().await;
    let versions = [("v1", strings(&["old"])), ("v2", strings(&["new"]))];
    let v1 = [case.crd(&versions[..1]), case.app("v1")];
    case.roll_out(&v1).await;
    soak(
        case,
        with(
            case.crd(&versions),
            "/spec/conversion",
            converter.conversion(),
        ),
    )
    .await;
    v1
}

async fn a_conversion_webhook_that_objects_need_halts_the_way_back(case: Case<'_>) {
    let mut converter = Converter::down();
    let v1 = add_conversion(&case, &mut converter).await;
    write(
        &case,
        &case.resource("v2", "users", json!({"new": "value"})),
    )
    .await;

    fail(&case);
    assert_says(
        &case.reason("Halted").await,
        &["would lose data", "users", "conversion webhook"],
    );
    assert_says(
        &case.plan(&v1).await.stdout,
        &["refused: going back would lose data"],
    );
    case.release(&v1).await;
    assert_says(&case.reason("PreflightFailed").await, &["would lose data"]);
    let crd = case.get("CustomResourceDefinition", &case.crd_name()).await;
    assert_eq!(crd["spec"]["conversion"]["strategy"], "Webhook");

    case.delete(&case.kind(), &case.key("users")).await;
    case.reason("Installed").await;
}

async fn a_conversion_webhook_that_nothing_needs_is_taken_back(case: Case<'_>) {
    let mut converter = Converter::down();
    add_conversion(&case, &mut converter).await;
    fail(&case);
    case.reason("RolledBack").await;
    let crd = case.get("CustomResourceDefinition", &case.crd_name()).await;
    assert_eq!(crd["spec"]["conversion"]["strategy"], "None");
    assert_eq!(
        crd["spec"]["versions"][1]["served"], false,
        "it would lose fields"
    );
}

async fn a_container_that_started_with_the_bad_config_is_restarted(case: Case<'_>) {
    case.add_nodes(3).await;
    let release = |value: &str, tag| {
        let from = json!([{"configMapRef": {"name": "settings"}}]);
        let reading = |workload| with_pod(workload, "/containers/0/envFrom", from.clone());
        let settings = object(
            "v1",
            "ConfigMap",
            "settings",
            json!({"data": {"value": value}}),
        );
        // Its pods may read it through the API, so it is edited in place.
        let rbac = |kind, fields| object("rbac.authorization.k8s.io/v1", kind, "reader", fields);
        let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]);
        let account = json!({"kind": "ServiceAccount", "name": "default", "namespace": case.name});
        let role =
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"});
        [
            settings,
            rbac("Role", json!({"rules": rules})),
            rbac(
                "RoleBinding",
                json!({"roleRef": role, "subjects": [account]}),
            ),
            reading(case.daemon_set(tag)),
        ]
    };
    case.roll_out(&release("good", "v1")).await;
    let before = case.pods("daemon").await;
    case.stays_untouched(2).await;
    case.release_with(&release("bad", "v2"), soak_for("1h"))
        .await;
    case.wait_pods("daemon", &["v2", "v1", "v1"]).await;
    let name = before[1]["metadata"]["name"].as_str().unwrap();
    (case.simulated()).set_image_on(&case.node(2), &case.image("v1"), Behaviour::RestartsOnce);
    case.wait_for("Pod", &case.key(name), "to restart", |it| {
        it["status"]["containerStatuses"][0]["restartCount"] == 1
    })
    .await;

    case.roll_out(&release("good", "v1")).await;
    let after = case.pods("daemon").await;
    let is_same = |node: usize| before[node]["metadata"]["uid"] == after[node]["metadata"]["uid"];
    assert_eq!([0, 1, 2].map(is_same), [false, false, true]);
}

async fn a_crashing_pod_is_replaced_under_on_delete(first: Case<'_>) {
    for (suffix, kind) in [("a", "DaemonSet"), ("b", "StatefulSet")] {
        let case = first.neighbour(suffix);
        case.add_nodes(1).await;
        case.set_image("bad", Behaviour::Crashes);
        let release = |tag| {
            [with(
                case.workload(kind, "app", tag),
                "/spec/updateStrategy/type",
                json!("OnDelete"),
            )]
        };
        case.roll_out(&release("v1")).await;
        case.release(&release("bad")).await;
        case.reason("AwaitingOwner").await;
        case.delete(
            "Pod",
            &case.key(
                case.pods("app").await[0]["metadata"]["name"]
                    .as_str()
                    .unwrap(),
            ),
        )
        .await;
        case.reason("RolledBack").await;
        case.wait_pods("app", &["v1"]).await;
    }
}

async fn a_hung_node_holds_up_no_other_with_a_batch_of_one(case: Case<'_>) {
    case.add_nodes(3).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    (case.simulated()).set_image_on(&case.node(3), &case.image("v2"), Behaviour::NeverReady);
    case.release(&[case.daemon_set("v2")]).await;
    case.wait_pods("daemon", &["v2", "v2", "v2?"]).await;
    (case.simulated()).set_image_on(&case.node(3), &case.image("v1"), Behaviour::NeverReady);
    case.release_with(
        &[case.daemon_set("v2")],
        json!({"upgrade": {"timeout": "20s"}}),
    )
    .await;
    case.wait_pods("daemon", &["v1", "v1", "v1?"]).await;
}
