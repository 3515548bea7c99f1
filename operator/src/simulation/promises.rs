//! The promises, judged from the model's objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use holdfast_planner::model::{
    labels,
    object::{
        Kind, ObjectKey,
        json::{self, Json},
    },
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    clock,
    kubelet::TOKEN,
    kubernetes::{HASH, hash_of, is_ready},
    network::{Arrival, LATEST},
    release::{NAMESPACE, READS, Release, crashes, needs},
    store::{Change, Object, Store, is_deleting},
    world::Fleet,
};

/// A late watch event, and then a late write.
const UNSEEN: Duration = LATEST.saturating_mul(2);

pub fn installation() -> ObjectKey {
    Kind::Installation.key("", "add-on")
}

fn is_data(key: &ObjectKey) -> bool {
    ["PersistentVolumeClaim", "Namespace"].contains(&&*key.kind)
}

#[derive(Default)]
pub struct Judge {
    /// The first promise that was broken.
    pub breach: Option<String>,
    /// Whether pods have been lost to something other than the rollout. Kubernetes makes those anew
    /// from the newest template, so P3 cannot be judged by counting.
    pub disturbed: bool,
    /// Roles and bindings as they were before a user damaged them, and when that was. A right that
    /// one of them would still grant is lost through the user, since no precondition can make a
    /// write to one object depend on another. That excuse ends with a repair, or after `UNSEEN`.
    pub damaged: BTreeMap<ObjectKey, (Timestamp, Object)>,
    /// When each pod template came with a late create. The leader may not know of its pods until it
    /// writes to that workload, or `UNSEEN` has passed.
    latecomers: BTreeMap<String, Timestamp>,
    /// The nodes that had no working agent when each of its templates was written.
    open_nodes: BTreeMap<String, BTreeSet<String>>,
    /// What was created when the Installation was going or gone.
    posthumous: BTreeSet<ObjectKey>,
    /// The Installation's status when it was last seen.
    status: Value,
    /// The writes that the present leader could not void when it took over.
    inherited: Vec<Value>,
}

impl Judge {
    /// P1, P2 and P6, for one change that an operator has made.
    pub fn after_write(
        &mut self,
        store: &Store,
        arrival: Arrival,
        change: &Change,
    ) -> Option<String> {
        let term = arrival.term;
        let (key, current) = (&change.key, store.get(&installation()).ok());
        let grant = |object: &Option<Object>| {
            let object = object.as_ref()?;
            Some(["/rules", "/subjects"].map(|field| object.at(field).clone()))
        };
        if self.damaged.contains_key(key) && grant(&change.before) != grant(&change.after) {
            self.damaged.remove(key);
        }
        let leader = self.status.count("/term") as i64;
        let Some(before) = &change.before else {
            if (term < leader || arrival.given_up) && key.class().pod_spec().is_some() {
                let template = change.after.as_deref().map(hash_of);
                (self.latecomers).extend(template.map(|hash| (hash, clock::now())));
            }
            if current.is_none_or(|installation| is_deleting(&installation)) {
                self.posthumous.insert(key.clone());
            }
            return None;
        };
        if term < leader && !self.is_allowed_late(change, before) {
            return Some(format!(
                "P1: term {term} has changed {key} in term {leader}"
            ));
        }
        if term >= leader && key.class().pod_spec().is_some() {
            self.latecomers.remove(&hash_of(before));
        }
        if let Some(current) = current.filter(|_| *key == installation()) {
            if current["status"]["term"] != self.status["term"] {
                self.inherited = current.items("/status/batch").to_vec();
            }
            self.status = current["status"].clone();
        }
        if let Some(hash) = change.after.as_deref().map(hash_of)
            && key.class() == Kind::DaemonSet
            && hash != hash_of(before)
        {
            let open = self.open_nodes.entry(hash).or_default();
            open.extend(nodes_with_no_working_agent(store));
        }
        if is_data(key) && change.after.as_deref().is_none_or(is_deleting) {
            return Some(format!("P6: {key} was deleted"));
        }
        self.lost_in_use(store, change)
    }

