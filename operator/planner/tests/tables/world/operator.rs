//! Makes a plan and carries it out, as the operator's worker does.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    sync::Arc,
};

use holdfast_crds::RevisionRef;
use holdfast_planner::{
    ObjectStatus, Plan, Preview, Refused, Write, WriteResults,
    model::{
        digest::Digest,
        labels,
        object::{Kind, ObjectKey, json::Json},
        observed::revision_secrets,
        revision::Revision,
    },
};
use jiff::Timestamp;
use serde_json::json;

use super::{INSTALLATION, OPERATOR_NAMESPACE, World, clock::after, writes::step_of};

const LONGEST_BACK_OFF: i64 = 60;

#[derive(Default)]
pub struct Operator {
    pub revisions: BTreeMap<RevisionRef, Arc<Revision>>,
    pub refusals: HashMap<ObjectKey, HashMap<Digest, Refused>>,
    pub is_stopped: bool,
    results: WriteResults,
    /// The state of the world for which there is nothing more to do.
    done_with: Option<u64>,
    wake: Option<Timestamp>,
    retry: Option<Timestamp>,
    back_off: i64,
}

impl Operator {
    pub fn reset_back_off(&mut self) {
        (self.retry, self.back_off) = (None, 0);
    }

    pub fn look_again(&mut self) {
        self.done_with = None;
    }

    pub fn timer(&self) -> Option<Timestamp> {
        let timers = self.wake.into_iter().chain(self.retry);
        timers.min().filter(|_| !self.is_stopped)
    }
}

impl World {
    fn ask<T>(&self, question: fn(&holdfast_planner::World) -> T) -> T {
        let installation = &self.object(INSTALLATION).live;
        question(&holdfast_planner::World {
            installation,
            stored: installation.installation().unwrap(),
            wanted: &self.wanted,
            notes: &self.notes,
            operator_namespace: OPERATOR_NAMESPACE,
            results: &self.operator.results,
            facts: self,
            now: self.now,
        })
    }

    /// The next plan, which is not carried out.
    pub fn plan(&self) -> Option<Plan> {
        self.ask(holdfast_planner::plan)
    }

    pub fn preview(&self) -> Preview {
        self.ask(holdfast_planner::preview).unwrap()
    }

    pub fn tree(&self) -> Vec<ObjectStatus> {
        self.ask(holdfast_planner::tree).unwrap()
    }

    pub fn stop_operator(&mut self) {
        self.operator.is_stopped = true;
    }

    /// The new operator knows only what is stored. It reads each revision from its manifests.
    pub fn restart_operator(&mut self) {
        let secrets = self.all(Kind::Secret);
        let uid = self.object(INSTALLATION).live.uid.clone();
        let mut revisions = mem::take(&mut self.operator).revisions;
        revisions.retain(|at, _| {
            revision_secrets::is_whole(&uid, at, secrets.iter().map(|it| &*it.live))
        });
        for stored in revisions.values_mut().map(Arc::make_mut) {
            let manifests = stored.manifests().chain(&stored.hooks).cloned();
            let read = Revision::new(manifests, stored.ignored.clone());
            (stored.objects, stored.hooks) = (read.objects, read.hooks);
        }
        self.operator.revisions = revisions;
    }

    /// The Secrets that store revisions.
    pub fn revision_secrets(&self) -> Vec<String> {
        let keys = self.objects.keys();
        let keys = keys.filter(|key| key.namespace == OPERATOR_NAMESPACE);
        Vec::from_iter(keys.map(ObjectKey::to_string))
    }

    pub fn lose_the_status(&mut self) {
        let key = self.object(INSTALLATION).live.key.clone();
        self.set(&key, "/status", json!(null));
    }

    /// Plans once, if a change or a timer calls for it, and returns whether it did. So a plan that
    /// forgets to ask for a timer is not woken.
    pub(super) fn operate(&mut self) -> bool {
        let operator = &mut self.operator;
        let is_due = operator.timer().is_some_and(|time| time <= self.now);
        if operator.is_stopped || operator.done_with == Some(self.version) && !is_due {
            return false;
        }
        if operator.retry.take_if(|time| *time <= self.now).is_some() {
            let refusals = operator
                .refusals
                .values_mut()
                .flat_map(|it| it.values_mut());
            refusals.for_each(|refused| refused.due = true);
        }
        if !self.exists(INSTALLATION) {
            self.stop_operator();
            return false;
        }

        let plan = self.plan().expect("every fact is at hand");
        let operator = &mut self.operator;
        operator.done_with = plan.writes.is_empty().then_some(self.version);
        operator.wake = plan.wake;
        if plan.writes.is_empty() && !plan.retry {
            operator.reset_back_off();
            operator.refusals.clear();
        } else if plan.retry && operator.retry.is_none() {
            operator.back_off = (operator.back_off * 2).clamp(1, LONGEST_BACK_OFF);
            operator.retry = Some(after(self.now, operator.back_off));
        }
        self.carry_out(plan);
        true
    }

    fn carry_out(&mut self, plan: Plan) {
        let key = self.object(INSTALLATION).live.key.clone();
        if plan.finalizer || plan.writes.is_empty() {
            let finalizers = Vec::from_iter(plan.finalizer.then_some(labels::FINALIZER));
            self.set(&key, "/metadata/finalizers", json!(finalizers));
        }
        for (at, revision) in plan.restore.into_iter().chain(plan.record) {
            self.store(at, revision);
        }
        if plan.can_wait {
            return;
        }
        self.set(&key, "/status", json!(plan.status));
        self.operator.results = WriteResults::default();
        self.note_status();
        for write in &plan.writes {
            self.send(write);
        }
    }

    fn store(&mut self, at: RevisionRef, revision: Arc<Revision>) {
        let uid = &self.object(INSTALLATION).live.uid;
        let name = revision_secrets::stem(uid, at.number, &at.digest) + "0";
        let labels = json!({labels::REVISION_OF: uid, labels::REVISION: at.number.to_string()});
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret"});
        let metadata = json!({"namespace": OPERATOR_NAMESPACE, "name": name, "labels": labels});
        secret.set("/metadata", metadata);
        self.put(secret);
        self.operator.revisions.insert(at, revision);
    }

    fn send(&mut self, write: &Write) {
        let Some(refusal) = self.refusal_of(write) else {
            self.note_step(step_of(write));
            self.operator.refusals.remove(&write.key);
            let written = self.take_as_done(write);
            let fingerprint =
                (write.desired().zip(written)).map(|(it, live)| it.fingerprint(&live));
            return self.operator.results.fingerprints.extend(fingerprint);
        };
        self.note_step(format!("{} (refused)", step_of(write)));
        let refusals = self.operator.refusals.entry(write.key.clone()).or_default();
        let times = refusals.get(&write.identity()).map_or(0, |it| it.times) + 1;
        let refused = Refused {
            refusal,
            times,
            due: false,
        };
        refusals.insert(write.identity(), refused);
    }
}
