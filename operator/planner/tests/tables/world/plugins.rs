//! What a node says of the plugins that run on it. A pod offers what its annotations `driver` and `device` name.

use std::collections::BTreeMap;

use holdfast_planner::model::object::{Kind, json::Json};
use serde_json::{Value, json};

use super::{World, kubelet::is_serving, manifests};

impl World {
    /// From now on the kubelets do not notice a plugin's coming or going.
    pub fn freeze_registrations(&mut self) {
        self.kubelets.are_frozen = true;
    }

    pub(super) fn register_plugins(&mut self) {
        let mut serving = BTreeMap::<_, Vec<_>>::new();
        for pod in self.all(Kind::Pod).into_iter().filter(is_serving) {
            serving
                .entry(pod.body.text("/spec/nodeName").to_owned())
                .or_default()
                .push(pod);
        }
        let offers = |node: &str, what: &str| {
            let running = serving.get(node).into_iter().flatten();
            Vec::from_iter(
                running.filter_map(|it| it.body["metadata"]["annotations"][what].as_str()),
            )
        };
        for node in self
            .all(Kind::Node)
            .iter()
            .filter(|_| !self.kubelets.are_frozen)
            .collect::<Vec<_>>()
        {
            let (name, key) = (
                &node.live.key.name,
                Kind::CSINode.key("", &node.live.key.name),
            );
            let drivers =
                Value::from_iter(offers(name, "driver").iter().map(|it| json!({"name": it})));
            if self.objects.contains_key(&key) {
                self.set(&key, "/spec/drivers", drivers);
            } else if drivers[0].is_object() {
                self.put(manifests::global(
                    "storage.k8s.io/v1",
                    "CSINode",
                    name,
                    json!({"spec": {"drivers": drivers}}),
                ));
            }
            let (pointer, count) = (
                "/status/allocatable/example.com~1gpu",
                offers(name, "device").len(),
            );
            if count > 0 || !node.body.at(pointer).is_null() {
                self.set(&node.live.key, pointer, json!(count.to_string()));
            }
        }
    }
}
