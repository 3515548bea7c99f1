//! The life of a rollout: it ends healthy, or fails and is taken back or halted (P3).

use holdfast_crds::{Failure, OnFailure, Rollout};

use super::{
    Blocker, Context, Fact, admission, conditions, contract,
    converge::{Round, converge},
    crds,
    history::Mode,
    start_limit,
    time::{duration, later},
};
use crate::model::text::one_line;

pub fn start(ctx: &mut Context) {
    let mut rollout = Rollout::default();
    (rollout.started, rollout.progressed) = (Some(ctx.stamp()), Some(ctx.stamp()));
    ctx.status.rollout = Some(rollout);
}

/// Converges, again and again for as long as that changes what is to be converged to.
pub fn advance(ctx: &mut Context) -> Fact<()> {
    let (writes, blockers) = (ctx.writes.len(), ctx.blockers.len());
    while let Some(goal) = ctx.goal() {
        ctx.writes.truncate(writes);
        ctx.blockers.truncate(blockers);
        ctx.notes.clear();
        if turn_back(ctx)? {
            continue;
        }
        let round = converge(ctx, &goal)?;
        if ctx.mode() == Mode::Forward {
            start_limit::enforce(ctx, &goal)?;
            admission::limit_downtime(ctx, &goal)?;
        }
        if !(admission::review(ctx, &goal)?
            || assess(ctx, &round)
            || contract::contract(ctx, &goal, &round)?)
        {
            break;
        }
    }
    Ok(())
}

/// For a suspended Installation: finds out how things stand, and changes nothing.
pub fn look_only(ctx: &mut Context) -> Fact<()> {
    let status = ctx.status.clone();
    let round = ctx.goal().map(|goal| converge(ctx, &goal)).transpose()?;
    let is_wanted = match (ctx.world.wanted, &status.target) {
        (Ok(wanted), Some(target)) => wanted.digest.to_string() == target.digest,
        _ => false,
    };
    ctx.undecided = matches!(ctx.world.wanted, Err(Blocker::Reading));
    let whole = round.is_some_and(|round| is_complete(ctx, &round)) && ctx.writes.is_empty();
    ctx.paused = !(is_wanted && whole && status.rollout.is_none() && status.failure.is_none());

    let fleets = std::mem::replace(&mut ctx.status, status).daemon_sets;
    ctx.status.daemon_sets = fleets;
    if let Some(rollout) = &mut ctx.status.rollout {
        rollout.progressed = None;
    }
    ctx.writes.clear();
    Ok(())
}

fn is_complete(ctx: &Context, round: &Round) -> bool {
    round.written
        && round.health.as_ref().is_some_and(|health| health.done)
        && !ctx.blockers.iter().any(Blocker::is_failure)
}

fn turn_back(ctx: &mut Context) -> Fact<bool> {
    let rolls_back = ctx.spec.upgrade.on_failure == OnFailure::Rollback;
    if !rolls_back || ctx.status.failure.as_ref().is_none_or(|it| it.rollback) {
        return Ok(false);
    }
    if let Some(why) = crds::point_of_no_return(ctx)? {
        ctx.retry = true;
        ctx.notes.insert(why);
        return Ok(false);
    }
    ctx.status
        .failure
        .iter_mut()
        .for_each(|it| it.rollback = true);
    start(ctx);
    Ok(true)
}

/// Returns whether the rollout has ended, one way or the other.
fn assess(ctx: &mut Context, round: &Round) -> bool {
    let mode = ctx.mode();
    if ctx.status.rollout.is_none() || mode == Mode::Halted {
        return false;
    }
    if is_complete(ctx, round) {
        ctx.status.current = ctx.goal_ref().cloned();
        ctx.status.rollout = None;
        ctx.status.ledger.workloads.clear();
        ctx.status.ledger.replaced.clear();
        let (current, now) = (ctx.status.current.clone(), ctx.stamp());
        if let Some(record) = ctx.record_of(current) {
            record.healthy.get_or_insert(now);
        }
        return true;
    }

    keep_time(ctx, round);
    let Some(cause) = ctx
        .blockers
        .iter()
        .find(|b| b.is_failure())
        .filter(|_| mode == Mode::Forward)
    else {
        return false;
    };
    let cause = cause.to_string();
    fail(ctx, &cause);
    true
}

/// Ends the upgrade. It stays where it is until it is turned back.
pub fn fail(ctx: &mut Context, cause: &str) {
    let mut failure = Failure::default();
    failure.message = one_line(cause, 1024);
    let target = ctx.status.target.clone();
    if let Some(record) = ctx.record_of(target) {
        record.failure = Some(failure.message.clone());
    }
    ctx.status.failure = Some(failure);
}

/// Notes progress, and reports its lack once `upgrade.timeout` has passed.
fn keep_time(ctx: &mut Context, round: &Round) {
    let now = ctx.stamp();
    let awaits_person = !ctx.blockers.is_empty() && ctx.blockers.iter().all(Blocker::awaits_person);
    let Some(rollout) = &mut ctx.status.rollout else {
        return;
    };
    let progress = i64::try_from(round.progress).unwrap_or(i64::MAX);
    if progress > rollout.progress {
        (rollout.progress, rollout.progressed) = (progress, Some(now.clone()));
    }
    if awaits_person {
        rollout.progressed = None;
        return;
    }
    let upgrade = &ctx.spec.upgrade;
    let mut deadline = later(
        rollout.progressed.get_or_insert(now).0,
        duration(upgrade.timeout),
    );
    // A soak is no lack of progress, but one that begins again and again is.
    if let Some(soaked) = round.health.as_ref().and_then(|health| health.wake) {
        let patience = later(
            deadline,
            soaked
                .duration_since(ctx.now)
                .max(duration(upgrade.nodes.soak)),
        );
        deadline = later(patience, jiff::SignedDuration::from_secs(2));
    }
    // An operator that was away has not tried yet, so only a round with nothing new to do times out.
    let trying = ctx
        .writes
        .iter()
        .any(|write| ctx.facts.refused(write).is_none());
    if ctx.now < deadline {
        ctx.wake_at(deadline);
    } else if let Some(cause) =
        conditions::foremost(&ctx.blockers).filter(|b| !trying && !b.is_failure())
    {
        let timeout = format!("{:#}", duration(upgrade.timeout));
        let cause = Box::new(cause.clone());
        ctx.blockers.insert(0, Blocker::TimedOut { timeout, cause });
    }
}
