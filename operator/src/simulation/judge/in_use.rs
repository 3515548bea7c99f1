//! P2: nothing is removed that a pod, a volume or a webhook uses.
//!
//! No precondition can make a write to one object depend on another. So a write is excused for what
//! it does together with a change that its sender had not heard of: the late create of a workload,
//! or a user's damage to a role or binding.

use std::time::Duration;

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use jiff::Timestamp;
use serde_json::Value;

use super::arrival::{Heard, LATEST};
use crate::simulation::{
    add_on::pod::{READS, needs},
    clock,
    model::{
        objects::{COPY_OF, MAKER, has_finished, leaves_orphans, node_of, uid},
        store::{Change, Object, Store},
    },
};

/// A late watch event, and then a late write. An operator that takes longer is not listening.
const LONGEST_UNHEARD: Duration = LATEST.saturating_mul(2);

/// An object, and when something happened to it that an operator could not foresee.
struct Surprise {
    object: Object,
    version: usize,
    time: Timestamp,
}

impl Surprise {
    fn new(store: &Store, object: &Object) -> Self {
        Self {
            object: object.clone(),
            version: store.version(),
            time: clock::now(),
        }
    }
}

fn unheard<'a>(surprises: &'a [Surprise], heard: &Heard) -> impl Iterator<Item = &'a Object> {
    let is_unheard = |it: &&Surprise| {
        heard.get(it.object.text("/kind")) < Some(&it.version)
            && clock::now() <= it.time + LONGEST_UNHEARD
    };
    surprises.iter().filter(is_unheard).map(|it| &it.object)
}

#[derive(Default)]
pub struct InUse {
    late_workloads: Vec<Surprise>,
    /// Roles and bindings as they were before a user damaged them.
    damaged: Vec<Surprise>,
}

impl InUse {
    pub fn note_late_create(&mut self, store: &Store, change: &Change) {
        if let (None, Some(workload)) = (&change.before, &change.after)
            && change.key.class().is_workload()
        {
            self.late_workloads.push(Surprise::new(store, workload));
        }
    }

    pub fn note_damage(&mut self, store: &Store, change: &Change) {
        if let Some(before) = &change.before
            && (change.alters("/rules") || change.alters("/subjects"))
        {
            self.damaged.push(Surprise::new(store, before));
        }
    }

    pub fn has_excuse(&self, store: &Store, heard: &Heard) -> bool {
        let has_pods = |workload: &Object| !store.pods_of(workload).is_empty();
        unheard(&self.damaged, heard).next().is_some()
            || unheard(&self.late_workloads, heard).any(has_pods)
    }

    pub fn check(&self, store: &Store, heard: &Heard, change: &Change) -> Result<(), String> {
        if let Some(user) = user_other_than_a_pod(store, change) {
            return Err(format!(
                "P2: {} has lost {}",
                ObjectKey::of(&user),
                change.key
            ));
        }
        let is_rbac = change.key.class().is_role() || change.key.class().is_binding();
        if change.after.is_some() && !is_rbac {
            return Ok(());
        }
        let is_late = |pod| unheard(&self.late_workloads, heard).any(|it| made(it, pod));
        let undamaged = Vec::from_iter(unheard(&self.damaged, heard).cloned());
        for pod in &store.all(Kind::Pod) {
            let loss = if node_of(pod).is_empty() || has_finished(pod) || is_late(pod) {
                continue;
            } else if needs(pod).contains(&change.key) {
                change.key.to_string()
            } else if is_rbac && loses_its_right(store, &undamaged, pod, change) {
                format!("its right to {}, with {}", pod.text(READS), change.key)
            } else {
                continue;
            };
            return Err(format!("P2: {} has lost {loss}", ObjectKey::of(pod)));
        }
        Ok(())
    }
}

fn made(workload: &Value, pod: &Value) -> bool {
    [pod.text(MAKER), pod.text(COPY_OF)].contains(&uid(workload))
}

/// A volume needs its CSIDriver and its node plugin, and a webhook its Service. A run has at most
/// one of each.
fn user_other_than_a_pod(store: &Store, change: &Change) -> Option<Object> {
    let users = match change.key.class() {
        _ if !change.deletes() || change.after.as_deref().is_some_and(leaves_orphans) => {
            return None;
        }
        Kind::CSIDriver | Kind::DaemonSet => Kind::PersistentVolume,
        Kind::Service => Kind::ValidatingWebhookConfiguration,
        _ => return None,
    };
    store.all(users).pop()
}

fn loses_its_right(store: &Store, undamaged: &[Object], pod: &Value, change: &Change) -> bool {
    let now = [store.all(Kind::Role), store.all(Kind::RoleBinding)].concat();
    let others = now.iter().filter(|it| ObjectKey::of(it) != change.key);
    let before: Vec<_> = others.chain(&change.before).cloned().collect();
    let undamaged = undamaged
        .iter()
        .filter(|it| ObjectKey::of(it) != change.key);
    let after: Vec<_> = now.iter().chain(undamaged).cloned().collect();
    may_read(pod, &before) && !may_read(pod, &after)
}

fn may_read(pod: &Value, rbac: &[Object]) -> bool {
    let is_pods = |subject: &Value| subject["name"] == pod["spec"]["serviceAccountName"];
    let allows = |rule: &Value| rule["resources"][0] == *pod.at(READS);
    let mut bindings = (rbac.iter()).filter(|it| it.items("/subjects").iter().any(is_pods));
    bindings.any(|binding| {
        let name = &binding["roleRef"]["name"];
        let mut roles = rbac.iter().filter(|role| role["metadata"]["name"] == *name);
        roles.any(|role| role.items("/rules").iter().any(allows))
    })
}
