//! The fields of an object that an apply leaves as they are (P5).

use serde_json::Value;

use super::{aliases, placeholders};
use crate::{
    Fact,
    context::Context,
    kinds::{autoscaler, webhook::selectors},
    model::{
        desired::Desired,
        labels,
        object::{Manifest, json::Json, references, repeats},
        observed::{Live, fields},
        revision::Revision,
    },
};

/// Leaves to others the fields that are theirs: those in `spec.ignore`, an injected `caBundle`, and
/// a placeholder that they have filled. Those that cannot be changed back stay as they are too. The
/// rules of the object's kind then have their say. `next` is the revision that it is written for.
pub fn to_others(
    ctx: &Context,
    next: Option<&Revision>,
    mut desired: Desired,
    live: &Live,
    irreversible: &[String],
) -> Fact<Desired> {
    let manifest = desired.manifest.clone();
    desired
        .ceded
        .extend(aliases::of_account(ctx, &manifest, live));
    desired
        .ceded
        .extend(autoscaler::replicas(ctx, next, &manifest, live)?);
    desired
        .ceded
        .extend(selectors::with_additions(ctx, &manifest, live)?);

    let mut open = ca_bundles(&manifest);
    let may_be_filled = live.other_manager.is_some() && !placeholders::of(&manifest).is_empty();
    let has_repeats = !repeats::lists(manifest.body()).is_empty();
    if desired.ignored.is_empty()
        && open.is_empty()
        && !may_be_filled
        && !has_repeats
        && irreversible.is_empty()
    {
        return Ok(desired);
    }
    let Some(body) = ctx.object_as(&manifest.kind_ref(), live)?.map(|it| it.body) else {
        return Ok(desired);
    };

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
    for (list, repeated) in unchanged_repeats(manifest.body(), &body) {
        let stated = desired.stated();
        let others = stated
            .items(&list)
            .iter()
            .enumerate()
            .filter(|(index, _)| !repeated.contains(index));
        let others = Vec::from_iter(others.map(|(_, item)| item.clone()));
        desired
            .ceded
            .push((list, (!others.is_empty()).then(|| others.into())));
    }
    Ok(desired)
}

fn ca_bundles(manifest: &Manifest) -> Vec<String> {
    let configs = references::client_configs(manifest.key.class(), manifest.body());
    (configs.into_iter().map(|config| config + "/caBundle"))
        .filter(|bundle| !manifest.body().at(bundle).is_null())
        .collect()
}

/// The fields that a manifest states, and that are another manager's once it has set them.
pub fn open_to_others(desired: &Desired) -> Vec<String> {
    let ignored = Vec::from_iter(desired.ignored.iter().cloned());
    let replicas = vec![autoscaler::REPLICAS.into()];
    [
        ignored,
        replicas,
        ca_bundles(&desired.manifest),
        placeholders::of(&desired.manifest),
    ]
    .concat()
}

/// By list, the indices of the repeated items that the live object has just as the manifest does, as
/// kubectl or Helm left them. To apply them as one item would restart the pods (P7).
pub fn unchanged_repeats(manifest: &Value, live: &Value) -> Vec<(String, Vec<usize>)> {
    let unchanged = repeats::lists(manifest).into_iter().filter_map(|list| {
        let (stated, found) = (
            manifest.items(&list.pointer),
            fields::counterpart(manifest, &list.pointer, live)?,
        );
        let repeated = list.repeated(stated);
        let indices = (0..stated.len())
            .filter(|it| repeated.contains(&&stated[*it]))
            .collect();
        let as_list = |items: Vec<&Value>| Value::from_iter(items.into_iter().cloned());
        let found = as_list(list.repeated(found.items("")));
        fields::is_within(&as_list(repeated), &found).then_some((list.pointer, indices))
    });
    unchanged.collect()
}
