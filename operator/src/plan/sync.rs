//! Bringing one object into line with its form.

use std::sync::Arc;

use holdfast_crds::Needed;
use serde_json::json;

use super::{
    Age, Blocker, Fact, Pass, Unknown, Write, adopt, crds,
    form::Form,
    history::Mode,
    inventory::Holder,
    irreversible,
    pass::{LASTING, Outcome},
    placeholders, preflight,
    removal::{self, Removal},
    replace, wants,
};
use crate::{
    labels,
    object::{Kind, ObjectKey, json::Json, references},
    observed::{Cause, Live, Strategy, fields},
};

pub fn sync(pass: &mut Pass, form: Form) -> Fact<Outcome> {
    let key = form.manifest.key.clone();
    let unreadable = match pass.inventory.labelled(&key) {
        Ok(labelled) => match put(pass, form, labelled.is_some()) {
            Err(Unknown::Failed(blocker)) if crds::is_converted(pass, &key) => *blocker,
            outcome => return outcome,
        },
        Err(blocker) => blocker,
    };
    if pass.status.rollout.is_none() || !crds::is_converted(pass, &key) {
        return Ok(pass.block(unreadable));
    }
    // The pods that convert it are written in a later stage.
    pass.retry = true;
    pass.block(Blocker::waiting(&key, unreadable.to_string()));
    Ok(Outcome::Deferred)
}

fn put(pass: &mut Pass, form: Form, labelled: bool) -> Fact<Outcome> {
    let (key, kind) = (form.manifest.key.clone(), form.manifest.kind_ref());
    if let Some(live) = pass.live(&key).filter(|live| is_settled(pass, &form, live)) {
        return Ok(settled(pass, &live));
    }
    if pass.facts.served(&kind)?.is_none() {
        let goal = pass.goal();
        let defined = preflight::defined_kinds(goal.iter().flat_map(|goal| goal.manifests()));
        let (expected, api_version) = (defined.contains(&kind), kind.api_version);
        return Ok(pass.block(Blocker::NotServed {
            key,
            api_version,
            expected,
        }));
    }
    match pass.live(&key) {
        Some(live) => update(pass, form, &live),
        None => create(pass, form, labelled),
    }
}

pub fn is_sealed(pass: &Pass, form: &Form, live: &Live) -> bool {
    !live.deleting && pass.seals.contains(&form.seal(live))
}

fn is_settled(pass: &Pass, form: &Form, live: &Live) -> bool {
    // An earlier leader's delete may still reach an object that could not be stamped, so the later
    // stages must not build on it.
    form.was_written_to(live) && is_sealed(pass, form, live) && !pass.facts.is_unfenced(&live.key)
}

fn settled(pass: &mut Pass, live: &Live) -> Outcome {
    if let Some(complaint) = live.crd().and_then(|crd| crd.complaint.as_ref()) {
        return pass.block(Blocker::waiting(&live.key, complaint));
    }
    // A fight is reported between its rounds too, or the status would flap with it.
    backs_off(pass, &live.key);
    Outcome::Settled
}

/// Reports a fight over an object, and says whether it is too soon for the next repair.
fn backs_off(pass: &mut Pass, key: &ObjectKey) -> bool {
    let Some(fight) = pass.facts.fight(key) else {
        return false;
    };
    let too_soon = pass.now < fight.next_repair;
    pass.wake_at(if too_soon {
        fight.next_repair
    } else {
        fight.ends
    });
    let (key, manager) = (key.clone(), fight.manager);
    pass.block(Blocker::Fight { key, manager });
    too_soon
}

/// For an object that does not carry our label, which nearly always means that it does not exist.
fn create(pass: &mut Pass, form: Form, labelled: bool) -> Fact<Outcome> {
    let (manifest, key) = (form.manifest.clone(), form.manifest.key.clone());
    let write = Write::put(form, None).repairing(pass.status.rollout.is_none());
    if write.repair && backs_off(pass, &key) {
        return Ok(Outcome::Deferred);
    }
    let collided = (pass.facts.refused(&write)).is_some_and(|r| r.refusal.cause == Cause::Conflict);
    let was_running = || {
        pass.olds(Needed::Whole)
            .iter()
            .any(|old| old.objects.contains_key(&key))
    };
    let is_namespace = key.class() == Kind::Namespace;
    if !(labelled || collided || is_namespace || was_running()) {
        return Ok(pass.attempt(write));
    }

    let age = if is_namespace {
        Age::UNTIL_RETRY
    } else {
        Age::Fresh
    };
    let Some(whole) = pass.facts.object(&write.kind, &key, age)? else {
        return Ok(pass.attempt(write));
    };
    Ok(match pass.holder(whole.live.owner()) {
        _ if is_namespace => Outcome::Settled,
        // The watch that will show it is a moment behind.
        _ if whole.live.owner() == Some(pass.name) => {
            pass.retry = true;
            pass.block(Blocker::waiting(&key, "it has just been written"))
        }
        // It is in a recorded revision, so it is ours, whoever has created it again.
        Holder::Nobody => pass.attempt(adopt::take_over(pass, &manifest, &whole)),
        holder => pass.block(Blocker::NotOwned(vec![holder.objection(&key)])),
    })
}

