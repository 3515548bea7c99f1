//! For `upgrade.probation` after an upgrade, a release whose pods fail is still rolled back (P3).

use std::collections::BTreeSet;

use holdfast_crds::{HookEvent, OnFailure, Probation};
use jiff::{SignedDuration, Timestamp};

use super::way_back;
use crate::{
    Blocker, Fact, Reason,
    context::{Context, Step},
    health::{PodState, Read, WorkloadPod, WorkloadPods, start_limit},
    kinds::crd,
    model::{
        object::{Kind, Manifest},
        observed::{NodeState, Pull, Workload},
        revision::Revision,
        time::{duration, later},
    },
};

/// One node can be sick for reasons of its own.
const NODES: usize = 2;

/// The record for an upgrade that ends now.
pub fn begin(ctx: &Context, goal: &Revision) -> Option<Probation> {
    let (current, mut probation) = (ctx.current()?, Probation::default());
    (probation.since, probation.previous) =
        (Some(ctx.stamp()), ctx.status.current.as_ref()?.number);
    let changed = goal
        .workloads()
        .filter(|it| it.key.class() != Kind::Job && ctx.is_changing(goal, &it.key));
    probation.workloads = changed.map(|it| it.key.to_string()).collect();
    let unhealthy = ctx
        .status
        .ledger
        .workloads
        .values()
        .flat_map(|it| &it.unhealthy)
        .filter(|it| !it.is_empty());
    probation.unhealthy = BTreeSet::from_iter(unhealthy.cloned())
        .into_iter()
        .collect();
    probation.migration = migration(&current, goal);
    Some(probation)
}

/// Why an add-on may not run its earlier release any more.
fn migration(before: &Revision, after: &Revision) -> Option<String> {
    let mut hooks = [HookEvent::PreUpgrade, HookEvent::PostUpgrade]
        .into_iter()
        .flat_map(|it| after.hooks_for(it));
    let hook = hooks
        .find(|it| it.pod_spec().is_some())
        .map(|it| format!("the upgrade hook {} has run", it.key));
    let stores_otherwise = |crd: &&Manifest| {
        crd.key.class() == Kind::CustomResourceDefinition
            && before.objects.get(&crd.key).is_some_and(|old| {
                old != *crd && crd::storage_version(old) != crd::storage_version(crd)
            })
    };
    hook.or_else(|| {
        Some(format!(
            "the storage version of {} has changed",
            after.manifests().find(stores_otherwise)?.key
        ))
    })
}

/// Nothing is written when it ends, as its end can be told from the time.
pub fn judge(ctx: &Context) -> Fact<Step> {
    let is_at_rest = ctx.status.rollout.is_none();
    let (Some(probation), Some(current), true) = (&ctx.status.probation, ctx.current(), is_at_rest)
    else {
        return Ok(Step::none());
    };
    let since = probation.since.as_ref().map_or(Timestamp::MIN, |it| it.0);
    if later(since, duration(ctx.spec.upgrade.probation)) <= ctx.now {
        return Ok(Step::none());
    }
    let changed = current
        .workloads()
        .filter(|it| probation.workloads.contains(&it.key.to_string()));
    let mut step = Step::all(changed.map(|it| of_workload(ctx, probation, &current, it)))?;
    let Some(cause) = step.blockers.pop() else {
        return Ok(step);
    };
    let halts = (ctx.spec.upgrade.on_failure == OnFailure::Halt)
        .then(|| "upgrade.onFailure is Halt".into());
    let why_not = match halts.or(probation.migration.clone()) {
        Some(why) => why,
        None => match way_back::to(ctx, probation.previous, format!("in probation, {cause}"))? {
            Ok(back) => return Ok(back),
            Err(why) => why,
        },
    };
    let note = format!(
        "it has failed in probation, and is not rolled back, as {why_not}; `holdfast rollback {}` asks for that",
        ctx.name
    );
    Ok(Step::blocked(cause).and(Step::note(note)))
}

fn of_workload(
    ctx: &Context,
    probation: &Probation,
    current: &Revision,
    manifest: &Manifest,
) -> Fact<Step> {
    let live = ctx.live_at(current, manifest);
    // Pods that someone's edit has made are not the release's.
    let live = live.filter(|live| ctx.has_no_drift(&ctx.desired(current, manifest), live));
    let Some((live, workload)) = live
        .as_ref()
        .and_then(|live| Some((live, live.workload()?)))
    else {
        return Ok(Step::none());
    };
    if workload.looks_healthy && !ctx.was(Reason::Degraded) {
        return Ok(Step::none());
    }
    let Some(seen) = WorkloadPods::read(ctx, live, workload, Read::Watched)? else {
        return Ok(Step::none());
    };
    let own = seen.made_by(live);
    let counts = |it: &&WorkloadPod| {
        it.updated
            && !it.live.deleting
            && !it.is_going()
            && !probation.unhealthy.contains(&it.summary.node)
    };
    let limit = start_limit::of(ctx, manifest);
    let times = Vec::from_iter(
        own.iter()
            .filter(counts)
            .filter_map(|pod| Some((pod, fails_at(ctx, pod, workload, limit)?))),
    );
    let failed = Vec::from_iter(
        times
            .iter()
            .filter(|(_, at)| *at <= ctx.now)
            .map(|(pod, _)| pod),
    );
    let nodes = BTreeSet::from_iter(failed.iter().map(|it| &it.summary.node));
    Ok(match failed.first() {
        Some(pod) if nodes.len() >= NODES || failed.len() >= workload.desired => {
            let cause = pod.summary.trouble.as_deref().unwrap_or("it is not ready");
            let what = format!(
                "{} of {} pods have failed; {}: {cause}",
                failed.len(),
                workload.desired,
                pod.describe()
            );
            Step::blocked(Blocker::failed(&live.key, what))
        }
        _ => times
            .iter()
            .filter(|(_, at)| *at > ctx.now)
            .map(|(_, at)| Step::wake_at(*at))
            .collect(),
    })
}

/// When a pod counts as failed, if it stays as it is. One that lacks a node, a network or its image has not run.
fn fails_at(
    ctx: &Context,
    pod: &WorkloadPod,
    workload: &Workload,
    limit: SignedDuration,
) -> Option<Timestamp> {
    let summary = pod.summary;
    if pod.state(ctx, workload, false) == PodState::Crashing {
        return Some(ctx.now);
    }
    let has_run = summary.relapsed
        || summary.started.is_some() && !summary.creating && summary.pull == Pull::Pulled;
    let node = pod.node.filter(|it| {
        has_run && summary.up_since.is_none() && (it.state == NodeState::Up || summary.relapsed)
    })?;
    let since = summary
        .turned
        .into_iter()
        .chain(summary.advanced.filter(|_| summary.restarts == 0))
        .chain([node.since]);
    Some(later(since.fold(pod.live.created, Timestamp::max), limit))
}
