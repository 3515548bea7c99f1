//! Objects to add to a release or to the cluster, with only the fields that a plan reads.

use holdfast_planner::model::object::ObjectKey;
use serde_json::{Value, json};

pub const WIDGETS: &str = "CustomResourceDefinition widgets.example.com";
pub const WEBHOOK: &str = "ValidatingWebhookConfiguration guard";
pub const DRIVER: &str = "CSIDriver csi.example.com";
pub const CLAIM: &str = "PersistentVolumeClaim csi/data";
pub const JOB: &str = "Job csi/migrate";
pub const STORE: &str = "StatefulSet csi/store";

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// As in `DaemonSet csi/agent`.
pub fn name_of(object: &Value) -> String {
    ObjectKey::of(object).to_string()
}

/// An object that is in no namespace.
pub fn global(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = json!(api_version);
    fields["kind"] = json!(kind);
    fields["metadata"]["name"] = json!(name);
    fields
}

/// An object in the add-on's namespace.
pub fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    let mut object = global(api_version, kind, name, fields);
    object["metadata"]["namespace"] = json!("csi");
    object
}

pub fn installation(name: &str, fields: Value) -> Value {
    global("holdfast.dev/v1", "Installation", name, fields)
}

pub fn config_map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"key": value}}))
}

pub fn secret(name: &str, value: &str) -> Value {
    object("v1", "Secret", name, json!({"data": {"key": value}}))
}

pub fn role(name: &str, resource: &str) -> Value {
    let rule = json!({"apiGroups": [""], "resources": [resource], "verbs": ["list"]});
    global(RBAC, "ClusterRole", name, json!({"rules": [rule]}))
}

pub fn binding(name: &str, role: &str, account: &str) -> Value {
    let fields = json!({
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": "csi", "name": account}],
    });
    global(RBAC, "ClusterRoleBinding", name, fields)
}

/// A Deployment, StatefulSet or DaemonSet with the image `NAME:TAG`.
pub fn workload(kind: &str, name: &str, tag: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": format!("{name}:{tag}")}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let mut spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    if kind != "DaemonSet" {
        spec["replicas"] = json!(1);
    }
    object("apps/v1", kind, name, json!({"spec": spec}))
}

pub fn job(tag: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": format!("migrate:{tag}")}]});
    let fields = json!({"spec": {"template": {"spec": pod}}});
    object("batch/v1", "Job", "migrate", fields)
}

/// Someone else's pod on `n1`, with these fields in its spec.
pub fn guest(mut spec: Value) -> Value {
    spec["nodeName"] = json!("n1");
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "main", "image": "guest:v1"}]);
    }
    object("v1", "Pod", "guest", json!({"spec": spec}))
}

/// Someone else's pod with the image `NAME:v1`, of a Deployment of that name.
pub fn neighbour(name: &str, node: &str) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": format!("{name}-{name}hash"), "uid": name, "controller": true});
    let metadata = json!({"labels": {"app": name, "pod-template-hash": format!("{name}hash")}, "ownerReferences": [owner]});
    let spec =
        json!({"nodeName": node, "containers": [{"name": "main", "image": format!("{name}:v1")}]});
    object(
        "v1",
        "Pod",
        &format!("{name}-{node}"),
        json!({"metadata": metadata, "spec": spec}),
    )
}

/// The CRD of the kind Widget. It serves these versions, and stores the last.
pub fn widgets(versions: &[&str]) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let version = |name| {
        let storage = versions.last() == Some(name);
        json!({"name": name, "served": true, "storage": storage, "schema": schema})
    };
    let spec = json!({
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": Value::from_iter(versions.iter().map(version)),
    });
    let (api_version, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    global(
        api_version,
        kind,
        "widgets.example.com",
        json!({"spec": spec}),
    )
}

pub fn widget(version: &str) -> Value {
    object(
        &format!("example.com/{version}"),
        "Widget",
        "one",
        json!({}),
    )
}

/// A Service in front of the controller.
pub fn service(name: &str) -> Value {
    let spec = json!({"selector": {"app": "controller"}, "ports": [{"port": 443}]});
    object("v1", "Service", name, json!({"spec": spec}))
}

/// A webhook behind the Service `hook`, which fails closed on these resources.
pub fn webhook(resources: &str) -> Value {
    let hook = json!({
        "name": "guard.example.com",
        "failurePolicy": "Fail",
        "rules": [{"apiGroups": ["*"], "resources": [resources]}],
        "clientConfig": {"service": {"namespace": "csi", "name": "hook"}},
    });
    let (version, kind) = (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
    );
    global(version, kind, "guard", json!({"webhooks": [hook]}))
}

pub fn claim(class: &str) -> Value {
    let spec = json!({"storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}))
}

pub fn storage_class(tier: &str) -> Value {
    let fields = json!({"provisioner": "csi.example.com", "parameters": {"tier": tier}});
    global("storage.k8s.io/v1", "StorageClass", "fast", fields)
}

pub fn driver() -> Value {
    global(
        "storage.k8s.io/v1",
        "CSIDriver",
        "csi.example.com",
        json!({}),
    )
}

/// A volume of that driver.
pub fn volume() -> Value {
    let spec = json!({"csi": {"driver": "csi.example.com"}});
    global("v1", "PersistentVolume", "one", json!({"spec": spec}))
}
