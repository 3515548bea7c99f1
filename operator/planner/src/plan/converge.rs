//! One round of bringing the add-on to its goal, stage by stage.
//!
//! A stage that cannot finish keeps the goal out of the later ones. Their objects are still repaired,
//! to the revision that they are at.

use std::collections::HashSet;

use super::{
    Context, Fact, Stage, admission, agents, before,
    context::Outcome,
    controllers,
    facts::all,
    generated,
    health::Health,
    history::Mode,
    irreversible, jobs, namespaces, pods, pull, sync, tokens,
    wants::{self, Want, Wants},
};
use crate::model::{
    labels,
    object::{Kind, ObjectKey},
    revision::Revision,
};

pub struct Round {
    pub wants: Wants,
    /// Whether every object of the goal is as it should be, whatever its pods do.
    pub written: bool,
    /// The workloads, if the round got as far as looking at them.
    pub health: Option<Health>,
    /// Grows as the goal comes nearer.
    pub progress: usize,
}

pub fn converge(ctx: &mut Context, goal: &Revision) -> Fact<Round> {
    jobs::note(ctx, goal);
    tokens::heal(ctx)?;
    irreversible::report(ctx, goal);
    before::report(ctx, goal);

    let mode = ctx.mode();
    let wants = wants::wants(ctx, goal);
    let at_goal = |want: &&Want| is_at_goal(ctx, want);
    let mut round = Round {
        progress: wants.values().filter(at_goal).count(),
        wants,
        written: true,
        health: None,
    };
    if mode == Mode::Back && admission::clear_the_way(ctx, goal, &round.wants)? == Outcome::Writing
    {
        return Ok(round.unfinished());
    }
    let mut open = mode != Mode::Halted;
    for stage in Stage::ALL {
        let mut worst = Outcome::Settled;
        if open {
            worst = prepare(ctx, goal, stage)?;
        }
        if worst == Outcome::Writing {
            return Ok(round.unfinished());
        }
        let goes_on =
            |worst| worst != Outcome::Blocked || matches!(mode, Mode::Back | Mode::Steady);
        open &= goes_on(worst);

        let in_stage = round.wants.values().filter(|want| want.stage == stage);
        let outcomes = all(in_stage.map(|want| take_turn(ctx, goal, want, open)))?;
        worst = outcomes.into_iter().fold(worst, Outcome::max);
        if stage == Stage::Config {
            worst = worst.max(generated::sync(ctx, open)?);
        }
        if worst == Outcome::Writing {
            return Ok(round.unfinished());
        }
        open &= goes_on(worst);
        round.written &= worst == Outcome::Settled;
    }

    let health = judge(ctx, goal)?;
    round.progress += health.progress;
    round.health = Some(health);
    if round.written {
        ctx.fingerprints = fingerprints_in_use(ctx, &round.wants);
    }
    Ok(round)
}

impl Round {
    fn unfinished(self) -> Self {
        Self {
            written: false,
            ..self
        }
    }
}

fn is_at_goal(ctx: &Context, want: &Want) -> bool {
    ctx.live(&want.desired.manifest.key)
        .is_some_and(|live| want.desired.is_origin_of(&live))
}

/// What must be done before a stage's own objects are written.
fn prepare(ctx: &mut Context, goal: &Revision, stage: Stage) -> Fact<Outcome> {
    match stage {
        Stage::Namespaces => namespaces::create_missing(ctx, goal),
        Stage::Controllers if ctx.mode() != Mode::Steady => match pull::after_expand(ctx, goal)? {
            Outcome::Settled => controllers::stop_dropped(ctx, goal),
            outcome => Ok(outcome),
        },
        _ => Ok(Outcome::Settled),
    }
}

fn take_turn(ctx: &mut Context, goal: &Revision, want: &Want, open: bool) -> Fact<Outcome> {
    let (desired, key) = (want.desired.clone(), &want.desired.manifest.key);
    if want.leftover {
        let outcome = ctx.quietly(|ctx| sync::sync(ctx, desired))?;
        return Ok(if outcome == Outcome::Writing {
            outcome
        } else {
            Outcome::Settled
        });
    }
    let kind = key.class();
    let may_change = is_at_goal(ctx, want)
        || open
            && match kind {
                Kind::DaemonSet => agents::may_follow(ctx, goal, key)?,
                _ => !admission::awaits_its_pods(ctx, goal, &desired.manifest)?,
            };
    if !may_change {
        return keep_meanwhile(ctx, key);
    }
    match kind {
        Kind::Job => jobs::sync(ctx, desired),
        Kind::DaemonSet => agents::sync(ctx, goal, desired),
        _ if kind.has_replicas() => controllers::sync(ctx, goal, desired),
        _ => sync::sync(ctx, desired),
    }
}

fn keep_meanwhile(ctx: &mut Context, key: &ObjectKey) -> Fact<Outcome> {
    let Some(mut desired) = wants::meanwhile(ctx, key).filter(|_| key.class() != Kind::Job) else {
        return Ok(Outcome::Deferred);
    };
    if let Some(live) = ctx.live(key) {
        if sync::has_no_drift(ctx, &desired, &live) {
            return Ok(Outcome::Deferred);
        }
        desired.rolling = live.mark(labels::ROLLING).is_some();
    }
    Ok(sync::sync(ctx, desired)?.max(Outcome::Deferred))
}

fn judge(ctx: &mut Context, goal: &Revision) -> Fact<Health> {
    let mut total = Health::settled();
    let mut verdicts = all(goal.workloads().map(|it| pods::judge(ctx, goal, it)))?;
    // The soak may be the last step, and an upgrade that has ended is never rolled back.
    if ctx.soaks() && verdicts.iter().all(|health| health.done) {
        let afresh = |workload| pods::judge_afresh(ctx, goal, workload);
        verdicts = all(goal.workloads().map(afresh))?;
    }
    for (workload, mut health) in goal.workloads().zip(verdicts) {
        // The others' pods are only read now and then, which would set a mark that is never reached again.
        if ctx.mode() != Mode::First && !ctx.is_changing(goal, &workload.key) {
            health.progress = 0;
        }
        total.add(health);
    }
    ctx.blockers.append(&mut total.blockers);
    for write in std::mem::take(&mut total.writes) {
        total.done = false;
        ctx.attempt(write);
    }
    if let Some(time) = total.wake {
        ctx.wake_at(time);
    }
    ctx.status.daemon_sets = std::mem::take(&mut total.fleets);
    Ok(total)
}

fn fingerprints_in_use(ctx: &Context, wants: &Wants) -> HashSet<super::Fingerprint> {
    let fingerprints = wants
        .iter()
        .filter_map(|(key, want)| Some(want.desired.fingerprint(&*ctx.live(key)?)));
    fingerprints
        .filter(|fingerprint| ctx.fingerprints.contains(fingerprint))
        .collect()
}
