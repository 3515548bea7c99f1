//! All that the tasks of one run share. Every change to the model goes through here to the judge.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_planner::model::object::{Kind, json::Json};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::{
    add_on::{DRIVER, Parts},
    clock,
    judge::{Arrival, Heard, Judge, START_LIMIT, Verdict, WINDOWS},
    model::{
        objects::{installation, node_names},
        rules::Answer,
        server::Call,
        store::Store,
        users::USERS,
    },
};

pub type Shared = Arc<Mutex<World>>;

/// Several times what the longest story takes.
const MOST_REQUESTS: usize = 5000;

/// What one operator has heard by now, and had heard when it last announced its writes.
#[derive(Default)]
struct Knowledge {
    now: Heard,
    announced: Heard,
    announced_at: Timestamp,
    /// When it began to store the revision that its next status will name.
    recording: Option<Timestamp>,
}

pub struct World {
    pub store: Store,
    pub parts: Parts,
    pub nodes: usize,
    batch: usize,
    /// The newest leader's term.
    pub term: i64,
    knowledge: BTreeMap<i64, Knowledge>,
    /// The pods that ran the newest template when their nodes died, each with the revision that
    /// was being rolled out.
    pub casualties: Vec<(i64, String)>,
    pub rng: fastrand::Rng,
    /// The share of requests and watch events that something happens to.
    pub fault_rate: f64,
    /// Counts changes to the add-on down to one that will be very late.
    pub ambush: Option<usize>,
    pub judge: Judge,
    /// The first promise that was broken.
    pub breach: Option<String>,
    /// How many requests have arrived, watches aside.
    pub requests: usize,
    /// What has happened, for whoever replays a seed.
    pub trace: Vec<String>,
}

/// Nodes, a user's volume, and an Installation with no source yet.
fn cluster(nodes: usize, batch: usize, parts: Parts) -> Store {
    let mut store = Store::default();
    node_names(nodes).for_each(|node| store.set_node(&node, true));
    let mut put = |kind: Kind, name: &str, spec| {
        let mut object = json!(kind.v1());
        object.set("/metadata/name", name);
        object.set("/spec", spec);
        store.put(object);
    };
    let nodes = json!({"canary": 1, "batch": batch, "soak": "10s", "maxUnreachable": "100%"});
    let mut upgrade = json!({"startLimit": format!("{}s", START_LIMIT.as_secs()), "nodes": nodes});
    if parts.drains {
        upgrade.set("/nodes/drain", "Users");
        upgrade.set("/nodes/drainSelector/matchLabels/app", USERS);
    }
    if parts.windows {
        upgrade.set(
            "/windows",
            WINDOWS
                .map(|(from, to)| json!({"from": from, "to": to}))
                .to_vec(),
        );
    }

    let spec = json!({"sources": [], "deletionPolicy": "Delete", "upgrade": upgrade});
    put(
        Kind::CustomResourceDefinition,
        "installations.holdfast.dev",
        json!({}),
    );
    put(Kind::Installation, &installation().name, spec);
    if parts.csi {
        put(
            Kind::PersistentVolume,
            "users",
            json!({"csi": {"driver": DRIVER}}),
        );
    }
    if parts.drains {
        store.add_users();
    }
    store
}

impl World {
    pub fn new(seed: u64, parts: Parts) -> Self {
        // Only the larger cluster has a batch that slides.
        let (nodes, batch) = if seed % 4 == 3 { (5, 2) } else { (3, 1) };
        Self {
            store: cluster(nodes, batch, parts),
            parts,
            nodes,
            batch,
            term: 0,
            knowledge: BTreeMap::new(),
            casualties: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
            fault_rate: 0.0,
            ambush: None,
            judge: Judge::default(),
            breach: None,
            requests: 0,
            trace: Vec::new(),
        }
    }

    pub fn tell(&mut self, what: impl std::fmt::Display) {
        if self.breach.is_none() {
            let time = clock::now().strftime("%M:%S%.3f");
            self.trace.push(format!("{time} {what}"));
        }
    }

    pub fn note(&mut self, verdict: Verdict) {
        if let (Err(breach), None) = (verdict, &self.breach) {
            self.tell(&breach);
            self.breach = Some(breach);
        }
    }

    /// An operator has the answer to a request, as of this version of the store.
    pub fn hear(&mut self, term: i64, call: &Call, version: usize) {
        if call.reads_inventory() {
            let heard = &mut self.knowledge.entry(term).or_default().now;
            Arc::make_mut(heard).insert(call.key.kind.clone(), version);
        }
    }

    /// An operator sends a request. Returns what it knew when it decided to, and when that was.
    pub fn send(&mut self, term: i64, call: &Call) -> (Heard, Timestamp) {
        let knowledge = self.knowledge.entry(term).or_default();
        if call.writes_status() {
            knowledge.announced = knowledge.now.clone();
            knowledge.announced_at = knowledge.recording.take().unwrap_or_else(clock::now);
        } else if call.stores_a_revision() {
            knowledge.recording = Some(clock::now());
        }
        (knowledge.announced.clone(), knowledge.announced_at)
    }

    /// Carries out an operator's request.
    pub fn serve(&mut self, call: &Call, arrival: &Arrival) -> Answer {
        self.requests += 1;
        if self.requests > MOST_REQUESTS {
            self.note(Err(format!("P7: the requests do not end: {call}")));
        }
        let seen = self.store.log.len();
        let answer = call.answer(&mut self.store);
        let said = match &answer {
            Ok(_) if self.store.log.len() == seen => None,
            Ok(object) if call.writes_status() => {
                let ready = object.at("/status/conditions/0");
                Some([ready.text("/reason"), ready.text("/message")].join(": "))
            }
            Ok(_) => Some(String::new()),
            Err(status) => (status["code"] == 500).then(|| status.text("/message").into()),
        };
        if let Some(said) = said {
            let Arrival { term, delay, .. } = arrival;
            self.tell(format_args!(
                "term {term}, after {delay:.1?}: {call} {said}"
            ));
        }
        self.judge_operator(arrival, seen);
        answer
    }

    /// Judges what an operator has changed since the store's log had this length.
    pub fn judge_operator(&mut self, arrival: &Arrival, seen: usize) {
        if let Some(change) = self.store.log.get(seen) {
            let verdict = (self.judge).after_operator(&self.store, self.batch, arrival, change);
            self.note(verdict);
        }
    }

    /// A person or a failing machine changes the cluster. No webhook stops them.
    pub fn by_others(&mut self, change: impl FnOnce(&mut Store)) {
        let seen = self.store.log.len();
        self.note(self.judge.after_time());
        change(&mut self.store);
        (self.judge).after_others(&self.store, &self.store.log[seen..]);
    }

    /// Some of the controllers and kubelets take a step, so that their steps interleave. If that
    /// changes nothing, all do. Returns whether there is nothing left for them to do.
    pub fn run_kubernetes(&mut self) -> bool {
        let (seen, store) = (self.store.log.len(), &mut self.store);
        store.step(|| self.rng.bool());
        if store.log.len() == seen {
            store.step(|| true);
        }
        let changes = &store.log[seen..];
        if changes.is_empty() {
            return !store.awaits_crash();
        }
        let heard = &self.knowledge.entry(self.term).or_default().now;
        let verdict = self.judge.after_kubernetes(store, heard, changes);
        self.note(verdict);
        false
    }
}
