//! What a plan may ask about the cluster.
//!
//! An answer is either at hand or [`Unknown::Pending`]. Nothing here waits: whoever implements
//! [`Facts`] notes what was missing, fetches it, and plans again.

use std::sync::Arc;

use holdfast_crds::{KindRef, RevisionRef};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    blocker::Blocker,
    object::{Kind, ObjectKey},
    observed::{Live, Objects, Refusal, Stored},
    revision::Revision,
    write::Write,
};

pub type Fact<T> = Result<T, Unknown>;

#[derive(Clone, Debug)]
pub enum Unknown {
    Pending,
    Failed(Box<Blocker>),
}

impl From<Blocker> for Unknown {
    fn from(blocker: Blocker) -> Self {
        Self::Failed(Box::new(blocker))
    }
}

/// Asks every question before giving up on one, so that the missing answers are fetched together.
pub fn all<T>(facts: impl IntoIterator<Item = Fact<T>>) -> Fact<Vec<T>> {
    facts.into_iter().collect::<Vec<_>>().into_iter().collect()
}

/// A set of objects that can be listed and watched. Empty fields do not narrow it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListWatch {
    pub kind: KindRef,
    pub namespace: String,
    pub labels: String,
    pub name: String,
    /// For Events, the UID of the object that they are about.
    pub regarding: String,
    /// For pods, the node that they are on.
    pub node: String,
}

impl ListWatch {
    pub fn labelled(kind: KindRef, labels: &str) -> Self {
        Self {
            kind,
            namespace: String::new(),
            labels: labels.into(),
            name: String::new(),
            regarding: String::new(),
            node: String::new(),
        }
    }

    pub fn all(kind: Kind) -> Self {
        Self::labelled(kind.v1(), "")
    }

    pub fn within(kind: Kind, namespace: &str, labels: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..Self::labelled(kind.v1(), labels)
        }
    }

    pub fn events(about: &Live) -> Self {
        Self {
            regarding: about.uid.clone(),
            ..Self::within(Kind::Event, &about.key.namespace, "")
        }
    }

    pub fn pods_on(node: &str) -> Self {
        Self {
            node: node.into(),
            ..Self::all(Kind::Pod)
        }
    }

    pub fn single(key: &ObjectKey) -> Self {
        Self {
            name: key.name.clone(),
            ..Self::within(key.class(), &key.namespace, "")
        }
    }
}

/// How old an answer may be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Age {
    /// Read for this very plan.
    Fresh,
    /// Good while the text stays the same, until the next retry.
    While(String),
    /// The same, for a list that may be as far behind as a watch. The apiserver's cache finds a node's pods by an
    /// index, where etcd would be read for every pod of the cluster.
    Cached(String),
}

impl Age {
    pub const UNTIL_RETRY: Self = Self::While(String::new());
}

/// An instant query, and the Prometheus server to put it to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PrometheusQuery {
    pub address: String,
    pub query: String,
}

/// How the apiserver serves a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub plural: String,
    pub namespaced: bool,
}

/// An object with its whole body.
#[derive(Clone)]
pub struct FullObject {
    pub live: Arc<Live>,
    pub body: Arc<Value>,
}

/// Something that the Installation's account may or may not do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Right {
    pub verb: &'static str,
    pub group: String,
    pub resource: String,
    pub namespace: String,
    /// Empty for all objects of the resource.
    pub name: String,
}

/// A write that was turned down.
#[derive(Clone, Debug)]
pub struct Refused {
    pub refusal: Refusal,
    /// How many times in a row.
    pub times: u32,
    /// Whether its back-off has passed.
    pub due: bool,
}

/// Another manager keeps undoing our repairs of an object.
#[derive(Clone, Debug)]
pub struct FieldConflict {
    pub manager: String,
    pub next_repair: Timestamp,
    /// If the object is left alone until then, the conflict is over.
    pub ends: Timestamp,
}

pub trait Facts {
    /// `None` if the cluster does not serve the kind at that version.
    fn served(&self, kind: &KindRef) -> Fact<Option<Resource>>;
    /// The objects as a watch last showed them. A change to them brings a new plan.
    fn watch(&self, list: &ListWatch) -> Fact<Objects>;
    fn list(&self, list: &ListWatch, age: Age) -> Fact<Objects>;
    fn object(&self, kind: &KindRef, key: &ObjectKey, age: Age) -> Fact<Option<FullObject>>;
    /// Every kind whose objects are deleted with their namespace.
    fn namespaced_kinds(&self) -> Fact<Vec<KindRef>>;
    /// Whether there is any object of the kind.
    fn any(&self, kind: &KindRef) -> Fact<bool>;
    /// The apiserver's warnings about a write that it would accept, or its refusal.
    fn dry_run(&self, write: &Write) -> Fact<Result<Vec<String>, Refusal>>;
    fn allowed(&self, right: &Right) -> Fact<bool>;

    /// The values of the samples, or why there is no answer.
    fn prometheus(&self, query: &PrometheusQuery, age: Age) -> Fact<Result<Vec<f64>, String>>;
    fn revision(&self, revision: &RevisionRef) -> Fact<Arc<Revision>>;
    /// Every revision that is stored for the Installation and can be read, newest first.
    fn stored_revisions(&self) -> Fact<Vec<Arc<Revision>>>;
    /// Whether this replica is of its Deployment's present pod template, and not terminating.
    fn replica_is_current(&self) -> Fact<bool>;
    /// The pod that this replica runs in.
    fn own_pod(&self) -> Option<ObjectKey>;

    /// Another Installation. A change to it brings a new plan.
    fn peer(&self, name: &str) -> Option<Arc<Stored>>;
    /// Every Installation. Only one that waits to adopt our objects brings a new plan when it changes.
    fn installations(&self) -> Objects;
    /// The other Installation whose revision has this object.
    fn claimant(&self, key: &ObjectKey) -> Option<String>;
    fn refused(&self, write: &Write) -> Option<Refused>;
    /// Whether an earlier write may still reach the object, which could not be stamped.
    fn is_unfenced(&self, key: &ObjectKey) -> bool;
    fn field_conflict(&self, key: &ObjectKey) -> Option<FieldConflict>;
}
