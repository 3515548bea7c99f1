//! The summary of a Deployment, StatefulSet, DaemonSet or Job.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::condition;
use crate::model::{
    labels,
    object::{
        Kind,
        json::{self, Json},
    },
};

pub const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub generation: usize,
    /// Whether its controller has seen this generation. Until then the rest of its status is old.
    pub observed: bool,
    pub selector: String,
    pub strategy: Strategy,
    /// Whether its own controller will stop short of replacing every old pod.
    pub manual: bool,
    pub min_ready_seconds: usize,
    pub config_mark: Option<String>,
    /// How many pods it should have.
    pub desired: usize,
    /// Pods of a DaemonSet on nodes that are not among the desired.
    pub misscheduled: usize,
    /// Pods of the present template, by its controller's count.
    pub updated: usize,
    /// Whether the counters say that all is well, so that there is no cause to read its pods.
    pub looks_healthy: bool,
    /// A StatefulSet's hash for its present template, and for the last that fully rolled out.
    pub update_revision: String,
    pub current_revision: String,
    /// Whether a StatefulSet's claims are deleted with it.
    pub deletes_claims: bool,
    /// Whether the claims of the pods that a StatefulSet scales away are deleted.
    pub scales_claims: bool,
    /// How many pods it has.
    pub total: usize,
    /// Why its controller cannot make pods.
    pub complaint: Option<String>,
    pub job: JobState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    RollingUpdate,
    Recreate,
    OnDelete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobState {
    Running,
    Suspended,
    Complete,
    Failed(String),
}

impl Strategy {
    pub fn of(workload: &Value) -> Self {
        let stated = ["/spec/strategy/type", "/spec/updateStrategy/type"].map(|f| workload.text(f));
        match stated {
            ["Recreate", _] => Self::Recreate,
            [_, "OnDelete"] => Self::OnDelete,
            _ => Self::RollingUpdate,
        }
    }
}

impl Workload {
    pub fn read(kind: Kind, object: &Value) -> Self {
        let [desired, total, updated, available] = match kind {
            Kind::DaemonSet => [
                "/status/desiredNumberScheduled",
                "/status/currentNumberScheduled",
                "/status/updatedNumberScheduled",
                "/status/numberAvailable",
            ],
            _ => [
                "/spec/replicas",
                "/status/replicas",
                "/status/updatedReplicas",
                "/status/availableReplicas",
            ],
        }
        .map(|field| object.count(field));
        let generation = object.count("/metadata/generation");
        let observed = object.count("/status/observedGeneration") >= generation;
        let strategy = Strategy::of(object);
        let mark = json::child("/spec/template/metadata/annotations", labels::CONFIG);
        let failure = condition(object, "ReplicaFailure");
        Self {
            generation,
            observed,
            selector: selector_of(kind, object),
            strategy,
            manual: strategy == Strategy::OnDelete
                || object.at("/spec/paused") == true
                || object.count("/spec/updateStrategy/rollingUpdate/partition") > 0,
            min_ready_seconds: object.count("/spec/minReadySeconds"),
            config_mark: object.at(&mark).as_str().map(Into::into),
            desired,
            misscheduled: object.count("/status/numberMisscheduled"),
            updated,
            looks_healthy: observed && [total, updated, available] == [desired; 3],
            update_revision: object.text("/status/updateRevision").into(),
            current_revision: object.text("/status/currentRevision").into(),
            deletes_claims: object.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted")
                == "Delete",
            scales_claims: object.text(WHEN_SCALED) == "Delete",
            total,
            complaint: (failure.text("/status") == "True").then(|| failure.text("/message").into()),
            job: job_state(object),
        }
    }
}

fn job_state(job: &Value) -> JobState {
    let holds = |name| Some(condition(job, name)).filter(|c| c.text("/status") == "True");
    if holds("Complete").is_some() {
        JobState::Complete
    } else if let Some(failed) = holds("Failed") {
        JobState::Failed(format!(
            "{}: {}",
            failed.text("/reason"),
            failed.text("/message")
        ))
    } else if job.at("/spec/suspend") == true {
        JobState::Suspended
    } else {
        JobState::Running
    }
}

/// The label selector for a workload's pods, from its manifest or from the live object.
pub fn selector_of(kind: Kind, workload: &Value) -> String {
    if kind == Kind::Job && workload.at("/spec/manualSelector") != true {
        return format!("job-name={}", workload.text("/metadata/name"));
    }
    let selector = LabelSelector::deserialize(workload.at("/spec/selector")).ok();
    let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
    selector
        .map(|selector| selector.to_string())
        .unwrap_or_default()
}
