//! What the apiserver makes of a write. `fidelity` holds these rules against the real one.
//!
//! A list is one field, and a `managedFields` entry is a flat set of JSON pointers.

use std::{collections::BTreeSet, sync::Arc};

use holdfast_planner::model::object::{
    Kind, ObjectKey,
    json::{self, Json},
};
use serde_json::{Map, Value, json};

use super::{
    objects::{has_finalizers, is_deleting},
    store::{Object, Store},
};
use crate::simulation::clock;

/// An object, or the Status that refuses the request.
pub type Answer = Result<Object, Value>;

pub fn refusal(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": message})
}

#[derive(Clone, Debug)]
pub enum Verb {
    Create,
    Apply { manager: String },
    Merge { manager: String },
    MergeStatus,
    Delete,
}

impl Store {
    pub fn get(&self, key: &ObjectKey) -> Answer {
        let object = self.objects.get(key).cloned();
        object.ok_or_else(|| refusal(404, "not found"))
    }

    pub fn write(&mut self, verb: &Verb, key: &ObjectKey, body: &Value, dry_run: bool) -> Answer {
        match self.outcome(verb, key, body)? {
            Some(next) if dry_run => Ok(Arc::new(next)),
            Some(next) => Ok(self.put(next)),
            None if dry_run => self.get(key),
            None => {
                let last = self.get(key);
                self.remove(key);
                last
            }
        }
    }

    pub fn delete(&mut self, object: &Value) {
        if !is_deleting(object) {
            drop(self.write(&Verb::Delete, &ObjectKey::of(object), &Value::Null, false));
        }
    }

    /// The object as the write would leave it.
    fn outcome(&self, verb: &Verb, key: &ObjectKey, body: &Value) -> Result<Option<Value>, Value> {
        let (stated, conflict) = (body.at("/metadata"), || refusal(409, "conflict"));
        let old = match (verb, self.get(key)) {
            (Verb::Create, Ok(_)) => return Err(conflict()),
            (Verb::Create, Err(_)) => {
                let mut new = body.clone();
                new.set("/metadata/namespace", key.namespace.as_str());
                return Ok(Some(new));
            }
            (Verb::Apply { .. }, Err(_)) if stated.get("uid").is_some() => return Err(conflict()),
            (Verb::Apply { manager }, Err(_)) => {
                let mut new = body.clone();
                own(&mut new, manager, "Apply", fields_of(body));
                return Ok(Some(new));
            }
            (_, found) => found?,
        };
        let stated = body.get("preconditions").unwrap_or(stated);
        let differs = |field| {
            stated
                .get(field)
                .is_some_and(|v| *v != old["metadata"][field])
        };
        if differs("resourceVersion") || differs("uid") {
            return Err(conflict());
        }

        let mut new = Value::clone(&old);
        match verb {
            Verb::Apply { manager } => apply(&mut new, manager, body),
            Verb::Merge { manager } => {
                json_patch::merge(&mut new, body);
                let changed = yield_changed(&old, &mut new);
                let kept = owned(&new, manager);
                own(&mut new, manager, "Update", &kept | &changed);
            }
            Verb::MergeStatus => json_patch::merge(&mut new, &json!({"status": body["status"]})),
            Verb::Create | Verb::Delete => return Ok(deleted(key, new, body)),
        }
        match immutable_change(&old, &new) {
            Some(refusal) => Err(refusal),
            None => Ok(Some(new)),
        }
    }
}

fn apply(object: &mut Value, manager: &str, body: &Value) {
    let (old, wanted) = (object.clone(), fields_of(body));
    let others = (entries(&old).iter()).filter(|entry| entry["manager"] != manager);
    let shared: BTreeSet<_> = others.flat_map(pointers).collect();
    for dropped in &(&owned(&old, manager) - &wanted) - &shared {
        object.unset(&dropped);
    }
    for field in &wanted {
        object.set(field, body.at(field).clone());
    }
    yield_changed(&old, object);
    own(object, manager, "Apply", wanted);
}

