//! Bringing one object into line with its form.

use std::sync::Arc;

use holdfast_crds::Needed;
use serde_json::json;

use super::{
    Age, Blocker, Context, Fact, Unknown, Write, adopt,
    context::{LASTING, Outcome},
    crds,
    desired::Desired,
    history::Mode,
    inventory::Holder,
    irreversible, placeholders, preflight,
    removal::{self, Removal},
    replace, wants,
};
use crate::model::{
    labels,
    object::{Kind, ObjectKey, json::Json, references},
    observed::{Cause, Live, Strategy, fields},
};

pub fn sync(ctx: &mut Context, desired: Desired) -> Fact<Outcome> {
    let key = desired.manifest.key.clone();
    let unreadable = match ctx.inventory.labelled(&key) {
        Ok(labelled) => match put(ctx, desired, labelled.is_some()) {
            Err(Unknown::Failed(blocker)) if crds::is_converted(ctx, &key) => *blocker,
            outcome => return outcome,
        },
        Err(blocker) => blocker,
    };
    if ctx.status.rollout.is_none() || !crds::is_converted(ctx, &key) {
        return Ok(ctx.block(unreadable));
    }
    // The pods that convert it are written in a later stage.
    ctx.retry = true;
    ctx.block(Blocker::waiting(&key, unreadable.to_string()));
    Ok(Outcome::Deferred)
}

fn put(ctx: &mut Context, desired: Desired, labelled: bool) -> Fact<Outcome> {
    let (key, kind) = (desired.manifest.key.clone(), desired.manifest.kind_ref());
    if let Some(live) = ctx
        .live(&key)
        .filter(|live| is_settled(ctx, &desired, live))
    {
        return Ok(settled(ctx, &live));
    }
    if ctx.facts.served(&kind)?.is_none() {
        let goal = ctx.goal();
        let defined = preflight::defined_kinds(goal.iter().flat_map(|goal| goal.manifests()));
        let (expected, api_version) = (defined.contains(&kind), kind.api_version);
        return Ok(ctx.block(Blocker::NotServed {
            key,
            api_version,
            expected,
        }));
    }
    match ctx.live(&key) {
        Some(live) => update(ctx, desired, &live),
        None => create(ctx, desired, labelled),
    }
}

pub fn has_no_drift(ctx: &Context, desired: &Desired, live: &Live) -> bool {
    !live.deleting && ctx.fingerprints.contains(&desired.fingerprint(live))
}

fn is_settled(ctx: &Context, desired: &Desired, live: &Live) -> bool {
    // An earlier leader's delete may still reach an object that could not be stamped, so the later
    // stages must not build on it.
    desired.was_written_to(live)
        && has_no_drift(ctx, desired, live)
        && !ctx.facts.is_unfenced(&live.key)
}

fn settled(ctx: &mut Context, live: &Live) -> Outcome {
    if let Some(complaint) = live.crd().and_then(|crd| crd.complaint.as_ref()) {
        return ctx.block(Blocker::waiting(&live.key, complaint));
    }
    // A fight is reported between its rounds too, or the status would flap with it.
    backs_off(ctx, &live.key);
    Outcome::Settled
}

/// Reports a fight over an object, and says whether it is too soon for the next repair.
fn backs_off(ctx: &mut Context, key: &ObjectKey) -> bool {
    let Some(fight) = ctx.facts.field_conflict(key) else {
        return false;
    };
    let too_soon = ctx.now < fight.next_repair;
    ctx.wake_at(if too_soon {
        fight.next_repair
    } else {
        fight.ends
    });
    let (key, manager) = (key.clone(), fight.manager);
    ctx.block(Blocker::FieldConflict { key, manager });
    too_soon
}

/// For an object that does not carry our label, which nearly always means that it does not exist.
fn create(ctx: &mut Context, desired: Desired, labelled: bool) -> Fact<Outcome> {
    let (manifest, key) = (desired.manifest.clone(), desired.manifest.key.clone());
    let write = Write::put(desired, None).repairing(ctx.status.rollout.is_none());
    if write.repair && backs_off(ctx, &key) {
        return Ok(Outcome::Deferred);
    }
    let collided = (ctx.facts.refused(&write)).is_some_and(|r| r.refusal.cause == Cause::Conflict);
    let was_running = || {
        ctx.olds(Needed::Whole)
            .iter()
            .any(|old| old.objects.contains_key(&key))
    };
    let is_namespace = key.class() == Kind::Namespace;
    if !(labelled || collided || is_namespace || was_running()) {
        return Ok(ctx.attempt(write));
    }

    let age = if is_namespace {
        Age::UNTIL_RETRY
    } else {
        Age::Fresh
    };
    let Some(whole) = ctx.facts.object(&write.kind, &key, age)? else {
        return Ok(ctx.attempt(write));
    };
    Ok(match ctx.holder(whole.live.owner()) {
        _ if is_namespace => Outcome::Settled,
        // The watch that will show it is a moment behind.
        _ if whole.live.owner() == Some(ctx.name) => {
            ctx.retry = true;
            ctx.block(Blocker::waiting(&key, "it has just been written"))
        }
        // It is in a recorded revision, so it is ours, whoever has created it again.
        Holder::Nobody => ctx.attempt(adopt::take_over(ctx, &manifest, &whole)),
        holder => ctx.block(Blocker::NotOwned(vec![holder.objection(&key)])),
    })
}

