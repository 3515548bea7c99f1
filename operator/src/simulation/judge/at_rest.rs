//! What the cluster must have in the end (P4, P5, P9).

use std::collections::BTreeSet;

use holdfast_planner::model::{
    labels,
    object::{
        Kind, ObjectKey,
        json::{self, Json},
    },
};
use serde_json::Value;

use super::{data::is_data, outages::has_live_token};
use crate::simulation::{
    add_on::{NAMESPACE, Release, pod::CONFIG},
    model::{
        objects::{HASH, has_finished, hash_of, is_deleting, is_ready},
        store::{Object, Store},
    },
};

/// All that releases differ in, and that a user or Holdfast changes for a while.
const FIELDS: [&str; 11] = [
    "/rules",
    "/roleRef",
    "/subjects",
    "/data",
    "/spec/replicas",
    "/spec/updateStrategy/type",
    "/spec/persistentVolumeClaimRetentionPolicy",
    "/spec/template/spec",
    "/webhooks/0/failurePolicy",
    "/webhooks/0/clientConfig",
    "/webhooks/0/rules",
];

/// The add-on's objects, but for its data.
pub fn installed(store: &Store) -> BTreeSet<ObjectKey> {
    let label = json::label(labels::INSTALLATION);
    let ours = (store.objects.iter()).filter(|(_, object)| object.at(&label).is_string());
    let keys = ours.map(|(key, _)| key.clone());
    keys.filter(|key| !is_data(key)).collect()
}

/// The cluster has this release's objects and pods, working, and nothing else but data and a
/// CSIDriver that a volume holds.
pub fn runs(store: &Store, release: &Release) -> Result<(), String> {
    let (mut extra, mut pods) = (installed(store), store.all(Kind::Node).len());
    for manifest in release.objects() {
        let key = ObjectKey::of(&manifest);
        if key.class() == Kind::Job && !has_completed(store, &manifest) {
            return Err(format!("{key} has not completed"));
        }
        let live = match store.objects.get(&key) {
            Some(live) => live,
            // A Job that someone deletes once it has completed is not run again.
            None if key.class() == Kind::Job => continue,
            None => return Err(format!("{key} is missing")),
        };
        let live = with_original_config(store, live, &manifest, &mut extra);
        if let Some(field) = FIELDS.iter().find(|it| live.at(it) != manifest.at(it)) {
            return Err(format!("{field} of {key} is {}", live.at(field)));
        }
        extra.remove(&key);
        pods += manifest.count("/spec/replicas");
    }
    let has_volume = !store.all(Kind::PersistentVolume).is_empty();
    extra.retain(|key| !(key.class() == Kind::CSIDriver && has_volume));
    match extra.first() {
        Some(key) => Err(format!("{key} is left over")),
        None => has_working_pods(store, pods),
    }
}

/// A pod may have a copy of its config, which must then be as good as the original. A Job's goes once it has run.
fn with_original_config(
    store: &Store,
    live: &Value,
    manifest: &Value,
    extra: &mut BTreeSet<ObjectKey>,
) -> Value {
    let (mut live, config) = (live.clone(), format!("/spec/template{CONFIG}"));
    let [copy, original] =
        [&live, manifest].map(|it| Kind::ConfigMap.key(NAMESPACE, it.text(&config)));
    let data = |key| store.get(key).ok().map(|it| it["data"].clone());
    if copy
        .name
        .starts_with(&format!("{}-holdfast-", original.name))
    {
        let is_job = live["kind"] == "Job";
        let mut written = store
            .log
            .iter()
            .filter(|it| it.key == copy)
            .filter_map(|it| it.after.as_ref());
        let last = written
            .next_back()
            .filter(|_| is_job)
            .map(|it| it["data"].clone());
        if data(&copy).or(last) == data(&original) {
            live.set(&config, original.name);
        }
        extra.retain(|it| is_job || *it != copy);
    }
    live
}

pub fn has_every_node_back(store: &Store) -> Result<(), String> {
    let is_held = |node: &&Object| {
        node["spec"]["unschedulable"] == true || node.at(&json::label(labels::DRAINING)).is_string()
    };
    store
        .all(Kind::Node)
        .iter()
        .find(is_held)
        .map_or(Ok(()), |it| {
            Err(format!("{} is still held", ObjectKey::of(it)))
        })
}

fn has_completed(store: &Store, manifest: &Value) -> bool {
    let jobs = store.log.iter().filter(|change| change.key.kind == "Job");
    jobs.filter_map(|change| change.after.as_ref()).any(|job| {
        let job = with_original_config(store, job, manifest, &mut BTreeSet::new());
        job.at("/spec/template/spec") == manifest.at("/spec/template/spec")
            && job.text("/status/conditions/0/type") == "Complete"
    })
}

fn has_working_pods(store: &Store, wanted: usize) -> Result<(), String> {
    let templates: Vec<_> = store.workloads().iter().map(|it| hash_of(it)).collect();
    let mut pods = store.all(Kind::Pod);
    pods.retain(|pod| !(has_finished(pod) && pod["metadata"]["labels"]["job-name"].is_string()));
    pods.retain(|pod| pod["metadata"]["namespace"] == NAMESPACE);
    for pod in &pods {
        let is_new = templates.iter().any(|hash| hash == pod.text(HASH));
        if !has_live_token(store, pod) || !is_new || !is_ready(pod) || is_deleting(pod) {
            return Err(format!("{} is old, or does not work", ObjectKey::of(pod)));
        }
    }
    match pods.len() == wanted {
        true => Ok(()),
        false => Err(format!("there are {} pods", pods.len())),
    }
}
