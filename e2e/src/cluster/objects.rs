//! Reading, writing and waiting for objects of any kind, as JSON.
//!
//! An object is named by its kind and `namespace/name`, or just `name` if it is cluster-scoped.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Mutex,
};

use kube::{
    Api, Discovery,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::Value;

use super::Cluster;
use crate::{condition, eventually, json::text};

/// What discovery last said, by kind.
#[derive(Default)]
pub(super) struct Kinds(Mutex<HashMap<String, ApiResource>>);

fn to_json(object: DynamicObject) -> Value {
    serde_json::to_value(object).expect("it came from JSON")
}

fn split(key: &str) -> (Option<&str>, &str) {
    key.split_once('/')
        .map_or((None, key), |(namespace, name)| (Some(namespace), name))
}

impl Cluster {
    pub async fn try_get(&self, kind: &str, key: &str) -> Option<Value> {
        let (namespace, name) = split(key);
        let found = self.api(kind, namespace).await.get_opt(name).await;
        found
            .unwrap_or_else(|error| panic!("cannot get {kind} {key}: {error}"))
            .map(to_json)
    }

    pub async fn get(&self, kind: &str, key: &str) -> Value {
        self.try_get(kind, key)
            .await
            .unwrap_or_else(|| panic!("{kind} {key} does not exist"))
    }

    /// Whether an object is there and not being deleted.
    pub async fn exists(&self, kind: &str, key: &str) -> bool {
        let object = self.try_get(kind, key).await;
        object.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
    }

    pub async fn pod_uids(&self, selector: &str) -> BTreeSet<String> {
        let pods = self.list("Pod", selector).await;
        pods.iter()
            .map(|it| text(&it["metadata"]["uid"]).into())
            .collect()
    }

    pub async fn uid(&self, kind: &str, key: &str) -> String {
        self.get(kind, key).await["metadata"]["uid"]
            .as_str()
            .expect("a UID")
            .to_owned()
    }

    /// The objects in all namespaces that match a label selector, which may be empty.
    pub async fn list(&self, kind: &str, selector: &str) -> Vec<Value> {
        let list = self
            .api(kind, None)
            .await
            .list(&ListParams::default().labels(selector))
            .await;
        let list = list.unwrap_or_else(|error| panic!("cannot list {kind}: {error}"));
        list.into_iter().map(to_json).collect()
    }

    /// A forced server-side apply, as the field manager `e2e`.
    pub async fn apply(&self, object: &Value) -> Value {
        let applied = self.try_apply(object).await;
        applied.unwrap_or_else(|error| {
            panic!(
                "cannot apply {} {}: {error}",
                object["kind"], object["metadata"]
            )
        })
    }

    pub async fn try_apply(&self, object: &Value) -> kube::Result<Value> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let mut resource = self.resource(text("/kind").expect("a kind")).await;
        resource.api_version = text("/apiVersion").expect("an apiVersion").to_owned();
        let (group, version) = split(&resource.api_version);
        (resource.group, resource.version) =
            (group.unwrap_or_default().to_owned(), version.to_owned());
        let api = self.scoped(&resource, text("/metadata/namespace"));
        let params = PatchParams::apply("e2e").force().validation_strict();
        api.patch(
            text("/metadata/name").expect("a name"),
            &params,
            &Patch::Apply(object),
        )
        .await
        .map(to_json)
    }

    /// A JSON merge patch.
    pub async fn patch(&self, kind: &str, key: &str, patch: Value) -> Value {
        let (namespace, name) = split(key);
        let params = PatchParams {
            field_manager: Some("e2e".into()),
            ..Default::default()
        };
        let patched = self
            .api(kind, namespace)
            .await
            .patch(name, &params, &Patch::Merge(patch))
            .await;
        to_json(patched.unwrap_or_else(|error| panic!("cannot patch {kind} {key}: {error}")))
    }

    /// Asks for a deletion, and does not wait for it.
    pub async fn delete(&self, kind: &str, key: &str) {
        let (namespace, name) = split(key);
        let deleted = self
            .api(kind, namespace)
            .await
            .delete(name, &DeleteParams::background())
            .await;
        deleted.unwrap_or_else(|error| panic!("cannot delete {kind} {key}: {error}"));
    }

    /// Waits until an object exists and passes `test`.
    pub async fn wait_for(
        &self,
        kind: &str,
        key: &str,
        what: &str,
        test: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("{kind} {key} {what}"), async || {
            let object = self.try_get(kind, key).await.ok_or("no such object")?;
            if test(&object) {
                Ok(object)
            } else {
                Err(summary(object))
            }
        })
        .await
    }

    pub async fn wait_gone(&self, kind: &str, key: &str) {
        eventually(&format!("{kind} {key} to go"), async || {
            self.try_get(kind, key)
                .await
                .map_or(Ok(()), |object| Err(summary(object)))
        })
        .await;
    }

    /// Waits until exactly `count` pods match `selector`, all Ready and none terminating.
    pub async fn wait_pods_ready(&self, selector: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} Ready pods with {selector}"), async || {
            let pods = self.list("Pod", selector).await;
            let unready = pods.iter().find(|pod| {
                condition(pod, "Ready")["status"] != "True"
                    || !pod["metadata"]["deletionTimestamp"].is_null()
            });
            match unready {
                Some(pod) => Err(summary(pod.clone())),
                None if pods.len() == count => Ok(pods),
                None => Err(format!("{} pods", pods.len())),
            }
        })
        .await
    }

    /// A client for a kind, in one namespace or in all.
    pub async fn api(&self, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        self.scoped(&self.resource(kind).await, namespace)
    }

    fn scoped(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, resource),
            None => Api::all_with(self.client(), resource),
        }
    }

    async fn resource(&self, kind: &str) -> ApiResource {
        let known = || self.kinds.0.lock().unwrap().get(kind).cloned();
        eventually(&format!("the kind {kind} to be served"), async || {
            if known().is_none() {
                let discovery = Discovery::new(self.client()).run_aggregated().await;
                let discovery = discovery.map_err(|error| error.to_string())?;
                let mut kinds = self.kinds.0.lock().unwrap();
                // The core group sorts first, and so wins `Event`.
                for group in discovery.groups_alphabetical() {
                    for (resource, _) in group.resources_by_stability() {
                        kinds.entry(resource.kind.clone()).or_insert(resource);
                    }
                }
            }
            known().ok_or_else(|| "it is not in discovery".to_owned())
        })
        .await
    }
}

/// An object without its bulky parts.
fn summary(mut object: Value) -> String {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    if let Some(fields) = object
        .as_object_mut()
        .filter(|fields| fields.contains_key("status"))
    {
        fields.remove("spec");
    }
    object.to_string()
}
