//! A field, a port or an object passes from one owner to another, or is shared.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn what_is_handed_over_is_not_interrupted() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        replicas_go_to_an_autoscaler,
        a_renamed_service_keeps_its_node_port_there_and_back,
        objects_move_to_an_installation_that_waits_for_them,
        a_kept_crd_moves_later,
        a_namespace_that_exists_gets_its_labels_and_is_never_owned,
        a_webhooks_selector_keeps_what_the_cluster_adds,
    );
}

async fn replicas_go_to_an_autoscaler(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[with(case.app("v1"), "/spec/replicas", json!(3))])
        .await;
    let pods = case.uids("app").await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"});
    let spec = json!({"spec": {"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 6}});
    let autoscaler = object("autoscaling/v1", "HorizontalPodAutoscaler", "app", spec);
    case.roll_out(&[case.app("v1"), autoscaler.clone()]).await;
    assert_eq!((case.uids("app").await, pods.len()), (pods.clone(), 3));

    case.run("scale deployment/app --replicas=4").await;
    case.roll_out(&[case.app("v2"), autoscaler]).await;
    case.wait_pods("app", &["v2"; 4]).await;
}

async fn a_renamed_service_keeps_its_node_port_there_and_back(case: Case<'_>) {
    case.add_nodes(1).await;
    let release = |name, app| {
        let service = case.service(name, json!([{"port": 80, "nodePort": 30003}]));
        [with(service, "/spec/type", json!("NodePort")), app]
    };
    let always = json!({"upgrade": {"replace": "Always"}});
    case.roll_out(&release("front", case.app("v1"))).await;
    let uid = case.uid("Service", &case.key("front")).await;
    let old = format!("old Service {}", case.key("front"));
    case.assert_refused(
        &release("proxy", case.app("v1")),
        &[&old, "replace: Always"],
    )
    .await;

    case.release_with(&release("proxy", case.crashing_app()), always.clone())
        .await;
    case.reason("RolledBack").await;
    case.wait_field("Service", "front", "/spec/ports/0/nodePort", json!(30003))
        .await;
    assert_eq!(case.uid("Service", &case.key("front")).await, uid);

    case.release_with(&release("proxy", case.app("v2")), always)
        .await;
    case.ready().await;
    case.wait_field("Service", "proxy", "/spec/ports/0/nodePort", json!(30003))
        .await;
    case.wait_gone("Service", &case.key("front")).await;
}

async fn objects_move_to_an_installation_that_waits_for_them(case: Case<'_>) {
    case.add_nodes(1).await;
    let (next, stays) = (
        case.neighbour("next"),
        config_map(&case.key("stays"), json!({})),
    );
    let moved = [
        case.crd(&[("v1", json!({}))]),
        config_map(&case.key("moved"), json!({})),
        case.own(case.app("v1")),
    ];
    case.roll_out(&[&moved[..], std::slice::from_ref(&stays)].concat())
        .await;
    let (mark, pods) = (case.mark().await, case.uids("app").await);

    next.release_with(&moved, json!({"adopt": "Unowned"})).await;
    case.roll_out(&[stays]).await;
    next.ready().await;
    case.uninstall("Delete").await;
    assert_eq!(case.uids("app").await, pods);
    let deleted = case
        .writes(mark)
        .await
        .into_iter()
        .filter(|it| it.verb == "delete");
    assert_eq!(Vec::from_iter(deleted.map(|it| it.name)), ["stays"]);
    let crd = case.get("CustomResourceDefinition", &case.crd_name()).await;
    assert_eq!(
        crd["metadata"]["labels"]["holdfast.dev/installation"],
        next.name
    );
}

async fn a_kept_crd_moves_later(case: Case<'_>) {
    let (crd, stays) = (
        case.crd(&[("v1", json!({}))]),
        config_map(&case.key("stays"), json!({})),
    );
    case.roll_out(&[crd.clone(), stays.clone()]).await;
    let uid = case.uid("CustomResourceDefinition", &case.crd_name()).await;
    case.roll_out(&[stays]).await;
    case.neighbour("next").adopt(&[crd]).await;
    assert_eq!(
        case.uid("CustomResourceDefinition", &case.crd_name()).await,
        uid
    );
    case.wait_status("to keep nothing", |it| it["kept"].is_null())
        .await;
}

async fn a_namespace_that_exists_gets_its_labels_and_is_never_owned(case: Case<'_>) {
    const LEVEL: &str = "pod-security.kubernetes.io/enforce";
    case.add_nodes(1).await;
    let namespace = |labels| {
        object(
            "v1",
            "Namespace",
            &case.name,
            json!({"metadata": {"labels": labels}}),
        )
    };
    let has = async |labels: Value| {
        let labels = with(labels, "/kubernetes.io~1metadata.name", json!(case.name));
        case.wait_for("Namespace", &case.name, "to have its labels", |it| {
            it["metadata"]["labels"] == labels
        })
        .await;
    };
    case.apply(&namespace(json!({LEVEL: "restricted", "team": "theirs"})))
        .await;
    case.roll_out(&[namespace(json!({LEVEL: "privileged"})), case.app("v1")])
        .await;
    let labelled = json!({LEVEL: "privileged", "team": "theirs"});
    case.kubectl(&["label", "namespace", &case.name, &format!("{LEVEL}-")])
        .await;
    has(labelled.clone()).await;

    case.release(&[
        namespace(json!({LEVEL: "privileged", "team": "ours", "new": "1"})),
        case.crashing_app(),
    ])
    .await;
    case.reason("RolledBack").await;
    has(labelled.clone()).await;
    case.uninstall("Purge").await;
    case.assert_stays("Namespace", &case.name).await;
    has(labelled).await;
}

/// As AKS does.
async fn a_webhooks_selector_keeps_what_the_cluster_adds(case: Case<'_>) {
    let expression = |key: &str| json!({"key": key, "operator": "DoesNotExist"});
    let release = |key| {
        let webhook = json!({
            "name": "hook.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": "https://hook.invalid"},
            "rules": [{"apiGroups": ["hook.invalid"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["things"]}],
            "namespaceSelector": {"matchExpressions": [expression(key)]},
        });
        [object(
            "admissionregistration.k8s.io/v1",
            WEBHOOK,
            &case.name,
            json!({"webhooks": [webhook]}),
        )]
    };
    let at = "/webhooks/0/namespaceSelector/matchExpressions";
    let rewrite = async |keys: &[&str]| {
        let patch = json!([{"op": "add", "path": at, "value": Value::from_iter(keys.iter().map(|it| expression(it)))}]);
        let patch = format!("--patch={patch}");
        case.kubectl(&[
            "patch",
            WEBHOOK,
            &case.name,
            "--type=json",
            "--field-manager=admissionsenforcer",
            &patch,
        ])
        .await;
    };
    // Our entry shows when the operator has answered the rewrite.
    let settles_on = async |keys: &[&str]| {
        let expected = Value::from_iter(keys.iter().map(|it| expression(it)));
        let is_ours = |it: &Value| {
            it["manager"] == "holdfast" && it.to_string().contains("f:namespaceSelector")
        };
        let has_settled = |it: &Value| {
            it.pointer(at) == Some(&expected)
                && items(&it["metadata"]["managedFields"]).iter().any(is_ours)
        };
        case.wait_for(
            WEBHOOK,
            &case.name,
            &format!("to select {keys:?}"),
            has_settled,
        )
        .await;
    };
    case.roll_out(&release("skip")).await;
    rewrite(&["skip", "control-plane"]).await;
    settles_on(&["skip", "control-plane"]).await;
    case.roll_out(&release("leave")).await;
    settles_on(&["leave", "control-plane"]).await;
    case.roll_out(&release("omit")).await;
    settles_on(&["omit", "control-plane"]).await;
    rewrite(&["edited"]).await;
    settles_on(&["omit"]).await;
}