fn update(ctx: &mut Context, mut desired: Desired, live: &Arc<Live>) -> Fact<Outcome> {
    if live.deleting {
        return Ok(ctx.await_deletion(live));
    }
    let repair = desired.was_written_to(live);
    if repair && backs_off(ctx, &live.key) {
        return Ok(Outcome::Deferred);
    }
    if let Some(write) = change_of_strategy(ctx, &desired, live) {
        return Ok(ctx.attempt(write));
    }

    let plain = desired.clone();
    cede(ctx, &mut desired, live)?;
    let write = Write::put(desired.clone(), Some(live)).repairing(repair);
    let Some(mut refused) = ctx.facts.refused(&write) else {
        return Ok(ctx.attempt(write));
    };
    let back = ctx.mode() == Mode::Back;
    let is_immutable = refused.refusal.cause == Cause::Immutable;
    if is_immutable {
        match replace::permit(ctx, &desired.manifest, live, &refused.refusal, back)? {
            Ok(()) if wants::lacks_a_bridge(ctx, &live.key) => return Ok(Outcome::Deferred),
            // The revision is stored, so a crash after this delete is followed by the create all the same.
            Ok(()) => {
                let replaced = (ctx.mode() == Mode::Forward).then(|| live.key.to_string());
                ctx.status.ledger.replaced.extend(replaced);
                return removal::remove(ctx, live, Removal::Replace);
            }
            Err(reason) => refused.refusal.message = reason,
        }
    }
    if back && irreversible::find(ctx, &desired, live, &refused)? {
        return update(ctx, plain, live);
    }
    if !is_immutable {
        return Ok(ctx.attempt(write));
    }
    // On the way back it is asked again, as a custom resource's refusal is not believed at once.
    ctx.writes
        .extend((back && refused.due).then(|| write.clone()));
    Ok(ctx.block(Blocker::Refused {
        verb: write.verb(),
        key: write.key,
        lasting: !back || refused.times >= LASTING,
        refusal: refused.refusal,
    }))
}

pub fn turns_to_recreate(desired: &Desired, live: &Live) -> bool {
    Strategy::of(desired.manifest.body()) == Strategy::Recreate
        && live
            .workload()
            .is_some_and(|w| w.strategy == Strategy::RollingUpdate)
}

/// An apply cannot remove the `rollingUpdate` that was defaulted, and Recreate forbids one. Nor can
/// it later remove the Recreate that the patch for this has set.
fn change_of_strategy(ctx: &Context, desired: &Desired, live: &Live) -> Option<Write> {
    let recreated = |last: Desired| Strategy::of(last.manifest.body()) == Strategy::Recreate;
    let strategy = if turns_to_recreate(desired, live) {
        json!({"type": "Recreate", "rollingUpdate": null})
    } else if live.workload()?.strategy == Strategy::Recreate
        && desired.manifest.body().at("/spec/strategy/type").is_null()
        && wants::as_last_written(ctx, &live.key).is_some_and(recreated)
    {
        json!(null)
    } else {
        return None;
    };
    Some(Write::merge(live, json!({"spec": {"strategy": strategy}})))
}

/// Leaves to others the fields that are theirs: those in `spec.ignore`, an injected `caBundle`, and
/// a placeholder that they have filled. Those that cannot be changed back stay as they are too.
pub fn cede(ctx: &Context, desired: &mut Desired, live: &Live) -> Fact<()> {
    let manifest = desired.manifest.clone();
    let bundles = references::client_configs(manifest.key.class(), manifest.body());
    let mut open: Vec<_> = (bundles.into_iter().map(|config| config + "/caBundle"))
        .filter(|bundle| !manifest.body().at(bundle).is_null())
        .collect();
    let may_be_filled = live.other_manager.is_some() && !placeholders::of(&manifest).is_empty();
    let irreversible = irreversible::fields(ctx, desired, live);
    if desired.ignored.is_empty() && open.is_empty() && !may_be_filled && irreversible.is_empty() {
        return Ok(());
    }
    let body = ctx.body_of(live)?;
    if body.is_null() {
        return Ok(());
    }

    // Leaving an ignored field out would remove it, if nobody else has set it. The precondition
    // makes it safe to repeat the value that it has.
    for pointer in desired.ignored.iter().chain(irreversible) {
        let value = fields::counterpart(manifest.body(), pointer, &body).cloned();
        desired.ceded.push((pointer.clone(), value));
    }
    open.extend(placeholders::filled(&manifest, &body));
    let others = fields::entries(&body).filter(|entry| entry.text("/manager") != labels::MANAGER);
    let others = Vec::from_iter(others.map(fields::owned_by));
    for pointer in open {
        if others
            .iter()
            .any(|tree| fields::owns(tree, manifest.body(), &pointer))
        {
            desired.ceded.push((pointer, None));
        }
    }
    Ok(())
}
