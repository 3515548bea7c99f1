//! The verdict on one workload, or on several together.

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::DaemonSetProgress;
use jiff::Timestamp;

use super::{Blocker, Write, member::WorkloadPod};
use crate::model::observed::Live;

#[derive(Default)]
pub struct Health {
    /// Whether its pods run the goal and are healthy, as far as nodes that are up go.
    pub done: bool,
    /// Whether that is so but for a soak, or for old pods that are left to a person.
    pub serving: bool,
    /// Whether `old_pods` is complete.
    pub certain: bool,
    pub old_pods: Vec<Arc<Live>>,
    /// The UIDs of the pods that run the goal.
    pub new_pods: BTreeSet<String>,
    pub blockers: Vec<Blocker>,
    pub writes: Vec<Write>,
    pub fleets: Vec<DaemonSetProgress>,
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
    pub fn of(members: &[WorkloadPod]) -> Self {
        let (new, old): (Vec<_>, Vec<_>) = members.iter().partition(|member| member.updated);
        Self {
            certain: true,
            old_pods: old.iter().map(|member| member.live.clone()).collect(),
            new_pods: new.iter().map(|member| member.live.uid.clone()).collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, other: Self) {
        self.done &= other.done;
        self.serving &= other.serving;
        self.certain &= other.certain;
        self.old_pods.extend(other.old_pods);
        self.new_pods.extend(other.new_pods);
        self.blockers.extend(other.blockers);
        self.writes.extend(other.writes);
        self.fleets.extend(other.fleets);
        self.progress += other.progress;
        self.wake_at(other.wake);
    }

    pub fn wake_at(&mut self, time: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }
}
