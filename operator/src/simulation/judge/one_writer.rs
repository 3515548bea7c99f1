//! P1: no request of an earlier leader changes or deletes an object.

use std::collections::BTreeSet;

use holdfast_planner::model::{
    labels,
    object::{
        ObjectKey,
        json::{self, Json},
    },
};
use serde_json::Value;

use super::arrival::Arrival;
use crate::simulation::model::{
    objects::{installation, is_deleting},
    store::{Change, Store},
};

#[derive(Default)]
pub struct OneWriter {
    /// The Installation's status when it was last seen.
    status: Value,
    /// The resourceVersions that writes have been announced for. No two objects share one.
    announced: BTreeSet<String>,
    /// The writes that the present leader could not void when it took over.
    inherited: Vec<Value>,
    /// What was created when the Installation was going or gone.
    posthumous: BTreeSet<ObjectKey>,
}

impl OneWriter {
    pub fn is_stale(&self, arrival: &Arrival) -> bool {
        arrival.term < self.status.count("/term") as i64
    }

    pub fn check(
        &mut self,
        store: &Store,
        arrival: &Arrival,
        change: &Change,
    ) -> Result<(), String> {
        let (key, current) = (&change.key, store.objects.get(&installation()));
        let Some(before) = &change.before else {
            if current.is_none_or(|installation| is_deleting(installation)) {
                self.posthumous.insert(key.clone());
            }
            return Ok(());
        };
        let is_harmless = || match &change.after {
            Some(after) => self.is_stamp(before, after),
            None => self.is_spare_revision(before),
        };
        if self.is_stale(arrival) && !is_harmless() && !self.is_unfenced(before) {
            let (term, leader) = (arrival.term, &self.status["term"]);
            return Err(format!(
                "P1: term {term} has changed {key} in term {leader}"
            ));
        }
        if let Some(current) = current.filter(|_| *key == installation()) {
            let batch = current.items("/status/batch");
            if current["status"]["term"] != self.status["term"] {
                self.inherited = batch.to_vec();
            }
            (self.announced).extend(batch.iter().map(|it| it.text("/resourceVersion").into()));
            self.status = current["status"].clone();
        }
        Ok(())
    }

    /// Whether it voids an announced write, and changes nothing else.
    fn is_stamp(&self, before: &Value, after: &Value) -> bool {
        let version = before.text("/metadata/resourceVersion");
        let [voided, term] = [labels::VOIDED, labels::TERM].map(json::label);
        let mut stamped = before.clone();
        stamped.set(&voided, version);
        for field in [
            &term,
            "/metadata/resourceVersion",
            "/metadata/managedFields",
        ] {
            stamped.set(field, after.at(field).clone());
        }
        self.announced.contains(version) && stamped == *after
    }

    /// Whether it is the Secret of a revision that the status does not need.
    fn is_spare_revision(&self, object: &Value) -> bool {
        let is_its = |record: &&Value| {
            let digest = record.text("/digest").trim_start_matches("sha256:");
            let part = format!("-{}-{digest:.12}-", record["number"]);
            object.text("/metadata/name").contains(&part)
        };
        object.at(&json::label(labels::REVISION_OF)).is_string()
            && (self.status.items("/revisions").iter().find(is_its)).is_none()
    }

    /// Whether the leader has yet to take the object over, as it could not stamp this version of it.
    fn is_unfenced(&self, object: &Value) -> bool {
        self.status.items("/batch").iter().any(|intent| {
            self.inherited.contains(intent)
                && intent["resourceVersion"] == object["metadata"]["resourceVersion"]
        })
    }

    pub fn came_too_late(&self, key: &ObjectKey) -> bool {
        let is_its = |intent: &Value| intent["kind"] == key.kind && intent["name"] == key.name;
        self.posthumous.contains(key) && self.status.items("/tombstones").iter().any(is_its)
    }
}
