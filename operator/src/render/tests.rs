use holdfast_planner::model::object::json::Json;
use serde_json::json;

use super::*;
use crate::source::{self, yaml};

mod customization;
mod patching;

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: a, image: 'example.com:5000/a:1', args: [x], ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP}]}
      - {name: b, image: busybox}
";

fn value(text: &str) -> Value {
    yaml::values(text, yaml::Dialect::Kubectl)
        .unwrap()
        .remove(0)
}

fn spec(text: &str) -> InstallationSpec {
    let mut spec = value(text);
    spec.set("/sources", json!([]));
    spec.set("/namespace", "home");
    serde_json::from_value(spec).unwrap()
}

fn try_render(spec_text: &str, manifests: &[&str]) -> Result<Rendered, String> {
    let documents = source::documents("f", manifests.join("\n---\n").as_bytes()).unwrap();
    let cluster_role = ("rbac.authorization.k8s.io".into(), "ClusterRole".into());
    let context = Context {
        assumed_schema: None,
        namespaced: [(cluster_role, false)].into(),
        schemas: [("apps/v1".into(), patching::apps_schema())].into(),
    };
    render(&spec(spec_text), documents, &context)
}

/// The rendered object of one kind.
fn rendered(spec: &str, manifests: &[&str], kind: &str) -> Value {
    let revision = try_render(spec, manifests).unwrap().revision;
    let manifest = revision.manifests().find(|m| m.key.kind == kind);
    manifest.unwrap().body().clone()
}

fn refusal(spec: &str, manifests: &[&str]) -> String {
    try_render(spec, manifests).unwrap_err()
}

fn object(api_version: &str, kind: &str, rest: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a}}\n{rest}")
}

fn widget_crd(rest: &str) -> String {
    let spec = format!("spec: {{group: x.io, names: {{kind: Widget}}, {rest}}}");
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &spec)
}

#[test]
fn only_namespaced_objects_have_a_namespace() {
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, namespace: x}}";
    let (crd, widget) = (
        widget_crd("scope: Cluster"),
        object("x.io/v1", "Widget", ""),
    );
    let all = [DEPLOYMENT, role, &crd, &widget];
    let namespace = |kind| rendered("{}", &all, kind)["metadata"]["namespace"].clone();
    assert_eq!(namespace("Deployment"), "home");
    assert_eq!(namespace("ClusterRole"), Value::Null);
    assert_eq!(namespace("Widget"), Value::Null);
}

#[test]
fn the_same_object_twice_is_refused_with_both_places() {
    let explicit = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: home}}";
    assert_eq!(
        refusal("{}", &[explicit, &object("v1", "Pod", "")]),
        "f, document 2, line 3: Pod home/a is defined twice; the first is at f, document 1, line 1"
    );
}

#[test]
fn an_exported_object_renders_like_the_one_that_was_written() {
    let exported = "{apiVersion: v1, kind: Pod, status: {phase: Running}, spec: null, metadata: {
        name: a, uid: u, resourceVersion: '1', managedFields: [], labels: {holdfast.dev/term: '1'},
        annotations: {kubectl.kubernetes.io/last-applied-configuration: x}}}";
    let written = object("v1", "Pod", "");
    assert_eq!(
        rendered("{}", &[exported], "Pod"),
        rendered("{}", &[&written], "Pod")
    );
}

#[test]
fn a_key_of_a_string_map_with_no_value_is_kept_empty() {
    let config = object("v1", "ConfigMap", "data: {a: }");
    assert_eq!(
        rendered("{}", &[&config], "ConfigMap")["data"],
        json!({"a": ""})
    );
    let pod = object("v1", "Pod", "spec: {nodeSelector: {a: }, affinity: }");
    assert_eq!(
        rendered("{}", &[&pod], "Pod")["spec"],
        json!({"nodeSelector": {"a": ""}})
    );
}

#[test]
fn status_stays_where_it_is_an_ordinary_field() {
    let widget = object("x.io/v1", "Widget", "status: mine");
    let status = |crd| rendered("{}", &[&widget_crd(crd), &widget], "Widget")["status"].clone();
    assert_eq!(status("versions: [{name: v1}]"), "mine");
    assert!(status("versions: [{name: v1, subresources: {status: {}}}]").is_null());
}

#[test]
fn string_data_is_folded_into_data_and_wins() {
    let secret = object(
        "v1",
        "Secret",
        "data: {a: YQ==, b: \"Y\\ng==\"}\nstringData: {a: new}",
    );
    let secret = rendered("{}", &[&secret], "Secret");
    assert_eq!(secret["data"], json!({"a": "bmV3", "b": "Yg=="}));
    assert!(secret.get("stringData").is_none());
}

#[test]
fn a_bad_value_in_a_secret_is_refused_unquoted() {
    for fields in [
        "data: {a: 12345!}",
        "stringData: {a: 12345}",
        "data: '12345'",
    ] {
        let message = refusal("{}", &[&object("v1", "Secret", fields)]);
        assert!(
            message.contains("Secret home/a") && !message.contains("12345"),
            "{message}"
        );
    }
}

#[test]
fn only_a_deployment_that_states_no_strategy_gets_recreate() {
    let strategy = |spec, stated: &str| {
        let deployment = format!("{DEPLOYMENT}  {stated}");
        rendered(spec, &[&deployment], "Deployment")["spec"]["strategy"].clone()
    };
    for unstated in ["", "strategy:", "strategy: {}", "strategy: {type: null}"] {
        assert_eq!(strategy("{}", unstated), json!({"type": "Recreate"}));
    }
    assert_eq!(
        strategy("{}", "strategy: {rollingUpdate: {}}"),
        json!({"rollingUpdate": {}})
    );
    assert!(strategy("upgrade: {deploymentStrategy: AsWritten}", "").is_null());
}

#[test]
fn a_deployment_behind_a_webhook_keeps_rolling() {
    let service = object("v1", "Service", "spec: {selector: {app: web}}");
    let webhooks = "webhooks: [clientConfig: {service: {namespace: home, name: a}}]";
    let configuration = object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        webhooks,
    );
    let deployment = rendered("{}", &[DEPLOYMENT, &service, &configuration], "Deployment");
    assert!(deployment["spec"]["strategy"].is_null());
}

#[test]
fn an_aggregated_role_has_no_rules() {
    let fields = "aggregationRule: {clusterRoleSelectors: []}\nrules: []";
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", fields);
    assert!(
        rendered("{}", &[&role], "ClusterRole")
            .get("rules")
            .is_none()
    );
}

#[test]
fn a_generated_secret_shares_neither_its_name_nor_a_key() {
    let secret = object("v1", "Secret", "");
    for (entries, cause) in [
        ("{name: a}", "is also in the manifests"),
        (
            "{name: b}, {name: b, namespace: home}",
            "is generated twice",
        ),
        (
            "{name: b, random: [key: k], tls: {ca: {cert: k}, certificates: []}}",
            "key k twice",
        ),
    ] {
        let message = refusal(&format!("generatedSecrets: [{entries}]"), &[&secret]);
        assert!(message.contains(cause), "{message}");
    }
}
