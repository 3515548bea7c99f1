//! `managedFields`: who has set what.
//!
//! An entry is a tree whose keys are steps into the object: `f:NAME` is a field, `k:{...}` is the
//! item of a list with those keys, `v:...` is the item with that value, and `.` is the parent itself.

use serde_json::{Map, Value};

use super::metadata::ManagedFieldsEntry;
use crate::model::object::{
    json::{self, Json},
    lenient,
};

/// A way into an entry's tree.
pub type FieldPath = Vec<String>;

/// The entries for the object itself, rather than for its status or scale.
pub fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    let entries = object.items("/metadata/managedFields").iter();
    entries.filter(|entry| lenient::read::<ManagedFieldsEntry>(entry).is_for_object())
}

/// The fields that we have applied and still own.
pub fn ours(object: &Value) -> Option<&Value> {
    our_entry(object)?.get("fieldsV1")
}

pub fn our_entry(object: &Value) -> Option<&Value> {
    let mut entries = object.items("/metadata/managedFields").iter();
    entries.find(|entry| lenient::read::<ManagedFieldsEntry>(entry).is_our_apply())
}

/// An entry's tree. An apply of `stringData` is recorded under that name, though the object only has
/// `data`.
pub fn owned_by(entry: &Value) -> Value {
    let mut tree = entry.at("/fieldsV1").clone();
    if let Some(Value::Object(keys)) = tree.unset("/f:stringData") {
        for (key, below) in keys {
            tree.set(&json::child("/f:data", &key), below);
        }
    }
    tree
}

/// Every path in a tree that ends at something owned.
pub fn leaves(tree: &Value) -> Vec<FieldPath> {
    let branches = tree.as_object().into_iter().flatten();
    let mut paths: Vec<_> = branches
        .flat_map(|(step, below)| {
            let own = (step != ".").then_some(step);
            let prefixed = move |rest| own.cloned().into_iter().chain(rest).collect();
            leaves(below).into_iter().map(prefixed)
        })
        .collect();
    if paths.is_empty() {
        paths.push(FieldPath::new());
    }
    paths
}

/// The value that a step leads to.
fn follow<'a>(value: &'a Value, step: &str) -> Option<&'a Value> {
    match step.split_once(':')? {
        ("f", field) => value.get(field),
        _ => value.as_array()?.iter().find(|item| names_item(step, item)),
    }
}

/// The value of one of an item's keys. Kubernetes' own lists have one key with a default.
pub fn key_of(item: &Value, key: &str) -> Value {
    match item.get(key).filter(|it| *it != "") {
        None if key == "protocol" => "TCP".into(),
        _ => item[key].clone(),
    }
}

/// Any other key that the item leaves to its default matches.
pub fn names_item(step: &str, item: &Value) -> bool {
    let Some((sort, id)) = step.split_once(':') else {
        return false;
    };
    match (sort, serde_json::from_str(id)) {
        ("k", Ok(Value::Object(keys))) => (keys.iter()).all(|(key, value)| {
            let own = key_of(item, key);
            own.is_null() || own == *value
        }),
        ("v", Ok(value)) => *item == value,
        _ => false,
    }
}

pub fn is_item(step: &str) -> bool {
    step.starts_with("k:") || step.starts_with("v:")
}

/// Where a path ends in a tree.
pub fn pointer(path: &[String]) -> String {
    path.iter()
        .fold(String::new(), |at, step| json::child(&at, step))
}

/// A path as the apiserver shows it in a conflict: `spec.ports[port=80,protocol=TCP].name`.
pub fn describe(path: &[String]) -> String {
    let steps = path
        .iter()
        .map(|step| match step.split_at(2.min(step.len())) {
            ("f:", field) => format!(".{field}"),
            (_, id) => format!("[{}]", id.replace("\":", "=").replace(['{', '}', '"'], "")),
        });
    String::from_iter(steps).trim_start_matches('.').into()
}

/// Takes a path out of a tree. A branch that was left empty would read as owned, so it goes too.
pub fn remove(tree: &mut Value, path: &[String]) {
    for depth in (1..=path.len()).rev() {
        tree.unset(&pointer(&path[..depth]));
        if tree
            .at(&pointer(&path[..depth - 1]))
            .as_object()
            .is_none_or(|it| !it.is_empty())
        {
            return;
        }
    }
}

/// Whether two trees own the same field or item.
pub fn intersect(a: &Value, b: &Value) -> bool {
    let is_member = |tree: &Value| {
        tree.as_object()
            .is_some_and(|it| it.is_empty() || it.contains_key("."))
    };
    let mut steps = a.as_object().into_iter().flatten();
    steps.any(|(step, a)| {
        b.get(step)
            .is_some_and(|b| is_member(a) && is_member(b) || intersect(a, b))
    })
}

/// Whether a manager that does not apply, such as `kubectl edit`, owns some of our fields too.
pub fn are_shared(object: &Value) -> bool {
    let mut updates = object
        .items("/metadata/managedFields")
        .iter()
        .filter(|it| it["operation"] == "Update");
    ours(object).is_some_and(|ours| updates.any(|entry| intersect(&entry["fieldsV1"], ours)))
}

/// What `object` has at `path`.
pub fn get<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |at, step| follow(at, step))
}

