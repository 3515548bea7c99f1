//! Creating, updating and repairing one object.

use holdfast_crds::Needed;

use super::{adopt, cede, desired_state, displaced, irreversible, obstacles, reclaim};
use crate::{
    Age, Blocker, Cascade, Fact, Refused, Unknown, Write,
    context::{
        Context, LASTING, Outcome, Step, Update, field_conflict, former_owner,
        ownership::{self, Ownership},
    },
    kinds::{crd, deployment, namespace, service},
    model::{
        desired::Desired,
        object::{Kind, hooks},
        observed::{Cause, Live},
    },
    removal::{self, Removal, replace},
};

pub fn object(ctx: &Context, desired: Desired) -> Fact<Step> {
    let key = desired.manifest.key.clone();
    let unreadable = match ctx.inventory.labelled(&key) {
        Ok(labelled) => match put(ctx, desired, labelled.is_some()) {
            Err(Unknown::Failed(blocker)) if crd::is_converted(ctx, &key) => *blocker,
            step => return step,
        },
        Err(blocker) => blocker,
    };
    if ctx.status.rollout.is_none() || !crd::is_converted(ctx, &key) {
        return Ok(Step::blocked(unreadable));
    }
    // The pods that convert it are written in a later stage.
    let waiting = Step::blocked(Blocker::waiting(&key, unreadable.to_string()));
    Ok(waiting.retrying().counting_as(Outcome::Deferred))
}

fn put(ctx: &Context, desired: Desired, labelled: bool) -> Fact<Step> {
    let (key, kind) = (desired.manifest.key.clone(), desired.manifest.kind_ref());
    let live = ctx.live(&key);
    if let Some(live) = &live
        && let Some(step) = former_owner::keep_released(ctx, live)?
    {
        return Ok(step);
    }
    if let Some(live) = live.as_ref().filter(|live| is_settled(ctx, &desired, live)) {
        return Ok(match live.crd().and_then(|crd| crd.complaint.as_ref()) {
            Some(complaint) => Step::blocked(Blocker::waiting(&key, complaint)),
            // A conflict is reported between its repairs too, or the status would flap with it.
            None => field_conflict::report(ctx, &key, Some(live)).counting_as(Outcome::Settled),
        });
    }
    if ctx.facts.served(&kind)?.is_none() {
        let goal = ctx.goal();
        let defined = crd::defined_kinds(goal.iter().flat_map(|goal| goal.manifests()));
        let (expected, api_version) = (defined.contains(&kind), kind.api_version);
        return Ok(Step::blocked(Blocker::NotServed {
            key,
            api_version,
            expected,
        }));
    }
    let repair = match &live {
        Some(live) if live.deleting => return Ok(Step::awaiting_deletion(live)),
        Some(live) => desired.was_written_to(live),
        None => ctx.status.rollout.is_none() && !hooks::is_hook(desired.manifest.body()),
    };
    let conflict = if repair {
        field_conflict::report(ctx, &key, live.as_deref())
    } else {
        Step::none()
    };
    if conflict.outcome == Outcome::Deferred {
        return Ok(conflict);
    }
    Ok(conflict.and(match live {
        Some(live) => match deployment::change_of_strategy(ctx, &desired, &live) {
            Some(write) => ctx.attempt(write),
            None => update(
                ctx,
                &desired,
                &live,
                irreversible::fields(ctx, &desired, &live),
            )?,
        },
        None => create(ctx, desired, labelled, repair)?,
    }))
}

fn is_settled(ctx: &Context, desired: &Desired, live: &Live) -> bool {
    // An earlier leader's delete may still reach an object that could not be stamped, so the later
    // stages must not build on it.
    desired.was_written_to(live)
        && ctx.has_no_drift(desired, live)
        && !ctx.facts.is_unfenced(&live.key)
}

