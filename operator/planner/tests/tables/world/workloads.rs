//! Makes each workload's pods, with names that a case can state: `agent-v1-n2` for a DaemonSet,
//! `controller-v1-0` for a Deployment and `store-0` for a StatefulSet.

use std::collections::BTreeSet;

use holdfast_planner::{
    FullObject,
    model::{
        digest::Digest,
        object::{Kind, ObjectKey, json::Json},
    },
};
use serde_json::{Value, json};

use super::{World, kubelet::is_serving};

const HASH: &str = "/metadata/labels/controller-revision-hash";
/// The UID of the workload that a pod or a template goes with.
pub const MAKER: &str = "/metadata/annotations/maker";

/// A workload, with its present template and the pods that it controls.
pub struct Workload {
    object: FullObject,
    hash: String,
    /// What its new pods name as their controller.
    owner: Value,
    new: Vec<FullObject>,
    old: Vec<FullObject>,
}

impl Workload {
    fn pods(&self) -> impl Iterator<Item = &FullObject> {
        self.new.iter().chain(&self.old)
    }

    fn spec(&self) -> &Value {
        self.object.body.at("/spec/template/spec")
    }

    fn stem(&self) -> String {
        let tag = self.spec().text("/containers/0/image").rsplit(':').next();
        format!("{}-{}", self.object.live.key.name, tag.unwrap_or_default())
    }

    fn is_on_delete(&self) -> bool {
        self.object.body.text("/spec/updateStrategy/type") == "OnDelete"
    }
}

fn node_of(pod: &FullObject) -> &str {
    pod.body.text("/spec/nodeName")
}

impl World {
    /// A Deployment's pods stay those of their ReplicaSet.
    pub(super) fn orphan_dependents(&mut self, owner: &ObjectKey) {
        let uid = self.objects[owner].live.uid.clone();
        for it in Vec::from_iter(self.objects.values().cloned()) {
            let first = it.body.at("/metadata/ownerReferences/0");
            if first["uid"] == uid {
                self.set(&it.live.key, "/metadata/ownerReferences", json!([]));
            }
            if it.body.text(MAKER) == uid {
                self.set(
                    &it.live.key,
                    MAKER,
                    if first["uid"] == uid {
                        json!("")
                    } else {
                        first["uid"].clone()
                    },
                );
            }
        }
    }

    /// A workload takes the pods or ReplicaSets that have its labels and no controller.
    fn adopt_orphans(&mut self, FullObject { live, body }: &FullObject) {
        let (selector, kind) = (
            body.strings("/spec/selector/matchLabels"),
            if live.key.class() == Kind::Deployment {
                Kind::ReplicaSet
            } else {
                Kind::Pod
            },
        );
        for orphan in self.all(kind).iter().filter(|it| *it.body.at(MAKER) == "") {
            if selector
                .iter()
                .all(|(key, value)| orphan.body["metadata"]["labels"][key] == *value)
            {
                self.set(
                    &orphan.live.key,
                    "/metadata/ownerReferences",
                    json!([live.as_owner(true)]),
                );
                self.set(&orphan.live.key, "/revision", json!(0));
                let pods = self
                    .all(Kind::Pod)
                    .into_iter()
                    .filter(|it| it.body.text(MAKER) == orphan.live.uid);
                pods.chain([orphan.clone()])
                    .for_each(|it| self.set(&it.live.key, MAKER, json!(live.uid)));
            }
        }
    }

