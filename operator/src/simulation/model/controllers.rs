//! The controllers of DaemonSets, Deployments, Jobs and CRDs.

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::{Value, json};

use super::{
    objects::{
        HASH, LAST_NODE, MAKER, as_owner, hash_of, is_deleting, is_ready, node_of, owner_of, uid,
    },
    store::{Object, Store},
};
use crate::simulation::add_on::pod::account;

impl Store {
    pub fn workloads(&self) -> Vec<Object> {
        use Kind::*;
        let kinds = [Deployment, DaemonSet, StatefulSet, Job].into_iter();
        kinds.flat_map(|kind| self.all(kind)).collect()
    }

    pub fn pods_of(&self, workload: &Value) -> Vec<Object> {
        let mut pods = self.all(Kind::Pod);
        pods.retain(|pod| pod.text(MAKER) == uid(workload));
        pods
    }

    pub(super) fn run_daemon_set(&mut self, set: &Value) {
        let hash = hash_of(set);
        self.adopt_orphans(set);
        if (self.record_template(Kind::ControllerRevision, set, &hash)).is_none() {
            return;
        }
        let (pods, nodes) = (self.pods_of(set), self.all(Kind::Node));
        // A native rollout is taken at its worst: every old pod at once.
        if set.text("/spec/updateStrategy/type") != "OnDelete" {
            let old = pods.iter().filter(|pod| pod.text(HASH) != hash);
            old.for_each(|pod| self.delete(pod));
        }
        for node in nodes.iter().map(|node| node.text("/metadata/name")) {
            if !pods.iter().any(|pod| node_of(pod) == node) {
                self.create_pod(self.new_pod(set, set, node));
            }
        }
        let [total, updated, ready] = count(&pods, &hash);
        let status = json!({
            "desiredNumberScheduled": nodes.len(),
            "currentNumberScheduled": total,
            "updatedNumberScheduled": updated,
            "numberAvailable": ready,
        });
        self.report(set, status);
    }

    fn adopt_orphans(&mut self, set: &Value) {
        let selector = set.strings("/spec/selector/matchLabels");
        for orphan in [Kind::Pod, Kind::ControllerRevision]
            .map(|it| self.all(it))
            .concat()
        {
            let is_selected = selector
                .iter()
                .all(|(key, value)| orphan["metadata"]["labels"][key] == *value);
            if is_selected && owner_of(&orphan).is_empty() && !is_deleting(&orphan) {
                self.edit(&ObjectKey::of(&orphan), |it| {
                    it.set("/metadata/ownerReferences", as_owner(set));
                    it.set(MAKER, uid(set));
                    it.unset("/revision");
                });
            }
        }
    }

