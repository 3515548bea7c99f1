//! Someone else's pods, which use the add-on. Their PodDisruptionBudget lets one be missing at a time.

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::{Value, json};

use super::{
    kubelet::set_ready,
    objects::{TOKEN, as_owner, is_deleting, is_ready},
    rules::{Answer, Verb, refusal},
    store::{Object, Store},
};

/// Their namespace, their ReplicaSet and their label `app`.
pub const USERS: &str = "users";
const REPLICAS: usize = 3;

impl Store {
    pub fn add_users(&mut self) {
        self.put(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"namespace": USERS, "name": USERS}}));
    }

    pub fn users(&self) -> Vec<Object> {
        let mut pods = self.all(Kind::Pod);
        pods.retain(|it| it["metadata"]["namespace"] == USERS);
        pods
    }

    pub(super) fn run_users(&mut self) {
        let (Ok(set), mut nodes) = (
            self.get(&Kind::ReplicaSet.key(USERS, USERS)),
            self.all(Kind::Node),
        ) else {
            return;
        };
        nodes.retain(|it| is_ready(it) && it["spec"]["unschedulable"] != true);
        if nodes.is_empty() || self.users().iter().filter(|it| !is_deleting(it)).count() >= REPLICAS
        {
            return;
        }
        let name = format!("user-{}", self.version());
        let mut pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"namespace": USERS, "name": name, "labels": {"app": USERS}, "ownerReferences": as_owner(&set)},
            "spec": {"nodeName": nodes[self.version() % nodes.len()]["metadata"]["name"]},
        });
        pod.set(TOKEN, "none");
        set_ready(&mut pod, "False");
        self.put(pod);
    }

    pub(super) fn evict(&mut self, key: &ObjectKey, eviction: &Value, dry_run: bool) -> Answer {
        let serves = |pod: &Object| is_ready(pod) && !is_deleting(pod);
        if serves(&self.get(key)?) && self.users().iter().filter(|it| serves(it)).count() < REPLICAS
        {
            let mut status = refusal(
                429,
                "Cannot evict pod as it would violate the pod's disruption budget.",
            );
            status.set("/details/causes", json!([{"reason": "DisruptionBudget", "message": "The disruption budget users needs 2 healthy pods"}]));
            return Err(status);
        }
        self.write(&Verb::Delete, key, &eviction["deleteOptions"], dry_run)
    }
}
