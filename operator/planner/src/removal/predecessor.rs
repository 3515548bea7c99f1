//! A workload is not created while one that it takes the place of still runs.

use holdfast_crds::Needed;

use super::{Removal, guard, prune, volumes};
use crate::{
    Age, Blocker, Fact,
    context::{Context, Outcome, Step},
    health::pods,
    model::{
        object::{Kind, Manifest, ObjectKey, references},
        observed::{Strategy, selector_of},
        revision::Revision,
    },
};

/// Stops the dropped Deployments and StatefulSets, so that none runs beside its successor. Dropped
/// webhooks go first, as nothing would answer them.
pub fn stop_dropped(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let webhooks = prune::early(ctx, goal, |key| key.class().is_admission())?;
    if webhooks.outcome != Outcome::Settled {
        return Ok(webhooks);
    }
    prune::early(ctx, goal, |key| {
        key.class().has_replicas() && !serves_a_webhook(ctx, goal, key)
    })
}

/// What a Deployment or a StatefulSet waits for before it is created.
pub fn of_replicas(ctx: &Context, goal: &Revision, manifest: &Manifest) -> Fact<Option<Blocker>> {
    let (key, kind) = (&manifest.key, manifest.key.class());
    if ctx.live(key).is_some() || ctx.allows().prunes || !ctx.is_changing(goal, key) {
        return Ok(None);
    }
    let alone = kind == Kind::StatefulSet || Strategy::of(manifest.body()) == Strategy::Recreate;
    let precedes = |old: &Manifest| match old.key == *key {
        true => alone && selector_of(kind, old.body()) != selector_of(kind, manifest.body()),
        false => {
            old.key.class().has_replicas()
                && !goal.objects.contains_key(&old.key)
                && !serves_a_webhook(ctx, goal, &old.key)
        }
    };
    // A rollback does not wait for a pod on a node that is down.
    running(ctx, goal, manifest, ctx.allows().undoes, precedes)
}

/// A pod of an old workload that must stop before this workload is created. `passes_dead` leaves out
/// those on nodes that are down.
pub fn running(
    ctx: &Context,
    goal: &Revision,
    workload: &Manifest,
    passes_dead: bool,
    precedes: impl Fn(&Manifest) -> bool,
) -> Fact<Option<Blocker>> {
    let key = &workload.key;
    // One that is being adopted has no label yet, and its pods are its own.
    let existing = || ctx.facts.object(&workload.kind_ref(), key, Age::Fresh);

    let mut staying = Vec::new();
    for live in
        ctx.prune_candidates(|key| !key.class().is_workload() || goal.objects.contains_key(key))
    {
        if leaves_running(ctx, goal, &live.key)? {
            staying.push(live.key.clone());
        }
    }
    for pod in pods::of_old_workloads(ctx, |old| precedes(old) && !staying.contains(&old.key))? {
        let down = pods::is_on_dead_node(ctx, &pod)?;
        if !(down && passes_dead) && existing()?.is_none() {
            let what = pods::waits_for(&pods::describe(&pod), down);
            return Ok(Some(Blocker::waiting(key, what)));
        }
    }
    Ok(None)
}

/// Whether the guard leaves a dropped workload running, so that nothing must wait for it to stop.
fn leaves_running(ctx: &Context, goal: &Revision, workload: &ObjectKey) -> Fact<bool> {
    let Some(live) = ctx
        .live(workload)
        .filter(|_| !goal.objects.contains_key(workload))
    else {
        return Ok(false);
    };
    Ok(guard::kept_as(ctx, &live, Removal::Prune(goal))?.is_some()
        || volumes::holder(ctx, workload, Some(goal))?.is_some())
}

/// Whether a dropped workload serves a webhook that stays. It then runs on until the prune, as the
/// webhook may have to admit its successor's pods.
fn serves_a_webhook(ctx: &Context, goal: &Revision, workload: &ObjectKey) -> bool {
    ctx.olds(Needed::Whole).iter().any(|old| {
        // The goal may give the Service another selector, or the webhook another Service.
        let stays =
            |it: &&Manifest| it.key.class() == Kind::Service || goal.objects.contains_key(&it.key);
        let services = [
            references::webhook_services(goal.manifests()),
            references::webhook_services(old.manifests().filter(stays)),
        ];
        let serves = |old| {
            services
                .iter()
                .flatten()
                .any(|it| references::serves(old, it))
        };
        old.objects.get(workload).is_some_and(serves)
    })
}