    /// It has one replica. Unless it says `Recreate`, an old pod serves until the new one is Ready.
    pub(super) fn run_deployment(&mut self, deployment: &Value) {
        let hash = hash_of(deployment);
        let Some(template) = self.record_template(Kind::ReplicaSet, deployment, &hash) else {
            return;
        };
        let pods = self.pods_of(deployment);
        let recreates = deployment.text("/spec/strategy/type") == "Recreate";
        let (mut new, old): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.text(HASH) == hash);
        new.retain(|pod| !is_deleting(pod));
        for pod in &old {
            if recreates || !is_ready(pod) || new.iter().any(|new| is_ready(new)) {
                self.delete(pod);
            }
        }
        if new.is_empty() && (old.is_empty() || !recreates) {
            self.create_pod(self.new_pod(deployment, &template, LAST_NODE));
        }
        self.report(deployment, replica_counts(&pods, &hash));
    }

    /// It has one try.
    pub(super) fn run_job(&mut self, job: &Value) {
        let end = match self.pods_of(job).first() {
            _ if job.get("status").is_some() => return,
            Some(pod) if pod["status"]["phase"] == "Succeeded" => "Complete",
            Some(pod) if pod["status"]["phase"] == "Failed" => "Failed",
            Some(_) => return,
            None => {
                let mut pod = self.new_pod(job, job, LAST_NODE);
                pod.set("/metadata/labels/job-name", job.text("/metadata/name"));
                return self.create_pod(pod);
            }
        };
        let conditions = json!([{"type": end, "status": "True"}]);
        self.report(job, json!({"conditions": conditions}));
    }

    pub(super) fn establish_definitions(&mut self) {
        for crd in self.all(Kind::CustomResourceDefinition) {
            if crd.get("status").is_none() {
                let met = ["NamesAccepted", "Established"];
                let met = met.map(|name| json!({"type": name, "status": "True"}));
                self.report(&crd, json!({"conditions": met, "storedVersions": ["v1"]}));
            }
        }
    }

    pub(super) fn report(&mut self, object: &Value, mut status: Value) {
        status["observedGeneration"] = object["metadata"]["generation"].clone();
        if object["status"] != status {
            self.edit(&ObjectKey::of(object), |it| it.set("/status", status));
        }
    }

    pub(super) fn new_pod(&self, workload: &Value, owner: &Value, node: &str) -> Value {
        let mut pod = workload.at("/spec/template").clone();
        let key = ObjectKey::of(workload);
        let name = format!("{}-{node}-{}", key.name, self.version());
        let mut volumes = pod.items("/spec/volumes").to_vec();
        volumes.push(json!({"projected": {"sources": [{"serviceAccountToken": {}}]}}));
        pod.set("/apiVersion", "v1");
        pod.set("/kind", "Pod");
        pod.set("/metadata/name", name);
        pod.set("/metadata/namespace", key.namespace);
        pod.set("/metadata/ownerReferences", as_owner(owner));
        pod.set(MAKER, uid(workload));
        pod.set(HASH, hash_of(workload));
        pod.set("/spec/nodeName", node);
        pod.set("/spec/volumes", volumes);
        pod
    }

    /// Nothing comes of it if its name is taken, its account is missing, or a webhook is down.
    pub(super) fn create_pod(&mut self, pod: Value) {
        let key = ObjectKey::of(&pod);
        if !self.objects.contains_key(&key)
            && self.objects.contains_key(&account(&pod))
            && self.admit("CREATE", &key, "").is_ok()
        {
            self.put(pod);
        }
    }

    /// Makes the present template the newest ReplicaSet or ControllerRevision. One that is left from
    /// an earlier workload of this name is waited for.
    fn record_template(&mut self, kind: Kind, workload: &Value, hash: &str) -> Option<Object> {
        let key = ObjectKey::of(workload);
        let name = format!("{}-{hash}", key.name);
        let revision = workload.count("/metadata/generation");
        let mut template = match self.objects.get(&kind.key(&key.namespace, &name)) {
            Some(known) if owner_of(known) != uid(workload) => return None,
            Some(known) if known["revision"] == revision => return Some(known.clone()),
            Some(known) => Value::clone(known),
            None => json!({"apiVersion": "apps/v1", "kind": kind.v1().kind, "metadata": {
                "namespace": key.namespace,
                "name": name,
                                "labels": workload.at("/spec/template/metadata/labels"),
                "ownerReferences": as_owner(workload),
            }}),
        };
        template.set(HASH, hash);
        template.set("/revision", revision);
        Some(self.put(template))
    }
}

/// How many pods there are, how many have this template, and how many are Ready.
fn count(pods: &[Object], hash: &str) -> [usize; 3] {
    let updated = pods.iter().filter(|pod| pod.text(HASH) == hash).count();
    let ready = pods.iter().filter(|pod| is_ready(pod)).count();
    [pods.len(), updated, ready]
}

pub fn replica_counts(pods: &[Object], hash: &str) -> Value {
    let [total, updated, ready] = count(pods, hash);
    json!({"replicas": total, "updatedReplicas": updated, "availableReplicas": ready})
}
