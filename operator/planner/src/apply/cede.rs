//! The fields of an object that an apply leaves as they are (P5).

use super::placeholders;
use crate::{
    Fact,
    context::Context,
    model::{
        desired::Desired,
        labels,
        object::{json::Json, references},
        observed::{Live, fields},
    },
};

/// Leaves to others the fields that are theirs: those in `spec.ignore`, an injected `caBundle`, and
/// a placeholder that they have filled. Those that cannot be changed back stay as they are too.
pub fn to_others(
    ctx: &Context,
    mut desired: Desired,
    live: &Live,
    irreversible: &[String],
) -> Fact<Desired> {
    let manifest = desired.manifest.clone();
    let bundles = references::client_configs(manifest.key.class(), manifest.body());
    let mut open: Vec<_> = (bundles.into_iter().map(|config| config + "/caBundle"))
        .filter(|bundle| !manifest.body().at(bundle).is_null())
        .collect();
    let may_be_filled = live.other_manager.is_some() && !placeholders::of(&manifest).is_empty();

    if desired.ignored.is_empty() && open.is_empty() && !may_be_filled && irreversible.is_empty() {
        return Ok(desired);
    }
    let body = ctx.body_of(live)?;
    if body.is_null() {
        return Ok(desired);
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
    Ok(desired)
}
