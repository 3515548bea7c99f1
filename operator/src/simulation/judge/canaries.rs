//! P3: a bad release reaches only its canary, and no rollout takes more than a batch of nodes.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_planner::model::object::{Kind, json::Json};

use super::outages::{Outages, Place, works};
use crate::simulation::{
    add_on::pod::{bad_release, crashes},
    model::{
        objects::{is_deleting, is_ready},
        store::{Change, Store},
    },
};

/// How far one bad release has come.
#[derive(Default)]
struct Reach {
    /// The places that had no working pod when its template was written.
    were_open: BTreeSet<Place>,
    reached: BTreeSet<Place>,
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
        }
    }

    /// A bad release takes the place of one working agent, or else only fills places that were open.
    pub fn check_reach(&mut self, outages: &Outages, changes: &[Change]) -> Result<(), String> {
        let created = changes.iter().filter(|change| change.before.is_none());
        for pod in created.filter_map(|change| change.after.as_ref()) {
            let (Some(release), Some(place)) = (bad_release(pod), Place::of(pod)) else {
                continue;
            };
            if place.node().is_none() || outages.excused().any(|it| *it == place) {
                continue;
            }
            let Reach { were_open, reached } = self.0.entry(release.into()).or_default();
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
