//! Manifests, and the difference between two of one object, without the values of a Secret.

use std::time::Duration;

use holdfast_planner::model::{
    object::{Kind, Manifest, json},
    revision::Revision,
    secret_values::SecretValues,
};
use serde_json::Value;
use similar::TextDiff;

use crate::source::yaml;

/// Past this, the diff of a huge CRD is still right, but may be longer than it need be.
const PATIENCE: Duration = Duration::from_secs(2);

/// What is shown of a Secret as it is. A value may have slipped into any other field.
const SHOWN: [&str; 7] = [
    "/apiVersion",
    "/kind",
    "/type",
    "/immutable",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/labels",
];

/// The hunks of a unified diff. An object of a kind that is not `known` may be a mistyped Secret.
pub fn unified(before: Option<&Manifest>, after: &Manifest, known: bool) -> String {
    let mut old = before.map_or(Value::Null, |before| before.body().clone());
    let mut new = after.body().clone();
    if after.key.class() == Kind::Secret || !known {
        let (was, is) = (old.clone(), new.clone());
        mask("", &mut old, &is, "*** (before)");
        mask("", &mut new, &was, "*** (after)");
    }
    let old = before.map(|_| yaml::write(&old)).unwrap_or_default();
    let new = yaml::write(&new);
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(&old, &new);
    diff.unified_diff().to_string()
}

/// The objects and the hooks of a revision as YAML documents.
pub fn stream(revision: &Revision) -> String {
    let (secret, all) = (
        revision.secret_values(),
        revision.manifests().chain(&revision.hooks),
    );
    Vec::from_iter(all.map(|it| yaml::write(&masked(it, &secret)))).join("---\n")
}

fn masked(manifest: &Manifest, secret: &SecretValues) -> Value {
    let mut body = manifest.body().clone();
    if manifest.key.class() == Kind::Secret {
        mask("", &mut body, &Value::Null, "");
    }
    redact(&mut body, secret);
    body
}

fn redact(value: &mut Value, secret: &SecretValues) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| redact(it, secret)),
        Value::Array(items) => items.iter_mut().for_each(|it| redact(it, secret)),
        Value::String(text) => *text = secret.redact(text),
        Value::Number(it) if !secret.found_in(&it.to_string()).is_empty() => *value = "***".into(),
        _ => {}
    }
}

/// As `kubectl diff` does, this shows which keys change, and nothing of their values.
/// Annotations are masked too, as installers keep a copy of the whole object in one.
fn mask(at: &str, value: &mut Value, other: &Value, changed: &str) {
    match value {
        _ if SHOWN.contains(&at) => {}
        Value::Object(fields) if fields.keys().all(|name| !name.contains([':', '=', ' '])) => {
            for (name, field) in fields {
                mask(&json::child(at, name), field, &other[name], changed);
            }
        }
        _ if other.is_null() || other == value => *value = "***".into(),
        _ => *value = changed.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(data: Value) -> Manifest {
        let metadata =
            json!({"name": "s", "annotations": {"example.com/original": data.to_string()}});
        Manifest::new(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
        )
    }

    #[test]
    fn a_secrets_diff_tells_which_keys_change_and_no_value() {
        let before = secret(json!({"changed": "c2VjMQ==", "gone": "c2VjMg==", "same": "c2VjMw=="}));
        let after = secret(json!({"changed": "c2VjNA==", "new": "c2VjNQ==", "same": "c2VjMw=="}));
        let diff = unified(Some(&before), &after, true);
        for line in [
            "-  changed: '*** (before)'",
            "-  gone: '***'",
            "+  new: '***'",
            "   same: '***'",
        ] {
            assert!(diff.lines().any(|it| it == line), "no {line} in {diff}");
        }
        assert!(!(diff + &unified(None, &after, true)).contains("c2Vj"));
    }

    #[test]
    fn no_typo_gets_a_secrets_value_shown() {
        for (kind, known, field, value) in [
            (
                "Secret",
                true,
                "/metadata/stringData",
                json!({"p": "hunter2"}),
            ),
            ("Secert", false, "/stringData", json!({"p": "hunter2"})),
            ("Secert", false, "/stringData", json!({"p:hunter2": ""})),
        ] {
            let typo = secret(json!({})).edited(|body| {
                json::Json::set(body, "/kind", kind);
                json::Json::set(body, field, value);
            });
            let diff = unified(None, &typo, known);
            assert!(
                diff.contains("stringData") && !diff.contains("hunter2"),
                "{diff}"
            );
        }
    }
}
