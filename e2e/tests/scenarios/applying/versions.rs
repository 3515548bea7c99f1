//! An object whose API version or schema changes under it.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn p8_an_object_is_as_its_manifest_says_in_whatever_version() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        an_older_version_keeps_nothing_of_the_newer,
        a_resource_moves_to_a_version_with_a_default,
        an_edit_in_another_version_is_repaired,
        a_field_changes_its_type_and_back,
    );
}

async fn an_older_version_keeps_nothing_of_the_newer(case: Case<'_>) {
    let autoscaler = |version, field, value| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"});
        let spec = with(
            json!({"scaleTargetRef": target, "maxReplicas": 6}),
            field,
            value,
        );
        [object(
            version,
            "HorizontalPodAutoscaler",
            "app",
            json!({"spec": spec}),
        )]
    };
    let metric = |name| {
        let target = json!({"type": "Utilization", "averageUtilization": 70});
        json!([{"type": "Resource", "resource": {"name": name, "target": target}}])
    };
    let old = autoscaler(
        "autoscaling/v1",
        "/targetCPUUtilizationPercentage",
        json!(70),
    );
    let new = autoscaler("autoscaling/v2", "/metrics", metric("memory"));
    for (release, name) in [(&old, "cpu"), (&new, "memory"), (&old, "cpu")] {
        case.roll_out(release).await;
        let live = case.get("HorizontalPodAutoscaler", &case.key("app")).await;
        assert_eq!(live["spec"]["metrics"], metric(name));
    }
}

fn with_a_default(case: &Case) -> Value {
    let old = json!({"properties": {"a": {"type": "string"}, "theirs": {"type": "string"}}});
    let new = with(
        old.clone(),
        "/properties/policy",
        json!({"type": "string", "default": "deny"}),
    );
    case.crd(&[("v1beta1", old), ("v1beta3", new)])
}

async fn a_resource_moves_to_a_version_with_a_default(case: Case<'_>) {
    let release = |version, a| {
        [
            with_a_default(&case),
            case.resource(version, "g", json!({"a": a})),
        ]
    };
    case.roll_out(&release("v1beta1", "x")).await;
    case.apply(&case.resource("v1beta1", "g", json!({"theirs": "kept"})))
        .await;
    for (version, a) in [("v1beta3", "y"), ("v1beta1", "z")] {
        case.roll_out(&release(version, a)).await;
        let spec = json!({"a": a, "theirs": "kept", "policy": "deny"});
        assert_eq!(case.get(&case.kind(), &case.key("g")).await["spec"], spec);
    }
}

async fn an_edit_in_another_version_is_repaired(case: Case<'_>) {
    case.roll_out(&[
        with_a_default(&case),
        case.resource("v1beta3", "g", json!({"a": "x"})),
    ])
    .await;
    let resource = format!("{}s.v1beta1.example.com", case.name);
    case.run(&format!(
        r#"patch {resource} g --type=merge --patch={{"spec":{{"a":"edited","theirs":"kept"}}}}"#
    ))
    .await;
    let spec = json!({"a": "x", "theirs": "kept", "policy": "deny"});
    case.wait_field(&case.kind(), "g", "/spec", spec).await;
    case.ready().await;
}

async fn a_field_changes_its_type_and_back(case: Case<'_>) {
    case.add_nodes(1).await;
    let release = |size: &str, spec: &Value, app| {
        let schema = json!({"properties": {"size": {"type": size}, "zone": {"type": "string"}}});
        [
            case.crd(&[("v1", schema)]),
            case.resource("v1", "g", spec.clone()),
            app,
        ]
    };
    let spec_now = async || case.get(&case.kind(), &case.key("g")).await["spec"].take();
    let (old, new, last) = (
        json!({"size": "1"}),
        json!({"size": 1, "zone": "east"}),
        json!({"size": 2}),
    );
    case.roll_out(&release("string", &old, case.app("v1")))
        .await;
    case.release(&release("integer", &new, case.crashing_app()))
        .await;
    case.reason("RolledBack").await;
    assert_eq!(spec_now().await, old);
    for spec in [new, last] {
        case.roll_out(&release("integer", &spec, case.app("v1")))
            .await;
        assert_eq!(spec_now().await, spec);
    }
}
