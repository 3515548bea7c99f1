//! What a planning step reads, and what it returns.
//!
//! A step is a function from a [`Context`], which it cannot change, to a [`Step`]. The status changes
//! only by the [`Update`]s in a step, which give the context of the next.

pub mod field_conflict;
pub mod former_owner;
mod history;
pub mod inventory;
pub mod ownership;
mod phase;
mod step;
mod update;

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use holdfast_crds::{InstallationSpec, InstallationStatus, KindRef};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

use self::inventory::Inventory;
use crate::{
    Age, Fact, Facts, Fingerprint, FullObject, ListWatch, Reason, World,
    model::{
        desired::Desired,
        labels,
        object::{Kind, Manifest},
        observed::{Live, Objects},
        revision::Revision,
        time::duration,
        windows::{self, NextWindow},
    },
};

pub use history::previous;
pub use phase::{Allows, Excuses, Phase};
pub use step::{LASTING, Outcome, Step};
pub use update::{LISTED, Update};

#[derive(Clone)]
pub struct Context<'a> {
    pub world: &'a World<'a>,
    pub facts: &'a dyn Facts,
    pub spec: &'a InstallationSpec,
    pub name: &'a str,
    pub now: Timestamp,
    /// Whether the retry annotation has a value that has not been acted on.
    pub retry_asked: bool,
    /// The stored status, with the updates that this plan has made so far.
    pub status: Rc<InstallationStatus>,
    pub inventory: Rc<Inventory>,
    pub fingerprints: Rc<HashSet<Fingerprint>>,
    /// The revisions that are still needed, by number.
    revisions: BTreeMap<i64, Arc<Revision>>,
}

impl<'a> Context<'a> {
    /// Has neither the revisions nor the inventory yet.
    pub fn new(world: &'a World<'a>, spec: &'a InstallationSpec) -> Self {
        let status = world.stored.status.clone();
        let mut fingerprints = Fingerprint::unpack(&status.ledger.seals);
        fingerprints.extend(&world.results.fingerprints);
        Self {
            world,
            facts: world.facts,
            spec,
            name: &world.installation.key.name,
            now: world.now,
            retry_asked: world.installation.asks_for_retry(),
            status: Rc::new(status),
            inventory: Rc::default(),
            fingerprints: Rc::new(fingerprints),
            revisions: BTreeMap::new(),
        }
    }

    pub fn with_revisions(&self, revisions: BTreeMap<i64, Arc<Revision>>) -> Self {
        Self {
            revisions,
            ..self.clone()
        }
    }

    pub fn allows(&self) -> Allows {
        Phase::of(&self.status).allows()
    }

    /// Whether this is an upgrade in which new pods have to last for a while.
    pub fn soaks(&self) -> bool {
        self.allows().verifies && !duration(self.spec.upgrade.nodes.soak).is_zero()
    }

    pub fn desired(&self, revision: &Revision, manifest: &Manifest) -> Desired {
        Desired::of(self.name, revision, manifest)
    }

    /// Whether nobody has changed our fields of an object since we wrote them.
    pub fn has_no_drift(&self, desired: &Desired, live: &Live) -> bool {
        !live.deleting && self.fingerprints.contains(&desired.fingerprint(live))
    }

    /// The whole of an object that has been seen, at that resourceVersion or a later one.
    pub fn body_of(&self, live: &Live) -> Fact<Arc<Value>> {
        let object = self.object_as(&live.kind_ref(), live)?;
        Ok(object.map(|it| it.body).unwrap_or_default())
    }

    /// The same, in the API version of `kind`.
    pub fn object_as(&self, kind: &KindRef, live: &Live) -> Fact<Option<FullObject>> {
        self.facts
            .object(kind, &live.key, Age::While(live.version.clone()))
    }

    /// The objects of a kind in a namespace, which are none if the cluster does not serve it.
    pub fn list_served(&self, kind: Kind, namespace: &str) -> Fact<Objects> {
        match self.facts.served(&kind.v1())? {
            Some(_) => self
                .facts
                .list(&ListWatch::within(kind, namespace, ""), Age::UNTIL_RETRY),
            None => Ok(Objects::default()),
        }
    }

    /// Whether the stored status gives this reason.
    pub fn was(&self, reason: Reason) -> bool {
        Reason::of(&self.world.stored.status) == Some(reason)
    }

    /// Whether a person has asked for a retry with this reason in front of them. An annotation that is
    /// left from before, or comes from a backup, is no consent to anything that cannot be undone.
    pub fn is_retry_of(&self, reason: Reason) -> bool {
        self.retry_asked && self.was(reason)
    }

    /// `None` if an upgrade, or a node's turn in one, may begin now.
    pub fn next_window(&self) -> Option<NextWindow> {
        windows::next(&self.spec.upgrade.windows, self.now)
    }

    pub fn has_finalizer(&self) -> bool {
        self.world
            .stored
            .finalizers
            .iter()
            .any(|it| it == labels::FINALIZER)
    }

    /// The revision that a person has let go past its canaries.
    pub fn promoted(&self) -> Option<i64> {
        let annotation = self.world.installation.mark(labels::PROMOTE)?;
        annotation.parse::<u32>().ok().map(Into::into)
    }

    /// When the rollout under way began.
    pub fn started(&self) -> Option<Timestamp> {
        Some(self.status.rollout.as_ref()?.started.as_ref()?.0)
    }

    /// When it last made progress. `None` while it waits for a person.
    pub fn progressed(&self) -> Option<Timestamp> {
        Some(self.status.rollout.as_ref()?.progressed.as_ref()?.0)
    }

    /// Now, as a status can store it.
    pub fn stamp(&self) -> Time {
        Time(Timestamp::from_second(self.now.as_second()).unwrap_or(self.now))
    }
}
