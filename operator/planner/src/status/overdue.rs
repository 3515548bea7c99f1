//! Whatever has been wrong for longer than `upgrade.timeout` is `Stalled` (P8). A rollout that is under way
//! keeps its own time.

use holdfast_crds::Waiting;
use jiff::Timestamp;

use super::ready::{Overall, Readiness};
use crate::{
    Blocker,
    lifecycle::Decision,
    model::{
        blocker::DrainState,
        time::{duration, later},
    },
};

fn is_wrong(decision: &Decision, readiness: &Readiness) -> bool {
    let blocker = decision
        .withheld
        .as_ref()
        .or(Blocker::foremost(&decision.step.blockers));
    let has_a_time_out = decision.withheld.is_none()
        && decision.ctx.progressed().is_some()
        && !decision.ctx.world.installation.deleting;
    readiness.state == Overall::Reconciling
        && match blocker {
            Some(
                Blocker::Dependency {
                    is_reconciling: true,
                    ..
                }
                | Blocker::Joining { .. }
                | Blocker::Drain {
                    state: DrainState::Queued,
                    ..
                },
            )
            | None => false,
            Some(Blocker::Drain {
                state: DrainState::LeftToOthers,
                ..
            }) => decision.ctx.allows().undoes,
            Some(blocker) => !blocker.awaits_person() && !has_a_time_out,
        }
}

/// The record of what is wrong, and when it is overdue. A new spec or a new reason has its own time.
pub fn note(decision: &Decision, readiness: &Readiness) -> Option<(Waiting, Timestamp)> {
    let ctx = &decision.ctx;
    let is_same = |it: &Waiting| {
        it.reason == readiness.reason.name()
            && ctx.status.observed_generation == ctx.world.stored.generation
    };
    let mut waiting = ctx
        .status
        .ledger
        .waiting
        .clone()
        .filter(is_same)
        .unwrap_or_default();
    waiting.reason = readiness.reason.name().into();
    let due = later(
        waiting.since.get_or_insert(ctx.stamp()).0,
        duration(ctx.spec.upgrade.timeout),
    );
    is_wrong(decision, readiness).then_some((waiting, due))
}
