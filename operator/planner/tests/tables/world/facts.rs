//! Answers a plan's questions from the map.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::{KindRef, RevisionRef};
use holdfast_planner::{
    Age, Blocker, Fact, Facts, FieldConflict, FullObject, ListWatch, PrometheusQuery, Refused,
    Resource, Right, Unknown, Write,
    model::{
        object::{Kind, ObjectKey, group_of, json::Json},
        observed::{Objects, Refusal, Stored},
        revision::Revision,
    },
};
use serde_json::Value;

use super::{World, objects::kind_of};

/// The answers that no object gives. Objects are named as in `DaemonSet csi/agent`.
#[derive(Default)]
pub struct Answers {
    /// By kind, the status code with which reads fail.
    pub unreadable: BTreeMap<&'static str, u16>,
    /// The kinds that have not been fetched yet.
    pub pending: Vec<&'static str>,
    /// What the apiserver warns of in a dry run, by object.
    pub warnings: BTreeMap<&'static str, &'static str>,
    /// What `spec.serviceAccount` may not do, as a verb and a resource.
    pub forbidden: Vec<(&'static str, &'static str)>,
    /// By object, the other Installation whose revision has it.
    pub claimants: BTreeMap<&'static str, &'static str>,
    pub field_conflicts: BTreeMap<&'static str, FieldConflict>,
    pub replica_is_outdated: bool,
    /// By query, what Prometheus answers.
    pub samples: BTreeMap<&'static str, Vec<f64>>,
    /// The pods as their watch last showed them, if it has fallen silent.
    silent_pods: Option<Vec<FullObject>>,
    /// Each list that has been asked for, and the state of the world that it is of.
    lists: RefCell<BTreeMap<ListWatch, (u64, Objects)>>,
}

impl World {
    /// From now on, only a list shows what pods do.
    pub fn silence_the_pod_watch(&mut self) {
        self.answers.silent_pods = Some(self.all(Kind::Pod));
    }

    pub fn resume_the_pod_watch(&mut self) {
        self.answers.silent_pods = None;
    }

    /// As in the operator's cache, asking again costs nothing.
    fn selected(&self, wanted: &ListWatch) -> Objects {
        let mut lists = self.answers.lists.borrow_mut();
        let (version, objects) = lists.entry(wanted.clone()).or_default();
        if *version != self.version {
            (*version, *objects) = (self.version, select(self.objects.values(), wanted));
        }
        objects.clone()
    }

    fn check_readable(&self, kind: &KindRef) -> Fact<()> {
        if self.answers.pending.contains(&&*kind.kind) {
            return Err(Unknown::Pending);
        }
        match self.answers.unreadable.get(&*kind.kind) {
            Some(code) => Err(Blocker::unreadable("watch", kind, *code, "no".into()).into()),
            None => Ok(()),
        }
    }
}

fn has_labels(body: &Value, selector: &str) -> bool {
    let labels = body.at("/metadata/labels");
    let mut terms = selector.split(',').filter(|term| !term.is_empty());
    terms.all(|term| match term.split_once('=') {
        Some((key, value)) => labels[key] == value,
        None => labels.get(term).is_some(),
    })
}

fn select<'a>(objects: impl IntoIterator<Item = &'a FullObject>, wanted: &ListWatch) -> Objects {
    let fits = |stated: &str, actual: &str| stated.is_empty() || stated == actual;
    let selected = objects.into_iter().filter(|FullObject { live, body }| {
        live.key.kind == wanted.kind.kind
            && live.key.group == group_of(&wanted.kind.api_version)
            && fits(&wanted.namespace, &live.key.namespace)
            && fits(&wanted.name, &live.key.name)
            && fits(&wanted.node, live.pod().map_or("", |it| &it.node))
            && fits(&wanted.regarding, body.text("/involvedObject/uid"))
            && has_labels(body, &wanted.labels)
    });
    Arc::new(BTreeMap::from_iter(
        selected.map(|it| (it.live.key.clone(), it.live.clone())),
    ))
}

fn is_namespaced(kind: &str) -> bool {
    let stems = [
        "Class",
        "WebhookConfiguration",
        "Definition",
        "Driver",
        "CSINode",
        "APIService",
    ];
    !(["Namespace", "Node", "PersistentVolume", "Installation"].contains(&kind)
        || kind.starts_with("Cluster")
        || kind.starts_with("ValidatingAdmission")
        || stems.iter().any(|stem| kind.ends_with(stem)))
}

