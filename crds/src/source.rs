//! Where manifests come from.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{DNS_LABEL, DNS_NAME};

/// One source of manifests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new(
    "[has(self.inline), has(self.configMap), has(self.secret), has(self.bundle), has(self.oci)].exists_one(set, set)"
).message("a source has exactly one of inline, configMap, secret, bundle and oci"))]
#[non_exhaustive]
pub struct Source {
    /// Multi-document YAML or JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inline: Option<String>,

    /// A ConfigMap. All its keys are read, sorted by name; those that end in `.gz` are gzip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<NamespacedName>,

    /// A Secret, read in the same way as a ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<NamespacedName>,

    /// A folder inside the operator's image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundle: Option<Bundle>,

    /// An artifact in a registry, as `flux push artifact` and `oras push` write it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oci: Option<Oci>,

    /// Holds an install or upgrade until the source's content has this digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
}

/// An object in a namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamespacedName {
    /// Its namespace.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: String,
    /// Its name.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub name: String,
}

/// A folder under the operator's `--bundle-dir`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Bundle {
    /// The folder's name.
    #[schemars(length(max = 253), pattern("^[A-Za-z0-9][-A-Za-z0-9_.]*$"))]
    pub name: String,
}

/// An OCI artifact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Oci {
    /// `registry/repository:tag` or `registry/repository@sha256:...`.
    #[schemars(length(min = 1, max = 512), pattern(r"^\S+$"))]
    pub image: String,
    /// A Secret of type `kubernetes.io/dockerconfigjson` with credentials for the registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_secret: Option<NamespacedName>,
}
