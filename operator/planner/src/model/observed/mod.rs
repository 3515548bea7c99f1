//! What is known of the objects in the cluster: small summaries, so that memory stays small.

mod crd;
mod custom;
mod event;
pub mod fields;
mod installation;
mod metadata;
mod node;
mod pod;
mod refusal;
pub mod revision_secrets;
#[cfg(test)]
mod tests;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::KindRef;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

use crate::model::{
    labels,
    object::{Kind, ObjectKey, hooks, json::Json, lenient, references},
};
use metadata::{Conditions, Metadata, OwnerEntry};

pub use crd::Crd;
pub use custom::ResourceState;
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
    /// The API version that this entry is in, if it is not the one that the object was read at.
    applied_as: Option<Box<str>>,
    /// Whether someone's edit owns some of those fields too, so that an apply cannot remove them.
    pub shares_fields: bool,
    /// The other manager that wrote to it last.
    pub other_manager: Option<String>,
    pub summary: Summary,
}

#[derive(Clone, Debug, PartialEq)]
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
    Custom(ResourceState),
    /// The pods that a PodDisruptionBudget covers.
    Selector(Option<LabelSelector>),
    /// A volume, claim, CSINode, Ingress, webhook configuration, APIService or Service.
    Link {
        uses: BTreeSet<ObjectKey>,
        complaint: Option<String>,
        /// When an APIService last turned available, or unavailable.
        turned: Option<Timestamp>,
    },
    Installation(Arc<Stored>),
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
                PersistentVolumeClaim | CSINode | Ingress | Event | PodDisruptionBudget
            )
            || matches!(
                kind,
                CustomResourceDefinition | ReplicaSet | ControllerRevision
            )
    }

    /// The kind is given apart, as the items of a list do not state theirs.
    pub fn read(kind: &KindRef, object: &Value) -> Self {
        let meta: Metadata = lenient::read(&object["metadata"]);
        let key = ObjectKey::new(&kind.api_version, &kind.kind, meta.namespace, meta.name);
        let class = key.class();
        let created = meta.creation_timestamp.unwrap_or_default();
        let writes = || meta.managed_fields.iter();
        let our_apply = writes().find(|entry| entry.is_our_apply());
        let owners = meta.owner_references.iter().filter(|_| class != Kind::Pod);
        let summary = match class {
            Kind::Other if key.is_custom() => Summary::Custom(ResourceState::read(&meta, object)),
            _ => Summary::read(class, &meta, object),
        };
        Self {
            key,
            api_version: kind.api_version.clone(),
            uid: meta.uid.into(),
            version: meta.resource_version.into(),
            created,
            deleting: meta.deletion_timestamp.is_some(),
            deleted: meta.deleted(),
            applied: our_apply.and_then(|entry| entry.time),
            modified: writes()
                .filter_map(|entry| entry.time)
                .fold(created, Timestamp::max),
            keep: hooks::is_kept(object),
            owners: owners.map(OwnerReference::from).collect(),
            marks: meta.marks(),
            fields: our_apply
                .and_then(|_| fields::ours(object))
                .map(Value::to_string),
            applied_as: our_apply
                .map(|entry| entry.api_version)
                .filter(|it| *it != kind.api_version)
                .map(Into::into),
            shares_fields: our_apply.is_some() && fields::are_shared(object),
            other_manager: meta.last_other_manager().map(Into::into),
            summary,
        }
    }

    /// The value of one of Holdfast's labels or annotations.
    pub fn mark(&self, name: &str) -> Option<&str> {
        self.marks.get(name).map(String::as_str)
    }

    /// The tree of the fields that we own.
    pub fn owned_fields(&self) -> Value {
        serde_json::from_str(self.fields.as_deref().unwrap_or_default()).unwrap_or_default()
    }

    /// Whether our last apply was made in another API version than this one.
    pub fn was_applied_in_other_than(&self, api_version: &str) -> bool {
        let applied = self.applied_as.as_deref().unwrap_or(&self.api_version);
        self.fields.is_some() && !applied.is_empty() && applied != api_version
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

impl From<&OwnerEntry<'_>> for OwnerReference {
    fn from(owner: &OwnerEntry) -> Self {
        Self {
            api_version: owner.api_version.into(),
            kind: owner.kind.into(),
            name: owner.name.into(),
            uid: owner.uid.into(),
        }
    }
}

