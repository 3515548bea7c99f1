//! Deployments and StatefulSets, which Kubernetes rolls by itself.

use holdfast_crds::Needed;

use super::{
    Age, Blocker, Context, Fact, Write, before,
    context::Outcome,
    desired::Desired,
    health::Health,
    history::Mode,
    member::{State, WorkloadPod},
    pods, removal,
    survey::WorkloadPods,
    sync,
};
use crate::model::{
    object::{Kind, Manifest, ObjectKey, json::Json, references},
    observed::{Live, Strategy, WHEN_SCALED, Workload, selector_of},
    revision::Revision,
};

/// A controller is not created while one that it takes the place of still runs.
pub fn sync(ctx: &mut Context, goal: &Revision, desired: Desired) -> Fact<Outcome> {
    let desired = retaining_claims(ctx, desired);
    let manifest = &desired.manifest;
    let (key, kind) = (&manifest.key, manifest.key.class());
    if ctx.live(key).is_some() || ctx.mode() == Mode::Steady || !ctx.is_changing(goal, key) {
        return sync::sync(ctx, desired);
    }
    let alone = kind == Kind::StatefulSet || Strategy::of(manifest.body()) == Strategy::Recreate;
    let precedes = |old: &Manifest| match old.key == *key {
        true => alone && selector_of(kind, old.body()) != selector_of(kind, manifest.body()),
        false => {
            old.key.class().has_replicas()
                && !goal.objects.contains_key(&old.key)
                && !answers_a_hook(ctx, goal, &old.key)
        }
    };
    match predecessor(ctx, goal, manifest, precedes)? {
        Some(blocker) => Ok(ctx.block(blocker)),
        None => sync::sync(ctx, desired),
    }
}

/// A StatefulSet that Holdfast scales down keeps the claims of the pods that go (P6). Its own policy
/// comes back once they have gone, and is then no longer applied to those claims.
fn retaining_claims(ctx: &Context, desired: Desired) -> Desired {
    let body = desired.manifest.body();
    let Some(live) = ctx
        .live(&desired.manifest.key)
        .filter(|_| body.text(WHEN_SCALED) == "Delete")
    else {
        return desired;
    };
    let Some(set) = live.workload() else {
        return desired;
    };
    let replicas = match body.at("/spec/replicas").as_u64() {
        _ if desired.ignored.contains("/spec/replicas") => set.desired,
        Some(replicas) => replicas as usize,
        None if desired.is_origin_of(&live) => set.desired,
        None => 1,
    };
    let is_shrinking = !set.scales_claims && (!set.observed || set.total > set.desired);
    match replicas < set.desired || is_shrinking {
        true => desired.edited(|body| body.set(WHEN_SCALED, "Retain")),
        false => desired,
    }
}

/// A pod of an old workload that must stop before this workload is created. One on a dead node cannot
/// be in the way of a DaemonSet, and a rollback does not wait for it.
pub fn predecessor(
    ctx: &Context,
    goal: &Revision,
    workload: &Manifest,
    precedes: impl Fn(&Manifest) -> bool,
) -> Fact<Option<Blocker>> {
    let key = &workload.key;
    // One that is being adopted has no label yet, and its pods are its own.
    let existing = || ctx.facts.object(&workload.kind_ref(), key, Age::Fresh);
    let passes_dead = ctx.mode() == Mode::Back || key.class() == Kind::DaemonSet;
    let mut staying = Vec::new();
    for live in
        ctx.prune_candidates(|key| !key.class().is_workload() || goal.objects.contains_key(key))
    {
        if removal::leaves_running(ctx, goal, &live.key)? {
            staying.push(live.key.clone());
        }
    }
    for pod in pods::of_old_workloads(ctx, |old| precedes(old) && !staying.contains(&old.key))? {
        let down = pods::is_on_dead_node(ctx, &pod)?;
        if !(down && passes_dead) && existing()?.is_none() {
            let what = waits_for(&pods::describe(&pod), down);
            return Ok(Some(Blocker::waiting(key, what)));
        }
    }
    Ok(None)
}

fn waits_for(pod: &str, node_is_down: bool) -> String {
    match node_is_down {
        true => {
            format!("old {pod} cannot stop, as the node is down; bring the node back or delete it")
        }
        false => format!("old {pod} has not stopped yet"),
    }
}