pub fn is_set(object: &Value, path: &[String]) -> bool {
    get(object, path).is_some()
}

/// Puts a value at `path`, and makes the maps and items that lead to it.
pub fn put(object: &mut Value, path: &[String], value: &Value) {
    let Some((step, rest)) = path.split_first() else {
        return object.clone_from(value);
    };
    let mut items = object.items("").to_vec();
    match step.strip_prefix("f:") {
        Some(field) if object.is_object() || object.is_null() => {
            put(&mut object[field], rest, value)
        }
        Some(_) => {}
        None => {
            if !items.iter().any(|it| names_item(step, it)) {
                items.push(serde_json::from_str(&step[2..]).unwrap_or_default());
            }
            items
                .iter_mut()
                .filter(|it| names_item(step, it))
                .for_each(|it| put(it, rest, value));
            *object = items.into();
        }
    }
}

/// Takes the item at `path` out of its list.
pub fn remove_item(object: &mut Value, path: &[String]) {
    if let Some((step, list)) = path.split_last()
        && let Some(Value::Array(mut items)) = get(object, list).cloned()
    {
        items.retain(|it| !names_item(step, it));
        put(object, list, &items.into());
    }
}

/// Whether `path` leads to, or into, or to a parent of, what `pointer` names in `object`.
pub fn overlaps(object: &Value, path: &[String], pointer: &str) -> bool {
    let mut at = object;
    path.iter().zip(json::steps(pointer)).all(|(step, token)| {
        let (next, same) = match step.strip_prefix("f:") {
            Some(field) => (at.get(field), field == token),
            None => {
                let item = token.parse().ok().and_then(|index: usize| at.get(index));
                (item, item.is_some_and(|item| names_item(step, item)))
            }
        };
        at = next.unwrap_or(&Value::Null);
        same
    })
}

/// Whether a tree owns the very field that `pointer` names in `object`.
pub fn owns(tree: &Value, object: &Value, pointer: &str) -> bool {
    let depth = json::steps(pointer).count();
    (leaves(tree).iter()).any(|path| path.len() >= depth && overlaps(object, path, pointer))
}

/// What `pointer` names in `manifest`, as it is in `live`. An item that has a name is found by it,
/// as others may have put theirs before it.
pub fn counterpart<'a>(manifest: &Value, pointer: &str, live: &'a Value) -> Option<&'a Value> {
    let mut written = manifest;
    json::steps(pointer).try_fold(live, |live, step| {
        let Value::Array(items) = live else {
            written = written.get(&step).unwrap_or(&Value::Null);
            return live.get(&step);
        };
        let index: usize = step.parse().ok()?;
        written = written.get(index).unwrap_or(&Value::Null);
        match written.get("name") {
            Some(name) => items.iter().find(|item| item.get("name") == Some(name)),
            None => items.get(index),
        }
    })
}

/// The part of `value` that a tree owns.
pub fn extract(tree: &Value, value: &Value) -> Value {
    let Some(steps) = tree.as_object().filter(|steps| !steps.is_empty()) else {
        return value.clone();
    };
    match value {
        Value::Object(fields) => (fields.iter())
            .filter_map(|(name, field)| {
                Some((
                    name.clone(),
                    extract(steps.get(&format!("f:{name}"))?, field),
                ))
            })
            .collect::<Map<_, _>>()
            .into(),
        Value::Array(items) => (items.iter())
            .filter_map(|item| {
                let (_, below) = steps.iter().find(|(step, _)| names_item(step, item))?;
                Some(extract(below, item))
            })
            .collect(),
        scalar => scalar.clone(),
    }
}

/// Whether `live` has all that `new` states.
pub fn is_within(new: &Value, live: &Value) -> bool {
    match (new, live) {
        (Value::Object(new), _) => new.iter().all(|(field, value)| {
            is_within(value, &live[field])
                || *value == "" && key_of(&Value::Null, field) == live[field]
        }),
        (Value::Array(new), Value::Array(live)) => {
            new.len() == live.len() && new.iter().zip(live).all(|(new, live)| is_within(new, live))
        }
        // The apiserver does not store a zero value.
        (_, Value::Null) => {
            new.is_null()
                || *new == ""
                || *new == false
                || new.as_array().is_some_and(Vec::is_empty)
        }
        _ => new == live,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tree() -> Value {
        json!({"f:containers": {r#"k:{"name":"b"}"#: {".": {}, "f:name": {}, "f:args": {}}}})
    }

    fn object() -> Value {
        json!({"dnsPolicy": "Default", "containers": [
            {"name": "a", "args": ["x"]},
            {"name": "b", "args": ["y"], "image": "i"},
        ]})
    }

    #[test]
    fn an_index_in_a_pointer_finds_the_item_with_its_keys() {
        assert!(owns(&tree(), &object(), "/containers/1/args"));
        assert!(!owns(&tree(), &object(), "/containers/0/args"));
        assert!(!owns(&tree(), &object(), "/containers/1/image"));
    }

    #[test]
    fn extracting_leaves_out_what_others_set() {
        assert_eq!(
            extract(&tree(), &object()),
            json!({"containers": [{"name": "b", "args": ["y"]}]})
        );
    }
}
