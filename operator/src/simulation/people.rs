//! What people and failing machines do to the model.

use holdfast_planner::model::{
    labels,
    object::{Kind, ObjectKey, json::Json},
};
use serde_json::{Value, json};

use super::{
    clock,
    kubernetes::{HASH, hash_of},
    promises::{self, installation},
    release::NAMESPACE,
    rules::Verb,
    world::World,
};

impl World {
    /// Nodes, and an Installation with no source yet.
    pub fn furnish(&mut self) {
        self.start_nodes();
        let definition = json!({"name": "installations.holdfast.dev"});
        let batch = self.fleet.batch;
        let nodes = json!({"canary": 1, "batch": batch, "soak": "10s", "maxUnreachable": "100%"});
        let spec = json!({
            "sources": [],
            "deletionPolicy": "Delete",
            "upgrade": {"timeout": "100h", "nodes": nodes},
        });
        let name = json!({"name": installation().name});
        for (kind, metadata, spec) in [
            (Kind::CustomResourceDefinition, definition, json!({})),
            (Kind::Installation, name, spec),
        ] {
            let mut object = json!(kind.v1());
            object.set("/metadata", metadata);
            object.set("/spec", spec);
            self.store.put(object);
        }
    }

    fn start_nodes(&mut self) {
        (0..self.fleet.nodes).for_each(|node| self.store.set_node(node, true));
    }

    /// The first node, which runs the controller, stays up.
    pub fn toggle_node(&mut self) {
        let (node, up) = (self.rng.usize(1..self.fleet.nodes), self.rng.bool());
        self.tell(format_args!("  node-{node} is up: {up}"));
        self.store.set_node(node, up);
        self.judge.disturbed |= !up;
        let workloads = self.store.workloads();
        let mut pods = self.store.all(Kind::Pod);
        pods.retain(|pod| !up && pod["spec"]["nodeName"] == format!("node-{node}"));
        pods.retain(|pod| workloads.iter().any(|it| hash_of(it) == pod.text(HASH)));
        if let Some(target) = self.target() {
            (self.casualties).extend(pods.iter().map(|pod| (target, ObjectKey::of(pod).path())));
        }
    }

    /// The number of the revision that is being rolled out, or has failed.
    fn target(&self) -> Option<i64> {
        let stored = self.store.get(&installation()).ok()?;
        stored.at("/status/target/number").as_i64()
    }

    pub fn stop_faults(&mut self) {
        self.fault_rate = 0.0;
        self.store.remove(&foreigner());
        self.start_nodes();
    }

    /// Two nodes that die just after their update fail even a good release, which then takes a person.
    /// There is only one retry, since the annotation's value stays the same.
    pub fn retry_if_a_node_is_to_blame(&mut self) {
        let stored = self.store.get(&installation()).unwrap_or_default();
        let failure = stored.text("/status/failure/message");
        let is_named = |(target, pod): &(i64, String)| {
            Some(*target) == self.target() && failure.contains(&format!("pod {pod} on node"))
        };
        if self.casualties.iter().any(is_named)
            && failure.contains("went down after its update, and so did")
        {
            self.tell("Retry");
            let patch = json!({"metadata": {"annotations": {labels::RETRY: "once"}}});
            self.user_patches(&installation(), &patch);
        }
    }

    fn user_patches(&mut self, key: &ObjectKey, patch: &Value) {
        let manager = "user".into();
        drop(
            self.store
                .write(&Verb::Merge { manager }, key, patch, false),
        );
    }

    pub fn set_source(&mut self, source: &str) {
        self.user_patches(
            &installation(),
            &json!({"spec": {"sources": [{"inline": source}]}}),
        );
    }

    pub fn user_meddles(&mut self, deletes: bool) {
        let keys = Vec::from_iter(promises::installed(&self.store));
        let Some(key) = self.rng.choice(&keys) else {
            return;
        };
        self.tell(format_args!("  of {key}"));
        let object = self.store.objects[key].clone();
        if key.class().is_role() || key.class().is_binding() {
            (self.judge.damaged.entry(key.clone())).or_insert((clock::now(), object.clone()));
        }
        let patch = match key.class() {
            _ if deletes => {
                self.judge.disturbed = true;
                return self.store.remove(key);
            }
            Kind::ConfigMap => json!({"data": {"setting": "edited"}}),
            Kind::Role => json!({"rules": []}),
            Kind::RoleBinding => json!({"subjects": []}),
            Kind::Deployment | Kind::DaemonSet if self.rng.bool() => {
                self.judge.disturbed = true;
                let mut pod = object.at("/spec/template/spec").clone();
                pod.set("/containers/0/image", "edited");
                json!({"spec": {"template": {"spec": pod}}})
            }
            _ => json!({"metadata": {"labels": {"team": self.rng.u8(..).to_string()}}}),
        };
        self.user_patches(key, &patch);
    }

    pub fn toggle_foreigner(&mut self) {
        let key = foreigner();
        let mut pods = self.store.all(Kind::Pod);
        pods.retain(|pod| pod["spec"].get("nodeName").is_some());
        match self.rng.choice(pods) {
            Some(pod) if self.store.get(&key).is_err() => {
                let mut spec = pod["spec"].clone();
                spec.unset("/containers/0/args");
                let metadata = json!({"namespace": key.namespace, "name": key.name});
                let mut copy =
                    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
                // The copy of a pod that the leader cannot know of yet is no better known.
                copy.set(HASH, pod.text(HASH));
                self.store.put(copy);
            }
            _ => self.store.remove(&key),
        }
    }
}

fn foreigner() -> ObjectKey {
    Kind::Pod.key(NAMESPACE, "foreign")
}