/// The object that controls this one, if any does.
pub fn controller_of(object: &Value) -> Option<OwnerReference> {
    let meta: Metadata = lenient::read(&object["metadata"]);
    meta.controller().map(Into::into)
}

/// The one field that matters in the spec of a claim, an Ingress, a Service or a PodDisruptionBudget.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    storage_class_name: &'a str,
    ingress_class_name: &'a str,
    r#type: &'a str,
    selector: Value,
}

/// The status of a Service or an APIService.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    load_balancer: LoadBalancer,
    #[serde(borrow)]
    conditions: Conditions<'a>,
}

#[derive(Deserialize)]
struct LoadBalancer {
    ingress: Vec<lenient::Present>,
}

impl Summary {
    fn read(kind: Kind, meta: &Metadata, object: &Value) -> Self {
        let spec = || lenient::read::<Spec>(&object["spec"]);
        let status = || lenient::read::<Status>(&object["status"]);
        let classed = |class: Kind, name| Self::Link {
            uses: BTreeSet::from([class.key("", name)]),
            complaint: None,
            turned: None,
        };
        match kind {
            Kind::Pod => Self::Pod(Box::new(Pod::read(meta, object))),
            Kind::Node => Self::Node(Node::read(meta, object)),
            Kind::Installation => Self::Installation(Arc::new(Stored::read(object))),
            Kind::CustomResourceDefinition => Self::Crd(Crd::read(object)),
            Kind::PodDisruptionBudget => {
                Self::Selector(LabelSelector::deserialize(&spec().selector).ok())
            }
            Kind::Event => Self::Event(Event::read(object)),
            Kind::PersistentVolumeClaim => classed(Kind::StorageClass, spec().storage_class_name),
            Kind::Ingress => classed(Kind::IngressClass, spec().ingress_class_name),
            Kind::ReplicaSet | Kind::ControllerRevision => {
                Self::Template(Template::read(meta, object))
            }
            Kind::PersistentVolume => Self::Link {
                uses: references::used_by_volume(object),
                complaint: None,
                turned: None,
            },
            Kind::CSINode => Self::Link {
                uses: object
                    .items("/spec/drivers")
                    .iter()
                    .map(|it| Kind::CSIDriver.key("", it.text("/name")))
                    .collect(),
                complaint: None,
                turned: None,
            },
            Kind::Service => Self::Link {
                uses: BTreeSet::new(),
                complaint: (spec().r#type == "LoadBalancer"
                    && status().load_balancer.ingress.is_empty())
                .then(|| "its load balancer has no address".into()),
                turned: None,
            },
            _ if kind.is_webhook_or_api_service() => Self::Link {
                uses: references::called_services(kind, object),
                complaint: (status().conditions.unmet("Available"))
                    .filter(|_| kind == Kind::APIService),
                turned: status().conditions.get("Available").last_transition_time,
            },
            _ if kind.is_workload() => Self::Workload(Box::new(Workload::read(kind, meta, object))),
            _ => Self::None,
        }
    }
}

impl Template {
    fn read(meta: &Metadata, object: &Value) -> Self {
        #[derive(Deserialize)]
        struct ControllerRevision {
            revision: Option<usize>,
        }
        let stated = lenient::read::<ControllerRevision>(object).revision;
        let annotated = meta.annotations.get("deployment.kubernetes.io/revision");
        Self {
            owner_uid: meta.controller().map_or("", |owner| owner.uid).into(),
            revision: stated.or_else(|| annotated?.parse().ok()).unwrap_or(0),
            hash: meta.template_hash().into(),
        }
    }
}
