//! The model's etcd: objects, and every change to them in order.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::Value;
use tokio::sync::Notify;

use super::objects::{has_finalizers, is_deleting};
use crate::simulation::clock;

pub type Object = Arc<Value>;

#[derive(Clone)]
pub struct Change {
    pub key: ObjectKey,
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Change {
    /// Whether it removes the object, or begins to.
    pub fn deletes(&self) -> bool {
        self.before.as_deref().is_some_and(|it| !is_deleting(it))
            && self.after.as_deref().is_none_or(is_deleting)
    }

    /// Whether it changes a field, or brings or removes an object that has it.
    pub fn alters(&self, field: &str) -> bool {
        let [before, after] = [&self.before, &self.after]
            .map(|it| it.as_ref().map_or(&Value::Null, |it| it.at(field)));
        before != after
    }
}

#[derive(Default)]
pub struct Store {
    pub objects: BTreeMap<ObjectKey, Object>,
    pub log: Vec<Change>,
    /// Not a `watch` channel, which wakes its receivers in a random order.
    pub changed: Arc<Notify>,
}

/// As in a real cluster, no object has the resourceVersion 1.
pub const FIRST_VERSION: usize = 10;

impl Store {
    /// The resourceVersion of the last change.
    pub fn version(&self) -> usize {
        FIRST_VERSION + self.log.len()
    }

    pub fn all(&self, kind: Kind) -> Vec<Object> {
        let first = kind.key("", "");
        let from_first = self.objects.range(&first..);
        let of_kind = from_first.take_while(|(key, _)| key.kind == first.kind);
        of_kind.map(|(_, object)| object.clone()).collect()
    }

    /// Stores an object, unless it is as it was. One that was waiting for its finalizers goes.
    pub fn put(&mut self, mut body: Value) -> Object {
        let key = ObjectKey::of(&body);
        let before = self.objects.get(&key).cloned();
        let version = self.version() + 1;
        match &before {
            Some(before) if **before == body => return before.clone(),
            Some(before) if before.at("/spec") == body.at("/spec") => {}
            Some(before) => body.set(
                "/metadata/generation",
                before.count("/metadata/generation") + 1,
            ),
            None => {
                body.set("/metadata/uid", format!("uid-{version}"));
                body.set("/metadata/creationTimestamp", clock::stamp());
                body.set("/metadata/generation", 1);
            }
        }
        body.set("/metadata/resourceVersion", version.to_string());
        let released = before.as_deref().is_some_and(has_finalizers) && !has_finalizers(&body);
        let object = Arc::new(body);
        if released && is_deleting(&object) {
            self.remove(&key);
        } else {
            self.objects.insert(key.clone(), object.clone());
            self.note(key, before, Some(object.clone()));
        }
        object
    }

    pub fn edit(&mut self, key: &ObjectKey, edit: impl FnOnce(&mut Value)) {
        if let Some(object) = self.objects.get(key) {
            let mut body = Value::clone(object);
            edit(&mut body);
            self.put(body);
        }
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        if let Some(before) = self.objects.remove(key) {
            self.note(key.clone(), Some(before), None);
        }
    }

    fn note(&mut self, key: ObjectKey, before: Option<Object>, after: Option<Object>) {
        self.log.push(Change { key, before, after });
        self.changed.notify_waiters();
    }
}
