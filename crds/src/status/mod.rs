//! What the operator reports.

mod checks;
mod ledger;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use checks::*;
pub use ledger::*;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What is installed, and what the operator is doing about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct InstallationStatus {
    /// The generation of the spec that the conditions are about, or -1 before the first.
    #[schemars(extend("default" = -1))]
    pub observed_generation: i64,
    /// `Ready`, `Reconciling` and `Stalled`, as kstatus defines them, and `Holding`, which is true
    /// while objects are kept because they are in use.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The last revision that became healthy.
    #[serde(skip_serializing_if = "is_default")]
    pub current: Option<RevisionRef>,
    /// The revision that is being rolled out, or that failed. Otherwise, the current one.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<RevisionRef>,
    /// The stored revisions, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub revisions: Vec<RevisionRecord>,
    /// The rollout or rollback under way.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: Option<Rollout>,
    /// Why the target revision failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// The last upgrade, while its revision is the current one.
    #[serde(skip_serializing_if = "is_default")]
    pub probation: Option<Probation>,

    /// The progress of each DaemonSet that has nodes left to update.
    #[serde(skip_serializing_if = "is_default")]
    pub daemon_sets: Vec<DaemonSetProgress>,
    /// Objects that are no longer wanted but are still in use. The first 50 are listed.
    #[serde(skip_serializing_if = "is_default")]
    pub held: Vec<Held>,
    /// Objects that are no longer wanted but hold data or are marked to be kept, so that only `Purge`
    /// removes them. The first 50 are listed.
    #[serde(skip_serializing_if = "is_default")]
    pub kept: Vec<String>,
    /// What deserves a look but stops nothing, such as a patch that matches no object.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// The Secrets that have been generated.
    #[serde(skip_serializing_if = "is_default")]
    pub generated_secrets: Vec<SecretRecord>,
    /// The version of the operator that manages this Installation.
    #[serde(skip_serializing_if = "is_default")]
    pub operator_version: String,
    /// The term of the leader that has taken this Installation over.
    #[serde(skip_serializing_if = "is_default")]
    pub term: i64,
    /// The identity of that leader.
    #[serde(skip_serializing_if = "is_default")]
    pub leader: String,
    /// The writes that may be in flight. A new leader voids them before it acts.
    #[serde(skip_serializing_if = "is_default")]
    pub batch: Vec<Intent>,
    /// Creates that got no answer, and so may still arrive.
    #[serde(skip_serializing_if = "is_default")]
    pub tombstones: Vec<Intent>,
    /// The operator's own records.
    #[serde(skip_serializing_if = "is_default")]
    pub ledger: Ledger,
}

/// A revision.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct RevisionRef {
    /// Its number, which is never reused.
    pub number: i64,
    /// The digest of its rendered objects.
    pub digest: String,
}

/// A stored revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct RevisionRecord {
    /// Its number, which is never reused.
    pub number: i64,
    /// The digest of its rendered objects.
    pub digest: String,
    /// When it was stored.
    #[serde(skip_serializing_if = "is_default")]
    pub recorded: Option<Time>,
    /// When it first became healthy, if it did.
    #[serde(skip_serializing_if = "is_default")]
    pub healthy: Option<Time>,
    /// Why it failed, if it did.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// What of it is still needed: `Whole`, `Rights` (a pod uses one of its accounts), `Schemas`
    /// (its CRD versions are still served) or `Nothing`.
    pub needed: Needed,
    /// The charts that it was rendered from.
    #[serde(skip_serializing_if = "is_default")]
    pub charts: Vec<ChartRef>,
}

/// A release of a chart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ChartRef {
    /// The chart's name.
    pub name: String,
    /// Its version.
    pub version: String,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum Needed {
    #[default]
    Nothing,
    Schemas,
    Rights,
    Whole,
}

/// The timers of a rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Rollout {
    /// When it began.
    #[serde(skip_serializing_if = "is_default")]
    pub started: Option<Time>,
    /// When it last made progress. Unset while it waits for a person.
    #[serde(skip_serializing_if = "is_default")]
    pub progressed: Option<Time>,
    /// The most progress that it has made, in objects and pods.
    pub progress: i64,
    /// Whether the checks of pods and images that need this revision's own objects are behind it.
    #[serde(skip_serializing_if = "is_default")]
    pub pulled: bool,
    /// Since when a workload has lacked pods that its controller should have made.
    #[serde(skip_serializing_if = "is_default")]
    pub pods_missing: Option<Time>,
    /// The add-on's webhooks that fail open, as they were down and in the way of a rollback or a fix.
    /// True for one whose pods have yet to serve; the others fail open until the rollout ends.
    #[serde(skip_serializing_if = "is_default")]
    pub failing_open: BTreeMap<String, bool>,
}

/// The failure of the target revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Failure {
    /// The cause.
    pub message: String,
    /// Whether the operator has turned back to the current revision.
    pub rollback: bool,

    /// Whether going back would do harm too, so that only a person may ask for it.
    #[serde(skip_serializing_if = "is_default")]
    pub halted: bool,

    /// Whether a person has asked for the rollback.
    #[serde(skip_serializing_if = "is_default")]
    pub requested: bool,
}

/// Where the nodes of one DaemonSet stand. Each node is counted once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct DaemonSetProgress {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Nodes whose new pod is healthy.
    pub updated: i32,
    /// Nodes that have been reached, and whose new pod is starting or soaking.
    pub soaking: i32,
    /// Nodes that still run an old pod.
    pub waiting: i32,
    /// Nodes that are down, and are updated when they return.
    pub skipped: i32,
    /// Nodes whose new pod has failed.
    pub failed: i32,
    /// The first 10 soaking nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub soaking_nodes: Vec<String>,
    /// The first 10 skipped nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped_nodes: Vec<String>,
    /// The first 10 failed nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_nodes: Vec<String>,
}

/// An object that is kept because it is in use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Held {
    /// The object.
    pub object: String,
    /// What uses it.
    pub by: String,
}

/// A generated Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct SecretRecord {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// When its certificates expire.
    #[serde(skip_serializing_if = "is_default")]
    pub expires: Option<Time>,
}
