//! What is at hand for one run of a plan, and a note of what it asked for.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::{KindRef, RevisionRef};
use holdfast_planner::{
    Age, Fact, Facts, FieldConflict, FullObject, ListWatch, PrometheusQuery, Refused, Resource,
    Right, Unknown, Write,
    model::{
        object::{Kind, ObjectKey},
        observed::{Objects, Refusal, Stored},
        revision::Revision,
    },
};

use super::{
    Observer,
    query::{Answer, Query},
};
use crate::writer::Memory;

#[derive(Default)]
pub struct Asked {
    pub queries: BTreeSet<Query>,
    pub watches: BTreeSet<ListWatch>,
    pub peers: BTreeSet<String>,
    /// With the write that a dry run is of.
    pub missing: BTreeMap<Query, Option<Write>>,
}

pub struct View<'a> {
    pub observer: &'a Observer,
    pub memory: &'a Memory,
    pub asked: RefCell<Asked>,
}

/// Looks a query up, and takes the answer out of the variant that such a query has.
macro_rules! ask {
    ($view:expr, $query:expr, $write:expr, $variant:ident) => {
        match $view.ask($query, $write)? {
            Answer::$variant(answer) => Ok(answer),
            _ => unreachable!("each query has one sort of answer"),
        }
    };
}

impl View<'_> {
    fn ask(&self, query: Query, write: Option<&Write>) -> Fact<Answer> {
        let asked = &mut *self.asked.borrow_mut();
        let Some(answer) = self.observer.answers.get(&query) else {
            asked.missing.insert(query, write.cloned());
            return Err(Unknown::Pending);
        };
        asked.queries.insert(query);
        Ok(answer.clone()?)
    }
}

impl Facts for View<'_> {
    fn served(&self, kind: &KindRef) -> Fact<Option<Resource>> {
        let known = self.observer.cluster.discovery.known(kind);
        if known.is_none() {
            self.ask(Query::Api(kind.api_version.clone()), None)?;
        }
        Ok(known)
    }

    fn watch(&self, list_watch: &ListWatch) -> Fact<Objects> {
        self.asked.borrow_mut().watches.insert(list_watch.clone());
        self.observer
            .cluster
            .cache
            .read(list_watch, &self.observer.subscriber)
    }

    fn list(&self, list_watch: &ListWatch, age: Age) -> Fact<Objects> {
        ask!(self, Query::List(list_watch.clone(), age), None, Objects)
    }

    fn object(&self, kind: &KindRef, key: &ObjectKey, age: Age) -> Fact<Option<FullObject>> {
        ask!(
            self,
            Query::Object(kind.clone(), key.clone(), age),
            None,
            Object
        )
    }

    fn namespaced_kinds(&self) -> Fact<Vec<KindRef>> {
        ask!(self, Query::NamespacedKinds, None, Kinds)
    }

    fn stored_revisions(&self) -> Fact<Vec<Arc<Revision>>> {
        ask!(self, Query::Revisions, None, Revisions)
    }

    fn any(&self, kind: &KindRef) -> Fact<bool> {
        ask!(self, Query::Any(kind.clone()), None, Yes)
    }

    fn dry_run(&self, write: &Write) -> Fact<Result<Vec<String>, Refusal>> {
        ask!(self, Query::DryRun(write.identity()), Some(write), DryRun)
    }

    fn allowed(&self, right: &Right) -> Fact<bool> {
        ask!(self, Query::Allowed(right.clone()), None, Yes)
    }

    fn prometheus(&self, query: &PrometheusQuery, age: Age) -> Fact<Result<Vec<f64>, String>> {
        ask!(self, Query::Prometheus(query.clone(), age), None, Samples)
    }

    fn revision(&self, revision: &RevisionRef) -> Fact<Arc<Revision>> {
        ask!(self, Query::Revision(revision.clone()), None, Revision)
    }

    fn replica_is_current(&self) -> Fact<bool> {
        ask!(self, Query::Replica, None, Yes)
    }

    fn own_pod(&self) -> Option<ObjectKey> {
        let cluster = &self.observer.cluster;
        Some(Kind::Pod.key(&cluster.namespace, cluster.pod.as_ref()?))
    }

    fn peer(&self, name: &str) -> Option<Arc<Stored>> {
        self.asked.borrow_mut().peers.insert(name.into());
        let cache = &self.observer.cluster.cache;
        cache
            .peek(
                &ListWatch::all(Kind::Installation),
                &Kind::Installation.key("", name),
            )?
            .installation()
            .cloned()
    }

    fn installations(&self) -> Objects {
        self.observer
            .cluster
            .cache
            .peek_all(&ListWatch::all(Kind::Installation))
    }

    fn claimant(&self, key: &ObjectKey) -> Option<String> {
        let holder = self.observer.cluster.claims.holder(key)?;
        (*holder != self.observer.installation).then(|| holder.to_string())
    }

    fn refused(&self, write: &Write) -> Option<Refused> {
        self.memory.refused(write)
    }

    fn is_unfenced(&self, key: &ObjectKey) -> bool {
        self.memory.is_unfenced(key)
    }

    fn field_conflict(&self, key: &ObjectKey) -> Option<FieldConflict> {
        self.memory
            .field_conflict(key, self.observer.cluster.api.now())
    }
}
