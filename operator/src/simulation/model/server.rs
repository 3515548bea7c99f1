//! The model's REST interface: paths, selectors, discovery and watch events.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_planner::model::{
    labels,
    object::{ObjectKey, json::Json},
};
use http::Method;
use serde_json::{Value, json};

use super::{
    admission::plural,
    rules::{Answer, Verb, refusal},
    store::{FIRST_VERSION, Store},
};
use crate::simulation::add_on::{CUSTOM_KIND, NAMESPACE};

const KINDS: [(&str, &[&str]); 11] = [
    (
        "v1",
        &[
            "ConfigMap",
            "Event",
            "Namespace",
            "Node",
            "PersistentVolume",
            "PersistentVolumeClaim",
            "Pod",
            "Secret",
            "Service",
            "ServiceAccount",
        ],
    ),
    (
        "apps/v1",
        &[
            "ControllerRevision",
            "DaemonSet",
            "Deployment",
            "ReplicaSet",
            "StatefulSet",
        ],
    ),
    (
        "admissionregistration.k8s.io/v1",
        &[
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiregistration.k8s.io/v1", &["APIService"]),
    ("apiextensions.k8s.io/v1", &["CustomResourceDefinition"]),
    ("authorization.k8s.io/v1", &["SelfSubjectAccessReview"]),
    ("batch/v1", &["Job"]),
    (CUSTOM_KIND.0, &[CUSTOM_KIND.1]),
    ("holdfast.dev/v1", &["Installation"]),
    ("rbac.authorization.k8s.io/v1", &["Role", "RoleBinding"]),
    ("storage.k8s.io/v1", &["CSIDriver", "CSINode"]),
];

fn kinds_in(api_version: &str) -> &'static [&'static str] {
    let served = KINDS.iter().find(|(version, _)| *version == api_version);
    served.map_or(&[], |(_, kinds)| kinds)
}

pub fn is_namespaced(kind: &str) -> bool {
    const OTHERS: [&str; 11] = [
        "APIService",
        "CSIDriver",
        "CSINode",
        "CustomResourceDefinition",
        "Installation",
        "MutatingWebhookConfiguration",
        "Namespace",
        "Node",
        "PersistentVolume",
        "SelfSubjectAccessReview",
        "ValidatingWebhookConfiguration",
    ];
    !OTHERS.contains(&kind)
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
        let kind = (kinds_in(&api_version).iter()).find(|kind| plural(kind) == step(0));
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
            key: ObjectKey::new(&api_version, kind.unwrap_or(&""), namespace, name),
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

    /// Whether it lists or watches the objects of one kind that Installations have.
    pub fn reads_inventory(&self) -> bool {
        self.parameter("labelSelector") == labels::INSTALLATION
    }

    pub fn stores_a_revision(&self) -> bool {
        self.body["type"] == "holdfast.dev/revision"
    }

    pub fn writes_status(&self) -> bool {
        self.subresource == "status"
    }

    /// Only an apply is forced.
    fn verb(&self) -> Option<Verb> {
        let manager = self.parameter("fieldManager").into();
        Some(match self.method {
            Method::GET => return None,
            Method::POST => Verb::Create,
            Method::DELETE => Verb::Delete,
            _ if self.writes_status() => Verb::MergeStatus,
            _ if self.query.contains_key("force") => Verb::Apply { manager },
            _ => Verb::Merge { manager },
        })
    }

    fn selects(&self, key: &ObjectKey, object: &Value) -> bool {
        let field = self.parameter("fieldSelector").split_once('=');
        key.kind == self.key.kind
            && (self.key.namespace.is_empty() || key.namespace == self.key.namespace)
            && field.is_none_or(|(path, value)| {
                object.text(&format!("/{}", path.replace('.', "/"))) == value
            })
            && has_labels(object, self.parameter("labelSelector"))
    }

    pub fn answer(&self, store: &mut Store) -> Answer {
        match (self.key.kind.as_str(), self.verb()) {
            ("", _) => self.discovery(),
            ("Event", _) if !self.key.name.is_empty() => Ok(Arc::new(self.body.clone())),
            ("SelfSubjectAccessReview", _) => Ok(Arc::new(json!({"status": {"allowed": true}}))),
            _ if self.subresource == "eviction" => {
                store.evict(&self.key, &self.body, self.query.contains_key("dryRun"))
            }
            (_, Some(verb)) => self.write(store, &verb),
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

    /// A webhook is only asked about a write that would otherwise be made.
    fn write(&self, store: &mut Store, verb: &Verb) -> Answer {
        let operation = match verb {
            Verb::Delete => "DELETE",
            _ if store.objects.contains_key(&self.key) => "UPDATE",
            _ => "CREATE",
        };
        let admitted = store.admit(operation, &self.key, &self.subresource);
        let dry_run = admitted.is_err() || self.query.contains_key("dryRun");
        let object = store.write(verb, &self.key, &self.body, dry_run)?;
        admitted.map(|()| object)
    }

    fn discovery(&self) -> Answer {
        let resources = Vec::from_iter(kinds_in(&self.api_version).iter().map(
            |kind| json!({"name": plural(kind), "kind": kind, "namespaced": is_namespaced(kind)}),
        ));
        match resources.is_empty() {
            true => Err(refusal(404, "not found")),
            false => Ok(Arc::new(json!({"resources": resources}))),
        }
    }

    /// The lines that a watch sends for the changes from `from` on.
    pub fn events(&self, store: &Store, from: usize) -> String {
        let changes = store.log.iter().enumerate().skip(from);
        let changes = changes.filter(|(_, change)| change.key.kind == self.key.kind);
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
