//! A plan while it is being made.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use holdfast_crds::{InstallationSpec, InstallationStatus, RevisionRef};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

use super::{
    Age, Blocker, Fact, Facts, Fingerprint, ListWatch, Plan, World, Write, conditions,
    desired::Desired, history::History, inventory::Inventory, pace,
};
use crate::model::{
    labels,
    object::{Kind, Manifest, ObjectKey},
    observed::{Cause, Live, Objects},
    revision::Revision,
};

/// A refusal is believed once it has come this often. A CRD's new schema, for one, takes a moment
/// to reach every apiserver.
pub const LASTING: u32 = 6;

pub struct Context<'a> {
    pub world: &'a World<'a>,
    pub facts: &'a dyn Facts,
    pub spec: &'a InstallationSpec,
    pub name: &'a str,
    pub now: Timestamp,
    /// Whether the retry annotation has a value that has not been acted on.
    pub retry_asked: bool,

    pub history: History,
    pub inventory: Inventory,
    pub fingerprints: HashSet<Fingerprint>,

    pub status: InstallationStatus,
    pub finalizer: bool,
    pub record: Vec<(RevisionRef, Arc<Revision>)>,
    pub restore: Vec<(RevisionRef, Arc<Revision>)>,
    pub writes: Vec<Write>,
    /// Why what the spec asks for is not being rolled out.
    pub gate: Option<Blocker>,
    /// What is amiss with the revision that is.
    pub blockers: Vec<Blocker>,
    /// The pods of the pull check, if one is running.
    pub pull_pods: Option<BTreeSet<ObjectKey>>,
    /// Whether `suspend` is keeping something from being done.
    pub paused: bool,
    /// Whether it is not known what the spec asks for, so that nothing may be called Ready.
    pub undecided: bool,
    /// What deserves a look, beyond what rendering and the apiserver have said.
    pub warnings: Vec<String>,
    /// Warnings that go into the message whatever its reason, and so into an Event.
    pub notes: BTreeSet<String>,
    pub retry: bool,
    wake: Option<Timestamp>,
}

/// What became of the wish to bring one object into line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Settled,
    /// It waits for something that the later stages may bring, so they go on.
    Deferred,
    Blocked,
    Writing,
}

impl<'a> Context<'a> {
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
            history: History::default(),
            inventory: Inventory::default(),
            fingerprints,
            status,
            finalizer: world
                .stored
                .finalizers
                .iter()
                .any(|f| f == labels::FINALIZER),
            record: Vec::new(),
            restore: Vec::new(),
            writes: Vec::new(),
            gate: None,
            blockers: Vec::new(),
            pull_pods: None,
            paused: false,
            undecided: false,
            warnings: Vec::new(),
            notes: BTreeSet::new(),
            retry: false,
            wake: None,
        }
    }

    pub fn desired(&self, revision: &Revision, manifest: &Manifest) -> Desired {
        Desired::of(self.name, revision, manifest)
    }

    /// The objects that carry our label.
    pub fn ours(&self) -> impl Iterator<Item = &Arc<Live>> {
        self.inventory.ours.values()
    }

    pub fn live(&self, key: &ObjectKey) -> Option<Arc<Live>> {
        self.inventory.ours.get(key).cloned()
    }

    /// The object, if it was last written from this manifest of `revision`.
    pub fn live_at(&self, revision: &Revision, manifest: &Manifest) -> Option<Arc<Live>> {
        let live = self.live(&manifest.key)?;
        self.desired(revision, manifest)
            .is_origin_of(&live)
            .then_some(live)
    }

    /// The whole of an object that has been seen, at that version or a later one.
    pub fn body_of(&self, live: &Live) -> Fact<Arc<Value>> {
        let whole = (self.facts).object(
            &live.kind_ref(),
            &live.key,
            Age::While(live.version.clone()),
        )?;
        Ok(whole.map(|whole| whole.body).unwrap_or_default())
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

    /// Whether a person has asked for a retry with this reason in front of them. An annotation that is
    /// left from before, or comes from a backup, is no consent to anything that cannot be undone.
    pub fn is_retry_of(&self, reason: &str) -> bool {
        let mut conditions = self.world.stored.status.conditions.iter();
        self.retry_asked && conditions.any(|condition| condition.reason == reason)
    }

    /// Now, as a status can store it.
    pub fn stamp(&self) -> Time {
        Time(Timestamp::from_second(self.now.as_second()).unwrap_or(self.now))
    }

    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn block(&mut self, blocker: Blocker) -> Outcome {
        self.blockers.push(blocker);
        Outcome::Blocked
    }

    /// Plans a write. One that has been refused is reported, and is only sent again when it is due.
    pub fn attempt(&mut self, write: Write) -> Outcome {
        let Some(refused) = self.facts.refused(&write) else {
            self.writes.push(write);
            return Outcome::Writing;
        };
        let cause = refused.refusal.cause;
        self.blockers.push(Blocker::Refused {
            verb: write.verb(),
            key: write.key.clone(),
            refusal: refused.refusal,
            lasting: refused.times >= LASTING,
        });
        if refused.due {
            self.writes.push(write);
        }
        match cause {
            Cause::WebhookDown => Outcome::Deferred,
            _ => Outcome::Blocked,
        }
    }

    /// Plans several writes that do not depend on each other.
    pub fn attempt_all(&mut self, writes: impl IntoIterator<Item = Write>) -> Outcome {
        let outcomes = writes.into_iter().map(|write| self.attempt(write));
        outcomes.fold(Outcome::Settled, Outcome::max)
    }

    pub fn await_deletion(&mut self, live: &Live) -> Outcome {
        self.block(Blocker::waiting(&live.key, "it is being deleted"))
    }

    /// For work whose troubles are retried, but are no reason for the add-on not to be Ready.
    pub fn quietly<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let reported = self.blockers.len();
        let result = work(self);
        self.retry |= self.blockers.drain(reported..).any(|b| b.needs_retry());
        result
    }

    fn claim(&self) -> Vec<ObjectKey> {
        let goal = self.goal();
        let keys = goal.iter().flat_map(|goal| goal.objects.keys());
        let is_free = |key: &&ObjectKey| {
            let labelled = self.inventory.labelled(key).ok().flatten();
            labelled.is_none_or(|live| live.owner() == Some(self.name))
        };
        keys.filter(|key| key.class() != Kind::Namespace)
            .filter(is_free)
            .cloned()
            .collect()
    }

    pub fn finish(mut self) -> Plan {
        if self.world.stored.spec.is_ok() {
            self.status.ledger.seals = Fingerprint::pack(&self.fingerprints);
        }
        conditions::conclude(&mut self);
        let idle = self.writes.is_empty() && self.record.is_empty();
        let pause =
            pace::may_wait(&self.world.stored.status, &self.status, self.now).filter(|_| idle);
        pause.into_iter().for_each(|until| self.wake_at(until));
        let mut blockers = self.gate.iter().chain(&self.blockers);
        let mut written = BTreeSet::new();
        self.writes
            .retain(|write| written.insert(write.key.clone()));
        Plan {
            finalizer: self.finalizer,
            retry: self.retry || blockers.any(Blocker::needs_retry),
            claim: self.claim(),
            can_wait: pause.is_some(),
            wake: self.wake.filter(|time| *time > self.now),
            restore: self.restore,
            record: self.record,
            status: self.status,
            writes: self.writes,
        }
    }
}
