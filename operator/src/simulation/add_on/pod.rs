//! What a pod of the add-on does and needs. Its container's arguments say so.

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::Value;

use super::NAMESPACE;

/// The resource that a pod reads, and needs the right to.
pub const READS: &str = "/spec/containers/0/args/0";
pub const CONFIG: &str = "/spec/containers/0/envFrom/0/configMapRef/name";
const BEHAVIOUR: &str = "/spec/containers/0/args/1";
/// A number that tells one bad release's pods from another's.
const BAD_RELEASE: &str = "/spec/containers/0/args/2";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    Serve,
    /// It is Ready for 3 s at a time.
    Crash,
    /// It runs, and never turns Ready.
    Hang,
    Complete,
    Fail,
    /// It deletes the users' data and completes, as a chart's forced uninstall does.
    Uninstall,
}

impl Behaviour {
    pub fn of(pod: &Value) -> Self {
        match pod.text(BEHAVIOUR) {
            "Crash" => Self::Crash,
            "Hang" => Self::Hang,
            "Complete" => Self::Complete,
            "Fail" => Self::Fail,
            "Uninstall" => Self::Uninstall,
            _ => Self::Serve,
        }
    }
}

pub fn crashes(pod: &Value) -> bool {
    Behaviour::of(pod) == Behaviour::Crash
}

/// The release that a pod is from, if that release has broken it.
pub fn bad_release(pod: &Value) -> Option<&str> {
    pod.at(BAD_RELEASE).as_str()
}

pub fn account(pod: &Value) -> ObjectKey {
    Kind::ServiceAccount.key(NAMESPACE, pod.text("/spec/serviceAccountName"))
}

/// The objects that a pod names.
pub fn needs(pod: &Value) -> Vec<ObjectKey> {
    let names = [
        (Kind::ServiceAccount, "/spec/serviceAccountName"),
        (Kind::ConfigMap, CONFIG),
        (Kind::Secret, "/spec/volumes/0/secret/secretName"),
    ];
    let keys = names.map(|(kind, field)| Some(kind.key(NAMESPACE, pod.at(field).as_str()?)));
    keys.into_iter().flatten().collect()
}
