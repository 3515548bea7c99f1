//! All that the tasks of one run share.

use std::sync::Arc;

use holdfast_planner::model::object::{Kind, json::Json};
use parking_lot::Mutex;

use super::{clock, network::Arrival, promises::Judge, rules::Answer, server::Call, store::Store};

pub type Shared = Arc<Mutex<World>>;

/// Several times what the longest story takes.
const MOST_REQUESTS: usize = 3000;

#[derive(Clone, Copy)]
pub struct Fleet {
    pub nodes: usize,
    pub batch: usize,
}

pub struct World {
    pub store: Store,
    pub fleet: Fleet,
    /// The pods that ran the newest template when their nodes died, each with the revision that
    /// was being rolled out.
    pub casualties: Vec<(i64, String)>,
    pub rng: fastrand::Rng,
    /// The share of requests and watch events that something happens to.
    pub fault_rate: f64,
    /// Counts changes to the add-on down to one that will be very late.
    pub ambush: Option<usize>,
    pub judge: Judge,
    /// How many requests have arrived, watches aside.
    pub requests: usize,
    /// What has happened, for whoever replays a seed.
    pub trace: Vec<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        // Only the larger fleet has a batch that slides.
        let (nodes, batch) = if seed % 4 == 3 { (5, 2) } else { (3, 1) };
        let mut world = Self {
            store: Store::default(),
            fleet: Fleet { nodes, batch },
            casualties: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
            fault_rate: 0.0,
            ambush: None,
            judge: Judge::default(),
            requests: 0,
            trace: Vec::new(),
        };
        world.furnish();
        world
    }

    pub fn tell(&mut self, what: impl std::fmt::Display) {
        if self.judge.breach.is_none() {
            let time = clock::now().strftime("%M:%S%.3f");
            self.trace.push(format!("{time} {what}"));
        }
    }

    /// Carries out the request of a term's leader, and judges what it has changed.
    pub fn serve(&mut self, call: &Call, arrival: Arrival) -> Answer {
        let Arrival { term, delay, .. } = arrival;
        self.requests += 1;
        if self.requests > MOST_REQUESTS {
            self.breach(format!("P7: the requests do not end: {call}"));
        }
        let seen = self.store.log.len();
        let answer = call.answer(&mut self.store);
        if let Some(change) = self.store.log.get(seen).cloned() {
            let ready = (change.after.as_ref())
                .filter(|_| change.key.class() == Kind::Installation)
                .map(|installation| installation.at("/status/conditions/0"));
            let said = ready.map(|c| [c.text("/reason"), c.text("/message")].join(": "));
            let said = said.unwrap_or_default();
            self.tell(format_args!(
                "term {term}, after {delay:.1?}: {call} {said}"
            ));
            let breach = (self.judge.after_write(&self.store, arrival, &change))
                .or_else(|| self.judge.over_budget(&self.store, self.fleet, &change));
            if let Some(breach) = breach {
                self.breach(breach);
            }
        }
        answer
    }

    /// Some of the controllers and kubelets take a step, so that their steps interleave. If that
    /// changes nothing, all do. Returns whether there is nothing left for them to do.
    pub fn run_kubernetes(&mut self) -> bool {
        let before = self.store.version();
        let store = &mut self.store;
        store.step(|| self.rng.bool());
        if store.version() == before {
            store.step(|| true);
        }
        let idle = store.version() == before && !store.awaits_crash();
        if let Some(breach) = self.judge.after_controllers(&self.store) {
            self.breach(breach);
        }
        idle
    }

    pub fn breach(&mut self, breach: String) {
        if self.judge.breach.is_none() {
            self.tell(&breach);
            self.judge.breach = Some(breach);
        }
    }
}
