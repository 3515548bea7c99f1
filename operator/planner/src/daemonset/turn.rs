//! When a DaemonSet is written, and with which update strategy.

use std::sync::Arc;

use serde_json::json;

use super::{added, handover, progress, template};
use crate::{
    Blocker, Fact, Write, all,
    context::{Context, Outcome, Step},
    health::{Read, WorkloadPod, WorkloadPods, pods},
    kinds::{self, Turn},
    model::{
        desired::Desired,
        labels,
        object::{Kind, Manifest, ObjectKey},
        observed::{Live, Strategy},
        revision::Revision,
    },
    removal::{predecessor, prune},
};

/// A DaemonSet waits for the other workloads that change, unless those may be waiting for its pods.
pub fn may_follow(ctx: &Context, goal: &Revision, daemon_set: &ObjectKey) -> Fact<bool> {
    if !ctx.allows().verifies {
        return Ok(true);
    }
    let changed = (goal.workloads())
        .filter(|w| w.key.class() != Kind::DaemonSet && ctx.is_changing(goal, &w.key));

    let healths = all(changed.map(|w| kinds::judge(ctx, goal, w, Read::Watched)))?;
    if healths.iter().all(|health| health.serving) {
        return Ok(true);
    }
    // A workload that has failed is about to take the whole revision back.
    let failed = healths
        .iter()
        .flat_map(|health| &health.blockers)
        .any(|b| b.is_failure());
    match ctx.live(daemon_set) {
        Some(live) if !failed => has_unready_pod(ctx, &live),
        _ => Ok(false),
    }
}

/// Whether one of its pods is unhealthy on a node that is up.
fn has_unready_pod(ctx: &Context, live: &Live) -> Fact<bool> {
    let Some(workload) = live.workload().filter(|workload| !workload.looks_healthy) else {
        return Ok(false);
    };
    let unhealthy = |pod: &WorkloadPod| !pod.is_down() && pod.summary.up_since.is_none();
    let seen = WorkloadPods::read(ctx, live, workload, Read::Watched)?;
    Ok(seen.is_some_and(|seen| seen.made_by(live).iter().any(unhealthy)))
}

pub fn turn(ctx: &Context, goal: &Revision, mut desired: Desired) -> Fact<Turn> {
    let key = desired.manifest.key.clone();
    let handing_over = handover::prepare(ctx, goal, &desired.manifest)?;
    if handing_over.outcome != Outcome::Settled {
        return Ok(Turn::Instead(handing_over));
    }
    if let Some(turn) = added::turn(ctx, goal, &desired)? {
        return Ok(turn);
    }
    if let Some(live) = ctx.live(&key) {
        // It has just been put back as it was, and its pods must be made from that template first.
        let is_new = live
            .workload()
            .is_some_and(|it| it.generation == 1 && !it.observed);
        if is_new && ctx.allows().verifies && !desired.is_origin_of(&live) {
            let waiting = Blocker::waiting(&key, "its controller has not seen it yet");
            return Ok(Turn::Instead(Step::blocked(waiting)));
        }
        if let Some(on_trial) = template::on_trial(ctx, &desired, Some(&live)) {
            return Ok(Turn::Apply(on_trial));
        }
        desired.rolling = Strategy::of(desired.manifest.body()) != Strategy::OnDelete
            && (!desired.is_origin_of(&live)
                || template::is_confined(&live)
                || has_old_pods(ctx, goal, &live)?);
        return Ok(Turn::Apply(desired));
    }
    if ctx.allows().prunes {
        return Ok(Turn::Apply(desired));
    }
    let daemon_sets = goal.daemon_sets();
    let handed_over = Vec::from_iter(
        daemon_sets
            .flat_map(|it| handover::predecessors(ctx, goal, it))
            .map(|it| it.key),
    );
    let dropped = prune::early(ctx, goal, |key| {
        key.class() == Kind::DaemonSet && !handed_over.contains(key)
    })?;
    if dropped.outcome != Outcome::Settled {
        return Ok(Turn::Instead(dropped));
    }
    let selector = |it: &Manifest| it.body().pointer("/spec/selector").cloned();
    let is_replaced = |old: &Manifest| match old.key == key {
        true => selector(old) != selector(&desired.manifest),
        false => old.key.class() == Kind::DaemonSet && !goal.objects.contains_key(&old.key),
    };
    let own = handover::predecessors(ctx, goal, &desired.manifest);
    let precedes = |old: &Manifest| {
        is_replaced(old)
            && (!handed_over.contains(&old.key) || own.iter().any(|it| it.key == old.key))
    };
    // An old pod on a node that is down is in no other node's way. One that has been orphaned is not the old one's.
    if let Some(blocker) = predecessor::running(ctx, goal, &desired.manifest, true, precedes)? {
        return Ok(Turn::Instead(Step::blocked(blocker)));
    }
    if !own.is_empty() {
        desired.rolling = Strategy::of(desired.manifest.body()) != Strategy::OnDelete;
        return Ok(Turn::Apply(
            template::on_trial(ctx, &desired, None).unwrap_or(desired),
        ));
    }
    // One that was deleted in mid-rollout comes back as it was, or the release would reach every
    // node at once.
    Ok(Turn::Apply(ctx.as_before(&key).unwrap_or(desired)))
}

