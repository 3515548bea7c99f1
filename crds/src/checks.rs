//! What a release has to pass, beyond the readiness of its pods.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Target, names::DNS_LABEL, source::any_object};

/// A check of your own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("[has(self.job), has(self.object), has(self.prometheus), has(self.helmTests)].exists_one(set, set)")
    .message("a check has exactly one of job, object, prometheus and helmTests"))]
#[non_exhaustive]
pub struct Check {
    /// Its name in messages.
    #[schemars(length(max = 30), pattern(DNS_LABEL))]
    pub name: String,

    /// A Job that has to complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobCheck>,

    /// What objects of the add-on have to say of themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectCheck>,

    /// A query whose result has to be within bounds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusCheck>,

    /// Runs the chart's `test` hooks once all pods are updated. It has no settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_tests: Option<HelmTests>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobCheck {
    /// Whether it runs on each canary, rather than once when all pods are updated.
    #[serde(default)]
    pub per_node: bool,

    /// Where it runs. By default, in `spec.namespace`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,

    /// The Job's spec. `restartPolicy` defaults to `Never`, and `backoffLimit` to 1.
    #[schemars(schema_with = "any_object")]
    pub spec: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ObjectCheck {
    /// The objects, among those of the manifests.
    pub target: Target,

    /// A CEL expression on `metadata`, `spec` and `status` that is true when an object is healthy.
    #[schemars(length(min = 1, max = 1024))]
    pub healthy: String,

    /// One that is true when an object has failed, so that there is no point in waiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub failed: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.min) || has(self.max)").message("a prometheus check needs min or max"))]
#[non_exhaustive]
pub struct PrometheusCheck {
    /// The server's URL, without `/api/v1`.
    #[schemars(length(max = 2048), pattern(r"^https?://[^\s?#]+$"))]
    pub address: String,

    /// An instant query. Between quotes, `$node` stands for a canary's name.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,

    /// The least value that a sample may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,

    /// The greatest value that a sample may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HelmTests {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum BuiltInCheck {
    CsiRegistration,
    DevicePlugin,
    PodNetwork,
    Neighbours,
    Endpoints,
}
