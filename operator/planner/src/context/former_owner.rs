//! What a controller has installed has that controller's object as its owner, and would be collected with it. So
//! adoption removes the ownerReference, and keeps it away (P6).

use serde_json::{Value, json};

use super::{Context, Outcome, Step, field_conflict};
use crate::{
    Fact, Write,
    model::{
        labels,
        object::json::{self, Json},
        observed::{Live, OwnerReference},
        revision::Revision,
    },
};

const REFERENCES: &str = "/metadata/ownerReferences";

/// An owner that is part of the add-on is not foreign, nor is one that the manifest states.
pub fn foreign<'a>(
    revision: Option<&Revision>,
    live: &'a Live,
    stated: &Value,
) -> Vec<&'a OwnerReference> {
    let is_foreign = |owner: &&OwnerReference| {
        let mut own = revision.iter().flat_map(|it| it.objects.keys());
        !own.any(|it| it.kind == owner.kind && it.name == owner.name)
            && stated
                .items(REFERENCES)
                .iter()
                .all(|it| it["uid"] != *owner.uid)
    };
    live.owners.iter().filter(is_foreign).collect()
}

/// Adds the removal to the patch that adopts `live`.
pub fn release(ctx: &Context, live: &Live, stated: &Value, patch: &mut Value) -> Fact<()> {
    let foreign = foreign(ctx.goal().as_deref(), live, stated);
    let foreign = Vec::from_iter(foreign.iter().map(|it| it.uid.as_str()));
    if let Some(first) = foreign.first() {
        patch.set(REFERENCES, without(ctx, live, &foreign)?);
        patch.set(&json::label(labels::FORMER_OWNER), *first);
    }
    Ok(())
}

/// The step that is due if the former owner's controller has put its reference back.
pub fn keep_released(ctx: &Context, live: &Live) -> Fact<Option<Step>> {
    let former = live.mark(labels::FORMER_OWNER);
    let Some(uid) =
        former.filter(|uid| !live.deleting && live.owners.iter().any(|it| it.uid == *uid))
    else {
        return Ok(None);
    };
    let conflict = field_conflict::report(ctx, &live.key, Some(live));
    if conflict.outcome == Outcome::Deferred {
        return Ok(Some(conflict));
    }
    let patch = json!({"metadata": {"ownerReferences": without(ctx, live, &[uid])?}});
    Ok(Some(conflict.and(
        ctx.attempt(Write::merge(live, patch).repairing(true)),
    )))
}

/// The ownerReferences of `live`, but for those to these owners.
pub fn without(ctx: &Context, live: &Live, uids: &[&str]) -> Fact<Value> {
    let body = ctx.body_of(live)?;
    Ok(body
        .items(REFERENCES)
        .iter()
        .filter(|it| !uids.contains(&it.text("/uid")))
        .cloned()
        .collect())
}