/// What is left of an object that is deleted.
fn deleted(key: &ObjectKey, mut object: Value, options: &Value) -> Option<Value> {
    let finalizer = match options.text("/propagationPolicy") {
        "Foreground" => Some("foregroundDeletion"),
        "Orphan" => Some("orphan"),
        _ => None,
    };
    if let Some(finalizer) = finalizer.filter(|_| !is_deleting(&object)) {
        let mut finalizers = object.items("/metadata/finalizers").to_vec();
        finalizers.push(finalizer.into());
        object.set("/metadata/finalizers", finalizers);
    }
    let graceful = key.class() == Kind::Pod
        && !object.text("/spec/nodeName").is_empty()
        && object["spec"]["terminationGracePeriodSeconds"] != 0;
    if !is_deleting(&object) {
        object.set("/metadata/deletionTimestamp", clock::stamp());
    }
    (graceful || has_finalizers(&object)).then_some(object)
}

fn immutable_change(old: &Value, new: &Value) -> Option<Value> {
    let template = (old["kind"] == "Job").then_some("/spec/template");
    let mut fields = ["/roleRef", "/spec/selector"].into_iter().chain(template);
    let field = fields.find(|field| old.at(field) != new.at(field))?;
    let cause = json!({"field": field[1..].replace('/', "."), "message": "field is immutable"});
    let mut refusal = refusal(422, "invalid");
    refusal.set("/details/causes", json!([cause]));
    Some(refusal)
}

/// The fields that can have an owner.
fn fields_of(object: &Value) -> BTreeSet<String> {
    fn descend(at: String, value: &Value, into: &mut BTreeSet<String>) {
        match value {
            Value::Object(map) => {
                (map.iter()).for_each(|(name, below)| descend(json::child(&at, name), below, into))
            }
            Value::Null => {}
            _ => drop(into.insert(at)),
        }
    }
    let mut fields = BTreeSet::new();
    let parts = [
        "/metadata/labels",
        "/metadata/annotations",
        "/metadata/finalizers",
    ];
    let content = (object.as_object().into_iter().flat_map(Map::keys))
        .filter(|name| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()))
        .map(|name| json::child("", name));
    for part in content.chain(parts.map(String::from)) {
        descend(part.clone(), object.at(&part), &mut fields);
    }
    fields
}

/// Takes the fields that a write has changed from their owners. Returns those that still exist.
fn yield_changed(old: &Value, new: &mut Value) -> BTreeSet<String> {
    for entry in entries(old) {
        let kept = pointers(entry).filter(|field| old.at(field) == new.at(field));
        let kept = kept.collect();
        own(new, entry.text("/manager"), entry.text("/operation"), kept);
    }
    let fields = fields_of(new).into_iter();
    fields
        .filter(|field| old.at(field) != new.at(field))
        .collect()
}

fn entries(object: &Value) -> &[Value] {
    object.items("/metadata/managedFields")
}

fn pointers(entry: &Value) -> impl Iterator<Item = String> {
    let fields = entry["fieldsV1"].as_object().into_iter();
    fields.flat_map(Map::keys).cloned()
}

fn owned(object: &Value, manager: &str) -> BTreeSet<String> {
    let own = (entries(object).iter()).filter(|entry| entry["manager"] == manager);
    own.flat_map(pointers).collect()
}

fn own(object: &mut Value, manager: &str, operation: &str, fields: BTreeSet<String>) {
    let mut entries = entries(object).to_vec();
    entries.retain(|entry| entry["manager"] != manager);
    if !fields.is_empty() {
        let fields = Map::from_iter(fields.into_iter().map(|field| (field, json!({}))));
        entries.push(json!({"manager": manager, "operation": operation, "fieldsV1": fields}));
    }
    entries.sort_by(|a, b| a.text("/manager").cmp(b.text("/manager")));
    object.set("/metadata/managedFields", entries);
}