impl Facts for World {
    /// Kubernetes' own kinds are served at `v1`, and others as their CRDs say.
    fn served(&self, kind: &KindRef) -> Fact<Option<Resource>> {
        let is_served = match ObjectKey::new(&kind.api_version, &kind.kind, "", "").is_custom() {
            true => (self.objects.values().filter_map(|it| it.live.crd()))
                .any(|crd| crd.served.contains(kind)),
            false => kind.api_version.ends_with("v1"),
        };
        Ok(is_served.then(|| Resource {
            plural: format!("{}s", kind.kind.to_lowercase()),
            namespaced: is_namespaced(&kind.kind),
        }))
    }

    fn watch(&self, wanted: &ListWatch) -> Fact<Objects> {
        match &self.answers.silent_pods {
            Some(pods) if wanted.kind.kind == "Pod" => Ok(select(pods, wanted)),
            _ => self.list(wanted, Age::Fresh),
        }
    }

    fn list(&self, wanted: &ListWatch, _: Age) -> Fact<Objects> {
        self.check_readable(&wanted.kind)?;
        Ok(self.selected(wanted))
    }

    fn object(&self, kind: &KindRef, key: &ObjectKey, _: Age) -> Fact<Option<FullObject>> {
        self.check_readable(kind)?;
        Ok(self.objects.get(key).cloned())
    }

    fn namespaced_kinds(&self) -> Fact<Vec<KindRef>> {
        let kinds = self.objects.values().map(|it| kind_of(&it.body));
        let kinds = BTreeSet::from_iter(kinds.filter(|it| is_namespaced(&it.kind)));
        Ok(Vec::from_iter(kinds))
    }

    fn any(&self, kind: &KindRef) -> Fact<bool> {
        Ok(self.objects.keys().any(|key| key.kind == kind.kind))
    }

    fn dry_run(&self, write: &Write) -> Fact<Result<Vec<String>, Refusal>> {
        let warning = self.answers.warnings.get(&*write.key.to_string());
        let warnings = Vec::from_iter(warning.map(|it| it.to_string()));
        Ok(self.refusal_of(write).map_or(Ok(warnings), Err))
    }

    fn allowed(&self, right: &Right) -> Fact<bool> {
        let mut forbidden = self.answers.forbidden.iter();
        Ok(!forbidden.any(|(verb, resource)| *verb == right.verb && *resource == right.resource))
    }

    fn prometheus(&self, query: &PrometheusQuery, _: Age) -> Fact<Result<Vec<f64>, String>> {
        Ok(self
            .answers
            .samples
            .get(&*query.query)
            .cloned()
            .ok_or("Prometheus does not answer".into()))
    }

    fn revision(&self, at: &RevisionRef) -> Fact<Arc<Revision>> {
        let (number, cause) = (at.number, "its Secrets are gone".into());
        let revision = self.operator.revisions.get(at).cloned();
        revision.ok_or(Blocker::RevisionUnreadable { number, cause }.into())
    }

    fn stored_revisions(&self) -> Fact<Vec<Arc<Revision>>> {
        Ok(self.operator.revisions.values().rev().cloned().collect())
    }

    fn replica_is_current(&self) -> Fact<bool> {
        Ok(!self.answers.replica_is_outdated)
    }

    fn own_pod(&self) -> Option<ObjectKey> {
        Some(Kind::Pod.key("csi", "holdfast-n1"))
    }

    fn peer(&self, name: &str) -> Option<Arc<Stored>> {
        let peer = self.objects.get(&Kind::Installation.key("", name))?;
        peer.live.installation().cloned()
    }

    fn installations(&self) -> Objects {
        self.selected(&ListWatch::all(Kind::Installation))
    }

    fn claimant(&self, key: &ObjectKey) -> Option<String> {
        let claimant = self.answers.claimants.get(&*key.to_string());
        claimant.map(|name| name.to_string())
    }

    fn refused(&self, write: &Write) -> Option<Refused> {
        let refusals = self.operator.refusals.get(&write.key)?;
        refusals.get(&write.identity()).cloned()
    }

    fn is_unfenced(&self, _: &ObjectKey) -> bool {
        false
    }

    fn field_conflict(&self, key: &ObjectKey) -> Option<FieldConflict> {
        let conflict = self.answers.field_conflicts.get(&*key.to_string());
        conflict.filter(|it| self.now < it.ends).cloned()
    }
}
