//! The top of an Installation's spec.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Check, GeneratedSecret, Ignore, Image, InstallationStatus, Mirror, NamespacedName, Patch,
    Source, Target, Upgrade,
    names::{DNS_LABEL, DNS_NAME},
};

/// The add-on's manifests, how they are fitted to this cluster, and how they are upgraded.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "holdfast.dev",
    version = "v1",
    kind = "Installation",
    status = "InstallationStatus",
    category = "holdfast",
    doc = "A cluster add-on that Holdfast installs, upgrades and keeps whole.",
    validation = Rule::new("size(self.metadata.name) <= 63")
        .message("the name must be at most 63 characters, as it becomes a label value"),
    validation = Rule::new("!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, d.name != self.metadata.name)")
        .message("an Installation cannot depend on itself"),
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Current","type":"integer","jsonPath":".status.current.number"}"#,
    printcolumn = r#"{"name":"Target","type":"integer","jsonPath":".status.target.number"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InstallationSpec {
    /// The namespace of objects that name none. It cannot be changed.
    #[serde(default = "default_namespace")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("namespace is immutable"))]
    pub namespace: String,

    /// Where the manifests come from. They are read in order.
    #[schemars(length(min = 1, max = 512))]
    pub sources: Vec<Source>,

    /// Changes to container images, as in Kustomize.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub images: Vec<Image>,

    /// Registries to pull from instead of those in the manifests. The longest match wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub mirrors: Vec<Mirror>,

    /// Changes to the manifests, as in Kustomize. They are made in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub patches: Vec<Patch>,

    /// Objects of the manifests to leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub exclude: Vec<Target>,

    /// Fields that are set when an object is created, and then left to others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub ignore: Vec<Ignore>,

    /// Secrets that Holdfast makes once and never changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub generated_secrets: Vec<GeneratedSecret>,

    /// What an install or an upgrade has to pass, beside the built-in checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub checks: Vec<Check>,

    /// How a new revision is rolled out.
    #[serde(default)]
    #[schemars(extend("default" = {}))]
    pub upgrade: Upgrade,

    /// What to do about an object that already exists: `Never` refuses to install, and `Unowned`
    /// takes it over unless it belongs to another Installation.
    #[serde(default)]
    pub adopt: Adopt,

    /// Installations that must be Ready before this one is installed or upgraded. Repairs do not
    /// wait for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub depends_on: Vec<Dependency>,

    /// The account as which sources are read and objects are written. By default, the operator's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<NamespacedName>,

    /// Stops upgrades and repairs. A rollout begins no further node.
    #[serde(default)]
    pub suspend: bool,

    /// What deleting the Installation does: `Delete` removes the add-on but keeps CRDs, Namespaces,
    /// volumes and generated Secrets, `Purge` removes those too, and `Orphan` leaves it all running.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

fn default_namespace() -> String {
    "default".into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Adopt {
    #[default]
    Never,
    Unowned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Orphan,
    Purge,
}

/// Another Installation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Dependency {
    /// Its name.
    #[schemars(length(max = 63), pattern(DNS_NAME))]
    pub name: String,
}
