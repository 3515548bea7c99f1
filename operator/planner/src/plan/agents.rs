//! When a DaemonSet is written, and in which form. `fleet` then rolls its pods.

use super::{
    Context, Fact, context::Outcome, controllers, desired::Desired, facts::all, fleet,
    history::Mode, pods, removal, sync, wants,
};
use crate::model::{
    object::{Kind, Manifest, ObjectKey},
    observed::Strategy,
    revision::Revision,
};

/// Agents wait for the changed controllers, unless those may be waiting for the agents.
pub fn may_follow(ctx: &mut Context, goal: &Revision, agent: &ObjectKey) -> Fact<bool> {
    if ctx.mode() != Mode::Forward {
        return Ok(true);
    }
    let changed = (goal.workloads())
        .filter(|w| w.key.class() != Kind::DaemonSet && ctx.is_changing(goal, &w.key));
    let changed: Vec<_> = changed.collect();
    let verdicts = all(changed.into_iter().map(|w| pods::judge(ctx, goal, w)))?;
    if verdicts.iter().all(|health| health.serving) {
        return Ok(true);
    }
    // A controller that has failed is about to take the whole revision back.
    let failed = verdicts
        .iter()
        .flat_map(|health| &health.blockers)
        .any(|b| b.is_failure());
    match ctx.live(agent) {
        Some(live) if !failed => fleet::is_ailing(ctx, &live),
        _ => Ok(false),
    }
}

pub fn sync(ctx: &mut Context, goal: &Revision, mut desired: Desired) -> Fact<Outcome> {
    let key = desired.manifest.key.clone();
    if let Some(live) = ctx.live(&key) {
        desired.rolling = Strategy::of(desired.manifest.body()) != Strategy::OnDelete
            && (!desired.is_origin_of(&live) || fleet::has_old_pods(ctx, goal, &live)?);
        return sync::sync(ctx, desired);
    }
    if ctx.mode() == Mode::Steady {
        return sync::sync(ctx, desired);
    }
    match removal::prune(ctx, goal, |_, key| key.class() == Kind::DaemonSet)? {
        Outcome::Settled => {}
        outcome => return Ok(outcome),
    }
    let selector = |agent: &Manifest| agent.body().pointer("/spec/selector").cloned();
    let is_replaced = |old: &Manifest| match old.key == key {
        true => selector(old) != selector(&desired.manifest),
        false => old.key.class() == Kind::DaemonSet && !goal.objects.contains_key(&old.key),
    };
    if let Some(blocker) = controllers::predecessor(ctx, goal, &desired.manifest, is_replaced)? {
        return Ok(ctx.block(blocker));
    }
    // One that was deleted in mid-rollout comes back as it was, or the release would reach every
    // node at once. One that we deleted, to change its selector, cannot.
    let before = wants::meanwhile(ctx, &key).filter(|before| !is_replaced(&before.manifest));
    sync::sync(ctx, before.unwrap_or(desired))
}
