//! DaemonSets, which Holdfast rolls itself (P3).
//!
//! Their own RollingUpdate goes by readiness, and most agents have no probe, so it takes a release
//! that crashes after three seconds to every node. Here the DaemonSet is `OnDelete` for the rollout,
//! and its old pods are deleted a batch at a time. All of it is read off the pods and nodes, so a new
//! leader carries on where the last one stopped.

mod batch;
mod census;
mod report;
mod window;

use holdfast_crds::Promotion;
use serde_json::json;

use super::{
    Blocker, Context, Fact, Write,
    health::Health,
    history::Mode,
    member::{State, WorkloadPod},
    placement,
    survey::WorkloadPods,
};
use crate::model::{
    labels,
    object::Manifest,
    observed::{Live, Strategy, Workload},
    revision::Revision,
};
use batch::Budget;
use census::Progress;

pub use batch::surges;

/// Whether one of its pods is unwell on a node that is up.
pub fn is_ailing(ctx: &Context, live: &Live) -> Fact<bool> {
    let Some(workload) = live.workload().filter(|workload| !workload.looks_healthy) else {
        return Ok(false);
    };
    let unwell = |member: &WorkloadPod| !member.is_down() && member.pod.up_since.is_none();
    let survey = WorkloadPods::take(ctx, live, workload)?;
    Ok(survey.is_some_and(|survey| survey.members(live).iter().any(unwell)))
}

/// Whether it must stay `OnDelete`. Until its controller has caught up, it stays as it is.
pub fn has_old_pods(ctx: &Context, goal: &Revision, live: &Live) -> Fact<bool> {
    let rolling = live.mark(labels::ROLLING).is_some();
    let Some(workload) = live
        .workload()
        .filter(|_| rolling || ctx.is_changing(goal, &live.key))
    else {
        return Ok(false);
    };
    Ok(
        match WorkloadPods::take(ctx, live, workload)?.filter(|survey| survey.hash.is_some()) {
            Some(survey) => {
                survey.members(live).iter().any(|member| !member.updated)
                    || !census::set_aside(&survey, live).is_empty()
            }
            None => rolling,
        },
    )
}

pub fn judge(
    ctx: &Context,
    manifest: &Manifest,
    live: &Live,
    workload: &Workload,
    survey: WorkloadPods,
) -> Fact<Health> {
    if survey.hash.is_none() {
        return Ok(Health::blocked(Blocker::waiting(
            &live.key,
            "its controller has not recorded the template yet",
        )));
    }
    // A node may have got its taint since the preflight.
    if let (Mode::Forward, Some(current), Some(goal)) = (ctx.mode(), ctx.current(), ctx.goal())
        && let Some(what) = placement::uncovered(ctx, &current, &goal, manifest)?
    {
        return Ok(Health::blocked(Blocker::Failed {
            key: live.key.clone(),
            what,
        }));
    }
    let (health, ends_soak) = step(ctx, manifest, live, workload, &survey);
    if !ends_soak {
        return Ok(health);
    }
    let survey = WorkloadPods::take_afresh(ctx, live, workload)?.unwrap_or(survey);
    Ok(step(ctx, manifest, live, workload, &survey).0)
}

/// Also says whether the step rests on a soak that the watch may not have seen out.
fn step(
    ctx: &Context,
    manifest: &Manifest,
    live: &Live,
    workload: &Workload,
    survey: &WorkloadPods,
) -> (Health, bool) {
    let key = &live.key;
    let members = survey.members(live);
    let budget = Budget::of(ctx, manifest, workload);
    let census = Progress::take(ctx, manifest, live, workload, survey, &members, &budget);

    let mut health = Health::of(&members);
    health
        .old_pods
        .extend(census.aside.iter().map(|member| member.live.clone()));
    health.progress = census.progress();
    health.wake_at(census.timer);
    health.wake_at(window::next_hung(ctx, &census));
    let trouble = census.trouble(ctx, key);
    health.done = trouble.is_none() && census.old.is_empty();
    if !health.done || !census.skipped.is_empty() {
        health.fleets.extend(census.report(ctx, key));
    }

    let ours_to_roll = Strategy::of(manifest.body()) != Strategy::OnDelete;
    let obstacle = census.obstacle(ctx, key);
    let failed = trouble.as_ref().is_some_and(Blocker::is_failure) && ctx.mode() == Mode::Forward;
    let rolls = ours_to_roll && obstacle.is_none() && !failed && ctx.mode() != Mode::Halted;
    let goal = ctx.goal_ref().map_or(0, |goal| goal.number);
    let unpromoted = ctx.mode() == Mode::Forward
        && ctx.spec.upgrade.nodes.promotion == Promotion::Manual
        && ctx.promoted() != Some(goal);

    let mut ends_soak = false;
    // Until the DaemonSet is OnDelete, its own controller is deleting pods too.
    if rolls && live.mark(labels::ROLLING).is_some() {
        let next = batch::next(ctx, &census, &budget, unpromoted);
        let goes_on = !next.batch.is_empty() || relieved(&census).next().is_some();
        ends_soak = goes_on && census.has_unwitnessed_soak(ctx);
        health
            .writes
            .extend(next.broken.iter().map(|old| Write::delete(old.live)));
        health.writes.extend(
            next.batch
                .iter()
                .map(|old| match (budget.surge, &survey.template) {
                    (true, Some(template)) => set_aside(old.live, live, template),
                    _ => Write::delete(old.live),
                }),
        );
        health
            .writes
            .extend(relieved(&census).map(|old| Write::delete(old.live)));
    }

    if !ours_to_roll && ctx.mode() != Mode::Halted {
        let wrecks = census.old.iter().filter(|old| old.is_wreck(ctx));
        health
            .writes
            .extend(wrecks.map(|old| Write::delete(old.live)));
    }

    health.done &= obstacle.is_none();
    let waiting = census
        .old
        .first()
        .map(|old| match (ours_to_roll, unpromoted) {
            (false, _) => Blocker::LeftToOwner {
                key: key.clone(),
                what: format!("{} is old", old.describe()),
            },
            (_, true) if census.canaries_are_healthy() => Blocker::AwaitingPromotion {
                key: key.clone(),
                revision: goal,
            },
            _ => Blocker::waiting(
                key,
                format!("{} of {} nodes are updated", census.new.len(), census.total),
            ),
        });
    // Nodes come and go while a promotion is awaited, and that must not start the time-out.
    let awaited = waiting.clone().filter(|w| w.awaits_person() && !failed);
    health.blockers.extend(match failed {
        true => trouble,
        false => obstacle.or(awaited).or(trouble).or(waiting),
    });
    (health, ends_soak)
}

/// For `maxSurge`. A DaemonSet makes a new pod for a node whose pod has another controller. The
/// template becomes that controller, so that the old pod still goes if the DaemonSet does.
fn set_aside(pod: &Live, agent: &Live, template: &Live) -> Write {
    let owners = [template.as_owner(true), agent.as_owner(false)];
    Write::merge(pod, json!({"metadata": {"ownerReferences": owners}}))
}

/// The pods that were set aside and are needed no longer.
fn relieved<'a>(census: &'a Progress) -> impl Iterator<Item = &'a WorkloadPod<'a>> {
    census.aside.iter().filter(|old| {
        let successor = census
            .new
            .iter()
            .find(|new| new.member.pod.node == old.pod.node);
        let relieved = match successor {
            Some(new) => new.state == State::Healthy,
            None => old.is_down() || census.in_flight() == 0 && census.old.is_empty(),
        };
        relieved && !old.live.deleting
    })
}
