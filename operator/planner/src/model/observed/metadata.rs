//! The parts that objects of every kind have: metadata and conditions.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::model::{
    labels,
    object::lenient::{Present, time},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub resource_version: &'a str,
    pub generation: usize,
    #[serde(deserialize_with = "time")]
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<&'a str>,
    deletion_grace_period_seconds: i64,
    pub labels: BTreeMap<&'a str, &'a str>,
    pub annotations: BTreeMap<&'a str, &'a str>,
    pub finalizers: Vec<&'a str>,
    pub owner_references: Vec<OwnerEntry<'a>>,
    pub managed_fields: Vec<ManagedFieldsEntry<'a>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct OwnerEntry<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    controller: bool,
}

#[derive(Deserialize)]
pub struct ManagedFieldsEntry<'a> {
    #[serde(rename = "apiVersion")]
    pub api_version: &'a str,
    manager: &'a str,
    operation: &'a str,
    subresource: &'a str,
    #[serde(deserialize_with = "time")]
    pub time: Option<Timestamp>,
    #[serde(rename = "fieldsV1")]
    fields: Fields,
}

#[derive(Deserialize)]
struct Fields {
    #[serde(rename = "f:status")]
    status: StatusFields,
}

/// Which of the fields that a kubelet stamps with its own clock a manager owns.
#[derive(Deserialize)]
pub struct StatusFields {
    #[serde(rename = "f:conditions")]
    pub conditions: Option<Present>,
    #[serde(rename = "f:containerStatuses")]
    pub container_statuses: Option<Present>,
}

impl ManagedFieldsEntry<'_> {
    /// Whether it is for the object itself, rather than for its status or scale.
    pub fn is_for_object(&self) -> bool {
        self.subresource.is_empty()
    }

    pub fn is_our_apply(&self) -> bool {
        self.is_for_object() && self.manager == labels::MANAGER && self.operation == "Apply"
    }
}

impl<'a> Metadata<'a> {
    pub fn controller(&self) -> Option<&OwnerEntry<'a>> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// When its deletion was asked for. The timestamp is the end of the grace period.
    pub fn deleted(&self) -> Option<Timestamp> {
        let due: Timestamp = self.deletion_timestamp?.parse().ok()?;
        let grace = SignedDuration::from_secs(self.deletion_grace_period_seconds.max(0));
        due.checked_sub(grace).ok()
    }

    /// Its `holdfast.dev` labels and annotations.
    pub fn marks(&self) -> BTreeMap<String, String> {
        let is_annotation = |key| labels::ANNOTATIONS.contains(key);
        (self.labels.iter())
            .filter(|(key, _)| key.starts_with("holdfast.dev/") && !is_annotation(*key))
            .chain((self.annotations.iter()).filter(|(key, _)| is_annotation(*key)))
            .map(|(&key, &value)| (key.into(), value.into()))
            .collect()
    }

    /// The label by which a workload's controller tells its pod templates apart.
    pub fn template_hash(&self) -> &'a str {
        let hash = self.labels.get(labels::TEMPLATE_HASH);
        let hash = hash.or_else(|| self.labels.get("pod-template-hash"));
        hash.copied().unwrap_or_default()
    }

    pub fn last_other_manager(&self) -> Option<&'a str> {
        (self.managed_fields.iter())
            .filter(|entry| entry.subresource != "status")
            .filter(|entry| ![labels::MANAGER, labels::PATCH_MANAGER].contains(&entry.manager))
            .max_by_key(|entry| entry.time)
            .map(|entry| entry.manager)
    }

    /// How far the apiserver's clock is ahead of a node's. The kubelet's last write to a field of the
    /// status has the apiserver's time in `managedFields`, and `newest` is the node's time in what it wrote.
    pub fn clock_offset(
        &self,
        has_field: impl Fn(&StatusFields) -> bool,
        newest: Option<Timestamp>,
    ) -> SignedDuration {
        let writes = (self.managed_fields.iter())
            .filter(|entry| entry.subresource == "status" && has_field(&entry.fields.status));
        let written = writes.filter_map(|entry| entry.time).max();
        written
            .zip(newest)
            .map_or(SignedDuration::ZERO, |(written, newest)| {
                written.duration_since(newest)
            })
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Conditions<'a>(#[serde(borrow)] Vec<Condition<'a>>);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition<'a> {
    r#type: &'a str,
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    pub observed_generation: Option<usize>,
    #[serde(deserialize_with = "time")]
    pub last_transition_time: Option<Timestamp>,
    /// Only a node's conditions have it.
    #[serde(deserialize_with = "time")]
    pub last_heartbeat_time: Option<Timestamp>,
}

impl<'a> Conditions<'a> {
    /// The condition of this type, or an empty one.
    pub fn get(&self, name: &str) -> Condition<'a> {
        let named = self.0.iter().find(|condition| condition.r#type == name);
        named.copied().unwrap_or_default()
    }

    /// The condition of this type, if it is true.
    pub fn met(&self, name: &str) -> Option<Condition<'a>> {
        Some(self.get(name)).filter(|condition| condition.status == "True")
    }

    /// Says that a condition is not true, and why if the object does.
    pub fn unmet(&self, name: &str) -> Option<String> {
        let condition = self.get(name);
        (condition.status != "True").then(|| match condition.message {
            "" => format!("it is not {name} yet"),
            message => format!("it is not {name}: {message}"),
        })
    }
}
