//! The promises, judged from the model's objects at each step.
//!
//! An excuse is for one object and lasts as long as its cause does. `Coverage` counts the steps at
//! which one is in force.

mod arrival;
pub mod at_rest;
mod canaries;
mod coverage;
mod data;
mod in_use;
mod one_writer;
mod outages;
mod turns;
mod way_back;

use std::time::Duration;

pub use arrival::{Arrival, Heard, LATEST};
pub use coverage::Coverage;
use holdfast_planner::model::object::{Kind, ObjectKey};
pub use outages::EDITED;
pub use turns::WINDOWS;
pub use way_back::START_LIMIT;

use super::model::store::{Change, Store};
use coverage::Excused;

/// The promise that is broken, and how.
pub type Verdict = Result<(), String>;

#[derive(Default)]
pub struct Judge {
    pub coverage: Coverage,
    one_writer: one_writer::OneWriter,
    in_use: in_use::InUse,
    outages: outages::Outages,
    canaries: canaries::Canaries,
    turns: turns::Turns,
    data: data::Data,
    way_back: way_back::WayBack,
}

impl Judge {
    pub fn after_operator(
        &mut self,
        store: &Store,
        batch: usize,
        arrival: &Arrival,
        change: &Change,
    ) -> Verdict {
        let is_stale = self.one_writer.is_stale(arrival);
        let changes = std::slice::from_ref(change);
        let one_writer = is_stale && change.before.is_some();
        self.count(one_writer, self.in_use.has_excuse(store, &arrival.heard));
        self.one_writer.check(store, arrival, change)?;
        self.data.check(changes)?;
        if is_stale || arrival.given_up {
            self.in_use.note_late_create(store, change);
        }
        self.in_use.check(store, &arrival.heard, change)?;
        self.turns.check(store, arrival, change)?;
        self.follow_pods(store, changes)?;
        self.canaries.note_template(&self.outages, change);
        canaries::check_budget(store, &self.outages, batch, change)
    }

    /// `heard` is what the leader's watches have told it.
    pub fn after_kubernetes(
        &mut self,
        store: &Store,
        heard: &Heard,
        changes: &[Change],
    ) -> Verdict {
        self.count(false, self.in_use.has_excuse(store, heard));
        self.data.check(changes)?;
        self.canaries
            .check_reach(&self.outages, changes, self.way_back.paused_until())?;
        self.turns.note_pods(&self.outages, changes);
        self.follow_pods(store, changes)
    }

    /// For what a person or a failing machine has done, which breaks no promise.
    pub fn after_others(&mut self, store: &Store, changes: &[Change]) {
        self.outages.update(store);
        for change in changes {
            self.in_use.note_damage(store, change);
            self.data.note_deletion(store, change);
            self.outages.excuse(store, change);
            self.way_back.note_spec(change);
        }
        self.way_back.follow(&self.outages);
    }

    /// The network has cost the leader this much time.
    pub fn allow(&mut self, delay: Duration) {
        self.way_back.pause(delay);
    }

    /// P9 can be broken by nothing happening.
    pub fn after_time(&self) -> Verdict {
        self.way_back.check()
    }

    /// Whether a create that got no answer made this object when nobody was left to collect it.
    pub fn came_too_late(&self, key: &ObjectKey) -> bool {
        self.one_writer.came_too_late(key)
    }

    fn follow_pods(&mut self, store: &Store, changes: &[Change]) -> Verdict {
        use Kind::*;
        let matters = |it: &Change| {
            matches!(
                it.key.class(),
                Pod | DaemonSet | Deployment | ServiceAccount
            )
        };
        self.way_back.check()?;
        if changes.iter().any(matters) {
            self.outages.update(store);
            self.way_back.follow(&self.outages);
        }
        Ok(())
    }

    fn count(&mut self, one_writer: bool, in_use: bool) {
        self.coverage.count(Excused {
            p1: one_writer,
            p2: in_use,
            p3: self.outages.excused().any(|place| place.node().is_some()),
            p6: self.data.has_excuse(),
            p9: self.way_back.is_paused() || self.outages.excused().next().is_some(),
        });
    }
}
