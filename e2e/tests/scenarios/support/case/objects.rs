//! The objects that a case's releases are made of.

use holdfast_e2e::{Behaviour, json::with};
use serde_json::{Value, json};

use super::Case;
use crate::support::objects::{crd, object, with_pod, workload};

impl Case<'_> {
    /// The object, in its namespace.
    pub fn own(&self, object: Value) -> Value {
        with(object, "/metadata/namespace", json!(self.name))
    }

    /// A workload that keeps to the case's nodes.
    pub fn workload(&self, kind: &str, name: &str, tag: &str) -> Value {
        let labels = json!({"case": self.name, "app": name});
        let workload = workload(kind, name, labels, &self.image(tag));
        with_pod(workload, "/nodeSelector/case", json!(self.name))
    }

    /// The Deployment `app`.
    pub fn app(&self, tag: &str) -> Value {
        self.workload("Deployment", "app", tag)
    }

    /// The DaemonSet `daemon`.
    pub fn daemon_set(&self, tag: &str) -> Value {
        self.workload("DaemonSet", "daemon", tag)
    }

    /// The Deployment `app`, with an image that crashes.
    pub fn crashing_app(&self) -> Value {
        self.set_image("bad", Behaviour::Crashes);
        self.app("bad")
    }

    /// A Service for the pods of `app`.
    pub fn service(&self, name: &str, ports: Value) -> Value {
        let spec = json!({"selector": {"app": "app"}, "ports": ports});
        object("v1", "Service", name, json!({"spec": spec}))
    }

    /// A kind of its own.
    pub fn kind(&self) -> String {
        self.name.replacen('c', "C", 1)
    }

    pub fn crd_name(&self) -> String {
        format!("{}s.example.com", self.name)
    }

    /// The CRD of that kind, with these versions and the schemas of their specs. It stores the last.
    pub fn crd(&self, versions: &[(&str, Value)]) -> Value {
        let versions = versions.iter().map(|(name, spec)| {
            let spec = with(spec.clone(), "/type", json!("object"));
            (
                *name,
                json!({"type": "object", "properties": {"spec": spec}}),
            )
        });
        crd(&self.kind(), &Vec::from_iter(versions))
    }

    pub fn resource(&self, version: &str, name: &str, spec: Value) -> Value {
        self.own(object(
            &format!("example.com/{version}"),
            &self.kind(),
            name,
            json!({"spec": spec}),
        ))
    }
}