fn update(pass: &mut Pass, mut form: Form, live: &Arc<Live>) -> Fact<Outcome> {
    if live.deleting {
        return Ok(pass.await_deletion(live));
    }
    let repair = form.was_written_to(live);
    if repair && backs_off(pass, &live.key) {
        return Ok(Outcome::Deferred);
    }
    if let Some(write) = change_of_strategy(pass, &form, live) {
        return Ok(pass.attempt(write));
    }

    let plain = form.clone();
    concede(pass, &mut form, live)?;
    let write = Write::put(form.clone(), Some(live)).repairing(repair);
    let Some(mut refused) = pass.facts.refused(&write) else {
        return Ok(pass.attempt(write));
    };
    let back = pass.mode() == Mode::Back;
    let is_immutable = refused.refusal.cause == Cause::Immutable;
    if is_immutable {
        match replace::permit(pass, &form.manifest, live, &refused.refusal, back)? {
            Ok(()) if wants::lacks_a_bridge(pass, &live.key) => return Ok(Outcome::Deferred),
            // The revision is stored, so a crash after this delete is followed by the create all the same.
            Ok(()) => {
                let replaced = (pass.mode() == Mode::Forward).then(|| live.key.to_string());
                pass.status.ledger.replaced.extend(replaced);
                return removal::remove(pass, live, Removal::Replace);
            }
            Err(reason) => refused.refusal.message = reason,
        }
    }
    if back && irreversible::find(pass, &form, live, &refused)? {
        return update(pass, plain, live);
    }
    if !is_immutable {
        return Ok(pass.attempt(write));
    }
    // On the way back it is asked again, as a custom resource's refusal is not believed at once.
    pass.writes
        .extend((back && refused.due).then(|| write.clone()));
    Ok(pass.block(Blocker::Refused {
        verb: write.verb(),
        key: write.key,
        lasting: !back || refused.times >= LASTING,
        refusal: refused.refusal,
    }))
}

pub fn turns_to_recreate(form: &Form, live: &Live) -> bool {
    Strategy::of(form.manifest.body()) == Strategy::Recreate
        && live
            .workload()
            .is_some_and(|w| w.strategy == Strategy::RollingUpdate)
}

/// An apply cannot remove the `rollingUpdate` that was defaulted, and Recreate forbids one. Nor can
/// it later remove the Recreate that the patch for this has set.
fn change_of_strategy(pass: &Pass, form: &Form, live: &Live) -> Option<Write> {
    let recreated = |last: Form| Strategy::of(last.manifest.body()) == Strategy::Recreate;
    let strategy = if turns_to_recreate(form, live) {
        json!({"type": "Recreate", "rollingUpdate": null})
    } else if live.workload()?.strategy == Strategy::Recreate
        && form.manifest.body().at("/spec/strategy/type").is_null()
        && wants::as_last_written(pass, &live.key).is_some_and(recreated)
    {
        json!(null)
    } else {
        return None;
    };
    Some(Write::merge(live, json!({"spec": {"strategy": strategy}})))
}

/// Leaves to others the fields that are theirs: those in `spec.ignore`, an injected `caBundle`, and
/// a placeholder that they have filled. Those that cannot be changed back stay as they are too.
pub fn concede(pass: &Pass, form: &mut Form, live: &Live) -> Fact<()> {
    let manifest = form.manifest.clone();
    let bundles = references::client_configs(manifest.key.class(), manifest.body());
    let mut open: Vec<_> = (bundles.into_iter().map(|config| config + "/caBundle"))
        .filter(|bundle| !manifest.body().at(bundle).is_null())
        .collect();
    let may_be_filled = live.other_manager.is_some() && !placeholders::of(&manifest).is_empty();
    let irreversible = irreversible::fields(pass, form, live);
    if form.ignored.is_empty() && open.is_empty() && !may_be_filled && irreversible.is_empty() {
        return Ok(());
    }
    let body = pass.body_of(live)?;
    if body.is_null() {
        return Ok(());
    }

    // Leaving an ignored field out would remove it, if nobody else has set it. The precondition
    // makes it safe to repeat the value that it has.
    for pointer in form.ignored.iter().chain(irreversible) {
        let value = fields::counterpart(manifest.body(), pointer, &body).cloned();
        form.concessions.push((pointer.clone(), value));
    }
    open.extend(placeholders::filled(&manifest, &body));
    let others = fields::entries(&body).filter(|entry| entry.text("/manager") != labels::MANAGER);
    let others = Vec::from_iter(others.map(fields::owned_by));
    for pointer in open {
        if others
            .iter()
            .any(|tree| fields::owns(tree, manifest.body(), &pointer))
        {
            form.concessions.push((pointer, None));
        }
    }
    Ok(())
}
