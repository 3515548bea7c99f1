//! What people and failing machines do to the model.

use holdfast_planner::model::{
    labels,
    object::{Kind, ObjectKey, json::Json},
};
use serde_json::{Value, json};

use super::{
    add_on::{CUSTOM_KIND, NAMESPACE},
    judge::{EDITED, at_rest},
    model::{
        objects::{COPY_OF, HASH, MAKER, has_finished, hash_of, installation, node_names, node_of},
        rules::Verb,
    },
    world::World,
};

impl World {
    pub fn toggle_node(&mut self) {
        let (node, up) = (self.rng.usize(1..self.nodes), self.rng.bool());
        self.set_node(&format!("node-{node}"), up);
    }

    pub fn add_node(&mut self) {
        self.set_node(&format!("node-new-{}", self.store.version()), true);
    }

    pub fn delete_an_agent(&mut self) {
        let sets = self.store.all(Kind::DaemonSet);
        if let Some(pod) = self.rng.choice(Vec::from_iter(
            sets.iter().flat_map(|it| self.store.pods_of(it)),
        )) {
            self.tell(format_args!("  of {}", ObjectKey::of(&pod)));
            self.by_others(|store| store.delete(&pod));
        }
    }

    /// The one node that has the new agent, while others have the old one.
    pub fn canary(&self) -> Option<String> {
        let set = self.store.all(Kind::DaemonSet).pop()?;
        let trying = set["metadata"]["labels"][labels::CANARY].as_str();
        let (pods, hash) = (
            self.store.pods_of(&set),
            trying.map_or_else(|| hash_of(&set), Into::into),
        );

        let (new, old): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.text(HASH) == hash);
        (new.len() == 1 && !old.is_empty()).then(|| node_of(new[0]).into())
    }

    pub fn set_node(&mut self, node: &str, up: bool) {
        self.tell(format_args!("  {node} is up: {up}"));
        self.by_others(|store| store.set_node(node, up));
        let workloads = self.store.workloads();
        let mut pods = self.store.all(Kind::Pod);
        pods.retain(|pod| !up && node_of(pod) == node);
        pods.retain(|pod| {
            workloads.iter().any(|it| {
                hash_of(it) == pod.text(HASH)
                    || it["metadata"]["labels"][labels::CANARY] == pod.text(HASH)
            })
        });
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
        let nodes = self.nodes;
        self.by_others(|store| {
            store.remove(&foreigner());
            node_names(nodes).for_each(|node| store.set_node(&node, true));
        });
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

    /// Delete hooks wait for a person while a user has an object of the add-on's CRD.
    pub fn agree_to_delete_hooks(&mut self) {
        let stored = self.store.get(&installation()).unwrap_or_default();
        if stored
            .items("/status/conditions")
            .iter()
            .any(|it| it.text("/message").contains("delete hooks may destroy"))
        {
            self.tell("Retry");
            let patch = json!({"metadata": {"annotations": {labels::RETRY: "agreed"}}});
            self.user_patches(&installation(), &patch);
        }
    }

    fn user_patches(&mut self, key: &ObjectKey, patch: &Value) {
        let manager = "user".into();
        self.by_others(|store| drop(store.write(&Verb::Merge { manager }, key, patch, false)));
    }

    pub fn set_source(&mut self, source: &str) {
        let patch = json!({"spec": {"sources": [{"inline": source}]}});
        self.user_patches(&installation(), &patch);
    }

    /// Once the add-on's CRD is there, a user makes an object of it.
    pub fn create_custom_object(&mut self) {
        let ((api_version, kind), name) = (CUSTOM_KIND, "users");
        let crd = Kind::CustomResourceDefinition.key("", "backups.example.com");
        let key = ObjectKey::new(api_version, kind, NAMESPACE, name);
        if self.store.objects.contains_key(&crd) && !self.store.objects.contains_key(&key) {
            let metadata = json!({"namespace": NAMESPACE, "name": name});
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
            self.by_others(|store| drop(store.put(object)));
        }
    }

    pub fn delete_volumes(&mut self) {
        for volume in self.store.all(Kind::PersistentVolume) {
            self.tell("The volume is deleted");
            self.by_others(|store| store.delete(&volume));
        }
    }

    pub fn user_meddles(&mut self, deletes: bool) {
        let keys = Vec::from_iter(at_rest::installed(&self.store));
        let Some(key) = self.rng.choice(&keys) else {
            return;
        };
        self.tell(format_args!("  of {key}"));
        let patch = match key.class() {
            _ if deletes => return self.by_others(|store| store.remove(key)),
            Kind::ConfigMap => json!({"data": {"setting": "edited"}}),
            Kind::Role => json!({"rules": []}),
            Kind::RoleBinding => json!({"subjects": []}),
            Kind::Deployment | Kind::DaemonSet | Kind::StatefulSet if self.rng.bool() => {
                let mut pod = self.store.objects[key].at("/spec/template/spec").clone();
                pod.set("/containers/0/image", EDITED);
                self.tell("  its image");
                json!({"spec": {"template": {"spec": pod}}})
            }
            _ => json!({"metadata": {"labels": {"team": self.rng.u8(..).to_string()}}}),
        };
        self.user_patches(key, &patch);
    }

    pub fn toggle_foreigner(&mut self) {
        let key = foreigner();
        let mut pods = self.store.all(Kind::Pod);
        pods.retain(|pod| {
            pod["metadata"]["namespace"] == NAMESPACE
                && !node_of(pod).is_empty()
                && !has_finished(pod)
        });
        match self.rng.choice(pods) {
            Some(pod) if self.store.get(&key).is_err() => {
                let mut spec = pod["spec"].clone();
                spec.unset("/containers/0/args");
                let metadata = json!({"namespace": key.namespace, "name": key.name});
                let mut copy =
                    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
                // The copy of a pod that the leader cannot know of yet is no better known.
                copy.set(COPY_OF, pod.text(MAKER));
                self.by_others(|store| drop(store.put(copy)));
            }
            _ => self.by_others(|store| store.remove(&key)),
        }
    }
}

fn foreigner() -> ObjectKey {
    Kind::Pod.key(NAMESPACE, "foreign")
}
