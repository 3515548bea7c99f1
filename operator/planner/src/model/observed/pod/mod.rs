//! The summary of a pod. The kubelet stamps a status with its own clock; the times here are the apiserver's.

mod container;
mod spec;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::metadata::{Conditions, Metadata};
use crate::model::{
    labels,
    object::{
        ObjectKey,
        lenient::{self, time},
        references,
    },
};
use container::ContainerStatus;
use spec::Spec;

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// The node that it runs on, or that its DaemonSet made it for.
    pub node: String,
    pub controller: Option<Owner>,
    /// The UID of the DaemonSet that it was taken from, to run on beside its successor.
    pub set_aside_from: Option<String>,
    /// The hash of the pod template that it was made from.
    pub template: String,
    pub uses: BTreeSet<ObjectKey>,
    /// Whether it holds a token of its ServiceAccount.
    pub has_token: bool,
    /// Whether it has an extended resource of its node.
    pub has_devices: bool,
    /// Whether it has an `emptyDir`.
    pub has_local_data: bool,
    /// Whether its owner has said that it may be evicted, whatever that loses.
    pub is_safe_to_evict: bool,
    /// The seconds in which its probes notice a fault.
    pub probe_seconds: usize,
    /// When the kubelet took it on, at the earliest.
    pub started: Option<Timestamp>,
    /// When one of its containers last started, or an init container completed.
    pub advanced: Option<Timestamp>,
    /// The same at the earliest, as the node's clock cannot always be told from a late report.
    pub advanced_at_least: Option<Timestamp>,
    /// Whether it waits for a container to be created, which takes in pulling the image.
    pub creating: bool,
    /// Names the init container that it waits for.
    pub init: Option<String>,
    pub unschedulable: bool,
    /// How long it took to turn Ready, if it is and has never restarted.
    pub took: Option<SignedDuration>,
    /// Whether it has been Ready, and no longer is.
    pub relapsed: bool,
    pub finished: bool,
    pub succeeded: bool,
    /// Since when it has been Ready with no container starting, if it is.
    pub up_since: Option<Timestamp>,
    /// When it last became Ready, or ceased to be.
    pub turned: Option<Timestamp>,
    /// The restarts of the container that has had the most.
    pub restarts: usize,
    /// When a container last ended soon after it had started.
    pub crashed: Option<Timestamp>,
    /// How long the longest such run lasted.
    pub crashed_after: SignedDuration,
    /// Whether a container is in a crash loop, or has an invalid image name. Waiting cures neither.
    pub crash_looping: bool,
    /// Whether one of its containers runs and does not keep crashing, so that it may be serving.
    pub may_serve: bool,
    /// What is wrong with it, if anything says so.
    pub trouble: Option<String>,
    pub pull: Pull,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// Whether a pod's images could be had.
