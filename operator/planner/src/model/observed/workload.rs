//! The summary of a Deployment, StatefulSet, DaemonSet or Job.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::metadata::{Conditions, Metadata};
use crate::model::{
    labels,
    object::{Kind, json::Json, lenient},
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
    pub available: usize,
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

/// The fields of all four kinds. Each has some of them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    replicas: usize,
    min_ready_seconds: usize,
    paused: bool,
    suspend: bool,
    #[serde(borrow)]
    strategy: UpdateStrategy<'a>,
    update_strategy: UpdateStrategy<'a>,
    persistent_volume_claim_retention_policy: Retention<'a>,
    template: PodTemplate<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateStrategy<'a> {
    r#type: &'a str,
    rolling_update: RollingUpdate,
}

#[derive(Deserialize)]
struct RollingUpdate {
    partition: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Retention<'a> {
    when_deleted: &'a str,
    when_scaled: &'a str,
}

#[derive(Deserialize)]
struct PodTemplate<'a> {
    #[serde(borrow)]
    metadata: PodMetadata<'a>,
}

#[derive(Deserialize)]
struct PodMetadata<'a> {
    #[serde(borrow)]
    annotations: BTreeMap<&'a str, &'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    observed_generation: usize,
    conditions: Conditions<'a>,
    // A DaemonSet's.
    desired_number_scheduled: usize,
    current_number_scheduled: usize,
    updated_number_scheduled: usize,
    number_available: usize,
    number_misscheduled: usize,
    // A Deployment's or a StatefulSet's.
    replicas: usize,
    updated_replicas: usize,
    available_replicas: usize,
    update_revision: &'a str,
    current_revision: &'a str,
}

impl Spec<'_> {
    fn strategy(&self) -> Strategy {
        match (self.strategy.r#type, self.update_strategy.r#type) {
            ("Recreate", _) => Strategy::Recreate,
            (_, "OnDelete") => Strategy::OnDelete,
            _ => Strategy::RollingUpdate,
        }
    }
}

impl Strategy {
    pub fn of(workload: &Value) -> Self {
        lenient::read::<Spec>(&workload["spec"]).strategy()
    }
}

impl Workload {
    pub(super) fn read(kind: Kind, meta: &Metadata, object: &Value) -> Self {
        let spec: Spec = lenient::read(&object["spec"]);
        let status: Status = lenient::read(&object["status"]);
        let [desired, total, updated, available] = match kind {
            Kind::DaemonSet => [
                status.desired_number_scheduled,
                status.current_number_scheduled,
                status.updated_number_scheduled,
                status.number_available,
            ],
            _ => [
                spec.replicas,
                status.replicas,
                status.updated_replicas,
                status.available_replicas,
            ],
        };
        let observed = status.observed_generation >= meta.generation;
        let strategy = spec.strategy();
        let config_mark = spec.template.metadata.annotations.get(labels::CONFIG);
        let retention = &spec.persistent_volume_claim_retention_policy;
        Self {
            generation: meta.generation,
            observed,
            selector: selector_of(kind, object),
            strategy,
            manual: strategy == Strategy::OnDelete
                || spec.paused
                || spec.update_strategy.rolling_update.partition > 0,
            min_ready_seconds: spec.min_ready_seconds,
            config_mark: config_mark.map(|&mark| mark.into()),
            desired,
            misscheduled: status.number_misscheduled,
            updated,
            available,
            looks_healthy: observed && [total, updated, available] == [desired; 3],
            update_revision: status.update_revision.into(),
            current_revision: status.current_revision.into(),
            deletes_claims: retention.when_deleted == "Delete",
            scales_claims: retention.when_scaled == "Delete",
            total,
            complaint: (status.conditions.met("ReplicaFailure")).map(|it| it.message.into()),
            job: job_state(&spec, &status.conditions),
        }
    }
}

fn job_state(spec: &Spec, conditions: &Conditions) -> JobState {
    if conditions.met("Complete").is_some() {
        JobState::Complete
    } else if let Some(failed) = conditions.met("Failed") {
        JobState::Failed(format!("{}: {}", failed.reason, failed.message))
    } else if spec.suspend {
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
