//! What is remembered in order to check a release, and to go back from it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// The checks of the rollout under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct CheckRecords {
    /// The nodes that are being updated, until they have passed.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Vec<NodeRecord>,

    /// By DaemonSet, as `namespace/name`, how far its canaries are.
    #[serde(skip_serializing_if = "is_default")]
    pub canaries: BTreeMap<String, CanaryRecord>,

    /// By DaemonSet that has no pods in the current revision, the last revision in which its canaries have passed.
    #[serde(skip_serializing_if = "is_default")]
    pub proven_in: BTreeMap<String, i64>,

    /// A digest of each run of one of `spec.checks` that has passed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub passed: BTreeSet<String>,

    /// The kinds, `Pod` or `Job`, of which checks may have left objects.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub kinds: BTreeSet<String>,
}

/// The canaries of a DaemonSet. Until they have passed, its template is that of the current revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct CanaryRecord {
    /// A digest of the manifest that they try.
    pub manifest: String,

    /// The `controller-revision-hash` of their pods.
    #[serde(skip_serializing_if = "is_default")]
    pub hash: String,

    /// The nodes that are meant to have such a pod.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub nodes: BTreeSet<String>,

    /// From when such a pod on any other node is replaced. It is unset where a node affinity keeps them off.
    #[serde(skip_serializing_if = "is_default")]
    pub since: Option<Time>,

    /// Whether the new template has to stand, as a canary's pod is about to be made.
    #[serde(skip_serializing_if = "is_default")]
    pub creating: bool,

    /// Whether they have passed.
    #[serde(skip_serializing_if = "is_default")]
    pub passed: bool,
}

/// What a node could do before its pod of a DaemonSet was stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct NodeRecord {
    /// The node.
    pub name: String,

    /// The DaemonSet, as `namespace/name`.
    pub daemon_set: String,

    /// The UID of the pod that was stopped, or a digest in its place if the node had none.
    pub pod: String,

    /// The add-on's CSI drivers that were registered.
    #[serde(skip_serializing_if = "is_default")]
    pub drivers: Vec<String>,

    /// The resourceVersion of the CSINode that said so.
    #[serde(skip_serializing_if = "is_default")]
    pub csi_node_version: String,

    /// The extended resources that were allocatable.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<String>,

    /// Whether a new pod got a sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub network: bool,

    /// A short digest of the UID of each of others' pods that was steadily Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub neighbours: Vec<String>,

    /// How long their probes take to notice a fault, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub probe_seconds: i64,
}

/// The last upgrade, which a failure within `upgrade.probation` still rolls back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Probation {
    /// When the upgrade ended.
    #[serde(skip_serializing_if = "is_default")]
    pub since: Option<Time>,

    /// The number of the revision before it.
    pub previous: i64,

    /// The workloads that it changed.
    #[serde(skip_serializing_if = "is_default")]
    pub workloads: Vec<String>,

    /// The nodes on which a pod was unhealthy before it.
    #[serde(skip_serializing_if = "is_default")]
    pub unhealthy: Vec<String>,

    /// Why the add-on may have migrated its data, so that only a person may take it back.
    #[serde(skip_serializing_if = "is_default")]
    pub migration: Option<String>,
}

/// Something that is wrong, and that makes the Installation `Stalled` after `upgrade.timeout`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Waiting {
    /// The reason of the conditions.
    pub reason: String,

    /// When it began.
    #[serde(skip_serializing_if = "is_default")]
    pub since: Option<Time>,
}
