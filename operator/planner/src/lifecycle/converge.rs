//! One round of bringing the add-on to its goal, stage by stage.
//!
//! A stage that cannot finish keeps the goal out of the later ones. Their objects are still repaired,
//! to the revision that they are at.

use std::{collections::HashSet, mem};

use super::{
    hooks::{self, Pods},
    rollback,
};
use crate::{
    Blocker, Fact, Fingerprint, all,
    apply::{DesiredState, Stage, desired_state, irreversible, turn},
    checks,
    context::{Context, Outcome, Step, Update},
    daemonset,
    health::{Health, PodState, Read, before},
    kinds::{self, job, namespace, secret, service_account},
    model::{
        blocker::DrainState,
        object::{Kind, Manifest},
        revision::Revision,
    },
    preflight,
    removal::predecessor,
};

pub struct Round {
    pub desired_state: DesiredState,
    /// Whether every object of the goal is as it should be, whatever its pods do.
    pub written: bool,
    /// The workloads, if the round got as far as looking at them.
    pub health: Option<Health>,
    /// Grows as the goal comes nearer.
    pub progress: usize,
    has_hooks_left: bool,
    has_passed_checks: bool,
}

impl Round {
    /// Whether the goal is written and healthy. `step` is all that the round has come to.
    pub fn is_complete(&self, step: &Step) -> bool {
        self.written
            && !self.has_hooks_left
            && self.has_passed_checks
            && self.health.as_ref().is_some_and(|health| health.done)
            && !step.blockers.iter().any(Blocker::is_failure)
    }
}

/// `checks_images` says that a newer revision's pull check is running.
pub fn round(ctx: &Context, goal: &Revision, checks_images: bool) -> Fact<(Round, Step)> {
    // Whether a Job is due depends on what this notes.
    let mut step = Step::from_iter(job::note(ctx, goal));
    let ctx = &ctx.after(step.updates.clone());
    step += service_account::heal(ctx)?
        .and(irreversible::report(ctx, goal))
        .and(before::report(ctx, goal));

    let desired_state = desired_state::of(ctx, goal);
    let mut round = Round {
        progress: desired_state
            .values()
            .filter(|it| turn::is_at_goal(ctx, it))
            .count()
            + hooks::progress(ctx, goal),
        has_hooks_left: !hooks::are_done(ctx),
        desired_state,
        written: false,
        has_passed_checks: false,
        health: None,
    };
    let applied = apply_stages(ctx, goal, &round.desired_state, checks_images)?;
    let outcome = applied.outcome;
    step += applied;
    if outcome == Outcome::Writing || step.changes_course() {
        return Ok((round, step));
    }

    let (health, has_unready, judged) = judge_all(ctx, goal)?;
    round.written = outcome == Outcome::Settled;
    let is_left_to_owner = |it: &Blocker| {
        matches!(it, Blocker::LeftToOwner { .. })
            || it.drain_state() == Some(DrainState::LeftToOthers)
    };
    let is_updated =
        health.done || !judged.blockers.is_empty() && judged.blockers.iter().all(is_left_to_owner);
    let has_failed = ctx.allows().verifies && judged.blockers.iter().any(Blocker::is_failure);
    let pods = match outcome {
        Outcome::Settled if is_updated => Pods::Updated,
        Outcome::Settled | Outcome::Deferred if has_unready && !has_failed => Pods::Unready,
        _ => Pods::OnTheirWay,
    };
    let after = hooks::after(ctx, goal, pods)?;
    let checked = checks::of_release(
        ctx,
        goal,
        round.written && health.done && !round.has_hooks_left,
    )?;
    round.has_passed_checks = checked.blockers.is_empty();
    round.progress += health.progress + ctx.status.ledger.checks.passed.len();
    round.health = Some(health);
    if round.written {
        step += Update::Fingerprints(fingerprints_in_use(ctx, &round.desired_state)).into();
    }
    Ok((round, step.and(judged).and(after).and(checked)))
}

