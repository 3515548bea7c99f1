//! When a DaemonSet is written, and in which form. `fleet` then rolls its pods.

use super::{
    Fact, Pass, controllers, facts::all, fleet, form::Form, history::Mode, pass::Outcome, pods,
    removal, sync, wants,
};
use crate::{
    object::{Kind, Manifest, ObjectKey},
    observed::Strategy,
    revision::Revision,
};

/// Agents wait for the changed controllers, unless those may be waiting for the agents.
pub fn may_follow(pass: &mut Pass, goal: &Revision, agent: &ObjectKey) -> Fact<bool> {
    if pass.mode() != Mode::Forward {
        return Ok(true);
    }
    let changed = (goal.workloads())
        .filter(|w| w.key.class() != Kind::DaemonSet && pass.is_changing(goal, &w.key));
    let changed: Vec<_> = changed.collect();
    let verdicts = all(changed.into_iter().map(|w| pods::judge(pass, goal, w)))?;
    if verdicts.iter().all(|health| health.serving) {
        return Ok(true);
    }
    // A controller that has failed is about to take the whole revision back.
    let failed = verdicts
        .iter()
        .flat_map(|health| &health.blockers)
        .any(|b| b.is_failure());
    match pass.live(agent) {
        Some(live) if !failed => fleet::is_ailing(pass, &live),
        _ => Ok(false),
    }
}

pub fn sync(pass: &mut Pass, goal: &Revision, mut form: Form) -> Fact<Outcome> {
    let key = form.manifest.key.clone();
    if let Some(live) = pass.live(&key) {
        form.rolling = Strategy::of(form.manifest.body()) != Strategy::OnDelete
            && (!form.is_origin_of(&live) || fleet::has_old_pods(pass, goal, &live)?);
        return sync::sync(pass, form);
    }
    if pass.mode() == Mode::Steady {
        return sync::sync(pass, form);
    }
    match removal::prune(pass, goal, |_, key| key.class() == Kind::DaemonSet)? {
        Outcome::Settled => {}
        outcome => return Ok(outcome),
    }
    let selector = |agent: &Manifest| agent.body().pointer("/spec/selector").cloned();
    let is_replaced = |old: &Manifest| match old.key == key {
        true => selector(old) != selector(&form.manifest),
        false => old.key.class() == Kind::DaemonSet && !goal.objects.contains_key(&old.key),
    };
    if let Some(blocker) = controllers::predecessor(pass, goal, &form.manifest, is_replaced)? {
        return Ok(pass.block(blocker));
    }
    // One that was deleted in mid-rollout comes back as it was, or the release would reach every
    // node at once. One that we deleted, to change its selector, cannot.
    let before = wants::meanwhile(pass, &key).filter(|before| !is_replaced(&before.manifest));
    sync::sync(pass, before.unwrap_or(form))
}