    fn lost_in_use(&self, store: &Store, change: &Change) -> Option<String> {
        let is_recent = |at: &Timestamp| clock::now() <= *at + UNSEEN;
        let recent = self.damaged.values().filter(|(at, _)| is_recent(at));
        let excused = Vec::from_iter(recent.map(|(_, object)| object.clone()));
        let mut pods = store.all(Kind::Pod);
        pods.retain(|pod| !self.latecomers.get(pod.text(HASH)).is_some_and(is_recent));
        pods.iter().find_map(|pod| {
            let loss = loss(store, &excused, pod, change)?;
            Some(format!("P2: {} has lost {loss}", ObjectKey::of(pod)))
        })
    }

    /// A stamp changes nothing of the add-on, revisions are no part of it, and an object that the
    /// new leader could not stamp is one that it has not taken over yet.
    fn is_allowed_late(&self, change: &Change, before: &Value) -> bool {
        let voided = json::label(labels::VOIDED);
        let is_unfenced = |intent: &Value| {
            self.inherited.contains(intent)
                && intent["kind"] == change.key.kind
                && intent["resourceVersion"] == before["metadata"]["resourceVersion"]
        };
        (change.after.iter()).any(|after| after.at(&voided) != before.at(&voided))
            || before.at(&json::label(labels::REVISION_OF)).is_string()
            || self.status.items("/batch").iter().any(is_unfenced)
    }

    /// A create that got no answer, and arrived when nobody was left to collect its object.
    pub fn came_too_late(&self, key: &ObjectKey) -> bool {
        let is_its = |intent: &Value| intent["kind"] == key.kind && intent["name"] == key.name;
        self.posthumous.contains(key) && self.status.items("/tombstones").iter().any(is_its)
    }

    /// P3, for one change that an operator has made: no working agent goes while a batch of nodes
    /// has none. An agent that crashes is no loss, and its node is not counted.
    pub fn over_budget(&self, store: &Store, fleet: Fleet, change: &Change) -> Option<String> {
        (change.before.as_ref()).filter(|pod| is_working_agent(pod) && !self.disturbed)?;
        let pods = store.all(Kind::Pod);
        let serving = (pods.iter()).filter(|pod| is_agent(pod) && (is_ready(pod) || crashes(pod)));
        let out = fleet.nodes - serving.count();
        (out > fleet.batch).then(|| format!("P3: {out} nodes have no agent, with {}", change.key))
    }

    /// P3, after pods have been made. A crashing release reaches one canary, or else only nodes that
    /// had no working agent when it came.
    pub fn after_controllers(&self, store: &Store) -> Option<String> {
        let mut pods = store.all(Kind::Pod);
        pods.retain(|pod| crashes(pod) && !self.disturbed);
        let was_open = |pod: &Value| {
            let nodes = self.open_nodes.get(pod.text(HASH));
            nodes.is_some_and(|nodes| nodes.contains(pod.text("/spec/nodeName")))
        };
        let has_company =
            |pod: &Value| (pods.iter().filter(|it| it.text(HASH) == pod.text(HASH))).count() > 1;
        let second = pods
            .iter()
            .rfind(|pod| has_company(pod) && !was_open(pod))?;
        let node = second.text("/spec/nodeName");
        Some(format!(
            "P3: a crashing release has reached a second node, {node}"
        ))
    }
}

fn is_agent(pod: &Value) -> bool {
    pod.text("/metadata/ownerReferences/0/kind") == "DaemonSet"
        && pod["kind"] == "Pod"
        && !is_deleting(pod)
}

fn is_working_agent(pod: &Value) -> bool {
    is_agent(pod) && is_ready(pod) && !crashes(pod)
}

