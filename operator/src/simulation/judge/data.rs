//! P6: data is not deleted, by Holdfast, by the garbage collector or by a pod that Holdfast has run.

use std::collections::BTreeSet;

use holdfast_planner::model::object::{Kind, ObjectKey};

use crate::simulation::{
    add_on::CUSTOM_KIND,
    model::{
        objects::{owner_of, uid},
        store::{Change, Store},
    },
};

pub fn is_data(key: &ObjectKey) -> bool {
    let kinds = [
        "CustomResourceDefinition",
        "Namespace",
        "PersistentVolume",
        "PersistentVolumeClaim",
        CUSTOM_KIND.1,
    ];
    kinds.contains(&&*key.kind)
}

#[derive(Default)]
pub struct Data {
    /// The UIDs of the claims that a StatefulSet owned when a user deleted it.
    forfeited: BTreeSet<String>,
}

impl Data {
    pub fn note_deletion(&mut self, store: &Store, change: &Change) {
        if let Some(owner) = change.before.as_ref().filter(|_| change.deletes()) {
            let claims = store.all(Kind::PersistentVolumeClaim);
            let owned = claims.iter().filter(|it| owner_of(it) == uid(owner));
            self.forfeited.extend(owned.map(|it| uid(it).into()));
        }
    }

    pub fn has_excuse(&self) -> bool {
        !self.forfeited.is_empty()
    }

    pub fn check(&mut self, changes: &[Change]) -> Result<(), String> {
        for change in changes.iter().filter(|it| is_data(&it.key) && it.deletes()) {
            let mut deleted = change.before.iter();
            if !deleted.any(|it| self.forfeited.remove(uid(it))) {
                return Err(format!("P6: {} was deleted", change.key));
            }
        }
        Ok(())
    }
}
