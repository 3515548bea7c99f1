//! What the operator reports, and what it must remember across a restart.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

/// A write that a leader has announced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Intent {
    /// The object's API version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The resourceVersion that the write depends on. Unset for a create.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_version: Option<String>,
}

/// A kind, at one API version.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct KindRef {
    /// The API version.
    pub api_version: String,
    /// The kind.
    pub kind: String,
}

/// What the operator must remember across a restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Ledger {
    /// The kinds of which this Installation may have objects.
    #[serde(skip_serializing_if = "is_default")]
    pub kinds: Vec<KindRef>,
    /// A short digest of each object as it was written, by which drift is seen without reading it.
    #[serde(skip_serializing_if = "is_default")]
    pub seals: String,
    /// The UIDs of ServiceAccounts and webhook configurations, by which a replaced one is seen.
    #[serde(skip_serializing_if = "is_default")]
    pub uids: BTreeMap<String, String>,
    /// For each Job that has completed, the digest of its manifest.
    #[serde(skip_serializing_if = "is_default")]
    pub completed_jobs: BTreeMap<String, String>,
    /// The UIDs of Jobs that are to run again.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub stale_jobs: BTreeSet<String>,
    /// The last value of the annotation `holdfast.dev/retry` that was acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub retry: Option<String>,
    /// The check that new images pull, while it runs or waits to run again.
    #[serde(skip_serializing_if = "is_default")]
    pub pull_check: Option<PullCheck>,
    /// The newest Event.
    #[serde(skip_serializing_if = "is_default")]
    pub event: Option<EventMark>,
    /// The files and keys of the sources that were empty when a revision was last accepted.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub empty_files: BTreeSet<String>,
    /// How the workloads were before the upgrade that is under way.
    #[serde(skip_serializing_if = "is_default")]
    pub workloads: BTreeMap<String, WorkloadRecord>,
    /// The objects that this upgrade has replaced, and that its rollback may replace again.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub replaced: BTreeSet<String>,
    /// By the UID of their object, the changes that a rollback could not undo.
    #[serde(skip_serializing_if = "is_default")]
    pub irreversible: BTreeMap<String, Irreversible>,
    /// The labels and annotations that were set on Namespaces which are not this Installation's.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_fields: Vec<NamespaceField>,
    /// By the Installation that has them, a short digest of the name of each object that this one waits to adopt.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, Vec<String>>")]
    pub adopting: BTreeMap<String, BTreeSet<String>>,
    /// Whether that is not known yet, as the sources of a new spec are being read.
    #[serde(skip_serializing_if = "is_default")]
    pub reading: bool,
    /// The hooks that run now, or next.
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: Option<HookRun>,
}

/// One run of the hooks of one event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct HookRun {
    /// Helm's name for the event.
    pub event: HookEvent,
    /// The objects of this run have it in their label `holdfast.dev/hook`.
    pub id: String,
    /// Whether its time has come.
    #[serde(skip_serializing_if = "is_default")]
    pub begun: bool,
    /// How many of its hooks have succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub done: i32,
    /// Why the next one has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HookEvent {
    #[default]
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
}

/// A label or an annotation that was set on a Namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct NamespaceField {
    /// The Namespace's name.
    pub namespace: String,
    /// The label or annotation, as a JSON pointer.
    pub field: String,
    /// The value that it had, which it gets back when the manifest drops it.
    #[serde(skip_serializing_if = "is_default")]
    pub before: Option<String>,
}

/// How a workload was before an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct WorkloadRecord {
    /// How many of its pods were Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready: i32,
    /// How long those had taken to turn Ready, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub start_seconds: i64,
    /// The node of each pod that was unhealthy. It is empty for a pod that had none, or was missing.
    #[serde(skip_serializing_if = "is_default")]
    pub unhealthy: Vec<String>,
}

/// Fields of one object that keep the values which a failed revision gave them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Irreversible {
    /// A digest of the manifest that they differ from.
    pub manifest: String,
    /// The fields, as JSON pointers.
    pub fields: Vec<String>,
}

/// The check that new images pull.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct PullCheck {
    /// A digest of what is being checked.
    pub subject: String,
    /// How often it has failed.
    pub failures: i32,
    /// What the last failure was.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// Why the check could not be made, if it could not.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
    /// When the present try began, or the next one begins.
    #[serde(skip_serializing_if = "is_default")]
    pub start: Option<Time>,
}

/// An Event that has been decided on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct EventMark {
    /// Its time. The next Event is at least a second later, so that kubectl sorts them right.
    #[serde(skip_serializing_if = "is_default")]
    pub time: Option<Time>,
    /// A digest of the state that it reports. The same state is not reported twice in a row.
    pub subject: String,
}
