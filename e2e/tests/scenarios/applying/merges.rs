//! An apply that would be invalid once it is merged, and a removal that would have no effect.

use serde_json::{Value, json};

use crate::support::*;

const ENV: &str = "/spec/template/spec/containers/0/env";

#[tokio::test]
async fn p5_what_stands_in_the_way_of_an_apply_is_cleared() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        an_edited_port_is_repaired_and_an_added_one_stays,
        a_port_that_an_edit_has_renumbered_is_adopted_and_rolled_back,
        an_edited_env_is_repaired_and_then_upgraded,
        a_release_changes_the_type_of_a_volume_a_probe_and_an_env,
        a_release_says_what_it_takes_from_another_manager,
        a_rollback_gives_a_site_back_what_the_release_displaced,
        no_more_is_cleared_than_is_in_the_way,
        a_manifest_that_is_invalid_by_itself_clears_nothing,
        a_dropped_account_is_no_longer_used,
        a_service_that_is_no_longer_headless_has_to_be_replaced,
        a_hotfix_that_a_release_took_up_goes_when_the_next_drops_it,
    );
}

fn http(port: u16) -> Value {
    json!({"name": "http", "port": port, "targetPort": 8080, "protocol": "TCP"})
}

fn node_name() -> Value {
    json!([{"name": "NODE", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "spec.nodeName"}}}])
}

async fn an_edited_port_is_repaired_and_an_added_one_stays(case: Case<'_>) {
    let added = with(http(90), "/name", json!("theirs"));
    let unnamed = json!([{"port": 80, "targetPort": 80, "protocol": "TCP"}]);
    case.roll_out(&[
        case.service("web", json!([http(80)])),
        case.service("bare", unnamed.clone()),
    ])
    .await;
    for (name, ports) in [
        ("web", json!([http(83), added])),
        ("bare", json!([{"port": 83}])),
    ] {
        case.patch(
            "Service",
            &case.key(name),
            json!({"spec": {"ports": ports}}),
        )
        .await;
    }
    case.wait_field("Service", "bare", "/spec/ports", unnamed)
        .await;
    let is_repaired = |it: &Value| {
        let ports = items(&it["spec"]["ports"]);
        ports.len() == 2 && ports.contains(&http(80)) && ports.contains(&added)
    };
    case.wait_for("Service", &case.key("web"), "to be repaired", is_repaired)
        .await;
    case.ready().await;
}

async fn a_port_that_an_edit_has_renumbered_is_adopted_and_rolled_back(case: Case<'_>) {
    case.add_nodes(1).await;
    let release = |port, app| [case.service("web", json!([http(port)])), app];
    case.install_by_hand(&release(80, case.app("v0"))).await;
    case.run(r#"patch service web --type=json --patch=[{"op":"add","path":"/spec/ports/0/port","value":83}]"#).await;
    case.run(&format!(
        "set image deployment/app main={}",
        case.image("v1")
    ))
    .await;
    case.wait_pods("app", &["v1"]).await;

    case.release_with(
        &release(81, case.crashing_app()),
        json!({"adopt": "Unowned"}),
    )
    .await;
    case.reason("RolledBack").await;
    case.wait_field("Service", "web", "/spec/ports", json!([http(83)]))
        .await;
    case.wait_pods("app", &["v1"]).await;
    case.adopt(&release(81, case.app("v2"))).await;
    case.wait_field("Service", "web", "/spec/ports", json!([http(81)]))
        .await;
}

async fn an_edited_env_is_repaired_and_then_upgraded(case: Case<'_>) {
    case.add_nodes(1).await;
    let release = |tag| [with(case.app(tag), ENV, node_name())];
    case.roll_out(&release("v1")).await;
    case.run("set env deployment/app NODE=fixed THEIRS=1").await;
    let repaired = json!([node_name()[0], {"name": "THEIRS", "value": "1"}]);
    case.wait_field("Deployment", "app", ENV, repaired.clone())
        .await;
    case.roll_out(&release("v2")).await;
    case.wait_pods("app", &["v2"]).await;
    assert_eq!(
        case.pods("app").await[0]["spec"]["containers"][0]["env"],
        repaired
    );
}

async fn a_release_changes_the_type_of_a_volume_a_probe_and_an_env(case: Case<'_>) {
    case.add_nodes(1).await;
    let release = |volume, probe, env| {
        let app = with_pod(with(case.app("v1"), ENV, env), "/volumes", json!([volume]));
        [with_pod(app, "/containers/0/livenessProbe", probe)]
    };
    let env = json!([{"name": "NODE", "value": "x"}]);
    case.roll_out(&release(
        json!({"name": "v"}),
        json!({"httpGet": {"port": 80}}),
        env,
    ))
    .await;

    let volume = json!({"name": "v", "hostPath": {"path": "/mnt", "type": ""}});
    let message = case
        .roll_out(&release(
            volume.clone(),
            json!({"tcpSocket": {"port": 81}}),
            node_name(),
        ))
        .await;
    assert!(!message.contains("warning"), "{message}");
    case.wait_field(
        "Deployment",
        "app",
        "/spec/template/spec/volumes",
        json!([volume]),
    )
    .await;
    let sets = case
        .list("ReplicaSet", &format!("case={}", case.name))
        .await;
    assert_eq!(sets.len(), 2, "it has had another template in between");
}

async fn a_release_says_what_it_takes_from_another_manager(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.app("v1")]).await;
    case.run("set env deployment/app NODE=fixed").await;
    let release = [with(case.app("v1"), ENV, node_name())];
    let said = ["env[name=NODE].value, which kubectl-set has set"];
    assert_says(&case.plan(&release).await.stdout, &said);
    assert_says(&case.roll_out(&release).await, &said);
    case.wait_field("Deployment", "app", ENV, node_name()).await;
}

