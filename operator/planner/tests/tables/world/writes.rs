//! Takes a plan's write as done, unless a rule of the case refuses it.

use std::sync::Arc;

use holdfast_planner::{
    Action, Cascade, Write,
    model::{
        labels,
        object::{ObjectKey, json::Json},
        observed::{Cause, Live, Refusal},
    },
};
use serde_json::{Map, Value, json};

use super::{
    World,
    clock::after,
    objects::{fields_of, merge},
};

pub const FOREGROUND: &str = "foregroundDeletion";

type Test = dyn Fn(&World, &str, &Value) -> bool;

pub struct Rule {
    refusal: Refusal,
    applies: Box<Test>,
}

/// A write as a case states it. A digest in a name that Holdfast has made up is shown as `*`.
pub fn step_of(write: &Write) -> String {
    let step = format!("{} {}", write.verb(), write.key);
    match step.rsplit_once('-') {
        Some((stem, _)) if write.key.name.contains("holdfast-") => format!("{stem}-*"),
        _ => step,
    }
}

impl World {
    /// Refuses each write and dry run whose step contains `part`.
    pub fn refuse(&mut self, part: &'static str, cause: Cause, message: &str) {
        self.refuse_if(cause, message, move |_, step, _| step.contains(part));
    }

    /// `applies` is given the step and the body. It also sees the pods that controllers create.
    pub fn refuse_if(
        &mut self,
        cause: Cause,
        message: &str,
        applies: impl Fn(&World, &str, &Value) -> bool + 'static,
    ) {
        let (message, applies) = (message.into(), Box::new(applies));
        let refusal = Refusal { cause, message };
        self.rules.push(Rule { refusal, applies });
    }

    pub fn make_immutable(&mut self, kind: &'static str, field: &'static str) {
        let message = format!("{} is immutable", field[1..].replace('/', "."));
        self.refuse_if(Cause::Immutable, &message, move |world, step, body| {
            let differs = |name| world.get(name, field) != body.at(field);
            body["kind"] == kind && step.strip_prefix("apply ").is_some_and(differs)
        });
    }

    /// Lifts every refusal but those of immutable fields.
    pub fn stop_refusing(&mut self) {
        (self.rules).retain(|rule| rule.refusal.cause == Cause::Immutable);
    }

    pub(super) fn refusal_of(&self, write: &Write) -> Option<Refusal> {
        let version = self.objects.get(&write.key).map(|it| &it.live.version);
        if version != write.precondition().map(|it| &it.version) {
            let (cause, message) = (Cause::Conflict, "it is not as it was seen".into());
            return Some(Refusal { cause, message });
        }
        let body = match &write.action {
            Action::Create(desired) | Action::Apply(desired, _) => desired.body(),
            Action::CreateHelper(manifest) => manifest.body().clone(),
            _ => Value::Null,
        };
        self.objection(&step_of(write), &body)
    }

    pub(super) fn objection(&self, step: &str, body: &Value) -> Option<Refusal> {
        let rule = self.rules.iter().find(|it| (it.applies)(self, step, body));
        rule.map(|rule| rule.refusal.clone())
    }

    /// Returns the object as the write has left it.
    pub(super) fn take_as_done(&mut self, write: &Write) -> Option<Arc<Live>> {
        let key = &write.key;
        let old = self.objects.get(key).map(|it| Value::clone(&it.body));
        let mut old = old.unwrap_or_default();
        let body = match &write.action {
            Action::Create(desired) | Action::Apply(desired, _) => {
                self.applied(desired.body(), &old)
            }
            Action::CreateHelper(manifest) => manifest.body().clone(),
            Action::Generate(secret) => self.applied(self.generated(key, &json!(secret)), &old),
            Action::Merge(patch, _) | Action::MergeStatus(patch, _) => {
                merge(&mut old, patch);
                old
            }
            Action::Evict(_) => {
                self.begin_deletion(key);
                return None;
            }
            Action::Delete(cascade, _) => {
                if *cascade == Cascade::Orphan {
                    self.orphan_dependents(key);
                }
                if *cascade == Cascade::Foreground {
                    self.set(key, "/metadata/finalizers", json!([FOREGROUND]));
                }
                self.begin_deletion(key);
                return None;
            }
        };
        Some(self.put(body).live)
    }

    fn applied(&self, mut body: Value, old: &Value) -> Value {
        let mut entries = old.items("/metadata/managedFields").to_vec();
        entries.retain(|entry| entry["manager"] != labels::MANAGER);
        let theirs = old.strings("/data").into_iter().filter(|(key, _)| {
            entries
                .iter()
                .any(|it| it["fieldsV1"]["f:data"][format!("f:{key}")].is_object())
        });
        let theirs = Vec::from_iter(theirs.filter(|(key, _)| body["data"][key].is_null()));
        entries.push(self.entry(labels::MANAGER, "Apply", fields_of(&body)));
        for (key, value) in theirs {
            body["data"][key] = value.into();
        }
        body.set("/metadata/managedFields", entries);
        for kept in ["/status", "/metadata/finalizers"] {
            if let Some(value) = old.pointer(kept) {
                body.set(kept, value.clone());
            }
        }
        body
    }

    /// A Secret for an entry of `generatedSecrets`. Its values differ each time.
    fn generated(&self, key: &ObjectKey, entry: &Value) -> Value {
        let keys = entry.items("/random").iter().map(|it| it.text("/key"));
        let keys = keys.chain(entry.at("/tls/ca/cert").as_str());
        let data = Map::from_iter(keys.map(|name| (name.into(), json!(self.version.to_string()))));
        let labels = json!({labels::GENERATED: "csi"});
        let mut metadata = json!({"namespace": key.namespace, "name": key.name, "labels": labels});
        if let Some(days) = entry.at("/tls/validDays").as_i64() {
            metadata["annotations"] = json!({labels::EXPIRES: after(self.now, days * 86_400)});
        }
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    }
}
