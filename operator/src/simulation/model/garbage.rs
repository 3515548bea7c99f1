//! The garbage collector.

use holdfast_planner::model::object::{ObjectKey, json::Json};
use serde_json::json;

use super::{
    objects::{leaves_orphans, owner_of, uid},
    rules::Verb,
    store::Store,
};

impl Store {
    pub fn collect_garbage(&mut self) {
        let objects: Vec<_> = self.objects.values().cloned().collect();
        let uids: Vec<_> = objects.iter().map(|object| uid(object)).collect();
        let owners: Vec<_> = objects.iter().map(|object| owner_of(object)).collect();
        let in_foreground =
            |index: usize| objects[index]["metadata"]["finalizers"][0] == "foregroundDeletion";
        for (index, object) in objects.iter().enumerate() {
            let has_dependents = || owners.contains(&uids[index]);
            if !owners[index].is_empty() {
                match uids.iter().position(|uid| *uid == owners[index]) {
                    None => self.delete(object),
                    Some(owner) if in_foreground(owner) => {
                        let policy = match has_dependents() {
                            true => "Foreground",
                            false => "Background",
                        };
                        let options = json!({"propagationPolicy": policy});
                        drop(self.write(&Verb::Delete, &ObjectKey::of(object), &options, false));
                    }
                    Some(owner) if leaves_orphans(&objects[owner]) => self
                        .edit(&ObjectKey::of(object), |it| {
                            drop(it.unset("/metadata/ownerReferences"))
                        }),
                    Some(_) => {}
                }
            }
            if (in_foreground(index) || leaves_orphans(object)) && !has_dependents() {
                self.edit(&ObjectKey::of(object), |it| {
                    drop(it.unset("/metadata/finalizers"))
                });
            }
        }
    }
}
