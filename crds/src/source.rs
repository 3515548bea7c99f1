//! Where manifests come from.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::names::{DNS_LABEL, DNS_NAME};

/// One source of manifests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new(
    "[has(self.inline), has(self.configMap), has(self.secret), has(self.bundle), has(self.oci), has(self.helm), has(self.url)].exists_one(set, set)"
).message("a source has exactly one of inline, configMap, secret, bundle, oci, helm and url"))]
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

    /// A Helm chart, which is rendered once for each version and values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<Helm>,

    /// A file of manifests on a web server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<Url>,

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

/// A Helm chart and its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("[has(self.repository), has(self.bundle), has(self.configMap)].exists_one(set, set)")
        .message("a chart has exactly one of repository, bundle and configMap"),
    validation = Rule::new("has(self.repository) == has(self.chart) && has(self.repository) == has(self.version)")
        .message("repository, chart and version go together")
)]
#[non_exhaustive]
pub struct Helm {
    /// `https://charts.example.com`, or `oci://registry.example.com/charts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^(https?|oci)://[^\s@]+$"))]
    pub repository: Option<String>,
    /// The chart's name in the repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern("^[A-Za-z0-9][-A-Za-z0-9_.]*$"))]
    pub chart: Option<String>,
    /// Its exact version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern("^v?[0-9][-+A-Za-z0-9.]*$"))]
    pub version: Option<String>,
    /// A Secret with `username` and `password` or with `.dockerconfigjson`, and for a private CA `ca.crt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_secret: Option<NamespacedName>,
    /// A folder inside the operator's image that is a chart, or holds one `.tgz`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundle: Option<Bundle>,
    /// A ConfigMap with one key that ends in `.tgz`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<NamespacedName>,
    /// `.Release.Name`. By default, the Installation's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), pattern(DNS_NAME))]
    pub release_name: Option<String>,
    /// Files of values, of which a later one wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub values_from: Vec<ValuesFrom>,
    /// Values that win over those.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub values: Map<String, Value>,
}

pub(crate) fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A file of values in a ConfigMap or a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.configMap) != has(self.secret)")
    .message("values come from exactly one of configMap and secret"))]
#[non_exhaustive]
pub struct ValuesFrom {
    /// A ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<NamespacedName>,
    /// A Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<NamespacedName>,
    /// Its key. By default, `values.yaml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

/// A file on a web server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Url {
    /// An `https` or `http` address.
    #[schemars(length(max = 2048), pattern(r"^https?://[^\s/@]+(/\S*)?$"))]
    pub address: String,
}
