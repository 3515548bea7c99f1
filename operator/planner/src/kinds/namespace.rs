//! The Namespaces that objects name and no manifest describes.

use std::collections::BTreeSet;

use serde_json::json;

use super::secret;
use crate::{
    Age, Fact, Write, all,
    context::{Context, Step},
    model::{
        object::{Kind, Manifest, ObjectKey},
        revision::Revision,
    },
};

pub fn implied(ctx: &Context, goal: &Revision) -> BTreeSet<ObjectKey> {
    let generated = secret::generated(ctx.spec).map(|(key, _)| key.namespace);
    let named = goal
        .objects
        .keys()
        .map(|key| key.namespace.clone())
        .chain(generated);
    let names: BTreeSet<_> = named.filter(|name| !name.is_empty()).collect();
    let keys = names.iter().map(|name| Kind::Namespace.key("", name));
    keys.filter(|key| !goal.objects.contains_key(key)).collect()
}

pub fn create_missing(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let inhabited: BTreeSet<_> = ctx.ours().map(|live| live.key.namespace.clone()).collect();
    let mut doubtful = implied(ctx, goal);
    doubtful.retain(|key| !inhabited.contains(&key.name) && ctx.live(key).is_none());
    let found = all((doubtful.iter()).map(|key| {
        ctx.facts
            .object(&Kind::Namespace.v1(), key, Age::UNTIL_RETRY)
    }))?;
    let missing = doubtful
        .iter()
        .zip(found)
        .filter(|(_, found)| found.is_none());
    Ok(ctx.attempt_all(missing.map(|(key, _)| {
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": key.name}});
        Write::put(ctx.desired(goal, &Manifest::new(body)), None)
    })))
}
