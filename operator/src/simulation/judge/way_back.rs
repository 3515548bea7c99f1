//! P9: what Holdfast has stopped is serving again soon after the start limit.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::outages::{Outages, Place};
use crate::simulation::{
    clock,
    model::{
        objects::{installation, is_deleting},
        store::Change,
    },
};

pub const START_LIMIT: Duration = Duration::from_mins(2);
/// What the rollback itself may take.
const ROLLBACK: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct WayBack {
    deadlines: BTreeMap<Place, Timestamp>,
    /// The time does not run while the network holds the leader up.
    paused_until: Timestamp,
    is_uninstalled: bool,
}

impl WayBack {
    fn new_deadline(&self) -> Timestamp {
        clock::now().max(self.paused_until) + START_LIMIT + ROLLBACK
    }

    pub fn follow(&mut self, outages: &Outages) {
        let stopped = outages
            .caused_by_holdfast()
            .filter(|_| !self.is_uninstalled);
        let deadline = |place| self.deadlines.get(place).copied();
        let deadlines = stopped.map(|it| (it.clone(), deadline(it).unwrap_or(self.new_deadline())));
        self.deadlines = deadlines.collect();
    }

    /// Each release that a user asks for has the whole start limit.
    pub fn note_spec(&mut self, change: &Change) {
        if change.key == installation() {
            self.is_uninstalled = change.after.as_deref().is_none_or(is_deleting);
            self.deadlines.clear();
        }
    }

    pub fn pause(&mut self, delay: Duration) {
        let (from, until) = (clock::now().max(self.paused_until), clock::now() + delay);
        if from < until {
            (self.deadlines.values_mut()).for_each(|it| *it += until.duration_since(from));
            self.paused_until = until;
        }
    }

    pub fn paused_until(&self) -> Timestamp {
        self.paused_until
    }

    pub fn is_paused(&self) -> bool {
        clock::now() < self.paused_until
    }

    pub fn check(&self) -> Result<(), String> {
        let overdue = self.deadlines.iter().find(|(_, it)| **it < clock::now());
        overdue.map_or(Ok(()), |(place, _)| {
            Err(format!("P9: {place:?} is still down after the start limit"))
        })
    }
}
