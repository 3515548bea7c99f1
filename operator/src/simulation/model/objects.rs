//! What the model's objects say of themselves.

use holdfast_planner::model::{
    digest::Digest,
    object::{Kind, ObjectKey, json::Json},
};
use serde_json::{Value, json};

/// The hash of the template that a pod was made from.
pub const HASH: &str = "/metadata/labels/controller-revision-hash";
/// The UID of the workload that made a pod.
pub const MAKER: &str = "/metadata/annotations/maker";
/// On a user's copy of a pod, the UID of the workload that made the original.
pub const COPY_OF: &str = "/metadata/annotations/copy-of";
/// The UID of the account that a pod's token is bound to.
pub const TOKEN: &str = "/status/token";

/// Where all pods run but a DaemonSet's. It never goes down, and is the last to be updated.
pub const LAST_NODE: &str = "node-z";

/// The first is the canary.
pub fn node_names(count: usize) -> impl Iterator<Item = String> {
    let numbered = (1..count).map(|number| format!("node-{number}"));
    numbered.chain([LAST_NODE.into()])
}

pub fn installation() -> ObjectKey {
    Kind::Installation.key("", "add-on")
}

/// As in Kubernetes, annotations that have been emptied are the same as none.
pub fn hash_of(workload: &Value) -> String {
    let template = workload.at("/spec/template");
    let annotations = template.at("/metadata/annotations").as_object();
    let annotations = annotations.filter(|map| !map.is_empty());
    let labels = template.at("/metadata/labels");
    Digest::of(&(labels, annotations, &template["spec"])).short()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

/// The UID of its owner. No object of the model has two.
pub fn owner_of(object: &Value) -> &str {
    uid_in(&object["metadata"]["ownerReferences"][0])
}

fn uid_in(reference: &Value) -> &str {
    reference["uid"].as_str().unwrap_or_default()
}

pub fn as_owner(object: &Value) -> Value {
    json!([{
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "name": object["metadata"]["name"],
        "uid": uid(object),
        "controller": true,
    }])
}

/// Empty for a pull check, which the model does not schedule.
pub fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap_or_default()
}

pub fn is_ready(object: &Value) -> bool {
    object["status"]["conditions"][0]["status"] == "True"
}

pub fn has_finished(pod: &Value) -> bool {
    pod["status"].get("phase").is_some()
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"].get("deletionTimestamp").is_some()
}

pub fn has_finalizers(object: &Value) -> bool {
    !object.items("/metadata/finalizers").is_empty()
}

/// Whether it is being deleted without its dependents.
pub fn leaves_orphans(object: &Value) -> bool {
    object["metadata"]["finalizers"][0] == "orphan"
}
