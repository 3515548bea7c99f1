//! What an apply would make of a live object. Which lists are merged, and by which keys, is read from
//! its `managedFields`, so no schema is needed.

use serde_json::{Map, Value, json};

use crate::model::{
    object::json::{self, Json},
    observed::fields::{self, FieldPath},
};

/// A part of the live object that the apply does not state, and would leave in place.
#[derive(Clone, PartialEq)]
pub struct Leftover {
    pub path: FieldPath,
    /// `None` for a default, or for what admission or a conversion has added.
    pub manager: Option<String>,
}

pub struct Merge<'a> {
    live: Value,
    applied: Value,
    owners: Owners<'a>,
}

/// The managers' trees at one place in the object.
#[derive(Default)]
struct Owners<'a> {
    ours: Option<&'a Value>,
    theirs: Vec<(&'a str, &'a Value)>,
}

impl<'a> Merge<'a> {
    /// `ours` is the entry of `live` whose fields the apply removes if it does not state them.
    pub fn of(applied: &Value, live: &'a Value, ours: Option<&'a Value>) -> Self {
        let others = live
            .items("/metadata/managedFields")
            .iter()
            .filter(|it| Some(*it) != ours);
        let owners = Owners {
            ours: ours.map(|it| &it["fieldsV1"]),
            theirs: others
                .map(|it| (it.text("/manager"), &it["fieldsV1"]))
                .collect(),
        };
        Self {
            live: content(live),
            applied: content(applied),
            owners,
        }
    }

    /// Those that are not within another.
    pub fn leftovers(&self) -> Vec<Leftover> {
        self.within(&[])
    }

    /// The same, below a path.
    pub fn within(&self, path: &[String]) -> Vec<Leftover> {
        let mut found = Vec::new();
        self.result(&mut |leftover| {
            let is_below = leftover.path.len() > path.len() && leftover.path.starts_with(path);
            found.extend(is_below.then_some(leftover));
            !is_below
        });
        found
    }

    /// The merge patch that has the effect of the apply, and also removes these.
    pub fn as_patch(&self, cleared: &[Leftover]) -> Value {
        json::merge_patch(&self.live, &self.result(&mut |it| !cleared.contains(&it)))
    }

    fn result(&self, keeps: &mut dyn FnMut(Leftover) -> bool) -> Value {
        let mut walk = Walk {
            path: Vec::new(),
            keeps,
        };
        walk.map(&self.live, &self.applied, &self.owners)
    }
}

/// An object without its identity, its status and what the apiserver keeps in its metadata.
fn content(object: &Value) -> Value {
    let mut content = object.clone();
    for field in ["/apiVersion", "/kind", "/status"] {
        content.unset(field);
    }
    let map = |name| object["metadata"].get(name).cloned().unwrap_or(json!({}));
    content.set(
        "/metadata",
        json!({"labels": map("labels"), "annotations": map("annotations")}),
    );
    content
}

impl<'a> Owners<'a> {
    fn steps(&self) -> impl Iterator<Item = &'a String> {
        let trees = self
            .ours
            .into_iter()
            .chain(self.theirs.iter().map(|(_, tree)| *tree));
        trees.filter_map(Value::as_object).flat_map(Map::keys)
    }

    fn below(&self, step: &str) -> Self {
        let theirs = self
            .theirs
            .iter()
            .filter_map(|(name, tree)| Some((*name, tree.get(step)?)));
        Self {
            ours: self.ours.and_then(|it| it.get(step)),
            theirs: theirs.collect(),
        }
    }

    /// Whether the value is owned as a whole, and so is replaced as a whole.
    fn is_atomic(&self) -> bool {
        self.steps().next().is_none() && (self.ours.is_some() || !self.theirs.is_empty())
    }

    /// The step to an item of this list, or `None` if the list is not merged.
    fn step_to(&self, item: &Value) -> Option<String> {
        if let Some(known) = self.steps().find(|it| fields::names_item(it, item)) {
            return Some(known.clone());
        }
        let sibling = self.steps().find(|it| fields::is_item(it))?;
        Some(match sibling.strip_prefix("k:") {
            Some(keys) => {
                let keys: Map<_, _> = serde_json::from_str(keys).ok()?;
                format!(
                    "k:{}",
                    Value::from_iter(
                        keys.keys()
                            .map(|key| (key.clone(), fields::key_of(item, key)))
                    )
                )
            }
            None => format!("v:{item}"),
        })
    }
}

struct Walk<'a> {
    path: FieldPath,
    keeps: &'a mut dyn FnMut(Leftover) -> bool,
}

