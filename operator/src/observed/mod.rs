//! What is known of the objects in the cluster: small summaries, so that memory stays small.

pub mod fields;
mod installation;
mod node;
mod pod;
mod refusal;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::KindRef;
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    labels,
    object::{Kind, ObjectKey, json::Json, references},
};
pub use installation::Stored;
pub use node::{Node, NodeState};
pub use pod::{Pod, Pull};
pub use refusal::{Cause, Refusal};
pub use workload::{JobState, Strategy, Workload, selector_of};

pub type Objects = Arc<BTreeMap<ObjectKey, Arc<Live>>>;

/// An object as it was last seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Live {
    pub key: ObjectKey,
    pub api_version: String,
    pub uid: String,
    /// The resourceVersion.
    pub version: String,
    pub created: Timestamp,
    pub deleting: bool,
    /// Its `holdfast.dev` labels and annotations.
    marks: BTreeMap<String, String>,
    /// Our `managedFields` entry, as JSON. Whoever changes one of our fields changes this.
    pub fields: Option<String>,
    /// The other manager that wrote to it last.
    pub other_manager: Option<String>,
    pub brief: Brief,
}

/// What matters in an object beyond its metadata.
#[derive(Clone, Debug, PartialEq)]
pub enum Brief {
    None,
    Pod(Box<Pod>),
    Workload(Box<Workload>),
    Node(Node),
    Crd(Crd),
    /// A ReplicaSet or a ControllerRevision: one pod template that a workload has had.
    Template(Template),
    /// A volume, webhook configuration, APIService or Service.
    Link {
        uses: BTreeSet<ObjectKey>,
        complaint: Option<String>,
    },
    Installation(Arc<Stored>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Crd {
    /// Why it is not Established yet.
    pub complaint: Option<String>,
    pub stored_versions: Vec<String>,
    /// The versions at which its objects can be read.
    pub served: Vec<KindRef>,
    pub uses: BTreeSet<ObjectKey>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub owner_uid: String,
    pub revision: usize,
    pub hash: String,
}

impl Live {
    /// Whether a summary of this kind takes more than its metadata.
    pub fn needs_body(kind: Kind) -> bool {
        use Kind::*;
        kind.is_workload()
            || kind.is_hook()
            || matches!(kind, Pod | Node | Service | PersistentVolume | Installation)
            || matches!(
                kind,
                CustomResourceDefinition | ReplicaSet | ControllerRevision
            )
    }

    /// The kind is given apart, as the items of a list do not state theirs.
    pub fn read(kind: &KindRef, object: &Value) -> Self {
        let meta = object.at("/metadata");
        let (namespace, name) = (meta.text("/namespace"), meta.text("/name"));
        let key = ObjectKey::new(&kind.api_version, &kind.kind, namespace, name);
        let entries = |map| meta.at(map).as_object().into_iter().flatten();
        let is_annotation = |key: &str| labels::ANNOTATIONS.contains(&key);
        let marks = entries("/labels")
            .filter(|(key, _)| key.starts_with("holdfast.dev/") && !is_annotation(key))
            .chain(entries("/annotations").filter(|(key, _)| is_annotation(key)))
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())));
        Self {
            api_version: kind.api_version.clone(),
            uid: meta.text("/uid").into(),
            version: meta.text("/resourceVersion").into(),
            created: time(meta, "/creationTimestamp").unwrap_or_default(),
            deleting: !meta.at("/deletionTimestamp").is_null(),
            marks: marks.collect(),
            fields: fields::ours(object).map(Value::to_string),
            other_manager: fields::last_other_manager(object).map(Into::into),
            brief: Brief::read(key.class(), object),
            key,
        }
    }

    /// The value of one of Holdfast's labels or annotations.
    pub fn mark(&self, name: &str) -> Option<&str> {
        self.marks.get(name).map(String::as_str)
    }

    /// The Installation that its label names.
    pub fn owner(&self) -> Option<&str> {
        self.mark(labels::INSTALLATION)
    }

    /// The term of the last leader that stamped it, or zero.
    pub fn term(&self) -> i64 {
        self.mark(labels::TERM)
            .and_then(|term| term.parse().ok())
            .unwrap_or(0)
    }

    /// An ownerReference to it.
    pub fn as_owner(&self, controller: bool) -> Value {
        serde_json::json!({
            "apiVersion": self.api_version,
            "kind": self.key.kind,
            "name": self.key.name,
            "uid": self.uid,
            "controller": controller,
        })
    }

    pub fn kind_ref(&self) -> KindRef {
        KindRef {
            api_version: self.api_version.clone(),
            kind: self.key.kind.clone(),
        }
    }

    pub fn pod(&self) -> Option<&Pod> {
        match &self.brief {
            Brief::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    pub fn workload(&self) -> Option<&Workload> {
        match &self.brief {
            Brief::Workload(workload) => Some(workload),
            _ => None,
        }
    }

    pub fn node(&self) -> Option<&Node> {
        match &self.brief {
            Brief::Node(node) => Some(node),
            _ => None,
        }
    }

    pub fn crd(&self) -> Option<&Crd> {
        match &self.brief {
            Brief::Crd(crd) => Some(crd),
            _ => None,
        }
    }

    pub fn installation(&self) -> Option<&Arc<Stored>> {
        match &self.brief {
            Brief::Installation(stored) => Some(stored),
            _ => None,
        }
    }

    /// Whether it is an Installation whose retry annotation has a value that has not been acted on.
    pub fn asks_for_retry(&self) -> bool {
        let (asked, stored) = (self.mark(labels::RETRY), self.installation());
        asked.is_some() && asked != stored.and_then(|it| it.status.ledger.retry.as_deref())
    }

    /// Whether it needs `key` to exist. A pod that has finished needs nothing.
    pub fn uses(&self, key: &ObjectKey) -> bool {
        match &self.brief {
            Brief::Pod(pod) => !pod.finished && pod.uses.contains(key),
            Brief::Crd(Crd { uses, .. }) | Brief::Link { uses, .. } => uses.contains(key),
            _ => false,
        }
    }
}

impl Brief {
    fn read(kind: Kind, object: &Value) -> Self {
        let calls = || references::called_services(kind, object);
        match kind {
            Kind::Pod => Self::Pod(Box::new(Pod::read(object))),
            Kind::Node => Self::Node(Node::read(object)),
            Kind::Installation => Self::Installation(Arc::new(Stored::read(object))),
            Kind::CustomResourceDefinition => Self::Crd(Crd {
                complaint: unmet(object, "NamesAccepted").or_else(|| unmet(object, "Established")),
                stored_versions: (object.items("/status/storedVersions").iter())
                    .map(|version| version.text("").into())
                    .collect(),
                served: references::served_by_crd(object).collect(),
                uses: calls(),
            }),
            Kind::ReplicaSet | Kind::ControllerRevision => Self::Template(Template::read(object)),
            Kind::PersistentVolume => Self::Link {
                uses: references::used_by_volume(object),
                complaint: None,
            },
            Kind::Service => Self::Link {
                uses: BTreeSet::new(),
                complaint: (object.text("/spec/type") == "LoadBalancer"
                    && object.items("/status/loadBalancer/ingress").is_empty())
                .then(|| "its load balancer has no address".into()),
            },
            _ if kind.is_hook() => Self::Link {
                uses: calls(),
                complaint: unmet(object, "Available").filter(|_| kind == Kind::APIService),
            },
            _ if kind.is_workload() => Self::Workload(Box::new(Workload::read(kind, object))),
            _ => Self::None,
        }
    }
}

impl Template {
    fn read(object: &Value) -> Self {
        let annotated = object.text("/metadata/annotations/deployment.kubernetes.io~1revision");
        Self {
            owner_uid: controller_of(object).text("/uid").into(),
            revision: match object.at("/revision").as_u64() {
                Some(revision) => revision as usize,
                None => annotated.parse().unwrap_or_default(),
            },
            hash: template_hash(object),
        }
    }
}

/// The label by which a workload's controller tells its pod templates apart.
fn template_hash(object: &Value) -> String {
    let labels = object.at("/metadata/labels");
    let hash = labels.get("controller-revision-hash");
    let hash = hash.unwrap_or(labels.at("/pod-template-hash"));
    hash.text("").into()
}

pub fn controller_of(object: &Value) -> &Value {
    let mut owners = object.items("/metadata/ownerReferences").iter();
    let controller = owners.find(|owner| owner.at("/controller") == true);
    controller.unwrap_or(&Value::Null)
}

fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = object.items("/status/conditions").iter();
    let named = conditions.find(|condition| condition.text("/type") == name);
    named.unwrap_or(&Value::Null)
}

/// Says that a condition is not true, and why if the object does.
fn unmet(object: &Value, name: &str) -> Option<String> {
    let condition = condition(object, name);
    (condition.text("/status") != "True").then(|| match condition.text("/message") {
        "" => format!("it is not {name} yet"),
        message => format!("it is not {name}: {message}"),
    })
}

fn time(object: &Value, pointer: &str) -> Option<Timestamp> {
    object.text(pointer).parse().ok()
}
