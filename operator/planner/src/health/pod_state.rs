//! One pod of a workload, and whether it is healthy.

use std::sync::Arc;

use holdfast_crds::{Needed, RevisionRecord};
use jiff::{SignedDuration, Timestamp};

use super::pods;
use crate::{
    Blocker,
    context::Context,
    model::{
        object::ObjectKey,
        observed::{Live, Node, NodeState, Pod, Workload},
        time::{duration, later},
    },
};

/// This many restarts are a crash loop, even if the kubelet's back-off is not caught in the act.
const LOOP: usize = 3;
const RECENT: SignedDuration = SignedDuration::from_mins(5);

pub struct WorkloadPod<'a> {
    pub live: &'a Arc<Live>,
    pub summary: &'a Pod,
    /// Whether it was made from the workload's present template, and has read the present config.
    pub updated: bool,
    /// Whether it is old only for having started a container with the config of a failed revision.
    pub stale_config: bool,
    /// `None` until it is scheduled, and after its node has been deleted.
    pub node: Option<&'a Node>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodState {
    Healthy,
    /// Ready, and healthy if it stays so until then.
    Soaking(Timestamp),
    /// Healthy itself, on a node that has not passed its checks.
    Checking,
    Starting,
    Crashing,
}

impl WorkloadPod<'_> {
    pub fn is_down(&self) -> bool {
        self.node.map_or(!self.summary.node.is_empty(), |node| {
            node.state == NodeState::Down
        })
    }

    /// Whether its node is down or is being removed, so that nothing about it is the release's doing.
    pub fn is_going(&self) -> bool {
        self.is_down() || self.node.is_some_and(|node| node.leaving)
    }

    /// Of an old pod: whether it is a failed revision's and does not work. Such a pod is replaced even
    /// where the update strategy leaves old pods to a person.
    pub fn is_failed_leftover(&self, ctx: &Context) -> bool {
        let made_it = |(record, _): (&RevisionRecord, _)| {
            record
                .recorded
                .as_ref()
                .is_some_and(|recorded| self.live.created >= recorded.0)
        };
        self.summary.up_since.is_none() && ctx.abandoned(Needed::Whole).any(made_it)
    }

    /// When it has been Ready for long enough. A pod that has restarted must soak, whether or not it
    /// had to before.
    pub fn healthy_from(
        &self,
        ctx: &Context,
        workload: &Workload,
        must_soak: bool,
    ) -> Option<Timestamp> {
        let mut wait = SignedDuration::from_secs(workload.min_ready_seconds as i64);
        if must_soak || self.summary.restarts > 0 {
            wait = wait.max(duration(ctx.spec.upgrade.nodes.soak));
        }
        // A release that has crashed once must show that it does not do so again at the same point.
        if ctx.allows().verifies && ctx.is_on_trial(self.live.created) {
            wait = wait.max(self.summary.crashed_after * 2);
        }
        // The start is only known to the second, and the wait must not come out short.
        self.summary.up_since.map(|since| match wait.is_zero() {
            true => Timestamp::MIN,
            false => later(since, wait + SignedDuration::from_secs(1)),
        })
    }

    pub fn state(&self, ctx: &Context, workload: &Workload, must_soak: bool) -> PodState {
        let until = self.healthy_from(ctx, workload, must_soak);
        let crashed_lately = self
            .summary
            .crashed
            .is_some_and(|at| ctx.now.duration_since(at) < RECENT);
        match until {
            _ if self.summary.crash_looping => PodState::Crashing,
            Some(until) if until <= ctx.now => PodState::Healthy,
            _ if self.summary.restarts >= LOOP && crashed_lately => PodState::Crashing,
            Some(until) => PodState::Soaking(until),
            None => PodState::Starting,
        }
    }

    pub fn describe(&self) -> String {
        pods::describe(self.live)
    }

    pub fn describe_soak(&self, until: Timestamp) -> String {
        match &self.summary.trouble {
            Some(trouble) => format!("{trouble}, so it must stay up until {until}"),
            None => format!("it is Ready, and must stay up until {until}"),
        }
    }

    /// Why a pod of the goal is not healthy. One that has not been started again since this rollout
    /// began may be just what the rollout will fix.
    pub fn blocker(&self, ctx: &Context, workload: &ObjectKey, state: PodState) -> Blocker {
        let cause = match (state, &self.summary.trouble) {
            _ if self.is_down() => "its node is down".into(),
            (PodState::Soaking(until), _) => self.describe_soak(until),
            (_, Some(trouble)) => trouble.clone(),
            (_, None) => "it is not ready".into(),
        };
        let (key, what) = (workload.clone(), format!("{}: {cause}", self.describe()));
        // Times are whole seconds, and a crash in the second of a retry may be the one that was retried.
        let crashed_since =
            self.summary.advanced_at_least > ctx.started() && ctx.is_on_trial(self.live.created);
        let ours_to_blame =
            !ctx.allows().verifies || ctx.is_fresh(self.live.created) || crashed_since;
        match state == PodState::Crashing && ours_to_blame && !self.is_going() {
            true => Blocker::Failed { key, what },
            false => Blocker::Waiting { key, what },
        }
    }
}

impl PodState {
    /// When it may change without any event.
    pub fn timer(self) -> Option<Timestamp> {
        match self {
            Self::Soaking(until) => Some(until),
            _ => None,
        }
    }
}