    pub(super) fn run_workload(
        &mut self,
        object: FullObject,
        run: fn(&mut Self, &Workload) -> Value,
    ) -> Value {
        self.adopt_orphans(&object);
        let FullObject { live, body } = &object;
        let hash = Digest::of(body.at("/spec/template")).short();
        let (kind, at) = match live.key.class() {
            Kind::Deployment => (Kind::ReplicaSet, "/spec/template"),
            _ => (Kind::ControllerRevision, "/data/spec/template"),
        };
        let key = kind.key(&live.key.namespace, &format!("{}-{hash}", live.key.name));
        let known = self.objects.get(&key);
        if known.is_none_or(|it| {
            it.body["revision"] != body["metadata"]["generation"] || it.body.text(MAKER) != live.uid
        }) {
            let mut template = json!({"apiVersion": "apps/v1", "kind": key.kind, "metadata": {
                "namespace": key.namespace,
                "name": key.name,
                "labels": body.at("/spec/template/metadata/labels"),
                "ownerReferences": [live.as_owner(true)],
            }});
            template.set("/revision", body.count("/metadata/generation"));
            template.set(at, body.at("/spec/template").clone());
            template.set(HASH, hash.as_str());
            template.set(MAKER, live.uid.as_str());
            self.put(template);
        }
        let owner = match kind {
            Kind::ReplicaSet => self.objects[&key].live.as_owner(true),
            _ => live.as_owner(true),
        };
        let mut pods = self.all(Kind::Pod);
        pods.retain(|pod| {
            pod.body.text(MAKER) == live.uid
                && *pod.body.at("/metadata/ownerReferences/0/kind") == owner["kind"]
        });
        let (new, old) = pods.into_iter().partition(|it| it.body.text(HASH) == hash);
        let workload = Workload {
            object,
            hash,
            owner,
            new,
            old,
        };
        run(self, &workload)
    }

    /// The nodes that a pod's `nodeSelector` and named nodes allow, and of those the ones that can take it now. Any
    /// toleration counts for every taint.
    fn nodes_for(&self, spec: &Value) -> (BTreeSet<String>, BTreeSet<String>) {
        let mut nodes = self.all(Kind::Node);
        let selector = spec.strings("/nodeSelector");
        nodes.retain(|it| {
            selector
                .iter()
                .all(|(k, v)| it.body["metadata"]["labels"][k] == *v)
        });
        let terms = spec.items("/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms");
        let named = Vec::from_iter(
            terms
                .iter()
                .flat_map(|it| it.items("/matchFields/0/values")),
        );
        nodes.retain(|it| named.is_empty() || named.contains(&&json!(it.live.key.name)));
        let names =
            |nodes: &[FullObject]| nodes.iter().map(|it| it.live.key.name.clone()).collect();
        let selected = names(&nodes);
        nodes.retain(|it| {
            self.is_up(&it.live.key.name)
                && (it.body.items("/spec/taints").is_empty() || spec["tolerations"].is_array())
        });
        (selected, names(&nodes))
    }

    /// Its own RollingUpdate is taken at its worst: every old pod at once.
    pub(super) fn run_daemon_set(&mut self, it: &Workload) -> Value {
        let (selected, open) = self.nodes_for(it.spec());
        let is_in = |nodes: &BTreeSet<String>, pod: &FullObject| nodes.contains(node_of(pod));
        for pod in it.pods() {
            let is_replaced = pod.body.text(HASH) != it.hash && !it.is_on_delete();
            if is_replaced && is_in(&open, pod) || !is_in(&selected, pod) {
                self.begin_deletion(&pod.live.key);
            }
        }
        let served = BTreeSet::from_iter(it.pods().map(node_of));
        for node in open.iter().filter(|it| !served.contains(it.as_str())) {
            self.create_pod(it, &format!("{}-{node}", it.stem()), Some(node));
        }
        let placed = || it.pods().filter(|pod| is_in(&open, pod));
        json!({
            "desiredNumberScheduled": open.len(),
            "currentNumberScheduled": placed().count(),
            "numberMisscheduled": it.pods().count() - placed().count(),
            "updatedNumberScheduled": it.new.iter().filter(|pod| is_in(&open, pod)).count(),
            "numberAvailable": placed().filter(|pod| is_serving(pod)).count(),
        })
    }

