//! The summaries that watches keep current. A list is watched for as long as someone subscribes.

mod back_off;
mod claims;
mod watch;

use std::{collections::BTreeMap, sync::Arc};

use holdfast_planner::{
    Blocker, Fact, ListWatch, Unknown,
    model::{
        labels,
        object::{Kind, ObjectKey, group_of},
        observed::{Live, Objects},
    },
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    client::{Api, Discovery, read::Listing},
    report::Metrics,
};
pub use claims::Claims;

/// Is told which object has changed, or `None` if any may have. It must not block.
#[derive(Clone)]
pub struct Subscriber {
    name: String,
    notify: Arc<Notify>,
}

type Notify = dyn Fn(Option<&ObjectKey>) + Send + Sync;

impl Subscriber {
    /// One that has an Installation's name hears only of that one's objects, where a watch has all.
    pub fn new(name: &str, notify: impl Fn(Option<&ObjectKey>) + Send + Sync + 'static) -> Self {
        Self {
            name: name.into(),
            notify: Arc::new(notify),
        }
    }
}

pub struct Cache {
    api: Api,
    discovery: Arc<Discovery>,
    metrics: Arc<Metrics>,
    entries: Mutex<BTreeMap<ListWatch, Entry>>,
}

struct Entry {
    objects: Option<Objects>,
    fault: Option<Blocker>,
    /// The resourceVersion that the watch has reached.
    reached: u64,
    subscribers: BTreeMap<String, Arc<Notify>>,
    _watch: AbortOnDropHandle<()>,
}

/// Versions of one resource grow with time. One that is no number is never taken for the newer.
fn ordinal(version: &str) -> u64 {
    version.parse().unwrap_or(0)
}

impl Cache {
    pub fn new(api: Api, discovery: Arc<Discovery>, metrics: Arc<Metrics>) -> Self {
        let entries = Mutex::default();
        Self {
            api,
            discovery,
            metrics,
            entries,
        }
    }

    /// Subscribes, and returns what is known so far.
    pub fn read(
        self: &Arc<Self>,
        list_watch: &ListWatch,
        subscriber: &Subscriber,
    ) -> Fact<Objects> {
        let mut entries = self.entries.lock();
        let entry = entries.entry(list_watch.clone()).or_insert_with(|| Entry {
            objects: None,
            fault: None,
            reached: 0,
            subscribers: BTreeMap::new(),
            _watch: AbortOnDropHandle::new(tokio::spawn(watch::run(
                self.clone(),
                list_watch.clone(),
            ))),
        });
        entry
            .subscribers
            .insert(subscriber.name.clone(), subscriber.notify.clone());
        match &entry.fault {
            Some(fault) => Err(fault.clone().into()),
            None => entry.objects.clone().ok_or(Unknown::Pending),
        }
    }

