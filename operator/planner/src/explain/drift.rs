//! The objects that a release leaves as they are, and that someone else has changed or deleted.

use serde_json::Value;

use super::{
    preview::{Change, Effect},
    tree::{self, ObjectHealth},
};
use crate::{
    Fact, all,
    apply::{Stage, cede},
    context::{Context, Phase},
    model::object::Kind,
};

/// The repairs that are due, but for the objects that `changes` write or remove anyway.
pub fn repairs(ctx: &Context, changes: &[Change]) -> Fact<Vec<Change>> {
    let Some(goal) = ctx
        .goal()
        .filter(|_| Phase::of(&ctx.status) == Phase::Steady)
    else {
        return Ok(Vec::new());
    };
    let staying = goal.manifests().filter(|it| {
        it.key.class() != Kind::Job && changes.iter().all(|change| change.key != it.key)
    });
    let repairs = all(staying.map(|manifest| {
        let (key, live) = (&manifest.key, ctx.live(&manifest.key));
        let (health, cause) = tree::health_of(ctx, &goal, manifest, live.as_deref(), None)?;
        let mut change = Change::bare(key.clone(), Effect::Repair, Some(Stage::of(key.class())));
        match (health, live) {
            (ObjectHealth::Missing, _) => change.drift = Some("it has been deleted".into()),
            (ObjectHealth::Drifted, Some(live)) => {
                let desired =
                    cede::to_others(ctx, Some(&goal), ctx.desired(&goal, manifest), &live, &[])?;
                let stated = desired.manifest.edited(|body| desired.cede(body));
                let found = ctx.object_as(&stated.kind_ref(), &live)?;
                change.before =
                    found.map(|it| stated.edited(|body| *body = stated_part(&it.body, body)));
                (change.after, change.drift) = (Some(stated), Some(cause));
            }
            _ => return Ok(None),
        }
        Ok(Some(change))
    }))?;
    Ok(repairs.into_iter().flatten().collect())
}

/// The live values of the fields that are stated. Defaults, and what others have added, are no drift.
fn stated_part(live: &Value, stated: &Value) -> Value {
    match (live, stated) {
        (Value::Object(live), Value::Object(stated)) => {
            let fields = stated
                .iter()
                .filter_map(|(name, it)| Some((name.clone(), stated_part(live.get(name)?, it))));
            Value::Object(fields.collect())
        }
        (Value::Array(live), Value::Array(stated)) => {
            let item = |(index, it): (usize, &Value)| {
                stated
                    .get(index)
                    .map_or(it.clone(), |stated| stated_part(it, stated))
            };
            live.iter().enumerate().map(item).collect()
        }
        _ => live.clone(),
    }
}
