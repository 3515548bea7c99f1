//! Reading and editing untyped manifests by JSON pointer, whatever shape they turn out to have.

use std::collections::BTreeMap;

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
        // `Value::pointer` allocates twice for each step, to undo escapes that few pointers have.
        let found = match pointer.contains('~') {
            true => self.pointer(pointer),
            false => (pointer.split('/').skip(1)).try_fold(self, |place, step| match place {
                Value::Array(list) => list.get(step.parse::<usize>().ok()?),
                _ => place.get(step),
            }),
        };
        found.unwrap_or(&Value::Null)
    }

    fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        let mut place = self;
        for step in steps(pointer) {
            if place.is_null() {
                *place = Map::new().into();
            }
            let next = match place {
                Value::Object(map) => Some(map.entry(step).or_insert(Value::Null)),
                Value::Array(list) => step.parse().ok().and_then(|at: usize| list.get_mut(at)),
                _ => None,
            };
            let Some(next) = next else { return };
            place = next;
        }
        *place = value.into();
    }

    fn unset(&mut self, pointer: &str) -> Option<Value> {
        let (parent, _) = pointer.rsplit_once('/')?;
        let field = steps(pointer).last()?;
        self.pointer_mut(parent)?.as_object_mut()?.remove(&field)
    }
}

/// The keys and indices that make up a pointer.
pub fn steps(pointer: &str) -> impl Iterator<Item = String> {
    let steps = pointer.split('/').skip(1);
    steps.map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// The pointer to `key` in the map at `parent`.
pub fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The pointer to one of an object's labels.
pub fn label(key: &str) -> String {
    child("/metadata/labels", key)
}