    pub fn unsubscribe(&self, list_watch: &ListWatch, subscriber: &Subscriber) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(list_watch) else {
            return;
        };
        // A successor of the same name may have subscribed already.
        if entry
            .subscribers
            .get(&subscriber.name)
            .is_some_and(|n| Arc::ptr_eq(n, &subscriber.notify))
        {
            entry.subscribers.remove(&subscriber.name);
        }
        if entry.subscribers.is_empty() {
            entries.remove(list_watch);
        }
    }

    /// The objects of a watch that someone else subscribes to.
    pub fn peek_all(&self, list_watch: &ListWatch) -> Objects {
        let entries = self.entries.lock();
        entries
            .get(list_watch)
            .and_then(|it| it.objects.clone())
            .unwrap_or_default()
    }

    pub fn peek(&self, list_watch: &ListWatch, key: &ObjectKey) -> Option<Arc<Live>> {
        self.peek_all(list_watch).get(key).cloned()
    }

    /// Takes in the reply to a request, so that the next plan need not wait for the watch.
    pub fn learn(&self, live: &Arc<Live>) {
        self.each_with(&live.key, |list_watch, entry| {
            let version = ordinal(&live.version);
            let Some(objects) = entry.objects.as_mut().filter(|_| version > entry.reached) else {
                return;
            };
            let known = objects.get(&live.key).map(|known| ordinal(&known.version));
            if known.is_some_and(|known| known >= version) {
                return;
            }
            match selects(list_watch, live).unwrap_or(known.is_some()) {
                true => Arc::make_mut(objects).insert(live.key.clone(), live.clone()),
                false => Arc::make_mut(objects).remove(&live.key),
            };
        });
    }

    /// Notes that an object is on its way out. Its watch tells when it is gone.
    pub fn learn_of_deletion(&self, key: &ObjectKey, uid: &str) {
        self.each_with(key, |_, entry| {
            let known = entry
                .objects
                .as_mut()
                .and_then(|objects| Arc::make_mut(objects).get_mut(key));
            if let Some(live) = known.filter(|live| live.uid == uid) {
                Arc::make_mut(live).deleting = true;
            }
        });
    }

    fn each_with(&self, key: &ObjectKey, mut work: impl FnMut(&ListWatch, &mut Entry)) {
        for (list_watch, entry) in self.entries.lock().iter_mut() {
            if list_watch.kind.kind == key.kind
                && group_of(&list_watch.kind.api_version) == key.group
                && (list_watch.namespace.is_empty() || list_watch.namespace == key.namespace)
                && (list_watch.name.is_empty() || list_watch.name == key.name)
            {
                work(list_watch, entry);
            }
        }
    }

    /// A list says nothing of what has vanished, so it takes the place of all that was known.
    fn listed(&self, list_watch: &ListWatch, listing: Listing) {
        self.update(list_watch, |entry| {
            entry.objects = Some(Arc::new(listing.objects));
            entry.reached = ordinal(&listing.version);
            true
        });
    }

    /// Returns whether the fault has changed.
    fn set_fault(&self, list_watch: &ListWatch, fault: Option<Blocker>) -> bool {
        self.update(list_watch, |entry| {
            std::mem::replace(&mut entry.fault, fault.clone()) != fault
        })
    }

    fn update(&self, list_watch: &ListWatch, change: impl FnOnce(&mut Entry) -> bool) -> bool {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(list_watch) else {
            return false;
        };
        let changed = change(entry);
        entry
            .subscribers
            .values()
            .filter(|_| changed)
            .for_each(|notify| notify(None));
        changed
    }

    fn watched(&self, list_watch: &ListWatch, live: Live, gone: bool) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(list_watch) else {
            return;
        };
        let Some(objects) = entry.objects.as_mut().map(Arc::make_mut) else {
            return;
        };
        entry.reached = ordinal(&live.version);
        if objects
            .get(&live.key)
            .is_some_and(|known| ordinal(&known.version) > entry.reached)
        {
            return;
        }
        let live = Arc::new(live);
        let before = match gone {
            true => objects.remove(&live.key),
            false => objects.insert(live.key.clone(), live.clone()),
        };
        let heartbeat =
            |before: &Arc<Live>| live.key.class() == Kind::Node && before.summary == live.summary;
        if !gone && before.as_ref().is_some_and(heartbeat) {
            return;
        }
        if list_watch.labels == labels::INSTALLATION {
            let owners = [
                live.owner(),
                before.as_ref().and_then(|before| before.owner()),
            ];
            let concerned = owners
                .into_iter()
                .filter_map(|owner| entry.subscribers.get(owner?));
            concerned.for_each(|notify| notify(Some(&live.key)));
        } else if let (labels::REVISION_OF, Some(owner)) =
            (list_watch.labels.as_str(), live.owners.first())
        {
            let concerned = entry.subscribers.get(&owner.name);
            concerned
                .into_iter()
                .for_each(|notify| notify(Some(&live.key)));
        } else {
            entry
                .subscribers
                .values()
                .for_each(|notify| notify(Some(&live.key)));
        }
    }
}

/// `None` if the watch goes by a node, or by labels that a summary does not keep.
fn selects(list_watch: &ListWatch, live: &Live) -> Option<bool> {
    match list_watch.labels.split_once('=') {
        _ if !list_watch.node.is_empty() => None,
        _ if list_watch.labels.is_empty() => Some(true),
        _ if !list_watch.labels.starts_with("holdfast.dev/") => None,
        Some((label, value)) => Some(live.mark(label) == Some(value)),
        None => Some(live.mark(&list_watch.labels).is_some()),
    }
}
