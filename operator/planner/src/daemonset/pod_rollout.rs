//! Judges a DaemonSet's pods, and picks those that go next.

use holdfast_crds::Promotion;
use serde_json::json;

use super::{
    added,
    batch::{self, Budget},
    canaries::Trial,
    checking, coverage,
    next_nodes::{Begun, Line},
    progress::Progress,
    report, template, window,
};
use crate::{
    Blocker, Fact, Write,
    context::{Context, Step},
    health::{self, Health, PodState, Read, WorkloadPod, WorkloadPods},
    model::{
        desired::Desired,
        labels,
        object::Manifest,
        observed::{Live, Strategy, Workload},
        revision::Revision,
    },
};

pub fn judge(ctx: &Context, goal: &Revision, manifest: &Manifest, read: Read) -> Fact<Health> {
    judge_with(ctx, goal, manifest, read, false)
}

/// With `awaits_others`, it does not go past its canaries.
pub fn judge_with(
    ctx: &Context,
    goal: &Revision,
    manifest: &Manifest,
    read: Read,
    awaits_others: bool,
) -> Fact<Health> {
    health::of_pods(ctx, goal, manifest, read, |live, workload, seen| {
        if seen.hash.is_none() {
            return Ok(Health::blocked(Blocker::waiting(
                &live.key,
                "its controller has not recorded the template yet",
            )));
        }
        // A node may have got its taint since the preflight.
        if let Some(current) = ctx.current().filter(|_| ctx.allows().verifies)
            && let Some(what) = coverage::uncovered(ctx, &current, goal, manifest)?
        {
            return Ok(Health::blocked(Blocker::failed(&live.key, what)));
        }
        let desired = ctx.desired(goal, manifest);
        let writes = added::relabel_canaries(ctx, &desired, live, &seen);
        if !writes.is_empty() {
            return Ok(Health {
                writes,
                ..Health::blocked(Blocker::waiting(&live.key, "its canaries have passed"))
            });
        }
        let daemon_set = DaemonSet {
            goal,
            manifest,
            desired: &desired,
            live,
            workload,
            awaits_others,
        };
        let (health, ends_soak) = roll(ctx, daemon_set, &seen, read)?;
        if !ends_soak {
            return Ok(health);
        }
        let seen = WorkloadPods::read(ctx, live, workload, Read::Afresh)?.unwrap_or(seen);
        Ok(roll(ctx, daemon_set, &seen, Read::Afresh)?.0)
    })
}

#[derive(Clone, Copy)]
struct DaemonSet<'a> {
    goal: &'a Revision,
    manifest: &'a Manifest,
    desired: &'a Desired,
    live: &'a Live,
    workload: &'a Workload,
    awaits_others: bool,
}