    pub(super) fn run_deployment(&mut self, it: &Workload) -> Value {
        let replicas = it.object.body.count("/spec/replicas");
        let recreates = it.object.body.text("/spec/strategy/type") == "Recreate";
        let is_taken_over = it.new.iter().filter(|pod| is_serving(pod)).count() >= replicas;
        let old = it.old.iter().filter(|_| recreates || is_taken_over);
        for pod in old.chain(it.new.iter().skip(replicas)) {
            self.begin_deletion(&pod.live.key);
        }
        let mut status = replica_counts(it);
        if it.new.len() < replicas && (!recreates || it.old.is_empty()) {
            let names = (0..).map(|index| format!("{}-{index}", it.stem()));
            let mut free = names.filter(|name| it.pods().all(|pod| pod.live.key.name != *name));
            if let Some(message) = self.create_pod(it, &free.next().unwrap(), None) {
                let failure =
                    json!({"type": "ReplicaFailure", "status": "True", "message": message});
                status["conditions"] = json!([failure]);
            }
        }
        status
    }

    /// As in Kubernetes, it makes no move while one of its pods is not Ready.
    pub(super) fn run_stateful_set(&mut self, it: &Workload) -> Value {
        let FullObject { live, body } = &it.object;
        let names = (0..body.count("/spec/replicas")).map(|n| format!("{}-{n}", live.key.name));
        let names = Vec::from_iter(names);
        if it.pods().all(is_serving) {
            let missing = (names.iter()).find(|name| it.pods().all(|p| p.live.key.name != **name));
            let surplus = it.pods().find(|pod| !names.contains(&pod.live.key.name));
            if let Some(name) = missing {
                self.create_pod(it, name, None);
            } else if let Some(pod) = surplus.or(it.old.last().filter(|_| !it.is_on_delete())) {
                self.begin_deletion(&pod.live.key);
            }
        }
        let mut status = replica_counts(it);
        status["updateRevision"] = json!(it.hash);
        status["currentRevision"] = match it.old.is_empty() && it.new.iter().all(is_serving) {
            true => json!(it.hash),
            false => body["status"]["currentRevision"].clone(),
        };
        status
    }

    /// Returns the refusal's message, if a rule of the case refuses the pod.
    fn create_pod(&mut self, it: &Workload, name: &str, node: Option<&String>) -> Option<String> {
        let live = &it.object.live;
        let mut key = Kind::Pod.key(&live.key.namespace, name);
        // A pod that the workload no longer controls may still have the name.
        while self.objects.contains_key(&key) {
            key.name.push('x');
        }
        let mut pod = it.object.body.at("/spec/template").clone();
        pod.set("/apiVersion", "v1");
        pod.set("/kind", "Pod");
        pod.set("/metadata/namespace", key.namespace.as_str());
        pod.set("/metadata/name", key.name.as_str());
        pod.set("/metadata/ownerReferences", json!([it.owner]));
        pod.set(HASH, it.hash.as_str());
        pod.set(MAKER, live.uid.as_str());
        let token = json!({"projected": {"sources": [{"serviceAccountToken": {}}]}});
        pod.set(
            "/spec/volumes",
            [pod.items("/spec/volumes"), &[token]].concat(),
        );
        match node
            .cloned()
            .or_else(|| self.nodes_for(it.spec()).1.pop_first())
        {
            Some(node) => pod.set("/spec/nodeName", node.as_str()),
            None => {
                let unplaced =
                    json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
                pod.set("/status/conditions", json!([unplaced]));
            }
        }
        if let Some(refusal) = self.objection(&format!("create {key}"), &pod) {
            return Some(refusal.message);
        }
        let (image, node) = (
            pod.text("/spec/containers/0/image"),
            pod.text("/spec/nodeName"),
        );
        self.history.pods.push((image.into(), node.into()));
        self.put(pod);
        None
    }
}

fn replica_counts(it: &Workload) -> Value {
    json!({
        "replicas": it.pods().filter(|pod| !pod.live.deleting).count(),
        "updatedReplicas": it.new.iter().filter(|pod| !pod.live.deleting).count(),
        "availableReplicas": it.pods().filter(|pod| is_serving(pod)).count(),
    })
}