#[derive(Clone, Debug, PartialEq)]
pub enum Pull {
    Pending,
    Pulled,
    /// The pod will never get as far as trying.
    Untried,
    Failed(Vec<String>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    phase: &'a str,
    #[serde(deserialize_with = "time")]
    start_time: Option<Timestamp>,
    conditions: Conditions<'a>,
    init_container_statuses: Vec<ContainerStatus<'a>>,
    container_statuses: Vec<ContainerStatus<'a>>,
}

impl Pod {
    pub(super) fn read(meta: &Metadata, pod: &Value) -> Self {
        let spec: Spec = lenient::read(&pod["spec"]);
        let status: Status = lenient::read(&pod["status"]);
        let (inits, containers) = (&status.init_container_statuses, &status.container_statuses);
        let all = || inits.iter().chain(containers);
        let ready = status.conditions.get("Ready");
        let is_up = ready.status == "True" && !containers.iter().any(ContainerStatus::is_stopped);
        let finished = matches!(status.phase, "Succeeded" | "Failed");
        let scheduled = status.conditions.get("PodScheduled");
        let unschedulable =
            (scheduled.status == "False").then(|| explained(scheduled.reason, scheduled.message));

        let (started, turned) = (status.start_time, ready.last_transition_time);
        let running = || all().filter_map(ContainerStatus::running_since);
        let up_since = is_up.then(|| running().chain(turned).max().unwrap_or_default());
        let ends = all().flat_map(ContainerStatus::ends);
        let newest = running().chain(ends).chain(started).chain(turned).max();
        let offset = meta.clock_offset(|it| it.container_statuses.is_some(), newest);
        let shifted = |time: Timestamp| time.checked_add(offset).unwrap_or(time);
        let starts = all().flat_map(ContainerStatus::starts);
        let completions = inits.iter().filter_map(ContainerStatus::completed_at);
        let restarts = all().map(|it| it.restart_count).max().unwrap_or(0);
        let crashes = all().filter_map(ContainerStatus::last_crash);

        // Init containers start one by one, and the others together.
        let is_done = |it: &ContainerStatus| {
            it.exit_code() == Some(0) || it.started && spec.is_sidecar(it.name)
        };
        let init = inits.iter().find(|it| !is_done(it));
        let creating = match init {
            Some(next) => next.is_creating(),
            None => containers.is_empty() || containers.iter().any(ContainerStatus::is_creating),
        };
        let controller = meta.controller();
        let advanced = starts.chain(completions).max();
        Self {
            node: spec.node().into(),
            controller: controller.map(|owner| Owner {
                kind: owner.kind.into(),
                name: owner.name.into(),
                uid: owner.uid.into(),
            }),
            set_aside_from: (meta.owner_references.iter())
                .find(|&owner| owner.kind == "DaemonSet" && Some(owner) != controller)
                .map(|owner| owner.uid.into()),
            template: meta.template_hash().into(),
            uses: references::used_by_pod(meta.namespace, &pod["spec"]),
            has_token: spec.has_token(),
            has_devices: spec.has_devices(),
            has_local_data: spec.has_local_data(),
            is_safe_to_evict: meta.annotations.get(labels::SAFE_TO_EVICT) == Some(&"true"),
            probe_seconds: spec.probe_seconds(),
            // The offset comes out too large if the last write had no new time in it.
            started: started.map(|time| time.min(shifted(time))),
            advanced: advanced.map(shifted),
            advanced_at_least: advanced.map(|time| time.min(shifted(time))),
            creating,
            init: init.map(|it| format!("init container {} has not completed", it.name)),
            unschedulable: unschedulable.is_some(),
            took: (up_since.zip(started).filter(|_| restarts == 0))
                .map(|(up, started)| up.duration_since(started)),
            relapsed: !is_up && started.is_some() && turned > started,
            finished,
            succeeded: status.phase == "Succeeded",
            up_since: up_since.map(shifted),
            turned: turned.map(shifted),
            restarts,
            crashed: crashes.clone().map(|(ended, _)| shifted(ended)).max(),
            crashed_after: crashes.map(|(_, ran)| ran).max().unwrap_or_default(),
            crash_looping: all().any(ContainerStatus::is_crash_looping),
            may_serve: containers
                .iter()
                .any(|it| it.running_since().is_some() && !it.is_crash_looping()),
            pull: pull(containers, finished || unschedulable.is_some()),
            trouble: (all().find_map(ContainerStatus::present_trouble))
                .or(unschedulable)
                .or_else(|| all().find_map(ContainerStatus::past_trouble)),
        }
    }

    /// Whether the workload of this kind and name made it, in this life or an earlier one.
    pub fn is_of(&self, workload: &ObjectKey) -> bool {
        self.controller.as_ref().is_some_and(|owner| {
            if workload.kind == "Deployment" {
                let stem = owner.name.strip_suffix(&format!("-{}", self.template));
                owner.kind == "ReplicaSet" && stem == Some(&workload.name)
            } else {
                owner.kind == workload.kind && owner.name == workload.name
            }
        })
    }
}

fn explained(reason: &str, message: &str) -> String {
    match message {
        "" => reason.into(),
        _ => format!("{reason}: {message}"),
    }
}

fn pull(containers: &[ContainerStatus], stuck: bool) -> Pull {
    let failures = Vec::from_iter(containers.iter().filter_map(ContainerStatus::pull_failure));
    if !failures.is_empty() {
        Pull::Failed(failures)
    } else if !containers.is_empty() && !containers.iter().any(ContainerStatus::is_pulling) {
        Pull::Pulled
    } else if stuck {
        Pull::Untried
    } else {
        Pull::Pending
    }
}
