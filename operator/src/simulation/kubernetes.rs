//! The model's workload controllers and garbage collector.

use holdfast_planner::model::{
    digest::Digest,
    object::{Kind, ObjectKey, json::Json},
};
use serde_json::{Value, json};

use super::{
    release::crashes,
    rules::Verb,
    store::{Object, Store, is_deleting},
};

pub const HASH: &str = "/metadata/labels/controller-revision-hash";

/// As in Kubernetes, annotations that have been emptied are the same as none.
pub fn hash_of(workload: &Value) -> String {
    let template = workload.at("/spec/template");
    let annotations = template.at("/metadata/annotations").as_object();
    let annotations = annotations.filter(|map| !map.is_empty());
    Digest::of(&(
        template.at("/metadata/labels"),
        annotations,
        &template["spec"],
    ))
    .short()
}

fn owner_of(object: &Value) -> &str {
    object.text("/metadata/ownerReferences/0/uid")
}

fn as_owner(object: &Value) -> Value {
    let (kind, meta) = (&object["kind"], &object["metadata"]);
    json!([{"kind": kind, "name": meta["name"], "uid": meta["uid"], "controller": true}])
}

pub fn is_ready(object: &Value) -> bool {
    object.text("/status/conditions/0/status") == "True"
}

impl Store {
    pub fn delete(&mut self, object: &Value) {
        drop(self.write(&Verb::Delete, &ObjectKey::of(object), &Value::Null, false));
    }

    pub fn workloads(&self) -> Vec<Object> {
        [self.all(Kind::Deployment), self.all(Kind::DaemonSet)].concat()
    }

    /// Each controller and kubelet takes one step, if it `acts`.
    pub fn step(&mut self, mut acts: impl FnMut() -> bool) {
        if acts() {
            self.collect_garbage();
        }
        for workload in self.workloads().iter().filter(|_| acts()) {
            self.run_controller(workload);
        }
        // A kubelet that is slower than the soak would hide a crash from anyone.
        for pod in self
            .all(Kind::Pod)
            .iter()
            .filter(|pod| acts() || crashes(pod))
        {
            self.run_kubelet(pod);
        }
    }

    pub fn collect_garbage(&mut self) {
        let objects: Vec<_> = self.objects.values().cloned().collect();
        let uids: Vec<_> = objects.iter().map(|o| o.text("/metadata/uid")).collect();
        let owners: Vec<_> = objects.iter().map(|object| owner_of(object)).collect();
        let in_foreground =
            |object: &Value| object.text("/metadata/finalizers/0") == "foregroundDeletion";
        for (index, object) in objects.iter().enumerate() {
            let key = ObjectKey::of(object);
            match uids.iter().position(|uid| *uid == owners[index]) {
                None if !owners[index].is_empty() => self.delete(object),
                Some(owner) if in_foreground(&objects[owner]) => {
                    let policy = if owners.contains(&uids[index]) {
                        "Foreground"
                    } else {
                        "Background"
                    };
                    let options = json!({"propagationPolicy": policy});
                    drop(self.write(&Verb::Delete, &key, &options, false));
                }
                _ => {}
            }
            if in_foreground(object) && !owners.contains(&uids[index]) {
                self.edit(&key, |object| drop(object.unset("/metadata/finalizers")));
            }
        }
    }

    /// A DaemonSet has a pod on each node, and a Deployment one on the first.
    fn run_controller(&mut self, workload: &Value) {
        if is_deleting(workload) {
            return;
        }
        let (key, hash) = (ObjectKey::of(workload), hash_of(workload));
        let Some(template) = self.record_template(workload, &hash) else {
            return;
        };
        let mut pods = self.all(Kind::Pod);
        pods.retain(|pod| pod["metadata"]["annotations"]["maker"] == workload["metadata"]["uid"]);

        // A native rollout is taken at its worst: every old pod at once.
        if workload.text("/spec/updateStrategy/type") != "OnDelete" {
            let old = pods.iter().filter(|pod| pod.text(HASH) != hash);
            old.for_each(|pod| self.delete(pod));
        }
        let (mut nodes, mut owner) = (self.all(Kind::Node), workload);
        if key.class() == Kind::Deployment {
            nodes.truncate(1);
            owner = &template;
        }
        for node in nodes.iter().map(|node| node.text("/metadata/name")) {
            if !pods.iter().any(|pod| pod["spec"]["nodeName"] == node) {
                self.create_pod(workload, owner, node);
            }
        }

        let updated = pods.iter().filter(|pod| pod.text(HASH) == hash).count();
        let ready = pods.iter().filter(|pod| is_ready(pod)).count();
        let status = json!({
            "observedGeneration": workload["metadata"]["generation"],
            "desiredNumberScheduled": nodes.len(),
            "currentNumberScheduled": pods.len(), "replicas": pods.len(),
            "updatedNumberScheduled": updated, "updatedReplicas": updated,
            "numberAvailable": ready, "availableReplicas": ready,
        });
        if workload["status"] != status {
            self.edit(&key, |workload| workload.set("/status", status));
        }
    }

    /// Admission refuses a pod whose account does not exist.
    fn create_pod(&mut self, workload: &Value, owner: &Value, node: &str) {
        let mut pod = workload.at("/spec/template").clone();
        let key = ObjectKey::of(workload);
        let account = pod.text("/spec/serviceAccountName");
        if self
            .get(&Kind::ServiceAccount.key(&key.namespace, account))
            .is_err()
        {
            return;
        }
        let mut volumes = pod.items("/spec/volumes").to_vec();
        volumes.push(json!({"projected": {"sources": [{"serviceAccountToken": {}}]}}));
        pod.set("/apiVersion", "v1");
        pod.set("/kind", "Pod");
        pod.set(
            "/metadata/name",
            format!("{}-{node}-{}", key.name, self.version()),
        );
        pod.set("/metadata/namespace", key.namespace);
        pod.set(
            "/metadata/annotations/maker",
            workload.text("/metadata/uid"),
        );
        pod.set("/metadata/ownerReferences", as_owner(owner));
        pod.set(HASH, hash_of(workload));
        pod.set("/spec/nodeName", node);
        pod.set("/spec/volumes", volumes);
        self.put(pod);
    }

    /// Makes the present template the newest ReplicaSet or ControllerRevision. One that is left from
    /// an earlier workload of this name is waited for.
    fn record_template(&mut self, workload: &Value, hash: &str) -> Option<Object> {
        let key = ObjectKey::of(workload);
        let kind = match key.class() {
            Kind::DaemonSet => Kind::ControllerRevision,
            _ => Kind::ReplicaSet,
        };
        let name = format!("{}-{hash}", key.name);
        let mut template = match self.get(&kind.key(&key.namespace, &name)) {
            Ok(known) if owner_of(&known) != workload.text("/metadata/uid") => return None,
            Ok(known) => Value::clone(&known),
            Err(_) => json!({"apiVersion": "apps/v1", "kind": kind.v1().kind, "metadata": {
                "namespace": key.namespace,
                "name": name,
                "labels": workload.at("/spec/selector/matchLabels"),
                "ownerReferences": as_owner(workload),
            }}),
        };
        template.set(HASH, hash);
        template.set("/revision", workload.count("/metadata/generation"));
        Some(self.put(template))
    }
}