pub fn judge(ctx: &Context, live: &Live, workload: &Workload, survey: &WorkloadPods) -> Health {
    let key = &live.key;
    let members = survey.members(live);
    let mut health = Health::of(&members);
    let (new, old): (Vec<&WorkloadPod>, Vec<_>) = members.iter().partition(|member| member.updated);

    // With no readiness probe, only time tells a healthy controller from one that is about to crash.
    let soaks =
        |member: &WorkloadPod| ctx.mode() == Mode::Forward && ctx.is_on_trial(member.live.created);
    let states: Vec<_> = (new.into_iter().filter(|member| !member.live.deleting))
        .map(|member| (member, member.state(ctx, workload, soaks(member))))
        .collect();
    let count = |test: fn(&State) -> bool| states.iter().filter(|(_, state)| test(state)).count();
    let healthy = count(|state| *state == State::Healthy);
    let serving = (states.iter())
        .filter(|(member, _)| member.state(ctx, workload, false) == State::Healthy)
        .count();
    health.progress = serving + healthy;
    health.wake_at(states.iter().filter_map(|(_, state)| state.timer()).min());
    health.wake_at(
        states
            .iter()
            .filter_map(|(m, _)| m.state(ctx, workload, false).timer())
            .min(),
    );

    let lingering = old.iter().find(|member| !member.is_down());
    let excused = before::excused(ctx, key).len();
    health.serving = serving + excused >= workload.desired && lingering.is_none();
    health.done = healthy + excused >= workload.desired && lingering.is_none();
    if health.done {
        return health;
    }

    let with = |wanted: fn(&State) -> bool| {
        let (member, state) = states.iter().find(|(_, state)| wanted(state))?;
        Some(member.blocker(ctx, key, *state))
    };
    let stranded = old
        .iter()
        .find(|member| member.is_down() && serving < workload.desired);
    let blocker = with(|state| *state == State::Crashing)
        .or_else(|| {
            Some(Blocker::waiting(
                key,
                waits_for(&stranded?.describe(), true),
            ))
        })
        .or_else(|| with(|state| *state == State::Starting))
        .or_else(|| Some(Blocker::waiting(key, workload.complaint.clone()?)))
        .or_else(|| {
            let pod = lingering?;
            Some(match workload.manual && !pod.live.deleting {
                true => Blocker::LeftToOwner {
                    key: key.clone(),
                    what: format!("{} is old", pod.describe()),
                },
                false => Blocker::waiting(key, waits_for(&pod.describe(), false)),
            })
        })
        .or_else(|| with(|state| state.timer().is_some()))
        .unwrap_or_else(|| {
            Blocker::waiting(key, format!("{healthy} of {} pods run", workload.desired))
        });
    health.serving |= blocker.awaits_person();
    health.blockers.push(blocker);

    if ctx.mode() == Mode::Halted {
        return health;
    }
    if key.class() == Kind::StatefulSet {
        let is_ours_to_replace = |old: &&&WorkloadPod| !workload.manual || old.is_wreck(ctx);
        let stuck = old.iter().filter(|member| is_stuck(ctx, workload, member));
        (health.writes).extend(
            stuck
                .filter(is_ours_to_replace)
                .map(|it| Write::delete(it.live)),
        );
    }
    let stale = next_with_stale_config(&members, workload.desired.saturating_sub(excused));
    health
        .writes
        .extend(stale.map(|member| Write::delete(member.live)));
    health
}

/// Their controller sees nothing wrong with these pods. One that serves goes while all others do.
fn next_with_stale_config<'a>(
    members: &'a [WorkloadPod<'a>],
    desired: usize,
) -> Option<&'a WorkloadPod<'a>> {
    let is_up = |member: &&WorkloadPod| !member.live.deleting && member.pod.up_since.is_some();
    let stale = members
        .iter()
        .filter(|it| it.stale_config && !it.live.deleting && !it.is_down());
    let next = stale.min_by_key(is_up)?;
    (!is_up(&next) || members.iter().filter(is_up).count() >= desired).then_some(next)
}

/// A StatefulSet waits for a pod to be ready before it replaces it, even if the replacement is the fix.
fn is_stuck(ctx: &Context, workload: &Workload, old: &WorkloadPod) -> bool {
    let from_bad_revision = ctx.mode() != Mode::Forward
        || old.pod.template != workload.current_revision
        || old.pod.crash_looping;
    from_bad_revision
        && ctx.status.rollout.is_some()
        && old.pod.up_since.is_none()
        && old.pod.template != workload.update_revision
        && !old.live.deleting
        && !old.is_down()
        && (ctx.mode() == Mode::Back || !ctx.is_fresh(old.live.created))
}

/// A dropped controller must not run beside the one that takes its place, nor leave a webhook that
/// nothing answers.
pub fn stop_dropped(ctx: &mut Context, goal: &Revision) -> Fact<Outcome> {
    match removal::prune(ctx, goal, |_, key| key.class().is_admission())? {
        Outcome::Settled => removal::prune(ctx, goal, |ctx, key| {
            key.class().has_replicas() && !answers_a_hook(ctx, goal, key)
        }),
        outcome => Ok(outcome),
    }
}

/// Whether a dropped controller serves a webhook that stays. It then runs on until Contract, as the
/// webhook may have to admit its successor's pods.
fn answers_a_hook(ctx: &Context, goal: &Revision, controller: &ObjectKey) -> bool {
    let services = references::webhook_services(goal.manifests());
    ctx.olds(Needed::Whole)
        .iter()
        .filter_map(|old| old.objects.get(controller))
        .any(|old| {
            services
                .iter()
                .any(|service| references::serves(old, service))
        })
}
