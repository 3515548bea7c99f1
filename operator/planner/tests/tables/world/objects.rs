//! The map of objects. A case names an object as a status message does: `DaemonSet csi/agent`.

use std::sync::Arc;

use holdfast_crds::KindRef;
use holdfast_planner::{
    FullObject,
    model::{
        object::{Kind, ObjectKey, json::Json},
        observed::Live,
    },
};
use serde_json::{Map, Value, json};

use super::World;

impl World {
    fn find(&self, name: &str) -> Option<&FullObject> {
        let (kind, path) = name.split_once(' ')?;
        let mut objects = self.objects.values();
        objects.find(|it| it.live.key.kind == kind && it.live.key.path() == path)
    }

    pub fn exists(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    #[track_caller]
    pub fn object(&self, name: &str) -> &FullObject {
        match self.find(name) {
            Some(object) => object,
            None => panic!("there is no {name}"),
        }
    }

    /// A field of an object, or null.
    #[track_caller]
    pub fn get(&self, name: &str, pointer: &str) -> &Value {
        self.object(name).body.at(pointer)
    }

    pub fn all(&self, kind: Kind) -> Vec<FullObject> {
        let objects = self.objects.values();
        Vec::from_iter(objects.filter(|it| it.live.key.class() == kind).cloned())
    }

    /// Someone else creates an object.
    pub fn add(&mut self, mut body: Value) {
        self.objects.remove(&ObjectKey::of(&body));
        let entry = self.entry("kubectl", "Update", fields_of(&body));
        body.set("/metadata/managedFields", json!([entry]));
        self.put(body);
    }

    /// Someone else merges `patch` into an object, and so takes the fields that it names.
    #[track_caller]
    pub fn patch(&mut self, name: &str, patch: Value) {
        let mut body = Value::clone(&self.object(name).body);
        merge(&mut body, &patch);
        let mut entries = body.items("/metadata/managedFields").to_vec();
        let taken = fields_of(&patch);
        for entry in &mut entries {
            give_up(&mut entry["fieldsV1"], &taken);
        }
        entries.push(self.entry("kubectl-edit", "Update", taken));
        body.set("/metadata/managedFields", entries);
        self.put(body);
    }

    /// Someone else deletes an object.
    #[track_caller]
    pub fn delete(&mut self, name: &str) {
        let key = self.object(name).live.key.clone();
        self.begin_deletion(&key);
    }

    /// A pod takes a moment to stop, and an object with finalizers waits for them.
    pub(super) fn begin_deletion(&mut self, key: &ObjectKey) {
        let FullObject { live, body } = self.objects[key].clone();
        let runs = !body.text("/spec/nodeName").is_empty();
        if !runs && body.items("/metadata/finalizers").is_empty() {
            self.remove(key);
        } else if !live.deleting {
            self.set(key, "/metadata/deletionTimestamp", json!(self.now));
        }
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) {
        self.objects.remove(key);
        self.version += 1;
    }

    /// Changes a field, and leaves its owner as it is.
    pub(super) fn set(&mut self, key: &ObjectKey, pointer: &str, value: Value) {
        if *self.objects[key].body.at(pointer) != value {
            let mut body = Value::clone(&self.objects[key].body);
            body.set(pointer, value);
            self.put(body);
        }
    }

    /// Stores an object, with the metadata that the apiserver would give it.
    pub(super) fn put(&mut self, mut body: Value) -> FullObject {
        self.version += 1;
        let key = ObjectKey::of(&body);
        let (uid, created, generation) = match self.objects.get(&key) {
            None => (format!("uid-{}", self.version), self.now, 1),
            Some(old) => {
                let changed = usize::from(old.body["spec"] != body["spec"]);
                let generation = old.body.count("/metadata/generation") + changed;
                (old.live.uid.clone(), old.live.created, generation)
            }
        };
        body.set("/metadata/uid", uid);
        body.set("/metadata/creationTimestamp", json!(created));
        body.set("/metadata/generation", generation);
        body.set("/metadata/resourceVersion", self.version.to_string());
        let object = FullObject {
            live: Arc::new(Live::read(&kind_of(&body), &body)),
            body: Arc::new(body),
        };
        self.objects.insert(key, object.clone());
        object
    }

    /// An entry of `managedFields`.
    pub(super) fn entry(&self, manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "time": self.now, "fieldsV1": fields})
    }
}

pub fn kind_of(body: &Value) -> KindRef {
    KindRef {
        api_version: body.text("/apiVersion").into(),
        kind: body.text("/kind").into(),
    }
}

/// The tree of `managedFields` for all that `body` states. A list is one field.
pub fn fields_of(body: &Value) -> Value {
    fn tree(value: &Value) -> Value {
        let fields = value.as_object().into_iter().flatten();
        Map::from_iter(fields.map(|(name, below)| (format!("f:{name}"), tree(below)))).into()
    }
    let mut fields = tree(body);
    for identity in [
        "/f:apiVersion",
        "/f:kind",
        "/f:metadata/f:name",
        "/f:metadata/f:namespace",
    ] {
        fields.unset(identity);
    }
    if fields["f:metadata"] == json!({}) {
        fields.unset("/f:metadata");
    }
    fields
}

fn give_up(owned: &mut Value, taken: &Value) {
    let Some(owned) = owned.as_object_mut() else {
        return;
    };
    for (step, below) in taken.as_object().into_iter().flatten() {
        match owned.get_mut(step) {
            Some(inner) if *below != json!({}) => give_up(inner, below),
            _ => drop(owned.remove(step)),
        }
    }
}

/// A JSON merge patch.
pub fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else {
        return target.clone_from(patch);
    };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in fields {
        match value {
            Value::Null => drop(target.as_object_mut().unwrap().remove(name)),
            _ => merge(&mut target[name], value),
        }
    }
}
