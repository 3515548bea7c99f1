//! The life of a rollout: it ends healthy, or fails and is taken back or halted (P3).

use holdfast_crds::{Failure, OnFailure, Rollout};

use super::{
    Blocker, Fact, Pass, admission, conditions, contract,
    converge::{Round, converge},
    crds,
    history::Mode,
    start_limit,
    time::{duration, later},
};
use crate::text::one_line;

pub fn start(pass: &mut Pass) {
    let mut rollout = Rollout::default();
    (rollout.started, rollout.progressed) = (Some(pass.stamp()), Some(pass.stamp()));
    pass.status.rollout = Some(rollout);
}

/// Converges, again and again for as long as that changes what is to be converged to.
pub fn advance(pass: &mut Pass) -> Fact<()> {
    let (writes, blockers) = (pass.writes.len(), pass.blockers.len());
    while let Some(goal) = pass.goal() {
        pass.writes.truncate(writes);
        pass.blockers.truncate(blockers);
        pass.notes.clear();
        if turn_back(pass)? {
            continue;
        }
        let round = converge(pass, &goal)?;
        if pass.mode() == Mode::Forward {
            start_limit::enforce(pass, &goal)?;
            admission::limit_downtime(pass, &goal)?;
        }
        if !(admission::review(pass, &goal)?
            || assess(pass, &round)
            || contract::contract(pass, &goal, &round)?)
        {
            break;
        }
    }
    Ok(())
}

/// For a suspended Installation: finds out how things stand, and changes nothing.
pub fn look_only(pass: &mut Pass) -> Fact<()> {
    let status = pass.status.clone();
    let round = pass.goal().map(|goal| converge(pass, &goal)).transpose()?;
    let is_wanted = match (pass.world.wanted, &status.target) {
        (Ok(wanted), Some(target)) => wanted.digest.to_string() == target.digest,
        _ => false,
    };
    pass.undecided = matches!(pass.world.wanted, Err(Blocker::Reading));
    let whole = round.is_some_and(|round| is_complete(pass, &round)) && pass.writes.is_empty();
    pass.paused = !(is_wanted && whole && status.rollout.is_none() && status.failure.is_none());

    let fleets = std::mem::replace(&mut pass.status, status).daemon_sets;
    pass.status.daemon_sets = fleets;
    if let Some(rollout) = &mut pass.status.rollout {
        rollout.progressed = None;
    }
    pass.writes.clear();
    Ok(())
}

fn is_complete(pass: &Pass, round: &Round) -> bool {
    round.written
        && round.health.as_ref().is_some_and(|health| health.done)
        && !pass.blockers.iter().any(Blocker::is_failure)
}

fn turn_back(pass: &mut Pass) -> Fact<bool> {
    let rolls_back = pass.spec.upgrade.on_failure == OnFailure::Rollback;
    if !rolls_back || pass.status.failure.as_ref().is_none_or(|it| it.rollback) {
        return Ok(false);
    }
    if let Some(why) = crds::point_of_no_return(pass)? {
        pass.retry = true;
        pass.notes.insert(why);
        return Ok(false);
    }
    pass.status
        .failure
        .iter_mut()
        .for_each(|it| it.rollback = true);
    start(pass);
    Ok(true)
}

/// Returns whether the rollout has ended, one way or the other.
fn assess(pass: &mut Pass, round: &Round) -> bool {
    let mode = pass.mode();
    if pass.status.rollout.is_none() || mode == Mode::Halted {
        return false;
    }
    if is_complete(pass, round) {
        pass.status.current = pass.goal_ref().cloned();
        pass.status.rollout = None;
        pass.status.ledger.workloads.clear();
        pass.status.ledger.replaced.clear();
        let (current, now) = (pass.status.current.clone(), pass.stamp());
        if let Some(record) = pass.record_of(current) {
            record.healthy.get_or_insert(now);
        }
        return true;
    }

    keep_time(pass, round);
    let Some(cause) = pass
        .blockers
        .iter()
        .find(|b| b.is_failure())
        .filter(|_| mode == Mode::Forward)
    else {
        return false;
    };
    let cause = cause.to_string();
    fail(pass, &cause);
    true
}

/// Ends the upgrade. It stays where it is until it is turned back.
pub fn fail(pass: &mut Pass, cause: &str) {
    let mut failure = Failure::default();
    failure.message = one_line(cause, 1024);
    let target = pass.status.target.clone();
    if let Some(record) = pass.record_of(target) {
        record.failure = Some(failure.message.clone());
    }
    pass.status.failure = Some(failure);
}

/// Notes progress, and reports its lack once `upgrade.timeout` has passed.
fn keep_time(pass: &mut Pass, round: &Round) {
    let now = pass.stamp();
    let awaits_person =
        !pass.blockers.is_empty() && pass.blockers.iter().all(Blocker::awaits_person);
    let Some(rollout) = &mut pass.status.rollout else {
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
    let upgrade = &pass.spec.upgrade;
    let mut deadline = later(
        rollout.progressed.get_or_insert(now).0,
        duration(upgrade.timeout),
    );
    // A soak is no lack of progress, but one that begins again and again is.
    if let Some(soaked) = round.health.as_ref().and_then(|health| health.wake) {
        let patience = later(
            deadline,
            soaked
                .duration_since(pass.now)
                .max(duration(upgrade.nodes.soak)),
        );
        deadline = later(patience, jiff::SignedDuration::from_secs(2));
    }
    // An operator that was away has not tried yet, so only a round with nothing new to do times out.
    let trying = pass
        .writes
        .iter()
        .any(|write| pass.facts.refused(write).is_none());
    if pass.now < deadline {
        pass.wake_at(deadline);
    } else if let Some(cause) =
        conditions::foremost(&pass.blockers).filter(|b| !trying && !b.is_failure())
    {
        let timeout = format!("{:#}", duration(upgrade.timeout));
        let cause = Box::new(cause.clone());
        pass.blockers
            .insert(0, Blocker::TimedOut { timeout, cause });
    }
}