/// Also says whether that rests on a soak that the watch may not have seen out.
fn roll(
    ctx: &Context,
    daemon_set: DaemonSet,
    seen: &WorkloadPods,
    read: Read,
) -> Fact<(Health, bool)> {
    let DaemonSet {
        goal,
        manifest,
        desired,
        live,
        workload,
        awaits_others,
    } = daemon_set;
    let key = &live.key;
    let own = seen.made_by(live);
    let budget = Budget::of(ctx, manifest, workload.desired);
    let mut progress = Progress::of(ctx, manifest, live, workload, seen, &own, &budget);
    let mut health = Health::of(&own);
    health.step = checking::after(ctx, goal, manifest, seen, &mut progress, read)?;
    let joining = progress
        .new
        .iter()
        .filter_map(|new| report::joins_until(ctx, new));
    health.step.wake = joining
        .filter(|until| ctx.allows().prunes && *until > ctx.now)
        .chain(health.step.wake)
        .min();
    health
        .old_pods
        .extend(progress.aside.iter().map(|pod| pod.live.clone()));
    progress
        .new
        .iter()
        .for_each(|new| health.note_state(new.pod, new.state));
    health.progress = progress.steps_taken();
    health.wake_at(progress.timer);
    health.wake_at(window::next_hung(ctx, &progress));
    let trouble = progress.trouble(ctx, key);
    health.done = trouble.is_none() && progress.old.is_empty();
    if !health.done || !progress.skipped.is_empty() {
        health.daemon_sets.extend(progress.report(ctx, key));
    }

    let ours_to_roll = Strategy::of(manifest.body()) != Strategy::OnDelete;
    let obstacle = progress.obstacle(ctx, key);
    let failed = trouble.as_ref().is_some_and(Blocker::is_failure) && ctx.allows().verifies;
    let may_go_on = obstacle.is_none() && !failed && ctx.allows().advances;
    health.has_healthy_canaries = may_go_on && progress.canaries_are_healthy();
    let number = ctx.goal_ref().map_or(0, |goal| goal.number);
    let unpromoted = ctx.allows().verifies
        && ctx.spec.upgrade.nodes.promotion == Promotion::Manual
        && ctx.promoted() != Some(number);
    let trial = template::proven(ctx, desired).map(|proven| Trial {
        desired,
        proven,
        live,
        seen,
        progress: &progress,
    });
    let may_pass = health.has_healthy_canaries && !awaits_others;
    let promotion = unpromoted.then(|| Blocker::AwaitingPromotion {
        key: key.clone(),
        revision: number,
    });
    let gate = trial
        .as_ref()
        .filter(|_| may_pass)
        .and_then(|it| it.awaits(ctx, promotion.clone()));
    let passes = trial.is_some() && may_pass && gate.is_none();
    let mut begun = Begun::default();
    // Until the DaemonSet is OnDelete, its own controller is deleting pods too.
    let rolls = ours_to_roll && may_go_on && live.mark(labels::ROLLING).is_some();
    if rolls && !passes {
        let line = Line {
            goal,
            daemon_set: manifest,
            seen,
            budget: budget.size,
        };
        begun = line.begin(
            ctx,
            batch::next(ctx, key, &progress, &budget, unpromoted || awaits_others),
        )?;
    }
    let superseded = Vec::from_iter(superseded(&progress).filter(|_| rolls));
    let goes_on = passes || !begun.stopping.is_empty() || !superseded.is_empty();
    let mut ends_soak = goes_on && progress.has_unwitnessed_soak(ctx);
    if trial.as_ref().is_none_or(Trial::is_open) {
        health
            .writes
            .extend(begun.stopping.iter().map(|old| match &seen.template {
                Some(template) if budget.surge && !batch::is_unneeded(ctx, key, &progress, old) => {
                    set_aside(old.live, live, template)
                }
                _ => Write::delete(old.live),
            }));
        health.step += begun.records;
    }
    health
        .writes
        .extend(superseded.iter().map(|old| Write::delete(old.live)));
    if let Some(trial) = &trial {
        health.step += trial.advance(ctx, &begun.stopping, passes);
        health.done = false;
    }
    let held = report::held_up(&mut begun.waiting, &progress);
    health.step += begun.waiting;
    health.holding = begun.holding;
    health.holding.extend(progress.unfinished_nodes(ctx, seen));
    if !ours_to_roll && ctx.allows().advances {
        let leftovers = progress
            .old
            .iter()
            .filter(|old| old.is_failed_leftover(ctx));
        health
            .writes
            .extend(leftovers.map(|old| Write::delete(old.live)));
    }

    health.done &= obstacle.is_none();
    let mut waiting = progress.old.first().map(|old| match &promotion {
        _ if !ours_to_roll => Blocker::LeftToOwner {
            key: key.clone(),
            what: format!("{} is old", old.describe()),
        },
        Some(promotion) if progress.canaries_are_healthy() => promotion.clone(),
        _ => Blocker::waiting(
            key,
            format!(
                "{} of {} nodes are updated",
                progress.new.len(),
                progress.total
            ),
        ),
    });
    if template::is_confined(live) {
        if !progress.old.is_empty() {
            health.step += Step::note(format!("{key} is new, and runs only on its canaries"));
        }
        let has_passed = std::mem::take(&mut health.done) && may_pass && !progress.new.is_empty();
        waiting = waiting.or(Some(match promotion {
            _ if !has_passed => Blocker::waiting(key, "it is new, and keeps to its canaries"),
            Some(promotion) => promotion,
            None => {
                let (step, blocker) = added::pass(ctx, desired, seen);
                ends_soak |= ctx.soaks() && !step.updates.is_empty();
                health.step += step;
                blocker
            }
        }));
    }
    // Nodes come and go while a promotion is awaited, and that must not start the time-out.
    let waiting = waiting.or(gate).filter(|_| !awaits_others);
    let awaited = waiting.clone().filter(|w| w.awaits_person() && !failed);
    health.blockers.extend(match failed {
        true => trouble,
        false => obstacle.or(awaited).or(trouble).or(held).or(waiting),
    });
    Ok((health, ends_soak))
}

/// For `maxSurge`. A DaemonSet makes a new pod for a node whose pod has another controller. The
/// template becomes that controller, so that the old pod still goes if the DaemonSet does.
fn set_aside(pod: &Live, daemon_set: &Live, template: &Live) -> Write {
    let owners = [template.as_owner(true), daemon_set.as_owner(false)];
    Write::merge(pod, json!({"metadata": {"ownerReferences": owners}}))
}

/// The pods that were set aside and are needed no longer.
fn superseded<'a>(progress: &'a Progress) -> impl Iterator<Item = &'a WorkloadPod<'a>> {
    let successors = if progress.aside.is_empty() {
        Default::default()
    } else {
        progress.new_by_node()
    };
    progress.aside.iter().filter(move |old| {
        let superseded = match successors.get(old.summary.node.as_str()) {
            Some(new) => new.state == PodState::Healthy,
            None => old.is_down() || progress.in_flight() == 0 && progress.old.is_empty(),
        };
        superseded && !old.live.deleting
    })
}
