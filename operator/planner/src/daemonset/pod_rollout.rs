//! Judges a DaemonSet's pods, and picks those that go next.

use std::sync::Arc;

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
    Blocker, Fact, Write, all,
    context::{Context, Step},
    health::{self, Health, PodState, Read, WorkloadPod, WorkloadPods},
    model::{
        labels,
        object::{Kind, Manifest},
        observed::{Live, Strategy, Workload},
        revision::Revision,
    },
};

pub fn judge(ctx: &Context, goal: &Revision, manifest: &Manifest, read: Read) -> Fact<Health> {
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
        let (health, ends_soak) = roll(ctx, goal, manifest, live, workload, &seen, read)?;
        if !ends_soak {
            return Ok(health);
        }
        let seen = WorkloadPods::read(ctx, live, workload, Read::Afresh)?.unwrap_or(seen);
        Ok(roll(ctx, goal, manifest, live, workload, &seen, Read::Afresh)?.0)
    })
}

/// Also says whether that rests on a soak that the watch may not have seen out.
fn roll(
    ctx: &Context,
    goal: &Revision,
    manifest: &Manifest,
    live: &Live,
    workload: &Workload,
    seen: &WorkloadPods,
    read: Read,
) -> Fact<(Health, bool)> {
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
    let rolls = ours_to_roll && obstacle.is_none() && !failed && ctx.allows().advances;
    let number = ctx.goal_ref().map_or(0, |goal| goal.number);
    let unpromoted = ctx.allows().verifies
        && ctx.spec.upgrade.nodes.promotion == Promotion::Manual
        && ctx.promoted() != Some(number);
    let desired = ctx.desired(goal, manifest);
    let trial = template::proven(ctx, &desired).map(|_| Trial {
        desired: &desired,
        live,
        seen,
        progress: &progress,
    });
    // A node whose old pod someone has just deleted is about to get another.
    let has_only_canaries =
        progress.old.is_empty() && progress.in_flight() + progress.missing_excused == 0;
    let may_pass =
        rolls && progress.canaries_are_healthy() && (trial.is_some() || added::is_confined(live));
    let awaits_others = may_pass && others_are_on_trial(ctx, goal, manifest, read)?;
    let passes =
        trial.is_some() && may_pass && !awaits_others && (!unpromoted || has_only_canaries);
    let mut begun = Begun::default();
    // Until the DaemonSet is OnDelete, its own controller is deleting pods too.
    let rolls = rolls && live.mark(labels::ROLLING).is_some();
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
                Some(template) if budget.surge && !batch::is_unneeded(ctx, &progress, old) => {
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
    let mut waiting = progress
        .old
        .first()
        .map(|old| match (ours_to_roll, unpromoted) {
            (false, _) => Blocker::LeftToOwner {
                key: key.clone(),
                what: format!("{} is old", old.describe()),
            },
            (_, true) if progress.canaries_are_healthy() => Blocker::AwaitingPromotion {
                key: key.clone(),
                revision: number,
            },
            _ => Blocker::waiting(
                key,
                format!(
                    "{} of {} nodes are updated",
                    progress.new.len(),
                    progress.total
                ),
            ),
        });

    if added::is_confined(live) {
        let has_passed =
            std::mem::take(&mut health.done) && rolls && !awaits_others && !progress.new.is_empty();
        waiting = waiting.or(Some(match ctx.next_window() {
            _ if !has_passed => Blocker::waiting(key, "it is new, and keeps to its canaries"),
            _ if unpromoted => Blocker::AwaitingPromotion {
                key: key.clone(),
                revision: number,
            },
            Some(window) => {
                health.step += Step::from_iter(window.opens().map(Step::wake_at));
                Blocker::OutsideWindow(window)
            }
            None => {
                ends_soak |= ctx.soaks();
                health.step += added::pass(ctx, &desired);
                Blocker::waiting(key, "its canaries have passed")
            }
        }));
    }
    // Nodes come and go while a promotion is awaited, and that must not start the time-out.
    let waiting = waiting.filter(|_| !awaits_others);
    let awaited = waiting.clone().filter(|w| w.awaits_person() && !failed);
    health.blockers.extend(match failed {
        true => trouble,
        false => obstacle.or(awaited).or(trouble).or(held).or(waiting),
    });
    Ok((health, ends_soak))
}

/// Whether another DaemonSet has canaries that are not healthy yet. Its failure would take this one back too, so
/// the release stays on the canaries' nodes until then. One that has yet to reach a node holds up no other.
fn others_are_on_trial(
    ctx: &Context,
    goal: &Revision,
    daemon_set: &Manifest,
    read: Read,
) -> Fact<bool> {
    let others = goal.workloads().filter(|it| {
        let is_on_trial = |live: Arc<Live>| {
            added::is_confined(&live) || template::proven(ctx, &ctx.desired(goal, it)).is_some()
        };
        it.key.class() == Kind::DaemonSet
            && it.key != daemon_set.key
            && ctx.live_at(goal, it).is_some_and(is_on_trial)
    });
    let healths = all(others.map(|other| {
        health::of_pods(ctx, goal, other, read, |live, workload, seen| {
            let (own, budget) = (seen.made_by(live), Budget::of(ctx, other, workload.desired));
            let mut progress = Progress::of(ctx, other, live, workload, &seen, &own, &budget);
            drop(checking::after(
                ctx,
                goal,
                other,
                &seen,
                &mut progress,
                read,
            )?);
            let is_well = progress.canaries().all(|it| it.state == PodState::Healthy);
            Ok(Health {
                done: is_well && progress.in_flight() == 0,
                ..Health::default()
            })
        })
    }))?;
    Ok(healths.iter().any(|it| !it.done))
}

/// For `maxSurge`. A DaemonSet makes a new pod for a node whose pod has another controller. The
/// template becomes that controller, so that the old pod still goes if the DaemonSet does.
fn set_aside(pod: &Live, daemon_set: &Live, template: &Live) -> Write {
    let owners = [template.as_owner(true), daemon_set.as_owner(false)];
    Write::merge(pod, json!({"metadata": {"ownerReferences": owners}}))
}

/// The pods that were set aside and are needed no longer.
fn superseded<'a>(progress: &'a Progress) -> impl Iterator<Item = &'a WorkloadPod<'a>> {
    progress.aside.iter().filter(|old| {
        let successor = progress
            .new
            .iter()
            .find(|new| new.pod.summary.node == old.summary.node);
        let superseded = match successor {
            Some(new) => new.state == PodState::Healthy,
            None => old.is_down() || progress.in_flight() == 0 && progress.old.is_empty(),
        };
        superseded && !old.live.deleting
    })
}
