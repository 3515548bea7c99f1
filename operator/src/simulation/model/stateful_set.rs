//! The StatefulSet controller, with `OrderedReady` and the retention policy of claims.

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::{Value, json};

use super::{
    controllers::replica_counts,
    objects::{HASH, LAST_NODE, as_owner, hash_of, is_deleting, is_ready},
    store::{Object, Store},
};

fn ordinal(pod: &Value) -> usize {
    let digits = pod.text("/metadata/name").rsplit('-').next();
    digits.and_then(|it| it.parse().ok()).unwrap()
}

fn claim_of(pod: &Value) -> ObjectKey {
    let pod = ObjectKey::of(pod);
    Kind::PersistentVolumeClaim.key(&pod.namespace, &format!("data-{}", pod.name))
}

impl Store {
    pub(super) fn run_stateful_set(&mut self, set: &Value) {
        let (pods, hash) = (self.pods_of(set), hash_of(set));
        pods.iter().for_each(|pod| self.own_claim(set, pod));
        self.change_one_pod(set, &pods, &hash);

        let mut status = replica_counts(&pods, &hash);
        let is_rolled_out = (pods.iter()).all(|pod| pod.text(HASH) == hash && is_ready(pod));
        status["currentRevision"] = match set["status"].get("currentRevision") {
            Some(current) if pods.is_empty() || !is_rolled_out => current.clone(),
            _ => hash.as_str().into(),
        };
        status["updateRevision"] = hash.into();
        self.report(set, status);
    }

    /// A pod that is not Ready holds up all that follows, even its own replacement.
    fn change_one_pod(&mut self, set: &Value, pods: &[Object], hash: &str) {
        let replicas = set.count("/spec/replicas");
        for wanted in 0..replicas {
            match pods.iter().find(|pod| ordinal(pod) == wanted) {
                None => return self.create_pod_with_claim(set, wanted),
                Some(pod) if is_deleting(pod) || !is_ready(pod) => return,
                Some(_) => {}
            }
        }
        let goes = |pod: &&Object| ordinal(pod) >= replicas || pod.text(HASH) != hash;
        if let Some(pod) = pods.iter().rfind(goes) {
            self.delete(pod);
        }
    }

    fn create_pod_with_claim(&mut self, set: &Value, ordinal: usize) {
        let mut pod = self.new_pod(set, set, LAST_NODE);
        let name = format!("{}-{ordinal}", set.text("/metadata/name"));
        pod.set("/metadata/name", name);
        let claim = claim_of(&pod);
        let mut volumes = pod.items("/spec/volumes").to_vec();
        volumes.push(json!({"persistentVolumeClaim": {"claimName": claim.name}}));
        pod.set("/spec/volumes", volumes);
        if !self.objects.contains_key(&claim) {
            let metadata = json!({"namespace": claim.namespace, "name": claim.name});
            self.put(json!({"apiVersion": "v1", "kind": claim.kind, "metadata": metadata}));
        }
        self.create_pod(pod);
    }

    /// The policy works through the garbage collector, and only on claims that have a pod.
    fn own_claim(&mut self, set: &Value, pod: &Value) {
        let policy = set.at("/spec/persistentVolumeClaimRetentionPolicy");
        let is_scaled_away = ordinal(pod) >= set.count("/spec/replicas");
        let owners = if is_scaled_away && policy["whenScaled"] == "Delete" {
            as_owner(pod)
        } else if policy["whenDeleted"] == "Delete" {
            as_owner(set)
        } else {
            json!([])
        };
        self.edit(&claim_of(pod), |claim| {
            claim.set("/metadata/ownerReferences", owners)
        });
    }
}
