//! The releases of a small add-on in the namespace `csi`: a controller, and an agent on each node.

use std::collections::BTreeMap;

use holdfast_planner::model::{
    object::{Manifest, json::Json},
    revision::Revision,
};
use serde_json::{Value, json};

use super::manifests::{self, workload};

pub const AGENT: &str = "DaemonSet csi/agent";
pub const CONTROLLER: &str = "Deployment csi/controller";
pub const ACCOUNT: &str = "ServiceAccount csi/agent";
pub const ROLE: &str = "ClusterRole agent";
pub const BINDING: &str = "ClusterRoleBinding agent";
pub const CONFIG: &str = "ConfigMap csi/config";

#[derive(Clone, Default)]
pub struct Release(pub BTreeMap<String, Value>);

/// The first release. Only the agent uses the account and the ConfigMap.
pub fn v1() -> Release {
    Release::default()
        .with(manifests::config_map("config", "a"))
        .with(manifests::object(
            "v1",
            "ServiceAccount",
            "agent",
            json!({}),
        ))
        .with(manifests::role("agent", "nodes"))
        .with(manifests::binding("agent", "agent", "agent"))
        .with(workload("Deployment", "controller", "v1"))
        .set(CONTROLLER, "/spec/strategy/type", "Recreate")
        .with(workload("DaemonSet", "agent", "v1"))
        .set_pod(AGENT, "/serviceAccountName", "agent")
        .reading(AGENT, "config")
}

/// A release that changes only the agent's image.
pub fn agent(tag: &str) -> Release {
    v1().tagged(AGENT, tag)
}

/// A release that changes only the controller's image.
pub fn controller(tag: &str) -> Release {
    v1().tagged(CONTROLLER, tag)
}

/// The first release, with an agent that registers with the kubelet as a CSI node plugin does.
pub fn node_plugin() -> Release {
    let registry = json!({"hostPath": {"path": "/var/lib/kubelet/plugins_registry"}});
    v1().set_pod(AGENT, "/volumes", json!([registry]))
}

/// That plugin with this tag, and with its CSIDriver. It registers the driver unless the tag is `bad`.
pub fn plugin(tag: &str) -> Release {
    let driver = (tag != "bad").then_some("csi.example.com");
    let release = node_plugin().with(manifests::driver()).tagged(AGENT, tag);
    release.set(AGENT, "/spec/template/metadata/annotations/driver", driver)
}

/// A release whose agent has the account `agent-TAG` and the ConfigMap `config-TAG`, and may list
/// only `resource`.
pub fn renamed(tag: &str, resource: &str) -> Release {
    let (account, config) = (format!("agent-{tag}"), format!("config-{tag}"));
    (agent(tag).without(ACCOUNT).without(CONFIG))
        .with(manifests::object(
            "v1",
            "ServiceAccount",
            &account,
            json!({}),
        ))
        .with(manifests::config_map(&config, "a"))
        .with(manifests::role("agent", resource))
        .with(manifests::binding("agent", "agent", &account))
        .set_pod(AGENT, "/serviceAccountName", account)
        .reading(AGENT, &config)
}

impl Release {
    /// Adds an object, or replaces the one of that name.
    pub fn with(mut self, object: Value) -> Self {
        self.0.insert(manifests::name_of(&object), object);
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.remove(name).expect(name);
        self
    }

    pub fn set(mut self, name: &str, pointer: &str, value: impl Into<Value>) -> Self {
        self.0.get_mut(name).expect(name).set(pointer, value);
        self
    }

    /// Sets a field of a workload's pod spec.
    pub fn set_pod(self, name: &str, pointer: &str, value: impl Into<Value>) -> Self {
        self.set(name, &format!("/spec/template/spec{pointer}"), value)
    }

    pub fn tagged(self, name: &str, tag: &str) -> Self {
        let image = format!("{}:{tag}", self.0[name].text("/metadata/name"));
        self.set_pod(name, "/containers/0/image", image)
    }

    /// Has a workload take its environment from a ConfigMap.
    pub fn reading(self, name: &str, config: &str) -> Self {
        let sources = json!([{"configMapRef": {"name": config}}]);
        self.set_pod(name, "/containers/0/envFrom", sources)
    }

    /// Adds a label to a workload's selector, which is immutable.
    pub fn reselected(self, name: &str) -> Self {
        self.set(name, "/spec/selector/matchLabels/tier", "new")
            .set(name, "/spec/template/metadata/labels/tier", "new")
    }

    pub fn revision(&self) -> Revision {
        Revision::new(self.0.values().cloned().map(Manifest::new), BTreeMap::new())
    }
}
