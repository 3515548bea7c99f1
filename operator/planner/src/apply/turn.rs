//! One object's turn in its stage: whether it may change yet, and what its kind's rule says.

use super::{Staged, desired_state, sync};
use crate::{
    Blocker, Fact,
    context::{Context, Outcome, Step},
    daemonset,
    kinds::{Turn, config, job, service, stateful_set, webhook::downtime},
    model::{
        labels,
        object::{Kind, ObjectKey},
        revision::Revision,
    },
    removal::{self, Removal, predecessor},
};

/// `open` is whether the earlier stages let the goal into this one.
pub fn take(ctx: &Context, goal: &Revision, staged: &Staged, open: bool) -> Fact<Step> {
    let (mut desired, key) = (staged.desired.clone(), &staged.desired.manifest.key);
    if key.class().is_config() {
        desired = config::with_others_values(ctx, desired)?;
    }
    if staged.leftover {
        let step = sync::object(ctx, desired)?.best_effort();
        return Ok(match step.outcome {
            Outcome::Writing => step,
            _ => step.counting_as(Outcome::Settled),
        });
    }
    if let Some(wait) = wait(ctx, goal, staged, open)? {
        if key.class() == Kind::DaemonSet
            && daemonset::handover::has_handed_over(ctx, goal, &desired.manifest)
        {
            return Ok(wait.and(Step::deferred()));
        }
        return Ok(wait.and(keep_meanwhile(ctx, key)?));
    }
    let turn = match key.class() {
        Kind::Job => job::turn(ctx, desired),
        Kind::DaemonSet => daemonset::turn(ctx, goal, desired)?,
        kind if kind.has_replicas() => {
            match predecessor::of_replicas(ctx, goal, &desired.manifest)? {
                Some(blocker) => Turn::Instead(Step::blocked(blocker)),
                None => Turn::Apply(stateful_set::retaining_claims(ctx, desired)?),
            }
        }
        _ => Turn::Apply(desired),
    };
    match turn {
        Turn::Apply(desired) => sync::object(ctx, desired),
        Turn::Replace(live) => removal::remove(ctx, &live, Removal::Replace),
        Turn::Instead(step) => Ok(step),
    }
}

pub fn is_at_goal(ctx: &Context, staged: &Staged) -> bool {
    ctx.live(&staged.desired.manifest.key)
        .is_some_and(|live| staged.desired.is_origin_of(&live))
}

/// `None` if the object may be brought to the goal now.
fn wait(ctx: &Context, goal: &Revision, staged: &Staged, open: bool) -> Fact<Option<Step>> {
    let manifest = &staged.desired.manifest;
    Ok(match manifest.key.class() {
        _ if is_at_goal(ctx, staged) => None,
        Kind::DaemonSet if daemonset::handover::is_under_way(ctx, goal, manifest) => None,
        _ if !open => Some(Step::none()),
        Kind::ClusterRole => desired_state::awaits_role_bridges(ctx, manifest).map(|due| {
            Step::blocked(Blocker::waiting(
                &manifest.key,
                "the copy of its old rights is not in force yet",
            ))
            .and(Step::wake_at(due))
        }),
        Kind::DaemonSet => (!daemonset::may_follow(ctx, goal, &manifest.key)?).then(Step::none),
        Kind::Service => service::awaits_its_pods(ctx, goal, manifest)?.then(Step::none),
        _ => downtime::await_pods(ctx, goal, manifest)?,
    })
}

/// An object that waits for its turn is still repaired, to the revision that it is at.
fn keep_meanwhile(ctx: &Context, key: &ObjectKey) -> Fact<Step> {
    let Some(desired) = desired_state::meanwhile(ctx, key).filter(|_| key.class() != Kind::Job)
    else {
        return Ok(Step::deferred());
    };
    let mut desired = stateful_set::retaining_claims(ctx, desired)?;
    if let Some(live) = ctx.live(key) {
        desired.rolling = live.mark(labels::ROLLING).is_some();
        let proven = daemonset::template::meanwhile(ctx, &desired, &live);
        if ctx.has_no_drift(&desired, &live)
            && (proven.is_none() || live.mark(labels::CANARY).is_some())
        {
            return Ok(Step::deferred());
        }
        desired = daemonset::added::as_confined(ctx, proven.unwrap_or(desired), &live);
    }
    Ok(sync::object(ctx, desired)?.and(Step::deferred()))
}
