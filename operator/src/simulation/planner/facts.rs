//! Answers a plan's questions straight from the model, with no watch or request between them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use holdfast_crds::{KindRef, RevisionRef};
use holdfast_planner::{
    Age, Fact, Facts, FieldConflict, FullObject, ListWatch, PrometheusQuery, Refused, Resource,
    Right, Write,
    model::{
        digest::Digest,
        object::ObjectKey,
        observed::{Live, Objects, Refusal, Stored},
        revision::Revision,
    },
};
use serde::Deserialize;

use crate::simulation::model::{
    server::{has_labels, is_namespaced},
    store::Store,
};

pub struct Model<'a> {
    pub store: &'a Store,
    pub revisions: &'a BTreeMap<RevisionRef, Arc<Revision>>,
    /// By the identity of the write.
    pub refusals: &'a HashMap<Digest, Refusal>,
}

impl Facts for Model<'_> {
    fn served(&self, kind: &KindRef) -> Fact<Option<Resource>> {
        let namespaced = is_namespaced(&kind.kind);
        Ok(Some(Resource {
            plural: String::new(),
            namespaced,
        }))
    }

    fn watch(&self, list: &ListWatch) -> Fact<Objects> {
        let objects = self.store.objects.iter();
        let selected = objects
            .filter(|(key, object)| key.kind == list.kind.kind && has_labels(object, &list.labels))
            .filter(|(_, object)| list.node.is_empty() || object["spec"]["nodeName"] == *list.node)
            .map(|(key, object)| (key.clone(), Arc::new(Live::read(&list.kind, object))));
        Ok(Arc::new(selected.collect()))
    }

    fn list(&self, list: &ListWatch, _: Age) -> Fact<Objects> {
        self.watch(list)
    }

    fn object(&self, kind: &KindRef, key: &ObjectKey, _: Age) -> Fact<Option<FullObject>> {
        let body = self.store.get(key).ok();
        Ok(body.map(|body| FullObject {
            live: Arc::new(Live::read(kind, &body)),
            body,
        }))
    }

    fn namespaced_kinds(&self) -> Fact<Vec<KindRef>> {
        let objects = self
            .store
            .objects
            .iter()
            .filter(|(key, _)| !key.namespace.is_empty());
        let kinds = objects.map(|(_, object)| KindRef::deserialize(&**object).unwrap());
        Ok(Vec::from_iter(kinds.collect::<BTreeSet<_>>()))
    }

    fn stored_revisions(&self) -> Fact<Vec<Arc<Revision>>> {
        Ok(self.revisions.values().rev().cloned().collect())
    }

    fn any(&self, kind: &KindRef) -> Fact<bool> {
        Ok(self.store.objects.keys().any(|key| key.kind == kind.kind))
    }

    fn dry_run(&self, _: &Write) -> Fact<Result<Vec<String>, Refusal>> {
        Ok(Ok(Vec::new()))
    }

    fn allowed(&self, _: &Right) -> Fact<bool> {
        Ok(true)
    }

    fn prometheus(&self, _: &PrometheusQuery, _: Age) -> Fact<Result<Vec<f64>, String>> {
        Ok(Err("the model has no Prometheus".into()))
    }

    fn revision(&self, revision: &RevisionRef) -> Fact<Arc<Revision>> {
        Ok(self.revisions[revision].clone())
    }

    fn replica_is_current(&self) -> Fact<bool> {
        Ok(true)
    }

    fn own_pod(&self) -> Option<ObjectKey> {
        None
    }

    fn peer(&self, _: &str) -> Option<Arc<Stored>> {
        None
    }

    fn installations(&self) -> Objects {
        Objects::default()
    }

    fn claimant(&self, _: &ObjectKey) -> Option<String> {
        None
    }

    fn refused(&self, write: &Write) -> Option<Refused> {
        let refusal = self.refusals.get(&write.identity())?.clone();
        Some(Refused {
            refusal,
            times: 1,
            due: false,
        })
    }

    fn is_unfenced(&self, _: &ObjectKey) -> bool {
        false
    }

    fn field_conflict(&self, _: &ObjectKey) -> Option<FieldConflict> {
        None
    }
}