async fn a_manifest_that_is_invalid_by_itself_clears_nothing(case: Case<'_>) {
    case.roll_out(&[case.service("web", json!([http(80)]))])
        .await;
    let release = [case.service("web", json!([http(80), http(81)]))];
    case.assert_refused(&release, &["Duplicate value"]).await;
}

async fn a_dropped_account_is_no_longer_used(case: Case<'_>) {
    case.add_nodes(1).await;
    let account = |name| object("v1", "ServiceAccount", name, json!({}));
    let account_of_pod = async || case.pods("app").await[0]["spec"]["serviceAccountName"].take();
    for (field, name) in [
        ("/serviceAccount", "first"),
        ("/serviceAccount", "second"),
        ("/serviceAccountName", "worker"),
    ] {
        case.roll_out(&[account(name), with_pod(case.app("v1"), field, json!(name))])
            .await;
        assert_eq!(account_of_pod().await, name);
    }
    case.roll_out(&[case.app("v1")]).await;
    assert_eq!(account_of_pod().await, "default");
    case.wait_gone("ServiceAccount", &case.key("worker")).await;
}

async fn a_hotfix_that_a_release_took_up_goes_when_the_next_drops_it(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.app("v1")]).await;
    case.run("set env deployment/app DEBUG=1 THEIRS=1").await;
    case.roll_out(&[with(
        case.app("v1"),
        ENV,
        json!([{"name": "DEBUG", "value": "1"}]),
    )])
    .await;
    case.roll_out(&[case.app("v1")]).await;
    case.wait_field(
        "Deployment",
        "app",
        ENV,
        json!([{"name": "THEIRS", "value": "1"}]),
    )
    .await;
}

async fn a_service_that_is_no_longer_headless_has_to_be_replaced(case: Case<'_>) {
    let service = case.service("web", json!([http(80)]));
    case.roll_out(&[with(service.clone(), "/spec/clusterIP", json!("None"))])
        .await;
    let release = [service];
    case.assert_refused(&release, &["spec.clusterIP is immutable"])
        .await;
    case.release_with(&release, json!({"upgrade": {"replace": "Always"}}))
        .await;
    case.ready().await;
    assert_ne!(
        case.get("Service", &case.key("web")).await["spec"]["clusterIP"],
        "None"
    );
}

async fn patch_pod(case: &Case<'_>, spec: Value) {
    case.run(&format!(
        "patch deployment app --patch={}",
        json!({"spec": {"template": {"spec": spec}}})
    ))
    .await;
}

async fn a_rollback_gives_a_site_back_what_the_release_displaced(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.app("v1")]).await;
    let additions = |volume, level| {
        let main = json!({"name": "main", "env": [{"name": "LEVEL", "value": level}], "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        json!({"containers": [main], "volumes": [with(volume, "/name", json!("data"))], "tolerations": [{"key": level, "operator": "Exists"}]})
    };
    patch_pod(
        &case,
        additions(json!({"hostPath": {"path": "/mnt"}}), "site"),
    )
    .await;
    let pod_spec =
        async || case.get("Deployment", &case.key("app")).await["spec"]["template"]["spec"].take();
    let before = pod_spec().await;

    let mut spec = with(
        additions(json!({"emptyDir": {}}), "release"),
        "/nodeSelector",
        before["nodeSelector"].clone(),
    );
    spec["containers"][0]["image"] =
        case.crashing_app()["spec"]["template"]["spec"]["containers"][0]["image"].take();
    case.release(&[with_pod(case.app("v1"), "", spec)]).await;
    case.reason("RolledBack").await;
    assert_eq!(pod_spec().await, before);
    case.roll_out(&[case.app("v2")]).await;
    assert_eq!(
        pod_spec().await,
        with(before, "/containers/0/image", json!(case.image("v2")))
    );
}

async fn no_more_is_cleared_than_is_in_the_way(case: Case<'_>) {
    case.add_nodes(1).await;
    let app = with_pod(
        case.app("v1"),
        "/containers/0/resources",
        json!({"requests": {"memory": "10Mi"}}),
    );
    case.roll_out(&[with_pod(
        app.clone(),
        "/volumes",
        json!([{"name": "v", "emptyDir": {}}]),
    )])
    .await;
    let resources = json!({"requests": {"memory": "8Mi"}, "limits": {"memory": "8Mi", "cpu": "1"}});
    let side = json!({"name": "side", "image": case.image("side"), "volumeMounts": [{"name": "v", "mountPath": "/v"}]});
    patch_pod(
        &case,
        json!({"containers": [{"name": "main", "resources": resources}, side]}),
    )
    .await;
    let at = "/spec/template/spec/containers";
    case.wait_field(
        "Deployment",
        "app",
        &format!("{at}/0/resources/limits"),
        json!({"cpu": "1"}),
    )
    .await;
    assert_says(
        &case.roll_out(&[app]).await,
        &["containers[name=side].volumeMounts[mountPath=/v]"],
    );
    case.wait_field("Deployment", "app", &format!("{at}/1/name"), json!("side"))
        .await;
}
