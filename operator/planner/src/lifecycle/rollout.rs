//! The life of a rollout: it ends healthy, or fails and is taken back or halted (P3).

use holdfast_crds::Rollout;
use jiff::SignedDuration;

use super::{
    converge::{self, Round},
    probation, rollback, start_wait,
};
use crate::{
    Blocker, Fact,
    apply::desired_state,
    context::{Context, Outcome, Step, Update},
    health::before,
    kinds::webhook::{downtime, probe},
    model::{
        blocker::CheckState,
        revision::Revision,
        time::{duration, later},
    },
    removal::prune::{self, Applied},
};

/// Plans rounds until one leaves the goal and the phase as they are, and returns that one's step.
pub fn advance(mut ctx: Context, checks_images: bool) -> Fact<(Context, Step)> {
    while let Some(goal) = ctx.goal() {
        let step = next(&ctx, &goal, checks_images)?;
        if !step.changes_course() {
            return Ok(ctx.updated_by(step));
        }
        ctx = ctx.after(step.updates);
    }
    Ok((ctx, Step::none()))
}

fn next(ctx: &Context, goal: &Revision, checks_images: bool) -> Fact<Step> {
    let turning = rollback::begin(ctx)?;
    if turning.changes_course() {
        return Ok(turning);
    }
    let (round, converging) = converge::round(ctx, goal, checks_images)?;
    let mut step = turning.and(converging);
    if ctx.allows().verifies {
        step = start_wait::enforce(ctx, goal)?
            .and(step)
            .and(downtime::limit(ctx, goal)?)
            .and(before::note_recoveries(ctx, goal)?);
    }
    step += downtime::review(ctx, goal, &step.blockers)?.and(probe::unlock(ctx, goal)?);
    if !step.changes_course() {
        step = assess(ctx, goal, &round, step)?;
    }
    if let Some(health) = round.health.as_ref().filter(|_| !step.changes_course()) {
        let widened = desired_state::widened_keys(goal, &round.desired_state);
        step += prune::after_rollout(
            ctx,
            goal,
            &Applied {
                written: round.written,
                health,
                widened,
            },
        )?;
    }
    Ok(step)
}

/// Adds to a round's step whether the rollout has ended, one way or the other.
fn assess(ctx: &Context, goal: &Revision, round: &Round, mut step: Step) -> Fact<Step> {
    let Some(rollout) = ctx
        .status
        .rollout
        .as_ref()
        .filter(|_| ctx.allows().advances)
    else {
        return Ok(step);
    };
    let is_complete = round.is_complete(&step);
    let webhooks = probe::verify(ctx, goal, is_complete, &step.blockers)?;
    if is_complete && webhooks.outcome == Outcome::Settled {
        return Ok(step.and(Update::Complete(probation::begin(ctx, goal))));
    }
    step += webhooks;
    let step = keep_time(ctx, rollout, round, &step).and(step);
    let failure = step
        .blockers
        .iter()
        .find(|it| it.is_failure() && ctx.allows().verifies);
    let halts = failure.is_some_and(|it| it.check_state() == Some(CheckState::Halts));
    let failure = failure.map(|cause| Update::Fail(cause.to_string()));
    Ok(step.and(Step::from_iter(
        failure.into_iter().chain(halts.then_some(Update::Halt)),
    )))
}

/// Notes progress, and reports its lack once `upgrade.timeout` has passed.
fn keep_time(ctx: &Context, rollout: &Rollout, round: &Round, step: &Step) -> Step {
    let most = i64::try_from(round.progress)
        .unwrap_or(i64::MAX)
        .max(rollout.progress);
    // A write that is refused may be the release's own doing, and the very reason why a drain waits.
    let is_refused = step
        .blockers
        .iter()
        .any(|it| matches!(it, Blocker::Refused { .. }));
    let is_paused = step.blockers.iter().any(Blocker::pauses) && !is_refused
        || ctx.allows().verifies && ctx.next_window().is_some();
    if is_paused || !step.blockers.is_empty() && step.blockers.iter().all(Blocker::awaits_person) {
        let opens = ctx.next_window().and_then(|it| it.opens());
        return Step::from(Update::Progress { most, at: None })
            .and(Step::from_iter(opens.map(Step::wake_at)));
    }
    let at = ctx
        .progressed()
        .filter(|_| most == rollout.progress)
        .unwrap_or(ctx.stamp().0);
    let noted = Step::from(Update::Progress { most, at: Some(at) });

    let upgrade = &ctx.spec.upgrade;
    let mut deadline = later(at, duration(upgrade.timeout));
    // A soak is no lack of progress, but one that begins again and again is.
    if let Some(soaked) = round.health.as_ref().and_then(|health| health.wake) {
        let soak = soaked
            .duration_since(ctx.now)
            .max(duration(upgrade.nodes.soak));
        deadline = later(later(deadline, soak), SignedDuration::from_secs(2));
    }
    // An operator that was away has not tried yet, so only a round with nothing new to do times out.
    let is_trying = || {
        step.writes
            .iter()
            .any(|write| ctx.facts.refused(write).is_none())
    };
    noted.and(match Blocker::foremost(&step.blockers) {
        _ if ctx.now < deadline => Step::wake_at(deadline),
        Some(cause) if !cause.is_failure() && !is_trying() => Step::blocked(Blocker::TimedOut {
            timeout: format!("{:#}", duration(upgrade.timeout)),
            cause: Box::new(cause.clone()),
        }),
        _ => Step::none(),
    })
}
