//! The apiserver prunes a field that its schema no longer has from each object at the next write (P6).

use holdfast_crds::KindRef;
use serde_json::Value;

use super::{SCHEMA, versions};
use crate::{
    Age, Fact, ListWatch, Unknown, all,
    context::Context,
    model::object::{Manifest, json::Json},
};

/// Each object costs a read.
const MOST: usize = 500;
/// In a path, any item of a list or a map.
const ANY: &str = "*";

/// A field by its path, with the default that every object shows in it.
type Field<'a> = (Vec<&'a str>, &'a Value);

/// Names someone else's object that has set a field which `new` drops from the stored version.
pub fn dropped_field_in_use(ctx: &Context, old: &Manifest, new: &Manifest) -> Fact<Option<String>> {
    let stored = versions(old).iter().find(|it| it["storage"] == true);
    let same = versions(new)
        .iter()
        .find(|it| stored.is_some_and(|stored| stored["name"] == it["name"]));
    let Some((stored, same)) = stored.zip(same) else {
        return Ok(None);
    };
    let mut fields = dropped(&[], stored.at(SCHEMA), same.at(SCHEMA));
    // Its controller writes the status anew, and the apiserver keeps the others whatever a schema says.
    fields.retain(|(path, _)| !["status", "metadata", "apiVersion", "kind"].contains(&path[0]));
    let kind = KindRef {
        api_version: format!(
            "{}/{}",
            old.body().text("/spec/group"),
            stored.text("/name")
        ),
        kind: old.body().text("/spec/names/kind").into(),
    };
    if fields.is_empty() || ctx.facts.served(&kind)?.is_none() {
        return Ok(None);
    }
    let objects = match ctx
        .facts
        .list(&ListWatch::labelled(kind, ""), Age::UNTIL_RETRY)
    {
        // The release may be the fix for a conversion webhook that is down.
        Err(Unknown::Failed(_)) => return Ok(None),
        objects => objects?,
    };
    let others = objects.values().filter(|it| it.owner() != Some(ctx.name));
    let losses = all(others.take(MOST).map(|live| {
        let body = ctx.body_of(live)?;
        let lost = fields
            .iter()
            .find(|(path, default)| is_set(&body, path, default));
        Ok(lost.map(|(path, _)| {
            format!(
                "{} drops the field {}, which {} would lose",
                new.key,
                path.join("."),
                live.key
            )
        }))
    }))?;
    Ok(losses.into_iter().flatten().next())
}

fn dropped<'a>(at: &[&'a str], old: &'a Value, new: &Value) -> Vec<Field<'a>> {
    let below = |step| [at, &[step]].concat();
    for inner in ["items", "additionalProperties"] {
        if old[inner].is_object() && new[inner].is_object() {
            return dropped(&below(ANY), &old[inner], &new[inner]);
        }
    }
    let takes_any = new["x-kubernetes-preserve-unknown-fields"] == true
        || !new["additionalProperties"].is_null();
    let fields = old["properties"].as_object().into_iter().flatten();
    fields
        .flat_map(|(name, field)| match new["properties"].get(name) {
            Some(same) => dropped(&below(name), field, same),
            None if takes_any => Vec::new(),
            None => vec![(below(name), &field["default"])],
        })
        .collect()
}

fn is_set(value: &Value, path: &[&str], default: &Value) -> bool {
    match (path, value) {
        ([], _) => !value.is_null() && value != default,
        ([ANY, rest @ ..], Value::Array(items)) => items.iter().any(|it| is_set(it, rest, default)),
        ([ANY, rest @ ..], Value::Object(items)) => {
            items.values().any(|it| is_set(it, rest, default))
        }
        ([name, rest @ ..], _) => is_set(&value[name], rest, default),
    }
}
