//! Whether each object of a new revision exists, and whose it is.

use std::sync::Arc;

use holdfast_crds::Needed;

use crate::{
    Age, Blocker, Fact, FullObject, Unknown, Write,
    context::{
        Context,
        ownership::{self, Holder, Ownership},
    },
    kinds::crd,
    model::{object::Manifest, observed::Live, revision::Revision},
};

pub enum Existing {
    Absent,
    Ours(Arc<Live>),
    /// It exists, and we take it without a record of how it was written.
    Adopted(FullObject),
    Foreign(Holder),
    /// A Namespace that is someone else's is used as it is.
    Used,
    /// Its conversion webhook is down, which this revision may be the fix for.
    Unreadable,
}

pub fn of(ctx: &Context, wanted: &Revision, manifest: &Manifest) -> Fact<Existing> {
    match look_up(ctx, wanted, manifest) {
        Err(Unknown::Failed(_)) if crd::is_converted(ctx, &manifest.key) => {
            Ok(Existing::Unreadable)
        }
        found => found,
    }
}

fn look_up(ctx: &Context, wanted: &Revision, manifest: &Manifest) -> Fact<Existing> {
    let (key, kind) = (&manifest.key, manifest.kind_ref());

    let labelled = ctx.inventory.labelled(key)?;
    // It is read again when another Installation lets go of it.
    let other = labelled
        .as_ref()
        .and_then(|it| it.owner())
        .filter(|it| *it != ctx.name);
    let age = Age::While(other.unwrap_or_default().into());
    let look = || ctx.facts.object(&kind, key, age.clone());
    if let Some(live) = labelled
        .clone()
        .filter(|live| live.owner() == Some(ctx.name))
    {
        // Ours, but with no revision to say what it holds: the Installation has been restored.
        let recorded = ctx.needed(Needed::Whole).next().is_some();
        if recorded || ctx.facts.served(&kind)?.is_none() {
            return Ok(Existing::Ours(live));
        }
        return Ok(look()?.map_or(Existing::Absent, Existing::Adopted));
    }
    if let Some(name) = ctx.facts.claimant(key) {
        return Ok(Existing::Foreign(Holder::Installation(name)));
    }
    let Some(resource) = ctx.facts.served(&kind)? else {
        return Ok(Existing::Absent);
    };
    // The kind has come since it was rendered, on a guess at its scope. It is rendered again.
    if resource.namespaced == key.namespace.is_empty() {
        return match crd::defined_kinds(wanted.manifests()).contains(&kind) {
            true => Ok(Existing::Absent),
            false => Err(Blocker::NotServed {
                key: key.clone(),
                api_version: kind.api_version,
                expected: true,
            }
            .into()),
        };
    }
    // The dry run of a create is needed anyway, and its success shows that there is no such object.
    let create = Write::put(ctx.desired(wanted, manifest), None);
    if labelled.is_none() && ctx.facts.dry_run(&create)?.is_ok() {
        return Ok(Existing::Absent);
    }
    let Some(object) = look()? else {
        return Ok(Existing::Absent);
    };
    let inventoried = ctx
        .needed(Needed::Whole)
        .any(|(_, old)| old.objects.contains_key(key));
    Ok(
        match ownership::of(ctx, key, object.live.owner(), inventoried) {
            Ownership::Shared => Existing::Used,
            Ownership::Ours | Ownership::Recorded => Existing::Ours(object.live),
            Ownership::Adoptable => Existing::Adopted(object),
            Ownership::Foreign(holder) => Existing::Foreign(holder),
        },
    )
}
