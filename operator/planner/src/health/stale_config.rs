//! A container keeps the config that it started with, even once a rollback has put that right.

use std::{collections::BTreeMap, ops::Range};

use holdfast_crds::Needed;
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    context::Context,
    model::object::{Manifest, ObjectKey},
};

/// Config that a revision which was given up has edited in place, and that has been put right since,
/// with the time during which it was wrong. A container that started then keeps the wrong values.
pub fn was_wrong(ctx: &Context) -> Vec<(ObjectKey, Range<Timestamp>)> {
    let Some(goal) = ctx.goal() else {
        return Vec::new();
    };
    let edits = ctx.abandoned(Needed::Whole).flat_map(|(record, revision)| {
        let configs = revision.manifests().filter(|it| it.key.class().is_config());
        configs.filter_map(|wrong| {
            let right = goal
                .objects
                .get(&wrong.key)
                .filter(|it| *it != wrong && content(it) != content(wrong))?;
            let during = record.recorded.as_ref()?.0..ctx.live_at(&goal, right)?.applied?;
            (during.start <= during.end).then(|| (wrong.key.clone(), during))
        })
    });
    edits.collect()
}

/// The keys and values of a ConfigMap or a Secret.
pub fn content(config: &Manifest) -> BTreeMap<&String, &Value> {
    let maps = ["data", "binaryData"].into_iter();
    maps.filter_map(|map| config.body().get(map)?.as_object())
        .flatten()
        .collect()
}
