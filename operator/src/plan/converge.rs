//! One round of bringing the add-on to its goal, stage by stage.
//!
//! A stage that cannot finish keeps the goal out of the later ones. Their objects are still repaired,
//! to the revision that they are at.

use std::collections::HashSet;

use super::{
    Fact, Pass, Stage, admission, agents, before, controllers,
    facts::all,
    generated,
    health::Health,
    history::Mode,
    irreversible, jobs, namespaces,
    pass::Outcome,
    pods, pull, sync, tokens,
    wants::{self, Want, Wants},
};
use crate::{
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

pub fn converge(pass: &mut Pass, goal: &Revision) -> Fact<Round> {
    jobs::note(pass, goal);
    tokens::heal(pass)?;
    irreversible::report(pass, goal);
    before::report(pass, goal);

    let mode = pass.mode();
    let wants = wants::wants(pass, goal);
    let at_goal = |want: &&Want| is_at_goal(pass, want);
    let mut round = Round {
        progress: wants.values().filter(at_goal).count(),
        wants,
        written: true,
        health: None,
    };
    if mode == Mode::Back && admission::clear_the_way(pass, goal, &round.wants)? == Outcome::Writing
    {
        return Ok(round.unfinished());
    }
    let mut open = mode != Mode::Halted;
    for stage in Stage::ALL {
        let mut worst = Outcome::Settled;
        if open {
            worst = prepare(pass, goal, stage)?;
        }
        if worst == Outcome::Writing {
            return Ok(round.unfinished());
        }
        let goes_on =
            |worst| worst != Outcome::Blocked || matches!(mode, Mode::Back | Mode::Steady);
        open &= goes_on(worst);

        let in_stage = round.wants.values().filter(|want| want.stage == stage);
        let outcomes = all(in_stage.map(|want| take_turn(pass, goal, want, open)))?;
        worst = outcomes.into_iter().fold(worst, Outcome::max);
        if stage == Stage::Config {
            worst = worst.max(generated::sync(pass, open)?);
        }
        if worst == Outcome::Writing {
            return Ok(round.unfinished());
        }
        open &= goes_on(worst);
        round.written &= worst == Outcome::Settled;
    }

    let health = judge(pass, goal)?;
    round.progress += health.progress;
    round.health = Some(health);
    if round.written {
        pass.seals = seals_in_use(pass, &round.wants);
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

fn is_at_goal(pass: &Pass, want: &Want) -> bool {
    pass.live(&want.form.manifest.key)
        .is_some_and(|live| want.form.is_origin_of(&live))
}

/// What must be done before a stage's own objects are written.
fn prepare(pass: &mut Pass, goal: &Revision, stage: Stage) -> Fact<Outcome> {
    match stage {
        Stage::Namespaces => namespaces::create_missing(pass, goal),
        Stage::Controllers if pass.mode() != Mode::Steady => {
            match pull::after_expand(pass, goal)? {
                Outcome::Settled => controllers::stop_dropped(pass, goal),
                outcome => Ok(outcome),
            }
        }
        _ => Ok(Outcome::Settled),
    }
}

fn take_turn(pass: &mut Pass, goal: &Revision, want: &Want, open: bool) -> Fact<Outcome> {
    let (form, key) = (want.form.clone(), &want.form.manifest.key);
    if want.leftover {
        let outcome = pass.quietly(|pass| sync::sync(pass, form))?;
        return Ok(if outcome == Outcome::Writing {
            outcome
        } else {
            Outcome::Settled
        });
    }
    let kind = key.class();
    let may_change = is_at_goal(pass, want)
        || open
            && match kind {
                Kind::DaemonSet => agents::may_follow(pass, goal, key)?,
                _ => !admission::awaits_its_pods(pass, goal, &form.manifest)?,
            };
    if !may_change {
        return keep_meanwhile(pass, key);
    }
    match kind {
        Kind::Job => jobs::sync(pass, form),
        Kind::DaemonSet => agents::sync(pass, goal, form),
        _ if kind.is_controller() => controllers::sync(pass, goal, form),
        _ => sync::sync(pass, form),
    }
}

fn keep_meanwhile(pass: &mut Pass, key: &ObjectKey) -> Fact<Outcome> {
    let Some(mut form) = wants::meanwhile(pass, key).filter(|_| key.class() != Kind::Job) else {
        return Ok(Outcome::Deferred);
    };
    if let Some(live) = pass.live(key) {
        if sync::is_sealed(pass, &form, &live) {
            return Ok(Outcome::Deferred);
        }
        form.rolling = live.mark(labels::ROLLING).is_some();
    }
    Ok(sync::sync(pass, form)?.max(Outcome::Deferred))
}

fn judge(pass: &mut Pass, goal: &Revision) -> Fact<Health> {
    let mut total = Health::settled();
    let mut verdicts = all(goal.workloads().map(|it| pods::judge(pass, goal, it)))?;
    // The soak may be the last step, and an upgrade that has ended is never rolled back.
    if pass.soaks() && verdicts.iter().all(|health| health.done) {
        let afresh = |workload| pods::judge_afresh(pass, goal, workload);
        verdicts = all(goal.workloads().map(afresh))?;
    }
    for (workload, mut health) in goal.workloads().zip(verdicts) {
        // The others' pods are only read now and then, which would set a mark that is never reached again.
        if pass.mode() != Mode::First && !pass.is_changing(goal, &workload.key) {
            health.progress = 0;
        }
        total.add(health);
    }
    pass.blockers.append(&mut total.blockers);
    for write in std::mem::take(&mut total.writes) {
        total.done = false;
        pass.attempt(write);
    }
    if let Some(time) = total.wake {
        pass.wake_at(time);
    }
    pass.status.daemon_sets = std::mem::take(&mut total.fleets);
    Ok(total)
}

fn seals_in_use(pass: &Pass, wants: &Wants) -> HashSet<super::Seal> {
    let seals = wants
        .iter()
        .filter_map(|(key, want)| Some(want.form.seal(&*pass.live(key)?)));
    seals.filter(|seal| pass.seals.contains(seal)).collect()
}
