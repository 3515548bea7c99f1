//! Empty values that a manifest ships for someone else to fill in, such as the keys of a certificate's
//! Secret or a webhook's `rules: []`. Once filled, they are that manager's (P5).

use serde_json::Value;

use crate::model::{
    object::{Kind, Manifest, json},
    observed::fields,
};

fn is_empty(value: &Value) -> bool {
    value == "" || value.as_array().is_some_and(Vec::is_empty)
}

/// Pointers to the empty strings and lists of a manifest.
pub fn of(manifest: &Manifest) -> Vec<String> {
    let mut found = Vec::new();
    // Its schemas are large, and are owned as a whole.
    if manifest.key.class() != Kind::CustomResourceDefinition {
        collect("", manifest.body(), &mut found);
    }
    found
}

fn collect(at: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            for (name, field) in map {
                match is_empty(field) {
                    true => found.push(json::child(at, name)),
                    false => collect(&json::child(at, name), field, found),
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect(&format!("{at}/{index}"), item, found);
            }
        }
        _ => {}
    }
}

/// Those that have a value in the live object.
pub fn filled(manifest: &Manifest, live: &Value) -> Vec<String> {
    let mut pointers = of(manifest);
    pointers.retain(|at| {
        fields::counterpart(manifest.body(), at, live).is_some_and(|it| !is_empty(it))
    });
    pointers
}
