//! What the scenarios of this folder share.

use std::{collections::BTreeSet, fs, time::Duration};

use holdfast_e2e::{
    AuditEvent, Cluster, Mark, OPERATOR_NAMESPACE, Sample, documents, installation, repository,
};
use serde_json::{Value, json};

/// No node is stopped here, so none should count as down on a busy machine.
pub const GRACE: Duration = Duration::from_secs(300);

pub async fn steady_cluster() -> Cluster {
    Cluster::builder().node_grace(GRACE).start().await
}

/// An Installation of inline manifests that does not soak, with `spec` laid over it.
pub fn inline(name: &str, manifests: &str, spec: Value) -> Value {
    with_spec(installation(name, manifests), spec)
}

pub fn with_spec(mut installation: Value, spec: Value) -> Value {
    for (field, value) in spec.as_object().expect("a map") {
        installation["spec"][field] = value.clone();
    }
    installation["spec"]["upgrade"]["nodes"]["soak"] = json!("0s");
    installation
}

/// The objects of a file in `manifests/examples/`.
pub fn example(name: &str) -> Vec<Value> {
    let path = repository().join(format!("manifests/examples/{name}.yaml"));
    documents(&fs::read_to_string(path).expect("the example exists"))
}

pub async fn apply_example(cluster: &Cluster, name: &str) {
    for object in example(name) {
        match object["kind"] == "Installation" {
            true => cluster.apply(&with_spec(object, json!({}))).await,
            false => cluster.apply(&object).await,
        };
    }
}

/// Puts manifests in the ConfigMap that most examples read.
pub async fn publish(cluster: &Cluster, release: &Sample) {
    let data = json!({"manifests.yaml": release.yaml()});
    let source = config_map(&format!("{OPERATOR_NAMESPACE}/sample"), data);
    cluster.apply(&source).await;
}

pub fn config_map(key: &str, data: Value) -> Value {
    let (namespace, name) = key.split_once('/').expect("namespace/name");
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": namespace, "name": name},
        "data": data,
    })
}

/// The smallest add-on: one ConfigMap in the namespace `default`.
pub fn setting(name: &str, value: &str) -> String {
    config_map(&format!("default/{name}"), json!({"value": value})).to_string()
}

pub async fn wait_setting(cluster: &Cluster, name: &str, value: &str) {
    let (key, what) = (format!("default/{name}"), format!("to say {value}"));
    let says = |map: &Value| map["data"]["value"] == value;
    cluster.wait_for("ConfigMap", &key, &what, says).await;
}

pub async fn set_spec(cluster: &Cluster, name: &str, spec: Value) {
    let patch = json!({"spec": spec});
    cluster.patch("Installation", name, patch).await;
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn yaml(objects: &[Value]) -> String {
    objects.iter().map(|it| format!("---\n{it}\n")).collect()
}

/// Its `namespace/name`, or `name`.
pub fn key(object: &Value) -> String {
    let metadata = &object["metadata"];
    let key = [text(&metadata["namespace"]), text(&metadata["name"])].join("/");
    key.trim_start_matches('/').into()
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}

/// What operators have written to add-ons: not their own records, nor the pods that try a pull.
pub async fn addon_writes(cluster: &Cluster, since: Mark) -> Vec<AuditEvent> {
    let mut events = cluster.audit_since(since).await;
    events.retain(|event| {
        event.user.starts_with("operator-")
            && event.is_write()
            && event.namespace != OPERATOR_NAMESPACE
            && !matches!(&*event.resource, "installations" | "events")
            && !event.resource.ends_with("accessreviews")
            && !(event.resource == "pods" && event.name.starts_with("holdfast-"))
    });
    events
}

pub async fn assert_untouched(cluster: &Cluster, since: Mark) {
    let writes = addon_writes(cluster, since).await;
    assert!(writes.is_empty(), "the add-on was written to: {writes:#?}");
}

/// The UIDs of a release's objects and of its pods.
pub async fn identities(cluster: &Cluster, release: &Sample) -> BTreeSet<String> {
    let pods = cluster.list("Pod", Sample::PODS).await;
    let uid = |pod: &Value| text(&pod["metadata"]["uid"]).to_owned();
    let mut uids: BTreeSet<_> = pods.iter().map(uid).collect();
    for object in release.objects() {
        uids.insert(cluster.uid(text(&object["kind"]), &key(object)).await);
    }
    uids
}

/// Asserts that the sample's three pods are Ready on this image.
pub async fn assert_runs(cluster: &Cluster, image: &str) {
    for pod in cluster.wait_pods_ready(Sample::PODS, 3).await {
        assert_eq!(pod["spec"]["containers"][0]["image"], image);
    }
}
