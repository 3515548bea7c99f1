//! P3: a bad release reaches only its canary, and no rollout takes more than a batch of nodes.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_planner::model::object::{Kind, json::Json};
use jiff::{SignedDuration, Timestamp};

use super::outages::{Outages, Place, works};
use crate::simulation::{
    add_on::pod::{bad_release, crashes},
    clock,
    model::{
        objects::{is_deleting, is_ready},
        store::{Change, Store},
    },
};

/// A DaemonSet has one template, so the new one must stand while the canary's pod is made. This is how long
/// it may take to put the proven one back.
const PUTTING_BACK: SignedDuration = SignedDuration::from_secs(5);

/// How far one bad release has come.
#[derive(Default)]
struct Reach {
    /// The places that had no working pod when its template was written.
    were_open: BTreeSet<Place>,
    reached: BTreeSet<Place>,
    /// When the first pod was made since the template was last written.
    made: Option<Timestamp>,
}

#[derive(Default)]
pub struct Canaries(BTreeMap<String, Reach>);

impl Canaries {
    pub fn note_template(&mut self, outages: &Outages, change: &Change) {
        if let Some(set) = &change.after
            && change.key.class() == Kind::DaemonSet
            && change.alters("/spec/template")
            && let Some(release) = bad_release(set.at("/spec/template"))
        {
            let reach = self.0.entry(release.into()).or_default();
            reach.were_open.extend(outages.unexcused().cloned());
            reach.made = None;
        }
    }

    /// A bad release takes the place of one working agent, or else only fills places that were open. A node that
    /// joins or loses its pod does not get it. The network has held the leader up until `free_since`.
    pub fn check_reach(
        &mut self,
        outages: &Outages,
        changes: &[Change],
        free_since: Timestamp,
    ) -> Result<(), String> {
        let created = changes.iter().filter(|change| change.before.is_none());
        for pod in created.filter_map(|change| change.after.as_ref()) {
            let (Some(release), Some(place)) = (bad_release(pod), Place::of(pod)) else {
                continue;
            };
            if place.node().is_none() {
                continue;
            }
            let Reach {
                were_open,
                reached,
                made,
            } = self.0.entry(release.into()).or_default();
            if !outages.excused().any(|it| *it == place) {
                made.get_or_insert(clock::now());
            } else if made.is_none_or(|it| clock::now() <= it.max(free_since) + PUTTING_BACK) {
                continue;
            }
            reached.insert(place);
            if reached.len() > 1 && !reached.is_subset(were_open) {
                return Err(format!("P3: a bad release has reached {reached:?}"));
            }
        }
        Ok(())
    }
}

/// No working agent goes while a batch of nodes has none. An agent that crashes is no loss, and its
/// node is not counted.
pub fn check_budget(
    store: &Store,
    outages: &Outages,
    batch: usize,
    change: &Change,
) -> Result<(), String> {
    let was_working_agent = change.before.as_ref().is_some_and(|pod| {
        Place::of(pod).is_some_and(|it| it.node().is_some()) && works(store, pod)
    });
    if !was_working_agent || !change.deletes() {
        return Ok(());
    }
    let mut pods = store.all(Kind::Pod);
    pods.retain(|pod| !is_deleting(pod) && (is_ready(pod) || crashes(pod)));
    let served = Vec::from_iter(pods.iter().filter_map(|pod| Place::of(pod)));
    let nodes = outages.unexcused().filter(|place| place.node().is_some());
    match nodes.filter(|place| !served.contains(place)).count() {
        out if out <= batch => Ok(()),
        out => Err(format!(
            "P3: {out} nodes have no agent, with {}",
            change.key
        )),
    }
}