/// For an object that does not carry our label, which nearly always means that it does not exist.
fn create(ctx: &Context, desired: Desired, labelled: bool, repair: bool) -> Fact<Step> {
    let (manifest, key) = (desired.manifest.clone(), desired.manifest.key.clone());
    let write = Write::put(desired, None).repairing(repair);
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
    let Some(object) = ctx.facts.object(&write.kind, &key, age)? else {
        return Ok(ctx.attempt(write));
    };
    // It is in a recorded revision, so it is ours, whoever has created it again.
    Ok(match ownership::of(ctx, &key, object.live.owner(), true) {
        Ownership::Shared => namespace::label(ctx, &manifest)?,
        // The watch that will show it is a moment behind.
        Ownership::Ours => {
            Step::blocked(Blocker::waiting(&key, "it has just been written")).retrying()
        }
        Ownership::Recorded | Ownership::Adoptable => {
            ctx.attempt(adopt::take_over(ctx, &manifest, &object)?)
        }
        Ownership::Foreign(holder) => {
            Step::blocked(Blocker::NotOwned(vec![holder.objection(&key)]))
        }
    })
}

/// `irreversible` has the fields that keep their live values.
fn update(ctx: &Context, plain: &Desired, live: &Live, irreversible: &[String]) -> Fact<Step> {
    let desired = cede::to_others(
        ctx,
        ctx.goal().as_deref(),
        plain.clone(),
        live,
        irreversible,
    )?;
    let write = Write::put(desired.clone(), Some(live)).repairing(plain.was_written_to(live));
    if let Some(patch) = displaced::give_back(ctx, &desired, live)? {
        return Ok(ctx.attempt(patch));
    }
    // If the object cannot be had as it ran, the manifest alone is the way back.
    let is_refused = |it: &Desired| {
        ctx.facts
            .refused(&Write::put(it.clone(), Some(live)))
            .is_some_and(|it| it.refusal.cause.is_definite())
    };
    let as_it_ran = displaced::restored(ctx, &desired, live).filter(|it| !is_refused(it));
    if let Some(patch) = reclaim::before_apply(ctx, as_it_ran.as_ref().unwrap_or(&desired), live)? {
        return Ok(ctx.attempt(patch));
    }
    if let Some(as_it_ran) = as_it_ran {
        return Ok(ctx.attempt(Write::put(as_it_ran, Some(live))));
    }
    let foreseen = service::stays_headless(ctx, &desired, live)?.map(|refusal| Refused {
        refusal,
        times: LASTING,
        due: false,
    });
    let Some(mut refused) = foreseen.or_else(|| ctx.facts.refused(&write)) else {
        return Ok(ctx.attempt(write));
    };
    if let Some(patch) =
        obstacles::find(ctx, &desired, live, &refused.refusal)?.and_then(|it| it.write)
    {
        return Ok(ctx.attempt(patch.repairing(write.repair)));
    }
    let (back, is_immutable) = (
        ctx.allows().undoes,
        refused.refusal.cause == Cause::Immutable,
    );
    if is_immutable {
        match replace::permit(ctx, &desired.manifest, live, &refused.refusal, back)? {
            Ok(()) if desired_state::lacks_a_bridge(ctx, &live.key) => return Ok(Step::deferred()),
            // The revision is stored, so a crash after this delete is followed by the create all the same.
            Ok(()) => {
                let cascade = if replace::is_handed_over(ctx, &desired.manifest, live) {
                    Cascade::Orphan
                } else {
                    Cascade::Background
                };
                let mut step = removal::carry_out(
                    ctx,
                    live,
                    removal::judge(ctx, live, Removal::Replace)?,
                    cascade,
                );
                step.updates.extend(
                    ctx.allows()
                        .verifies
                        .then(|| Update::Replaced(live.key.clone())),
                );
                return Ok(step);
            }
            Err(reason) => refused.refusal.message = reason,
        }
    }
    if back
        && irreversible.is_empty()
        && let Some(found) = irreversible::find(ctx, &desired, live, &refused)?
    {
        let step = update(ctx, plain, live, &found.fields)?;
        return Ok(step.and(Update::Irreversible(live.uid.clone(), Some(found))));
    }
    if !is_immutable {
        return Ok(ctx.attempt(write));
    }
    let mut step = Step::blocked(Blocker::Refused {
        verb: write.verb(),
        key: write.key.clone(),
        lasting: !back || refused.times >= LASTING,
        refusal: refused.refusal,
    });
    // On the way back it is asked again, as a custom resource's refusal is not believed at once.
    step.writes.extend((back && refused.due).then_some(write));
    Ok(step)
}
