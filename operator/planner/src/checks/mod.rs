//! Checks that look further than readiness (P3).
//!
//! Each returns a [`Step`], and has passed if that has no blocker.

mod csi;
mod devices;
mod endpoints;
pub mod helper;
mod job;
mod neighbours;
mod network;
pub mod node;
pub mod object;
mod prometheus;
pub mod stated;
pub mod users;

use holdfast_crds::BuiltInCheck;
use jiff::Timestamp;

use crate::{
    Blocker, Fact,
    context::{Context, Step},
    model::{blocker::CheckState, revision::Revision},
};

/// The checks of the add-on as a whole. `is_rolled_out` says that all its pods run the goal. None
/// stands in the way of a rollback (P9).
pub fn of_release(ctx: &Context, goal: &Revision, is_rolled_out: bool) -> Fact<Step> {
    if ctx.allows().undoes || !ctx.allows().advances {
        return Ok(Step::none());
    }
    let mut step = endpoints::check(ctx, goal)?;
    if ctx.status.rollout.is_none() {
        step += endpoints::overdue_apis(ctx, goal);
    }
    if is_rolled_out || ctx.status.rollout.is_none() {
        step += object::check(ctx, goal)?;
        if ctx.status.rollout.is_some() && step.blockers.is_empty() {
            step += stated::at_the_end(ctx, goal)?;
        }
    }
    Ok(step)
}

fn is_on(ctx: &Context, check: BuiltInCheck) -> bool {
    !ctx.spec.upgrade.skip_checks.contains(&check)
}

fn name_of(check: BuiltInCheck) -> String {
    format!("{check:?}")
}

fn not_passed(name: &str, state: CheckState, what: String) -> Step {
    Step::blocked(Blocker::Check {
        name: name.into(),
        what,
        state,
    })
}

/// For what may still come right, until `deadline`.
fn failing_at(ctx: &Context, deadline: Timestamp, name: &str, what: String) -> Step {
    match ctx.now < deadline {
        true => not_passed(name, CheckState::Pending, what).and(Step::wake_at(deadline)),
        false => not_passed(name, CheckState::Failed, what),
    }
}
