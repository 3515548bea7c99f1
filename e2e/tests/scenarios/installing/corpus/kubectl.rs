//! Comparing the live objects with those that kubectl would make of the same manifests.

use std::collections::BTreeSet;

use serde_json::Value;

use super::release::{Release, describe};
use crate::support::*;

/// In a dry run under our field manager, kubectl adds what we left out and drops what we added.
/// To validate, it would have the apiserver build an OpenAPI document of every CRD.
pub const DRY_RUN: &str = "apply --server-side --dry-run=server --force-conflicts --field-manager=holdfast --validate=false";

/// How our live objects differ from the result of [`DRY_RUN`].
pub fn compare(release: &Release, ours: &[Value], theirs: &[Value]) -> Vec<String> {
    let states_strategy = |object: &Value| {
        let manifest = release
            .objects
            .iter()
            .find(|it| describe(it) == describe(object));
        manifest.is_some_and(|it| !it["spec"]["strategy"].is_null())
    };
    let mut found = Vec::new();
    for theirs in theirs {
        let same = |it: &&Value| it["kind"] == theirs["kind"] && key(it) == key(theirs);
        match ours.iter().find(same) {
            None if !theirs["spec"]["ttlSecondsAfterFinished"].is_null() => {}
            None => found.push(format!("{} is missing", describe(theirs))),
            Some(ours) => {
                let [ours, theirs] = [ours, theirs].map(|it| comparable(it, states_strategy(it)));
                found.extend(differences(&describe(&ours), &ours, &theirs));
            }
        }
    }
    found
}

/// Without what the cluster counts, our own marks, and the Recreate default.
fn comparable(object: &Value, states_strategy: bool) -> Value {
    let mut object = object.clone();
    let mut retain = |pointer: &str, keep: &dyn Fn(&str) -> bool| {
        if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
            fields.retain(|name, _| keep(name));
            if fields.is_empty() {
                *object.pointer_mut(pointer).unwrap() = Value::Null;
            }
        }
    };
    retain("", &|name| name != "status");
    retain("/spec", &|name| name != "strategy" || states_strategy);
    retain("/metadata", &|name| {
        !matches!(name, "generation" | "resourceVersion" | "managedFields")
    });
    retain("/metadata/labels", &|it| !it.starts_with("holdfast.dev/"));
    retain("/metadata/annotations", &|it| {
        it != "deprecated.daemonset.template.generation"
    });
    retain("/spec/template/metadata/annotations", &|it| {
        it != "holdfast.dev/config"
    });
    object
}

/// The places at which two values differ.
fn differences(place: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    match (ours, theirs) {
        _ if ours == theirs => Vec::new(),
        (Value::Object(a), Value::Object(b)) => BTreeSet::from_iter(a.keys().chain(b.keys()))
            .into_iter()
            .flat_map(|key| differences(&format!("{place}/{key}"), &ours[key], &theirs[key]))
            .collect(),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => (0..a.len())
            .flat_map(|at| differences(&format!("{place}/{at}"), &a[at], &b[at]))
            .collect(),
        _ => vec![format!("{place}: {ours} instead of {theirs}")],
    }
}
