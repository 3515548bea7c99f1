//! Workloads are judged by their pods (P8).

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::Needed;

use super::{
    Blocker, Context, Fact, ListWatch, conditions, controllers, facts::all, fleet, health::Health,
    jobs, survey::WorkloadPods,
};
use crate::model::{
    labels,
    object::{Kind, Manifest, ObjectKey},
    observed::{Live, NodeState, Pod, Workload, selector_of},
    revision::Revision,
};

/// An object by kind and name, and a pod with its node.
pub fn describe(live: &Live) -> String {
    match live.pod().map(|pod| pod.node.as_str()) {
        None => live.key.to_string(),
        Some("") => format!("pod {}", live.key.path()),
        Some(node) => format!("pod {} on node {node}", live.key.path()),
    }
}

pub fn feed(workload: &ObjectKey, selector: &str) -> ListWatch {
    ListWatch::within(Kind::Pod, &workload.namespace, selector)
}

/// Whether a workload's own counters can be believed, so that its pods need not be read.
fn is_beyond_doubt(ctx: &Context, goal: &Revision, live: &Live) -> bool {
    live.workload()
        .is_some_and(|workload| workload.looks_healthy)
        && ctx.status.current.is_some()
        && live.mark(labels::ROLLING).is_none()
        && !ctx.is_changing(goal, &live.key)
        && !conditions::was_degraded(&ctx.world.stored.status)
}

pub fn judge(ctx: &Context, goal: &Revision, manifest: &Manifest) -> Fact<Health> {
    judge_by(WorkloadPods::take, ctx, goal, manifest)
}

pub fn judge_afresh(ctx: &Context, goal: &Revision, manifest: &Manifest) -> Fact<Health> {
    judge_by(WorkloadPods::take_afresh, ctx, goal, manifest)
}

fn judge_by(
    survey: fn(&Context, &Live, &Workload) -> Fact<Option<WorkloadPods>>,
    ctx: &Context,
    goal: &Revision,
    manifest: &Manifest,
) -> Fact<Health> {
    let desired = ctx.desired(goal, manifest);
    let live = ctx
        .live(&manifest.key)
        .filter(|live| desired.is_origin_of(live));
    if manifest.key.class() == Kind::Job {
        return jobs::judge(ctx, &desired, live.as_deref());
    }
    let Some((live, workload)) = live
        .as_ref()
        .and_then(|live| Some((live, live.workload()?)))
    else {
        return Ok(Health::default());
    };
    if is_beyond_doubt(ctx, goal, live) {
        return Ok(Health::settled());
    }
    let Some(survey) = survey(ctx, live, workload)? else {
        return Ok(Health::blocked(Blocker::waiting(
            &live.key,
            "its controller has not seen the change yet",
        )));
    };
    match manifest.key.class() {
        Kind::DaemonSet => fleet::judge(ctx, manifest, live, workload, survey),
        _ => Ok(controllers::judge(ctx, live, workload, &survey)),
    }
}

/// The running pods of workloads as older revisions had them, among those that `which` picks.
pub fn of_old_workloads(ctx: &Context, which: impl Fn(&Manifest) -> bool) -> Fact<Vec<Arc<Live>>> {
    let olds = ctx.olds(Needed::Whole);
    let workloads = olds
        .iter()
        .flat_map(|old| old.workloads())
        .filter(|old| which(old));
    let selected: BTreeSet<_> = workloads
        .map(|old| (&old.key, selector_of(old.key.class(), old.body())))
        .collect();
    let pods = all(selected.iter().map(|(key, selector)| {
        let pods = ctx.facts.watch(&feed(key, selector))?;
        let runs = |pod: &Pod| !pod.finished && pod.is_of(key);
        Ok(pods
            .values()
            .filter(|live| live.pod().is_some_and(runs))
            .cloned()
            .collect::<Vec<_>>())
    }))?;
    Ok(pods.concat())
}

pub fn is_on_dead_node(ctx: &Context, live: &Live) -> Fact<bool> {
    let name = live.pod().map_or("", |pod| &pod.node);
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let node = nodes
        .get(&Kind::Node.key("", name))
        .and_then(|node| node.node());
    Ok(node.is_some_and(|node| node.state == NodeState::Down))
}