fn nodes_with_no_working_agent(store: &Store) -> Vec<String> {
    let mut agents = store.all(Kind::Pod);
    agents.retain(|pod| is_working_agent(pod));
    let nodes = store.all(Kind::Node).into_iter();
    let names = nodes.map(|node| ObjectKey::of(&node).name);
    names
        .filter(|node| !agents.iter().any(|pod| pod["spec"]["nodeName"] == *node))
        .collect()
}

/// What a change has taken from a pod.
fn loss(store: &Store, excused: &[Object], pod: &Value, change: &Change) -> Option<String> {
    pod["spec"].get("nodeName")?;
    if change.after.is_none() && needs(pod).contains(&change.key) {
        return Some(change.key.to_string());
    }
    let kind = change.key.class();
    if !kind.is_role() && !kind.is_binding() {
        return None;
    }
    let now = [store.all(Kind::Role), store.all(Kind::RoleBinding)].concat();
    let others = now.iter().filter(|o| ObjectKey::of(o) != change.key);
    let before: Vec<_> = others.chain(&change.before).cloned().collect();
    let undamaged: Vec<_> = now.iter().chain(excused).cloned().collect();
    (may_read(pod, &before) && !may_read(pod, &undamaged))
        .then(|| format!("its right to {}, with {}", pod.text(READS), change.key))
}

fn may_read(pod: &Value, rbac: &[Object]) -> bool {
    let is_pods = |subject: &Value| subject["name"] == pod["spec"]["serviceAccountName"];
    let allows = |rule: &Value| rule["resources"][0] == *pod.at(READS);
    let bindings = rbac
        .iter()
        .filter(|b| b.items("/subjects").iter().any(is_pods));
    bindings
        .map(|binding| &binding["roleRef"]["name"])
        .any(|name| {
            let mut roles = rbac.iter().filter(|role| role["metadata"]["name"] == *name);
            roles.any(|role| role.items("/rules").iter().any(allows))
        })
}

/// The add-on's objects, but for its data.
pub fn installed(store: &Store) -> BTreeSet<ObjectKey> {
    let label = json::label(labels::INSTALLATION);
    let ours = store
        .objects
        .iter()
        .filter(|(_, o)| o.at(&label).is_string());
    let keys = ours.map(|(key, _)| key.clone());
    keys.filter(|key| !is_data(key)).collect()
}

/// P4 and P5: the cluster has this release's objects and pods, working, and nothing else but data.
pub fn runs(store: &Store, release: &Release) -> Result<(), String> {
    let mut extra = installed(store);
    for manifest in release.objects() {
        let key = ObjectKey::of(&manifest);
        let live = store.get(&key).map_err(|_| format!("{key} is missing"))?;
        let fields = [
            "/rules",
            "/roleRef",
            "/subjects",
            "/data",
            "/spec/updateStrategy/type",
            "/spec/template/spec",
        ];
        if let Some(field) = fields.iter().find(|f| live.at(f) != manifest.at(f)) {
            return Err(format!("{field} of {key} is {}", live.at(field)));
        }
        extra.remove(&key);
    }
    if let Some(key) = extra.first() {
        return Err(format!("{key} is left over"));
    }

    let templates: Vec<_> = store.workloads().iter().map(|w| hash_of(w)).collect();
    let pods = store.all(Kind::Pod);
    for pod in &pods {
        let account = Kind::ServiceAccount.key(NAMESPACE, pod.text("/spec/serviceAccountName"));
        let works = store
            .get(&account)
            .is_ok_and(|a| a["metadata"]["uid"] == *pod.at(TOKEN));
        let is_new = templates.iter().any(|hash| hash == pod.text(HASH));
        if !works || !is_new || !is_ready(pod) || is_deleting(pod) {
            return Err(format!("{} is old, or does not work", ObjectKey::of(pod)));
        }
    }
    match pods.len() == store.all(Kind::Node).len() + 1 {
        true => Ok(()),
        false => Err(format!("there are {} pods", pods.len())),
    }
}
