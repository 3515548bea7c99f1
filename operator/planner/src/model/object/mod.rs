//! An object's identity, and its manifest.

pub mod csi;
pub mod hooks;
pub mod json;
mod kind;
pub(super) mod lenient;
mod manifest;
mod pod_spec;
pub mod quantity;
pub mod references;
pub mod repeats;
mod selector;
mod target;

use std::fmt;

use serde_json::Value;

use json::Json;

pub use kind::Kind;
pub use manifest::Manifest;
pub use target::Matcher;

/// What makes an object the same object, whatever API version it is read at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub group: String,
    pub kind: String,
    /// Empty for an object that is not in a namespace.
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: group_of(api_version).into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The key that an object's own fields give. Those that it lacks are empty.
    pub fn of(object: &Value) -> Self {
        Self::new(
            object.text("/apiVersion"),
            object.text("/kind"),
            object.text("/metadata/namespace"),
            object.text("/metadata/name"),
        )
    }

    pub fn class(&self) -> Kind {
        Kind::of(&self.group, &self.kind)
    }

    /// Whether a CRD defines its kind.
    pub fn is_custom(&self) -> bool {
        // The API groups of CRDs have a dot, and these few of Kubernetes' own do too.
        const BUILT_IN: [&str; 14] = [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
        ];
        let stem = self.group.strip_suffix(".k8s.io");
        self.group.contains('.') && !stem.is_some_and(|stem| BUILT_IN.contains(&stem))
    }

    /// `namespace/name`, or the name alone.
    pub fn path(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.path())
    }
}

/// The group in an `apiVersion`, which is empty for the core API.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