impl Walk<'_> {
    /// What becomes of the value one step down. Null stands for a value that the apply does not state.
    fn step(
        &mut self,
        step: String,
        live: &Value,
        applied: &Value,
        above: &Owners,
    ) -> Option<Value> {
        let owners = above.below(&step);
        // An item goes with all that is in it, unless another manager owns the item itself.
        let holds_it = |(_, tree): &(&str, &Value)| {
            !fields::is_item(&step) || tree.get(".").is_some() || **tree == json!({})
        };
        if applied.is_null() && owners.ours.is_some() && !owners.theirs.iter().any(holds_it) {
            return None;
        }
        self.path.push(step);
        let is_list = live.is_array() && owners.steps().any(|it| fields::is_item(it));
        let result = match applied {
            Value::Null | Value::Array(_) if is_list => {
                Some(self.list(live.items(""), applied.items(""), &owners))
            }
            Value::Null if !self.keeps(&owners) => None,
            Value::Null if owners.ours.is_none() && owners.theirs.is_empty() => Some(live.clone()),
            Value::Null | Value::Object(_) if live.is_object() && !owners.is_atomic() => {
                Some(self.map(live, applied, &owners))
            }
            Value::Null => Some(live.clone()),
            _ => Some(applied.clone()),
        };
        self.path.pop();
        result
    }

    fn keeps(&mut self, owners: &Owners) -> bool {
        let manager = owners.theirs.first().map(|(name, _)| name.to_string());
        (self.keeps)(Leftover {
            path: self.path.clone(),
            manager,
        })
    }

    fn map(&mut self, live: &Value, applied: &Value, owners: &Owners) -> Value {
        let mut result = applied.as_object().cloned().unwrap_or_default();
        for (name, value) in live.as_object().into_iter().flatten() {
            result.extend(
                self.step(format!("f:{name}"), value, &applied[name], owners)
                    .map(|it| (name.clone(), it)),
            );
        }
        result.into()
    }

    fn list(&mut self, live: &[Value], applied: &[Value], owners: &Owners) -> Value {
        let steps = Vec::from_iter(applied.iter().map(|it| owners.step_to(it)));
        let (mut result, mut merged) = (Vec::new(), vec![false; applied.len()]);
        for item in live {
            let step = owners.step_to(item);
            let stated = match (0..steps.len()).find(|it| steps[*it] == step && !merged[*it]) {
                Some(index) => {
                    merged[index] = true;
                    &applied[index]
                }
                // Repeated items give way to the one that is applied.
                None if steps.contains(&step) => continue,
                None => &Value::Null,
            };
            result.extend(self.step(step.unwrap_or_default(), item, stated, owners));
        }
        let added = applied.iter().zip(merged).filter(|(_, merged)| !merged);
        result
            .into_iter()
            .chain(added.map(|(item, _)| item.clone()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_we_drop_goes_and_what_others_or_defaults_have_set_is_left_over() {
        let item = |field: &str| json!({".": {}, "f:name": {}, field: {}});
        let entry = |manager, spec| json!({"manager": manager, "fieldsV1": {"f:spec": spec}});
        let (a, b, c) = (
            r#"k:{"name":"A"}"#,
            r#"k:{"name":"B"}"#,
            r#"k:{"name":"C"}"#,
        );
        let ours = entry(
            "holdfast",
            json!({"f:selector": {}, "f:env": {a: item("f:name"), b: item("f:name")}}),
        );
        let theirs = entry(
            "edit",
            json!({"f:env": {a: {"f:value": {}}, b: {"f:value": {}}, c: item("f:value")}}),
        );
        let var = |name| json!({"name": name, "value": "theirs"});
        let live = json!({
            "metadata": {"managedFields": [ours, theirs]},
            "spec": {"selector": {"old": "1"}, "default": 1, "env": [var("A"), var("B"), var("C")]},
        });
        let (stated, added) = (json!({"name": "A", "valueFrom": {}}), json!({"name": "D"}));
        let applied = json!({"spec": {"selector": {"new": "1"}, "env": [stated, added]}});
        let merge = Merge::of(&applied, &live, Some(&ours));

        let leftovers = merge.leftovers();
        let named = Vec::from_iter(
            leftovers
                .iter()
                .map(|it| (fields::describe(&it.path), it.manager.is_some())),
        );
        let expected = [
            ("spec.default", false),
            ("spec.env[name=A].value", true),
            ("spec.env[name=C]", true),
        ];
        assert_eq!(
            named,
            expected.map(|(path, is_owned)| (path.to_string(), is_owned))
        );
        assert_eq!(
            merge.as_patch(&leftovers[1..2]),
            json!({"spec": {"selector": {"old": null, "new": "1"}, "env": [stated, var("C"), added]}})
        );
    }
}
