//! The model's REST interface: paths, selectors, discovery and watch events.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_planner::model::object::{ObjectKey, json::Json};
use http::Method;
use serde_json::{Value, json};

use super::{
    release::NAMESPACE,
    rules::{Answer, Verb, refusal},
    store::{FIRST_VERSION, Store},
};

const NAMESPACED: bool = true;
const KINDS: [(&str, &str, bool); 18] = [
    ("v1", "Namespace", !NAMESPACED),
    ("v1", "Node", !NAMESPACED),
    ("v1", "PersistentVolume", !NAMESPACED),
    ("v1", "ConfigMap", NAMESPACED),
    ("v1", "Event", NAMESPACED),
    ("v1", "PersistentVolumeClaim", NAMESPACED),
    ("v1", "Pod", NAMESPACED),
    ("v1", "Secret", NAMESPACED),
    ("v1", "ServiceAccount", NAMESPACED),
    ("apps/v1", "ControllerRevision", NAMESPACED),
    ("apps/v1", "DaemonSet", NAMESPACED),
    ("apps/v1", "Deployment", NAMESPACED),
    ("apps/v1", "ReplicaSet", NAMESPACED),
    ("rbac.authorization.k8s.io/v1", "Role", NAMESPACED),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", NAMESPACED),
    (
        "authorization.k8s.io/v1",
        "SelfSubjectAccessReview",
        !NAMESPACED,
    ),
    (
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        !NAMESPACED,
    ),
    ("holdfast.dev/v1", "Installation", !NAMESPACED),
];

pub fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

pub fn has_labels(object: &Value, selector: &str) -> bool {
    let labels = &object["metadata"]["labels"];
    selector
        .split_terminator(',')
        .all(|term| match term.split_once('=') {
            Some((label, value)) => labels[label] == value,
            None => labels.get(term).is_some(),
        })
}

/// A request, taken apart.
pub struct Call {
    method: Method,
    api_version: String,
    /// The kind is empty for discovery, and the name for a collection.
    pub key: ObjectKey,
    subresource: String,
    query: BTreeMap<String, String>,
    body: Value,
}

impl Call {
    pub fn parse(head: &http::request::Parts, body: &[u8]) -> Self {
        let steps: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let (version, rest) = steps[1..].split_at(if steps[0] == "api" { 1 } else { 2 });
        let api_version = version.join("/");
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let step = |index: usize| rest.get(index).copied().unwrap_or_default();
        let kind = KINDS.iter().find(|(_, kind, _)| plural(kind) == step(0));
        assert!(
            kind.is_some() || rest.is_empty(),
            "no model of {}",
            head.uri
        );
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let name = rest.get(1).copied().unwrap_or(body.text("/metadata/name"));
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        Self {
            method: head.method.clone(),
            key: ObjectKey::new(&api_version, kind.map_or("", |k| k.1), namespace, name),
            api_version,
            subresource: step(2).into(),
            query: query.into_owned().collect(),
            body,
        }
    }

    fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    /// For a watch, where in the store's log it begins.
    pub fn watches_from(&self) -> Option<usize> {
        self.query.get("watch")?;
        Some(self.parameter("resourceVersion").parse::<usize>().ok()? - FIRST_VERSION)
    }

    pub fn changes_add_on(&self) -> bool {
        [Method::PATCH, Method::DELETE].contains(&self.method)
            && self.key.namespace == NAMESPACE
            && !self.query.contains_key("dryRun")
    }

    /// Only an apply is forced.
    fn verb(&self) -> Option<Verb> {
        let manager = self.parameter("fieldManager").into();
        Some(match self.method {
            Method::GET => return None,
            Method::POST => Verb::Create,
            Method::DELETE => Verb::Delete,
            _ if self.subresource == "status" => Verb::MergeStatus,
            _ if self.query.contains_key("force") => Verb::Apply { manager },
            _ => Verb::Merge { manager },
        })
    }

    fn selects(&self, key: &ObjectKey, object: &Value) -> bool {
        let name = || {
            self.parameter("fieldSelector")
                .strip_prefix("metadata.name=")
        };
        key.kind == self.key.kind
            && (self.key.namespace.is_empty() || key.namespace == self.key.namespace)
            && name().is_none_or(|name| name == key.name)
            && has_labels(object, self.parameter("labelSelector"))
    }

    pub fn answer(&self, store: &mut Store) -> Answer {
        let dry_run = self.query.contains_key("dryRun");
        match (self.key.kind.as_str(), self.verb()) {
            ("", _) => self.discovery(),
            ("Event", _) => Ok(Arc::new(self.body.clone())),
            ("SelfSubjectAccessReview", _) => Ok(Arc::new(json!({"status": {"allowed": true}}))),
            (_, Some(verb)) => store.write(&verb, &self.key, &self.body, dry_run),
            (_, None) if self.key.name.is_empty() => {
                let objects = store.objects.iter();
                let selected = objects.filter(|(key, object)| self.selects(key, object));
                let items: Vec<_> = selected.map(|(_, object)| object).collect();
                let metadata = json!({"resourceVersion": store.version().to_string()});
                Ok(Arc::new(json!({"metadata": metadata, "items": items})))
            }
            (_, None) => store.get(&self.key),
        }
    }

    fn discovery(&self) -> Answer {
        let served = KINDS.iter().filter(|kind| kind.0 == self.api_version);
        let resources = Vec::from_iter(served.map(|(_, kind, namespaced)| {
            json!({"name": plural(kind), "kind": kind, "namespaced": namespaced})
        }));
        match resources.is_empty() {
            true => Err(refusal(404, "not found")),
            false => Ok(Arc::new(json!({"resources": resources}))),
        }
    }

    /// The lines that a watch sends for the changes from `from` on.
    pub fn events(&self, store: &Store, from: usize) -> String {
        let changes = store.log.iter().enumerate().skip(from);
        let events = changes.filter_map(|(index, change)| {
            let [before, after] = [&change.before, &change.after]
                .map(|object| object.as_ref().filter(|o| self.selects(&change.key, o)));
            let (sort, object) = match (before, after) {
                (None, None) => return None,
                (None, Some(after)) => ("ADDED", after.clone()),
                (Some(_), Some(after)) => ("MODIFIED", after.clone()),
                (Some(before), None) => {
                    let mut last = Value::clone(before);
                    let version = FIRST_VERSION + index + 1;
                    last.set("/metadata/resourceVersion", version.to_string());
                    ("DELETED", Arc::new(last))
                }
            };
            Some(format!("{{\"type\":\"{sort}\",\"object\":{object}}}\n"))
        });
        events.collect()
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {} {}", self.method, self.key, self.subresource)
    }
}
