//! What is known of the objects in the cluster: small summaries, so that memory stays small.

mod event;
pub mod fields;
mod installation;
mod node;
mod pod;
mod refusal;
pub mod revision_secrets;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::KindRef;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

use crate::model::{
    labels,
    object::{Kind, ObjectKey, hooks, json::Json, references},
};

pub use event::Event;
pub use installation::Stored;
pub use node::{Node, NodeState, Taint};
pub use pod::{Pod, Pull};
pub use refusal::{Cause, Refusal, is_conversion_failure};
pub use workload::{JobState, Strategy, WHEN_SCALED, Workload, selector_of};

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
    /// When its deletion was asked for, if the apiserver has said so.
    pub deleted: Option<Timestamp>,
    /// When our last apply changed it, and when anyone's write did.
    pub applied: Option<Timestamp>,
    pub modified: Timestamp,
    /// Whether it has `helm.sh/resource-policy: keep`.
    pub keep: bool,
    /// The objects with which the garbage collector deletes it. A pod's are left out.
    pub owners: Vec<OwnerReference>,
    /// Its `holdfast.dev` labels and annotations.
    marks: BTreeMap<String, String>,
    /// Our `managedFields` entry, as JSON. Whoever changes one of our fields changes this.
    pub fields: Option<String>,
    /// The other manager that wrote to it last.
    pub other_manager: Option<String>,
    pub summary: Summary,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// What matters in an object beyond its metadata.
#[derive(Clone, Debug, PartialEq)]
pub enum Summary {
    None,
    Pod(Box<Pod>),
    Workload(Box<Workload>),
    Node(Node),
    Crd(Crd),
    /// A ReplicaSet or a ControllerRevision: one pod template that a workload has had.
    Template(Template),
    Event(Event),
    /// The pods that a PodDisruptionBudget covers.
    Selector(Option<LabelSelector>),
    /// A volume, claim, Ingress, webhook configuration, APIService or Service.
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
    /// Whether a webhook converts its objects between versions.
    pub converted: bool,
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
            || kind.is_webhook_or_api_service()
            || matches!(kind, Pod | Node | Service | PersistentVolume | Installation)
            || matches!(
                kind,
                PersistentVolumeClaim | Ingress | Event | PodDisruptionBudget
            )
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
        let created = time(meta, "/creationTimestamp").unwrap_or_default();
        let writes = meta.items("/managedFields").iter();
        let grace = SignedDuration::from_secs(meta.count("/deletionGracePeriodSeconds") as i64);
        let owners = meta
            .items("/ownerReferences")
            .iter()
            .filter(|_| key.class() != Kind::Pod);
        Self {
            api_version: kind.api_version.clone(),
            uid: meta.text("/uid").into(),
            version: meta.text("/resourceVersion").into(),
            created,
            deleted: time(meta, "/deletionTimestamp").and_then(|due| due.checked_sub(grace).ok()),
            applied: fields::our_entry(object).and_then(|entry| time(entry, "/time")),
            modified: writes
                .filter_map(|entry| time(entry, "/time"))
                .fold(created, Timestamp::max),
            keep: hooks::is_kept(object),
            owners: owners
                .filter_map(|it| OwnerReference::deserialize(it).ok())
                .collect(),
            deleting: !meta.at("/deletionTimestamp").is_null(),
            marks: marks.collect(),
            fields: fields::ours(object).map(Value::to_string),
            other_manager: fields::last_other_manager(object).map(Into::into),
            summary: Summary::read(key.class(), object),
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
        match &self.summary {
            Summary::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    pub fn workload(&self) -> Option<&Workload> {
        match &self.summary {
            Summary::Workload(workload) => Some(workload),
            _ => None,
        }
    }

    pub fn node(&self) -> Option<&Node> {
        match &self.summary {
            Summary::Node(node) => Some(node),
            _ => None,
        }
    }

    pub fn crd(&self) -> Option<&Crd> {
        match &self.summary {
            Summary::Crd(crd) => Some(crd),
            _ => None,
        }
    }

    pub fn installation(&self) -> Option<&Arc<Stored>> {
        match &self.summary {
            Summary::Installation(stored) => Some(stored),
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
        match &self.summary {
            Summary::Pod(pod) => !pod.finished && pod.uses.contains(key),
            Summary::Crd(Crd { uses, .. }) | Summary::Link { uses, .. } => uses.contains(key),
            _ => false,
        }
    }
}

impl Summary {
    fn read(kind: Kind, object: &Value) -> Self {
        let calls = || references::called_services(kind, object);
        let classed = |class: Kind, field| Self::Link {
            uses: BTreeSet::from([class.key("", object.text(field))]),
            complaint: None,
        };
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
                converted: references::is_converted(object),
                uses: calls(),
            }),
            Kind::PodDisruptionBudget => {
                Self::Selector(LabelSelector::deserialize(object.at("/spec/selector")).ok())
            }
            Kind::Event => Self::Event(Event::read(object)),
            Kind::PersistentVolumeClaim => classed(Kind::StorageClass, "/spec/storageClassName"),
            Kind::Ingress => classed(Kind::IngressClass, "/spec/ingressClassName"),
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
            _ if kind.is_webhook_or_api_service() => Self::Link {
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

/// How far the apiserver's clock is ahead of a node's. The kubelet's last write to `field` of the
/// status has the apiserver's time in `managedFields`, and `newest` is the node's time in what it wrote.
fn clock_offset(object: &Value, field: &str, newest: Option<Timestamp>) -> SignedDuration {
    let writes = (object.items("/metadata/managedFields").iter())
        .filter(|entry| entry.text("/subresource") == "status" && entry.at(field).is_object());
    let written = writes.filter_map(|entry| time(entry, "/time")).max();
    written
        .zip(newest)
        .map_or(SignedDuration::ZERO, |(written, newest)| {
            written.duration_since(newest)
        })
}
