//! Reading and editing untyped manifests by JSON pointer, whatever shape they turn out to have.

use std::collections::BTreeMap;

use jsonptr::{Pointer, Token};
use serde_json::{Map, Value};

pub trait Json {
    /// The value at `pointer`, or null.
    fn at(&self, pointer: &str) -> &Value;

    /// Puts `value` at `pointer`, and makes the maps that lead to it. Past the end of a list, or
    /// inside a scalar, there is nowhere to put it, and nothing changes.
    fn set(&mut self, pointer: &str, value: impl Into<Value>);

    /// Takes a field out of its map.
    fn unset(&mut self, pointer: &str) -> Option<Value>;

    /// The string at `pointer`, or an empty one.
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The count at `pointer`, or zero.
    fn count(&self, pointer: &str) -> usize {
        self.at(pointer).as_u64().unwrap_or_default() as usize
    }

    /// The items of the list at `pointer`, or none.
    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// The map of strings at `pointer`, such as labels.
    fn strings(&self, pointer: &str) -> BTreeMap<String, String> {
        let entries = self.at(pointer).as_object().into_iter().flatten();
        entries
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())))
            .collect()
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        let found = Pointer::parse(pointer)
            .ok()
            .and_then(|it| it.resolve(self).ok());
        found.unwrap_or(&Value::Null)
    }

    // `Pointer::assign` would replace a scalar that is in the way, and make a list for the key `0`.
    fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        let Ok(pointer) = Pointer::parse(pointer) else {
            return;
        };
        let mut place = self;
        for token in pointer.tokens() {
            if place.is_null() {
                *place = Map::new().into();
            }
            let next = match place {
                Value::Object(map) => Some(map.entry(token.decoded()).or_insert(Value::Null)),
                Value::Array(list) => (token.to_index().ok())
                    .and_then(|index| index.for_len(list.len()).ok())
                    .map(|index| &mut list[index]),
                _ => None,
            };
            let Some(next) = next else { return };
            place = next;
        }
        *place = value.into();
    }

    fn unset(&mut self, pointer: &str) -> Option<Value> {
        let (parent, field) = Pointer::parse(pointer).ok()?.split_back()?;
        let map = parent.resolve_mut(self).ok()?.as_object_mut()?;
        map.remove(&*field.decoded())
    }
}

/// The keys and indices that make up a pointer.
pub fn steps(pointer: &str) -> impl Iterator<Item = String> {
    let tokens = Pointer::parse(pointer).into_iter().flatten();
    tokens.map(|token| token.decoded().into_owned())
}

/// The pointer to `key` in the map at `parent`.
pub fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", Token::new(key).encoded())
}

/// The pointer to one of an object's labels.
pub fn label(key: &str) -> String {
    child("/metadata/labels", key)
}

/// The merge patch from `old` to `new`. A field that neither has is not in it, and so stays.
pub fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (old, new) else {
        return new.clone();
    };
    let removed = (before.keys().filter(|key| !after.contains_key(*key)))
        .map(|key| (key.clone(), Value::Null));
    let changed = (after
        .iter()
        .filter(|(key, value)| before.get(*key) != Some(value)))
    .map(|(key, value)| (key.clone(), merge_patch(&old[key], value)));
    Map::from_iter(removed.chain(changed)).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn set_makes_maps_and_destroys_nothing_on_its_way() {
        for (before, pointer, after) in [
            (json!({}), "/data/0", json!({"data": {"0": 1}})),
            (json!({"a": null}), "/a/b~1c~0", json!({"a": {"b/c~": 1}})),
            (json!([{}]), "/0/a", json!([{"a": 1}])),
            (json!([0]), "/1", json!([0])),
            (json!([0]), "/-", json!([0])),
            (json!({"a": "text"}), "/a/b", json!({"a": "text"})),
            (json!({}), "no-pointer", json!({})),
        ] {
            let mut value = before;
            value.set(pointer, 1);
            assert_eq!(value, after, "{pointer}");
        }
    }

    #[test]
    fn a_key_with_a_slash_or_a_tilde_is_one_step() {
        let (key, pointer) = ("a.io/~1", child("/list/0", "a.io/~1"));
        assert_eq!(Vec::from_iter(steps(&pointer)), ["list", "0", key]);
        let mut value = json!({"list": [{key: 1}]});
        assert_eq!(value.count(&pointer), 1);
        assert_eq!(value.unset(&pointer), Some(json!(1)));
        assert_eq!(value.unset("/list/0"), None);
    }
}
