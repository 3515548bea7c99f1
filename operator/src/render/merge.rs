//! The strategic merge patch, as Kustomize does it.
//!
//! It differs from kubectl's in the order of a merged list: the patch's items come first.

use jsonptr::Pointer;
use serde_json::{Map, Value};

use super::schema::Schema;

const DIRECTIVE: &str = "$patch";

#[derive(Clone, Copy, PartialEq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

/// What `patch` makes of `old`, where null stands for no value. `at` is their pointer.
pub fn merge(old: Value, patch: &Value, schema: Schema, at: &Pointer) -> Result<Value, String> {
    let clash = |shape| {
        Err(format!(
            "{at} is not {shape} in the manifest, but is in the patch"
        ))
    };
    match (old, patch) {
        (Value::Object(old), Value::Object(patch)) => merge_maps(old, patch, schema, at),
        (Value::Null, Value::Object(patch)) => merge_maps(Map::new(), patch, schema, at),
        (Value::Array(old), Value::Array(patch)) => merge_lists(old, patch, schema, at),
        (Value::Null, Value::Array(patch)) => merge_lists(Vec::new(), patch, schema, at),
        (_, Value::Null) => Ok(Value::Null),
        (_, Value::Object(_)) => clash("a map"),
        (_, Value::Array(_)) => clash("a list"),
        (Value::Object(_) | Value::Array(_), _) => clash("a scalar"),
        (_, scalar) => Ok(scalar.clone()),
    }
}

fn merge_maps(
    mut map: Map<String, Value>,
    patch: &Map<String, Value>,
    schema: Schema,
    at: &Pointer,
) -> Result<Value, String> {
    match directive(patch.get(DIRECTIVE), at)? {
        Directive::Delete => return Ok(Value::Null),
        Directive::Replace => map.clear(),
        Directive::Merge => {}
    }
    for (field, change) in patch.iter().filter(|(field, _)| *field != DIRECTIVE) {
        let kubectl_only = [
            "$retainKeys",
            "$setElementOrder",
            "$deleteFromPrimitiveList",
        ];
        if let Some(name) = kubectl_only.iter().find(|name| field.starts_with(**name)) {
            return Err(format!("{name} is not supported; use $patch, or null"));
        }
        let old = map.remove(field).unwrap_or_default();
        let at = at.with_trailing_token(field);
        let new = merge(old, change, schema.field(field), &at)?;
        if !new.is_null() {
            map.insert(field.clone(), new);
        }
    }
    Ok(map.into())
}

fn merge_lists(
    mut rest: Vec<Value>,
    patch: &[Value],
    schema: Schema,
    at: &Pointer,
) -> Result<Value, String> {
    // An item that holds nothing but a directive speaks for the whole list.
    let (directives, changes): (Vec<_>, Vec<_>) = patch.iter().partition(|item| {
        item.get(DIRECTIVE).is_some() && item.as_object().is_some_and(|map| map.len() == 1)
    });
    match directive(directives.first().map(|item| &item[DIRECTIVE]), at)? {
        Directive::Delete => return Ok(Value::Null),
        Directive::Replace => rest.clear(),
        Directive::Merge => {}
    }
    let Some(keys) = schema.merge_keys() else {
        if changes.iter().any(|item| item.get(DIRECTIVE).is_some()) {
            return Err(format!(
                "{at} has no merge key, so $patch cannot pick an item; use a JSON 6902 patch"
            ));
        }
        return Ok(changes.into_iter().cloned().collect());
    };

    // Kustomize moves a changed item to the front, unless a second key is in use.
    let mut all = rest.iter().chain(patch);
    let in_place = keys
        .get(1)
        .is_some_and(|key| all.any(|item| !item[key].is_null()));
    let mut list = Vec::new();
    for (index, change) in changes.into_iter().enumerate() {
        let at = at.with_trailing_token(index);
        if let Some(key) = keys.first().filter(|key| change[**key].is_null()) {
            return Err(format!("{at} in the patch lacks its merge key, {key}"));
        }
        let found = rest.iter().position(|item| same_item(item, change, &keys));
        let old = found.map(|index| rest[index].take()).unwrap_or_default();
        let new = merge(old, change, schema.item(), &at)?;
        match found {
            Some(index) if in_place => rest[index] = new,
            _ => list.push(new),
        }
    }
    list.extend(rest);
    list.retain(|item| !item.is_null());
    Ok(list.into())
}

/// A second key, such as a port's protocol, may be left out on either side.
fn same_item(item: &Value, change: &Value, keys: &[&str]) -> bool {
    let Some((first, others)) = keys.split_first() else {
        return item == change;
    };
    let agree =
        |key: &&str| item[key].is_null() || change[key].is_null() || item[key] == change[key];
    item[first] == change[first] && others.iter().all(agree)
}

fn directive(value: Option<&Value>, at: &Pointer) -> Result<Directive, String> {
    match value.map(Value::as_str) {
        None | Some(Some("merge")) => Ok(Directive::Merge),
        Some(Some("replace")) => Ok(Directive::Replace),
        Some(Some("delete")) => Ok(Directive::Delete),
        _ => Err(format!("{at}/$patch must be merge, replace or delete")),
    }
}
