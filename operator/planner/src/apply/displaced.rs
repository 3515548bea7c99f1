//! A release may state, or clear away, a field that a site has added. Its rollback would then remove that
//! field, so it is stored with the release, written back, and returned to its manager (P9).

use holdfast_crds::Needed;
use serde_json::{Value, json};

use super::reclaim;
use crate::{
    Fact, Write,
    context::Context,
    model::{
        desired::Desired,
        labels,
        object::{Manifest, json::Json},
        observed::{
            Live,
            fields::{self, FieldPath},
        },
        revision::Displaced,
    },
};

/// What others have added to an object, and would lose if `next` were applied and `cleared` removed.
pub fn by(
    ctx: &Context,
    next: &Manifest,
    live: &Live,
    cleared: &[FieldPath],
) -> Fact<Vec<Displaced>> {
    let current = ctx.current().filter(|_| live.other_manager.is_some());
    let Some(old) = current.as_ref().and_then(|it| it.objects.get(&live.key)) else {
        return Ok(Vec::new());
    };
    let (body, old, new) = (ctx.body_of(live)?, old.body(), next.body());
    let is_lost = |path: &FieldPath| {
        let mut items = (1..=path.len())
            .filter(|it| fields::is_item(&path[it - 1]))
            .map(|it| &path[..it]);
        fields::is_set(new, path)
            || cleared.iter().any(|it| {
                path.starts_with(it)
                    || it.starts_with(path) && fields::is_item(&path[path.len() - 1])
            })
            || items.any(|it| fields::is_set(old, it) != fields::is_set(new, it))
    };
    let others = fields::entries(&body)
        .filter(|it| ![labels::MANAGER, labels::PATCH_MANAGER].contains(&it.text("/manager")));
    let lost = others.filter_map(|entry| {
        let tree = fields::owned_by(entry);
        let is_a_value = |it: &FieldPath| *tree.at(&fields::pointer(it)) == json!({});
        let mut paths = fields::leaves(&tree);
        paths.retain(|it| {
            !it.is_empty()
                && is_a_value(it)
                && !fields::is_set(old, it)
                && fields::is_set(&body, it)
                && is_lost(it)
        });
        let values = Vec::from_iter(
            paths
                .into_iter()
                .filter_map(|path| Some((fields::get(&body, &path)?.clone(), path))),
        );
        (!values.is_empty()).then(|| Displaced {
            manager: entry.text("/manager").into(),
            values,
        })
    });
    Ok(lost.collect())
}

fn of<'a>(ctx: &'a Context, live: &'a Live) -> impl Iterator<Item = &'a Displaced> {
    ctx.abandoned(Needed::Whole)
        .filter_map(|(_, it)| it.displaced.get(&live.key))
        .flatten()
}

/// In a rollback, the object as it ran.
pub fn restored(ctx: &Context, desired: &Desired, live: &Live) -> Option<Desired> {
    let goes_back =
        ctx.allows().undoes && !desired.is_origin_of(live) && of(ctx, live).next().is_some();
    goes_back.then(|| {
        desired.clone().edited(|body| {
            for (value, path) in of(ctx, live).flat_map(|it| &it.values) {
                fields::put(body, path, value);
            }
        })
    })
}

/// The patch after which an apply of the manifest alone leaves those fields in place.
pub fn give_back(ctx: &Context, desired: &Desired, live: &Live) -> Fact<Option<Write>> {
    let owned = live.owned_fields();
    let is_ours = |(_, path): &(Value, FieldPath)| !owned.at(&fields::pointer(path)).is_null();
    let mut lost = of(ctx, live).filter(|_| ctx.allows().undoes && desired.is_origin_of(live));
    let Some(displaced) = lost.find(|it| it.values.iter().any(is_ours)) else {
        return Ok(None);
    };
    let mut paths = Vec::new();
    for (_, path) in &displaced.values {
        // An item that the manifest lacks goes back as a whole, or our next apply would remove it.
        let is_theirs = |it: &usize| {
            fields::is_item(&path[it - 1]) && !fields::is_set(desired.manifest.body(), &path[..*it])
        };
        paths.push(path[..(1..=path.len()).find(is_theirs).unwrap_or(path.len())].to_vec());
    }
    let object = ctx.object_as(&desired.manifest.kind_ref(), live)?;
    Ok(object.map(|it| reclaim::giving(&it, &displaced.manager, &paths)))
}
