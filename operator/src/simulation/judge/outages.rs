//! Where the add-on has no working pod, and whether a user or a dead node is the cause.
//!
//! Such a place counts neither against the batch nor for P9, until it has a working pod again.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_planner::model::object::{Kind, json::Json};
use serde_json::Value;

use crate::simulation::{
    add_on::pod::{account, bad_release},
    model::{
        objects::{MAKER, TOKEN, is_deleting, is_ready, node_of, owner_of, uid},
        store::{Change, Store},
    },
};

/// The image that a user puts into a pod template.
pub const EDITED: &str = "edited";

/// Where the add-on should have a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Agent(String),
    Controller,
}

impl Place {
    pub fn of(pod: &Value) -> Option<Self> {
        match pod["metadata"]["labels"]["role"].as_str()? {
            _ if pod["kind"] != "Pod" => None,
            "Agent" => Some(Self::Agent(node_of(pod).into())),
            "Controller" => Some(Self::Controller),
            _ => None,
        }
    }

    pub fn node(&self) -> Option<&str> {
        match self {
            Self::Agent(node) => Some(node),
            Self::Controller => None,
        }
    }

    fn kind(&self) -> Kind {
        self.node().map_or(Kind::Deployment, |_| Kind::DaemonSet)
    }
}

#[derive(Default)]
pub struct Outages {
    /// The places with no working pod, and whether each is excused.
    open: BTreeMap<Place, bool>,
    has_worked: BTreeSet<Place>,
}

impl Outages {
    pub fn update(&mut self, store: &Store) {
        let pods = store.all(Kind::Pod);
        let working = pods.iter().filter(|pod| works(store, pod));
        let working = BTreeSet::from_iter(working.filter_map(|pod| Place::of(pod)));
        let nodes = store.all(Kind::Node);
        let agents = (nodes.iter()).map(|node| Place::Agent(node.text("/metadata/name").into()));
        for place in agents.chain([Place::Controller]) {
            self.open.entry(place).or_default();
        }
        self.open.retain(|place, _| !working.contains(place));
        self.has_worked.extend(working);
    }

    /// Excuses the places that someone else's change has left, or keeps, without a working pod.
    pub fn excuse(&mut self, store: &Store, change: &Change) {
        let (key, pods) = (&change.key, store.all(Kind::Pod));
        for (place, is_excused) in &mut self.open {
            let mut own = (pods.iter()).filter(|pod| Place::of(pod).as_ref() == Some(place));
            *is_excused |= match key.class() {
                Kind::Node => place.node() == Some(&key.name),
                Kind::Pod => {
                    change.deletes()
                        && change.before.as_deref().and_then(Place::of).as_ref() == Some(place)
                }
                Kind::ServiceAccount if change.deletes() => own.any(|pod| account(pod) == *key),
                kind => kind == place.kind() && change.alters("/spec/template"),
            };
        }
    }

    pub fn excused(&self) -> impl Iterator<Item = &Place> {
        (self.open.iter()).filter_map(|(place, is_excused)| is_excused.then_some(place))
    }

    pub fn unexcused(&self) -> impl Iterator<Item = &Place> {
        (self.open.iter()).filter_map(|(place, is_excused)| (!is_excused).then_some(place))
    }

    /// The places whose working pod Holdfast has stopped.
    pub fn caused_by_holdfast(&self) -> impl Iterator<Item = &Place> {
        self.unexcused().filter(|it| self.has_worked.contains(it))
    }
}

/// Whether a pod is a good release's, serves with a live token, and is not about to be deleted.
pub fn works(store: &Store, pod: &Value) -> bool {
    let is_edited = |pod: &Value| pod.text("/spec/containers/0/image") == EDITED;
    let keeps_it = |workload: &Value| {
        uid(workload) == pod.text(MAKER)
            && (workload.text("/spec/updateStrategy/type") == "OnDelete"
                || !is_edited(workload.at("/spec/template")))
    };
    is_ready(pod)
        && !is_deleting(pod)
        && !is_edited(pod)
        && bad_release(pod).is_none()
        && has_live_token(store, pod)
        && Place::of(pod).is_some_and(|it| {
            owner_of(pod).is_empty() || store.all(it.kind()).iter().any(|it| keeps_it(it))
        })
}

pub fn has_live_token(store: &Store, pod: &Value) -> bool {
    (store.objects.get(&account(pod))).is_some_and(|account| uid(account) == pod.text(TOKEN))
}
