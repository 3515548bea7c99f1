//! What the operator must remember across a restart.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CheckRecords, Waiting, is_default};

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

    /// The checks of the rollout under way.
    #[serde(skip_serializing_if = "is_default")]
    pub checks: CheckRecords,

    /// Whether a node may be marked as being drained for this Installation.
    #[serde(skip_serializing_if = "is_default")]
    pub draining: bool,

    /// A digest of what the target was made from, less the content of tags and URLs.
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Option<String>,

    /// The last value of the annotation `holdfast.dev/rollback` that was acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub rollback: Option<String>,

    /// The digest of what the spec asked for then, if that was still waiting to be rolled out.
    #[serde(skip_serializing_if = "is_default")]
    pub held_back: Option<String>,

    /// What is wrong, while no rollout's time-out runs.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: Option<Waiting>,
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
    Test,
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
