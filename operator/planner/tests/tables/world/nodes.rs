//! Nodes that join, go down and come back.

use holdfast_planner::model::{
    object::{Kind, json::Json},
    observed::NodeState,
};
use serde_json::{Value, json};

use super::{World, manifests};

impl World {
    /// The node has the label `name`, with its name.
    pub fn add_node(&mut self, name: &str) {
        self.add_labelled_node(name, json!({}));
    }

    pub fn add_labelled_node(&mut self, name: &str, mut labels: Value) {
        labels["name"] = json!(name);
        let labels = json!({"metadata": {"labels": labels}});
        self.add(manifests::global("v1", "Node", name, labels));
        let key = Kind::Node.key("", name);
        let allocatable = json!({"cpu": "4", "memory": "16Gi"});
        self.set(&key, "/status/allocatable", allocatable);
        self.bring_back(name);
    }

    pub fn label_node(&mut self, name: &str, key: &str, value: &str) {
        let patch = json!({"metadata": {"labels": {key: value}}});
        self.patch(&format!("Node {name}"), patch);
    }

    pub fn taint_node(&mut self, name: &str, key: &str) {
        let patch = json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}});
        self.patch(&format!("Node {name}"), patch);
    }

    /// Its kubelet falls silent: its pods are no longer Ready, and cannot stop.
    pub fn take_down(&mut self, name: &str) {
        self.set_readiness(name, "Unknown", "");
        let not_ready =
            json!([{"type": "Ready", "status": "False", "lastTransitionTime": self.now}]);
        for pod in self.all(Kind::Pod) {
            if pod.body.text("/spec/nodeName") == name {
                self.set(&pod.live.key, "/status/conditions", not_ready.clone());
                self.kubelets.forget(&pod.live.uid);
            }
        }
    }

    pub fn bring_back(&mut self, name: &str) {
        self.set_readiness(name, "True", "");
    }

    pub fn cut_the_network(&mut self, name: &str) {
        self.set_readiness(name, "False", "reason:NetworkPluginNotReady");
    }

    fn set_readiness(&mut self, name: &str, status: &str, message: &str) {
        let mut ready = json!({"type": "Ready", "status": status, "message": message});
        ready["lastTransitionTime"] = json!(self.now);
        let key = Kind::Node.key("", name);
        self.set(&key, "/status/conditions", json!([ready]));
    }

    pub(super) fn is_up(&self, name: &str) -> bool {
        let node = self.objects.get(&Kind::Node.key("", name));
        let node = node.and_then(|it| it.live.node());
        node.is_some_and(|node| node.state != NodeState::Down)
    }
}
