//! Small objects of common kinds. They name no namespace unless one is given.

use holdfast_e2e::json::with;
use serde_json::{Value, json};

pub const WEBHOOK: &str = "ValidatingWebhookConfiguration";

/// An object with these fields besides its type and name.
pub fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!(api_version), json!(kind));
    fields["metadata"]["name"] = json!(name);
    fields
}

pub fn config_map(key: &str, data: Value) -> Value {
    let (namespace, name) = key.split_once('/').expect("namespace/name");
    let fields = json!({"metadata": {"namespace": namespace}, "data": data});
    object("v1", "ConfigMap", name, fields)
}

/// A Deployment, StatefulSet or DaemonSet of one container.
pub fn workload(kind: &str, name: &str, labels: Value, image: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": image}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", kind, name, json!({"spec": spec}))
}

/// A workload with a value at a JSON pointer into its pod spec.
pub fn with_pod(workload: Value, pointer: &str, value: Value) -> Value {
    with(workload, &format!("/spec/template/spec{pointer}"), value)
}

/// Adds a label to a workload's selector, which is immutable.
pub fn reselect(workload: &mut Value) {
    workload["spec"]["selector"]["matchLabels"]["tier"] = json!("new");
    workload["spec"]["template"]["metadata"]["labels"]["tier"] = json!("new");
}

pub fn job(name: &str, image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
    object(
        "batch/v1",
        "Job",
        name,
        json!({"spec": {"template": {"spec": pod}}}),
    )
}

pub fn claim(name: &str, size: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

pub fn volume(name: &str, source: &str, settings: Value) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, source: settings});
    object("v1", "PersistentVolume", name, json!({"spec": spec}))
}

/// The CRD of a kind in `example.com`. It serves these versions and schemas, and stores the last.
pub fn crd(kind: &str, versions: &[(&str, Value)]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = |(name, schema): &(&str, Value)| {
        let storage = versions.last().is_some_and(|last| last.0 == *name);
        json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
    };
    let spec = json!({
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": Value::from_iter(versions.iter().map(version)),
    });
    let (api, name) = ("apiextensions.k8s.io/v1", format!("{plural}.example.com"));
    object(
        api,
        "CustomResourceDefinition",
        &name,
        json!({"spec": spec}),
    )
}

/// An Installation of the bundle with the same name.
pub fn bundled(name: &str) -> Value {
    json!({
        "apiVersion": "holdfast.dev/v1",
        "kind": "Installation",
        "metadata": {"name": name},
        "spec": {"sources": [{"bundle": {"name": name}}], "upgrade": {"nodes": {"soak": "0s"}}},
    })
}

/// The fields of an Installation's spec that ask for a soak.
pub fn soak_for(duration: &str) -> Value {
    json!({"upgrade": {"nodes": {"soak": duration}}})
}
