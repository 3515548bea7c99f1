//! What objects have been through, from a watch, so that no state is missed.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use holdfast_e2e::{Cluster, eventually, in_time, json::text};
use kube::{
    Api,
    api::DynamicObject,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use serde_json::{Value, json};
use tokio::task::JoinSet;

/// One state of an object.
#[derive(Clone)]
pub struct Change {
    pub object: Value,
    /// False for its last state, which comes with its deletion.
    pub exists: bool,
}

impl Change {
    fn of(event: Event<DynamicObject>) -> Option<Self> {
        let (object, exists) = match event {
            Event::Apply(object) | Event::InitApply(object) => (json!(object), true),
            Event::Delete(object) => (json!(object), false),
            Event::Init | Event::InitDone => return None,
        };
        Some(Self { object, exists })
    }
}

/// Every state that some objects go through, beginning with those they have now.
pub struct History {
    changes: Arc<Mutex<Vec<Change>>>,
    _watch: JoinSet<()>,
}

impl History {
    /// Of all objects of a kind.
    pub async fn record(cluster: &Cluster, kind: &str) -> Self {
        Self::start(cluster.api(kind, None).await, Config::default()).await
    }

    /// Returns once the watch has a starting point.
    async fn start(api: Api<DynamicObject>, which: Config) -> Self {
        let mut events = watcher(api, which).default_backoff().boxed();
        let mut first = Vec::new();
        loop {
            match in_time("a watch to begin", events.next()).await {
                Some(Ok(Event::InitDone)) => break,
                Some(Ok(event)) => first.extend(Change::of(event)),
                _ => first.clear(),
            }
        }
        let (changes, mut watch) = (Arc::new(Mutex::new(first)), JoinSet::new());
        let log = changes.clone();
        watch.spawn(async move {
            while let Some(event) = events.next().await {
                log.lock().unwrap().extend(event.ok().and_then(Change::of));
            }
        });
        Self {
            changes,
            _watch: watch,
        }
    }

    /// What `pick` makes of each change, oldest first.
    pub fn select<T>(&self, pick: impl FnMut(&Change) -> Option<T>) -> Vec<T> {
        self.changes
            .lock()
            .unwrap()
            .iter()
            .filter_map(pick)
            .collect()
    }

    /// Every state but for deletions.
    pub fn states(&self) -> Vec<Value> {
        self.select(|it| it.exists.then(|| it.object.clone()))
    }
}

/// Every value that one field takes.
pub struct Trail {
    history: History,
    pointer: &'static str,
}

impl Trail {
    /// In one object, which must exist.
    pub async fn follow(cluster: &Cluster, kind: &str, key: &str, pointer: &'static str) -> Self {
        let metadata = &cluster.get(kind, key).await["metadata"];
        let api = cluster.api(kind, metadata["namespace"].as_str()).await;
        let only = Config::default().fields(&format!("metadata.name={}", text(&metadata["name"])));
        let history = History::start(api, only).await;
        Self { history, pointer }
    }

    /// In all the pods that match a label selector.
    pub async fn of_pods(cluster: &Cluster, selector: &str, pointer: &'static str) -> Self {
        let api = cluster.api("Pod", None).await;
        let history = History::start(api, Config::default().labels(selector)).await;
        Self { history, pointer }
    }

    pub fn so_far(&self) -> Vec<Value> {
        // While its canaries soak, a DaemonSet has the earlier template for a while, and says so.
        let field = |it: &Change| {
            let stands_in = it.object["metadata"]["labels"]["holdfast.dev/canary"].is_string();
            (!stands_in).then(|| it.object.pointer(self.pointer).cloned().unwrap_or_default())
        };

        let mut values = self.history.select(field);
        values.dedup();
        values
    }

    /// All the values so far, once the newest is `last`.
    pub async fn up_to(&self, last: &Value) -> Vec<Value> {
        eventually(&format!("the watch to show {last}"), async || {
            let values = self.so_far();
            if values.last() == Some(last) {
                Ok(values)
            } else {
                Err(format!("{values:?}"))
            }
        })
        .await
    }
}