/// Whether it must stay `OnDelete`. Until its controller has caught up, it stays as it is.
fn has_old_pods(ctx: &Context, goal: &Revision, live: &Live) -> Fact<bool> {
    let rolling = live.mark(labels::ROLLING).is_some();
    let Some(workload) = live
        .workload()
        .filter(|_| rolling || ctx.is_changing(goal, &live.key))
    else {
        return Ok(false);
    };
    Ok(
        match WorkloadPods::read(ctx, live, workload, Read::Watched)?
            .filter(|seen| seen.hash.is_some())
        {
            Some(seen) => {
                seen.made_by(live).iter().any(|pod| !pod.updated)
                    || !progress::set_aside(&seen, live).is_empty()
                    || rolling
                        && ctx.status.rollout.is_some()
                        && seen.pods.values().any(|it| handover::is_orphan(it))
            }
            None => rolling,
        },
    )
}

/// The DaemonSets that are `OnDelete` only because Holdfast is rolling them.
pub fn rolling<'a>(ctx: &'a Context) -> impl Iterator<Item = &'a Arc<Live>> {
    ctx.ours()
        .filter(|live| live.mark(labels::ROLLING).is_some())
}

/// For a rollout that stops where it is: puts the proven template back where a new one stands unproven.
pub fn put_back_proven(ctx: &Context) -> Step {
    let writes = rolling(ctx)
        .filter(|it| it.mark(labels::CANARY).is_none() && !it.deleting)
        .filter_map(|live| {
            let proven = template::meanwhile(ctx, &ctx.as_last_written(&live.key)?, live)?;
            Some(Write::put(proven, Some(live)))
        });
    ctx.attempt_all(writes)
}

/// Gives each of those its own strategy back, and before that the pods that were set aside.
pub fn restore_strategies(ctx: &Context) -> Fact<Step> {
    Step::all(rolling(ctx).map(|daemon_set| {
        let selector = daemon_set
            .workload()
            .map_or("", |workload| &workload.selector);
        let pods = ctx
            .facts
            .watch(&pods::selected_by(&daemon_set.key, selector))?;
        let is_aside = |live: &&Arc<Live>| {
            !live.deleting
                && live
                    .pod()
                    .is_some_and(|pod| pod.set_aside_from.as_ref() == Some(&daemon_set.uid))
        };
        let owners = json!({"metadata": {"ownerReferences": [daemon_set.as_owner(true)]}});
        let mut writes = Vec::from_iter(
            pods.values()
                .filter(is_aside)
                .map(|pod| Write::merge(pod, owners.clone())),
        );
        if writes.is_empty() {
            let labels =
                json!({labels::ROLLING: null, labels::CANARY: null, labels::APPLIED: null});
            let spec = json!({"updateStrategy": {"type": "RollingUpdate"}});
            writes.push(Write::merge(
                daemon_set,
                json!({"metadata": {"labels": labels}, "spec": spec}),
            ));
        }
        Ok(ctx.attempt_all(writes))
    }))
}
