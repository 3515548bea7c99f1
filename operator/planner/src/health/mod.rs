//! Workloads are judged by their pods (P8).

pub mod before;
pub mod placement;
mod pod_state;
pub mod pods;
pub mod stale_config;
pub mod start_limit;
mod workload_pods;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::DaemonSetProgress;
use jiff::Timestamp;

use crate::{
    Blocker, Fact, Reason, Write,
    context::{Context, Step},
    model::{
        labels,
        object::Manifest,
        observed::{Live, Workload},
        revision::Revision,
    },
};

pub use pod_state::{PodState, WorkloadPod};
pub use workload_pods::{Read, WorkloadPods};

/// How one workload stands, or several together.
#[derive(Default)]
pub struct Health {
    /// Whether its pods run the goal and are healthy, as far as nodes that are up go.
    pub done: bool,
    /// Whether that is so but for a soak, or for old pods that are left to a person.
    pub serving: bool,
    /// Whether `old_pods` is complete.
    pub certain: bool,
    /// Of one DaemonSet: whether nothing of its own keeps it at its canaries, but a promotion or a window.
    pub has_healthy_canaries: bool,
    pub old_pods: Vec<Arc<Live>>,
    /// The UIDs of the pods that run the goal.
    pub new_pods: BTreeSet<String>,
    /// By UID, those of them that are not healthy.
    pub unhealthy: BTreeMap<String, PodState>,
    pub blockers: Vec<Blocker>,
    pub writes: Vec<Write>,
    /// What its nodes' drains and checks need done.
    pub step: Step,
    /// The nodes that are to stay cordoned.
    pub holding: BTreeSet<String>,
    pub daemon_sets: Vec<DaemonSetProgress>,
    pub progress: usize,
    pub wake: Option<Timestamp>,
}

impl Health {
    pub fn settled() -> Self {
        Self {
            done: true,
            serving: true,
            certain: true,
            ..Self::default()
        }
    }

    pub fn blocked(blocker: Blocker) -> Self {
        Self {
            blockers: vec![blocker],
            ..Self::default()
        }
    }

    /// A start that knows which pods are old and which are new.
    pub fn of(own: &[WorkloadPod]) -> Self {
        let (new, old): (Vec<_>, Vec<_>) = own.iter().partition(|pod| pod.updated);
        Self {
            certain: true,
            old_pods: old.iter().map(|pod| pod.live.clone()).collect(),
            new_pods: new.iter().map(|pod| pod.live.uid.clone()).collect(),
            ..Self::default()
        }
    }

    pub fn note_state(&mut self, pod: &WorkloadPod, state: PodState) {
        if state != PodState::Healthy {
            self.unhealthy.insert(pod.live.uid.clone(), state);
        }
    }

    pub fn add(&mut self, other: Self) {
        self.done &= other.done;
        self.serving &= other.serving;
        self.certain &= other.certain;
        self.old_pods.extend(other.old_pods);
        self.new_pods.extend(other.new_pods);
        self.unhealthy.extend(other.unhealthy);
        self.blockers.extend(other.blockers);
        self.writes.extend(other.writes);
        let mut step = other.step;
        // Each DaemonSet has counted the drained nodes without those that another is about to take.
        if self.step.writes.iter().any(Write::takes_a_node) {
            step.writes.retain(|it| !it.takes_a_node());
        }
        self.step += step;
        self.holding.extend(other.holding);
        self.daemon_sets.extend(other.daemon_sets);
        self.progress += other.progress;
        self.wake_at(other.wake);
    }

    pub fn wake_at(&mut self, time: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }
}

/// Whether a workload's own counters can be believed, so that its pods need not be read.
fn is_beyond_doubt(ctx: &Context, goal: &Revision, live: &Live) -> bool {
    live.workload()
        .is_some_and(|workload| workload.looks_healthy)
        && ctx.status.current.is_some()
        && live.mark(labels::ROLLING).is_none()
        && !ctx.is_changing(goal, &live.key)
        // A pod that crashes again and again looks healthy to the counters in between.
&& !ctx.was(Reason::Degraded)
}

/// Has `judge` look at a workload's pods, if it has been written and there is cause to read them.
pub fn of_pods(
    ctx: &Context,
    goal: &Revision,
    manifest: &Manifest,
    read: Read,
    judge: impl FnOnce(&Live, &Workload, WorkloadPods) -> Fact<Health>,
) -> Fact<Health> {
    let live = ctx.live_at(goal, manifest);
    let Some((live, workload)) = live
        .as_ref()
        .and_then(|live| Some((live, live.workload()?)))
    else {
        return Ok(Health::default());
    };
    if is_beyond_doubt(ctx, goal, live) {
        return Ok(Health::settled());
    }
    match WorkloadPods::read(ctx, live, workload, read)? {
        Some(pods) => judge(live, workload, pods),
        None => Ok(Health::blocked(Blocker::waiting(
            &live.key,
            "its controller has not seen the change yet",
        ))),
    }
}
