//! A node's agent is only stopped when its users have left, and an upgrade only goes on in a window.

use std::collections::BTreeSet;

use holdfast_planner::model::{
    labels,
    object::{
        Kind, ObjectKey,
        json::{self, Json},
    },
};
use jiff::{SignedDuration, Timestamp};

use super::{
    Arrival, Verdict,
    outages::{Outages, Place, works},
};
use crate::simulation::{
    clock,
    model::{
        objects::{HASH, hash_of, installation, node_of, uid},
        store::{Change, Object, Store},
    },
};

/// A run begins at 08:00.
pub const WINDOWS: [(&str, &str); 3] = [("08:00", "08:01"), ("08:03", "08:05"), ("08:07", "12:00")];

#[derive(Default)]
pub struct Turns {
    /// The agents that Kubernetes made unasked. One that got the canaries' template is replaced at once.
    refills: BTreeSet<String>,
}

impl Turns {
    pub fn note_pods(&mut self, outages: &Outages, changes: &[Change]) {
        let created = changes
            .iter()
            .filter(|it| it.before.is_none())
            .filter_map(|it| it.after.as_deref());
        let refills = created.filter(|pod| {
            outages
                .excused()
                .any(|it| Place::of(pod).as_ref() == Some(it))
        });
        self.refills.extend(refills.map(|it| uid(it).into()));
    }

    pub fn check(&self, store: &Store, arrival: &Arrival, change: &Change) -> Verdict {
        let (Ok(stored), Some(before)) = (store.get(&installation()), &change.before) else {
            return Ok(());
        };
        let sent = clock::now() - arrival.delay;
        let is_upgrade = !stored["status"]["current"].is_null()
            && stored["status"]["failure"].is_null()
            && stored.count("/status/target/number") > stored.count("/status/current/number");
        let is_closed = is_upgrade
            && !stored.at("/spec/upgrade/windows").is_null()
            && !is_open(arrival.announced);
        if is_closed
            && change.key == installation()
            && before.count("/status/target/number") < stored.count("/status/target/number")
        {
            return Err("an upgrade has begun outside the windows".into());
        }
        if is_closed
            && change.key.class() == Kind::Node
            && change.alters(&json::label(labels::DRAINING))
            && before.at(&json::label(labels::DRAINING)).is_null()
        {
            return Err(format!("{} is taken outside the windows", change.key));
        }
        let is_turn = change.deletes()
            && Place::of(before).is_some_and(|it| it.node().is_some())
            && works(store, before);
        let has_another_template = |set: &Object| {
            hash_of(set) != before.text(HASH)
                && set.text(&json::label(labels::CANARY)) == before.text(HASH)
        };
        let is_uninvited = self.refills.contains(uid(before))
            && store.all(Kind::DaemonSet).iter().any(has_another_template);
        if !is_turn || is_uninvited {
            return Ok(());
        }
        let node = node_of(before);
        let was_there = |created: &str| {
            created
                .parse()
                .is_ok_and(|it: Timestamp| it + SignedDuration::from_secs(1) < sent)
        };
        match store
            .users()
            .iter()
            .find(|it| node_of(it) == node && was_there(it.text("/metadata/creationTimestamp")))
        {
            Some(user) => Err(format!(
                "{} is stopped under {}",
                change.key,
                ObjectKey::of(user)
            )),
            None if is_closed && stored.at("/spec/upgrade/nodes/drain").is_null() => {
                Err(format!("{node} has had its turn outside the windows"))
            }
            None => Ok(()),
        }
    }
}

fn is_open(time: Timestamp) -> bool {
    let time = time.strftime("%H:%M").to_string();
    WINDOWS
        .iter()
        .any(|(from, to)| (*from..*to).contains(&time.as_str()))
}
