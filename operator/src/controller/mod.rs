//! source -> render -> plan -> write -> report, for each Installation, for the length of a term.

mod input;
mod observer;
mod worker;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use holdfast_planner::{
    ListWatch,
    model::{object::Kind, observed::Live},
};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{cache::Subscriber, cluster::Cluster, leadership::Term, report::Health, source};
pub use observer::Observer;
use worker::Worker;

pub use input::{Input, Reading, load};

/// How many new Installations begin at once. Those that run already never wait for them.
const FIRST_INSTALLS_AT_ONCE: usize = 8;

/// What every worker is given.
pub struct Context {
    pub cluster: Arc<Cluster>,
    pub health: Arc<Health>,
    pub settings: source::Settings,
}

/// The way to an Installation's worker. Each has its own task, so a slow one holds up no other.
struct Handle {
    uid: String,
    wake: Arc<Notify>,
    /// The other Installations that its last plan looked at.
    peers: Arc<Mutex<BTreeSet<String>>>,
    _task: AbortOnDropHandle<()>,
}

struct Dispatcher {
    context: Arc<Context>,
    term: Term,
    subscriber: Subscriber,
    workers: HashMap<String, Handle>,
    first_installs: Arc<Semaphore>,
}

/// Runs until it is dropped, which stops all that it has started.
pub async fn run(context: Arc<Context>, term: Term) {
    let (sender, mut changes) = mpsc::unbounded_channel();
    let notify = sender.clone();
    let subscriber = Subscriber::new("(controller)", move |key| {
        drop(notify.send(key.map(|key| key.name.clone())))
    });
    let mut dispatcher = Dispatcher {
        context,
        term,
        subscriber,
        workers: HashMap::new(),
        first_installs: Arc::new(Semaphore::new(FIRST_INSTALLS_AT_ONCE)),
    };
    drop(sender.send(None));
    while let Some(change) = changes.recv().await {
        match change {
            Some(name) => dispatcher.dispatch(&name),
            None => dispatcher.dispatch_all(),
        }
    }
}

impl Dispatcher {
    fn dispatch_all(&mut self) {
        let listed = self
            .context
            .cluster
            .cache
            .read(&ListWatch::all(Kind::Installation), &self.subscriber);
        let listed = listed
            .iter()
            .flat_map(|all| all.keys())
            .map(|key| key.name.clone());
        let names: BTreeSet<_> = listed.chain(self.workers.keys().cloned()).collect();
        names.iter().for_each(|name| self.dispatch(name));
    }

    fn dispatch(&mut self, name: &str) {
        let key = Kind::Installation.key("", name);
        let cluster = &self.context.cluster;
        let live = cluster
            .cache
            .peek(&ListWatch::all(Kind::Installation), &key);
        let uid = live.as_ref().map(|live| &live.uid);
        if self.workers.get(name).map(|handle| &handle.uid) != uid {
            self.workers.remove(name);
            if let Some(live) = &live {
                self.workers.insert(name.into(), self.start(live));
            }
        }
        let stored = live.as_ref().and_then(|it| it.installation());
        let adopts_from =
            |other| stored.is_some_and(|it| it.status.ledger.adopting.contains_key(other));
        for (other, handle) in &self.workers {
            if other == name || adopts_from(other) || handle.peers.lock().contains(name) {
                handle.wake.notify_one();
            }
        }
    }

    fn start(&self, installation: &Live) -> Handle {
        let (name, uid) = (&installation.key.name, &installation.uid);
        let status = installation.installation().map(|stored| &stored.status);
        if status.is_some_and(|status| status.target.is_some()) {
            self.context.cluster.claims.expect(name);
        }
        let is_new = status.is_none_or(|status| status.term == 0);
        let queue = is_new.then(|| self.first_installs.clone());

        let (wake, peers) = (Arc::new(Notify::new()), Arc::default());
        let (context, term) = (self.context.clone(), self.term.clone());
        let span = tracing::error_span!(parent: None, "reconcile", installation = name, term = term.number());
        let worker = Worker::new(context, term, name, uid, wake.clone(), Arc::clone(&peers));
        let task = tokio::spawn(worker.run(queue).instrument(span));
        Handle {
            uid: uid.clone(),
            wake,
            peers,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.context
            .cluster
            .cache
            .unsubscribe(&ListWatch::all(Kind::Installation), &self.subscriber);
    }
}