/// Goes as far as the first stage that has something to write.
fn apply_stages(
    ctx: &Context,
    goal: &Revision,
    desired_state: &DesiredState,
    checks_images: bool,
) -> Fact<Step> {
    let mut step =
        rollback::clear_the_way(ctx, goal, desired_state)?.and(hooks::clean_up(ctx, goal)?);
    if step.outcome != Outcome::Writing {
        step += hooks::restore(ctx, goal)?;
    }
    if step.outcome == Outcome::Writing {
        return Ok(step);
    }
    step.outcome = Outcome::Settled;
    let is_open = |step: &Step, stage| {
        let awaits_hooks = stage >= Stage::Accounts && hooks::come_first(ctx);
        ctx.allows().advances
            && !awaits_hooks
            && (step.outcome != Outcome::Blocked || ctx.allows().skips_blocked)
    };
    for stage in Stage::ALL {
        if stage == Stage::Accounts && is_open(&step, Stage::Crds) {
            step += hooks::before(ctx, goal)?;
        }
        if is_open(&step, stage) {
            step += prepare(ctx, goal, stage, checks_images)?;
        }
        if step.outcome == Outcome::Writing || step.changes_course() {
            break;
        }
        let (open, in_stage) = (
            is_open(&step, stage),
            desired_state.values().filter(|it| it.stage == stage),
        );
        step += Step::all(in_stage.map(|it| turn::take(ctx, goal, it, open)))?;
        if stage == Stage::Config {
            step += secret::sync(ctx, open)?;
        }
        if step.outcome == Outcome::Writing {
            break;
        }
    }
    Ok(step)
}

/// What must be done before a stage's own objects are written.
fn prepare(ctx: &Context, goal: &Revision, stage: Stage, checks_images: bool) -> Fact<Step> {
    match stage {
        Stage::Namespaces => Step::all([
            namespace::create_missing(ctx, goal),
            namespace::restore(ctx, goal),
        ]),
        Stage::Workloads if !ctx.allows().prunes => {
            let checks = preflight::after_expand(ctx, goal, checks_images)?;
            Ok(match checks.outcome {
                Outcome::Settled => checks.and(predecessor::stop_dropped(ctx, goal)?),
                _ => checks,
            })
        }
        _ => Ok(Step::none()),
    }
}

/// The health of each of the goal's workloads, in their order.
pub fn judge_each(ctx: &Context, goal: &Revision, read: Read) -> Fact<Vec<Health>> {
    let mut healths = all(goal.workloads().map(|it| match it.key.class() {
        Kind::DaemonSet => daemonset::judge(ctx, goal, it, read),
        _ => kinds::judge(ctx, goal, it, read),
    }))?;
    daemonset::keep_together(ctx, goal, read, &mut healths)?;
    Ok(healths)
}

/// Whether a workload is written, and none of its new pods has turned Ready.
fn is_unready(ctx: &Context, goal: &Revision, workload: &Manifest, health: &Health) -> bool {
    let is_down = |uid| {
        matches!(
            health.unhealthy.get(uid),
            Some(PodState::Starting | PodState::Crashing)
        )
    };
    let has_pods = !health.new_pods.is_empty() || ctx.status.current.is_none();
    !health.done
        && has_pods
        && health.new_pods.iter().all(is_down)
        && ctx.live_at(goal, workload).is_some()
}

/// The health of all workloads together, whether one is unready, and the step that it calls for.
fn judge_all(ctx: &Context, goal: &Revision) -> Fact<(Health, bool, Step)> {
    let mut healths = judge_each(ctx, goal, Read::Watched)?;
    // The soak may be the last step, and an upgrade that has ended is never rolled back.
    if ctx.soaks() && healths.iter().all(|health| health.done) {
        healths = judge_each(ctx, goal, Read::Afresh)?;
    }
    let mut daemon_sets = goal
        .workloads()
        .zip(&healths)
        .filter(|(it, _)| it.key.class() == Kind::DaemonSet);
    let knows_the_nodes = !ctx.allows().advances || daemon_sets.all(|(_, health)| health.certain);
    let mut total = Health::settled();
    let has_unready = goal
        .workloads()
        .zip(&healths)
        .any(|(it, health)| is_unready(ctx, goal, it, health));
    for (workload, mut health) in goal.workloads().zip(healths) {
        // The others' pods are only read now and then, which would set a mark that is never reached again.
        if ctx.status.current.is_some() && !ctx.is_changing(goal, &workload.key) {
            health.progress = 0;
        }
        total.add(health);
    }
    if knows_the_nodes {
        let released = daemonset::drain::release(ctx, &total.holding)?;
        total.done &= released.writes.is_empty();
        total.step += released;
    }
    total.done &= total.writes.is_empty();
    let step = Step {
        blockers: mem::take(&mut total.blockers),
        wake: total.wake,
        ..Step::none()
    }
    .and(ctx.attempt_all(mem::take(&mut total.writes)))
    .and(mem::take(&mut total.step))
    .and(Update::DaemonSets(mem::take(&mut total.daemon_sets)));
    Ok((total, has_unready, step))
}

fn fingerprints_in_use(ctx: &Context, desired_state: &DesiredState) -> HashSet<Fingerprint> {
    let fingerprints = desired_state
        .iter()
        .filter_map(|(key, staged)| Some(staged.desired.fingerprint(&*ctx.live(key)?)));
    fingerprints
        .filter(|fingerprint| ctx.fingerprints.contains(fingerprint))
        .collect()
}
