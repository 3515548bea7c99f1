//! Every change that a step can ask for in the status. The conditions are worked out at the end.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    rc::Rc,
    sync::Arc,
};

use holdfast_crds::{
    CanaryRecord, DaemonSetProgress, Failure, Held, HookEvent, HookRun, InstallationStatus,
    Irreversible, KindRef, NamespaceField, Needed, NodeRecord, Probation, PullCheck,
    RevisionRecord, RevisionRef, Rollout, SecretRecord, WorkloadRecord,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Context, Step};
use crate::{
    Fingerprint,
    model::{
        digest::Digest,
        labels,
        object::{Kind, Manifest, ObjectKey},
        revision::Revision,
        text::one_line,
        warning,
    },
};

/// How many revisions stay listed, unless more are needed.
const KEPT: usize = 10;
/// How many held objects the status names, and how many kept ones.
pub const LISTED: usize = 50;

#[derive(Clone)]
pub enum Update {
    /// Records what is running as the last healthy revision.
    Adopt(Arc<Revision>),
    /// Records a revision as the target, and begins its rollout.
    Start {
        revision: Arc<Revision>,
        warnings: Vec<String>,
        /// Whether no check of pods or images has to wait for the revision's own objects.
        is_checked: bool,
        /// When the rollout began, if it did before the status was lost.
        since: Option<Timestamp>,
        /// The event of its first hooks, if it runs any.
        hooks: Option<HookEvent>,
    },
    /// Makes the last healthy revision the target again.
    Revert,
    /// The goal is healthy, and becomes the current revision.
    Complete(Option<Probation>),
    /// Makes an earlier revision the one to go back to.
    Reinstate(RevisionRef, Arc<Revision>),
    /// The failure stays where it is, whatever `upgrade.onFailure` says.
    Halt,
    /// The failure is a person's verdict.
    Requested,
    /// The rollback annotation has been acted on, or turned down for this cause.
    RollbackAnswered(Option<String>),
    /// A node's pod is about to be stopped.
    NodeBegun(NodeRecord),
    /// By the UID of the pod that was stopped.
    NodeEnded(String),
    CheckPassed(String),
    Canaries(ObjectKey, CanaryRecord),
    Draining(bool),
    Inputs(Option<String>),
    /// Whether checks may have left objects of this kind.
    CheckKind(Kind, bool),
    /// Ends an upgrade, with this cause. It stays where it is until it is turned back.
    Fail(String),
    TurnBack,
    /// No more than this is needed of the revisions other than the goal.
    Release(Needed),
    /// Leaves the Installation as one restored from a backup, except that its numbers go on.
    ForgetRevisions,
    /// The retry annotation has been acted on.
    Retried,

    Progress {
        most: i64,
        at: Option<Timestamp>,
    },
    /// The checks that needed the revision's own objects are over, with this warning.
    Checked(Option<String>),
    PodsMissing(Option<Time>),
    FailingOpen(BTreeMap<String, bool>),
    /// The hooks of this event are next.
    NextHooks(Option<HookEvent>),
    Hooks(HookRun),
    Warn(String),

    DaemonSets(Vec<DaemonSetProgress>),
    Held(Vec<Held>),
    Kept(Vec<String>),
    GeneratedSecret(SecretRecord),
    ForgetSecret(ObjectKey),

    Fingerprints(HashSet<Fingerprint>),
    Kinds(Vec<KindRef>),
    EmptyFiles(BTreeSet<String>),
    PullCheck(Option<PullCheck>),
    Workload(ObjectKey, WorkloadRecord),
    Replaced(ObjectKey),
    /// By the object's UID.
    Irreversible(String, Option<Irreversible>),
    /// A field of someone else's Namespace is about to be written, or has its own value again.
    Overwritten(NamespaceField),
    Restored(NamespaceField),
    Adopting {
        adopting: BTreeMap<String, BTreeSet<String>>,
        reading: bool,
    },
    Uid(ObjectKey, String),
    /// The ledger's records of which Jobs have run, and of the objects that they ran for.
    Jobs {
        completed: BTreeMap<String, String>,
        stale: BTreeSet<String>,
        uids: BTreeMap<String, String>,
    },
    /// The Job with this UID is to run again.
    RunAgain(String),
}

impl Update {
    pub(super) fn changes_course(&self) -> bool {
        use Update::*;
        matches!(
            self,
            Complete(_)
                | Fail(_)
                | TurnBack
                | Release(_)
                | FailingOpen(_)
                | NextHooks(_)
                | Hooks(_)
                | Canaries(..)
        )
    }

    /// Whether it only says what was seen, and so holds even if the step's writes are not made.
    pub fn is_observation(&self) -> bool {
        matches!(self, Self::DaemonSets(_) | Self::Fingerprints(_))
    }
}

impl Context<'_> {
    /// The context that these updates lead to.
    pub fn after(&self, updates: impl IntoIterator<Item = Update>) -> Self {
        let mut next = self.clone();
        updates.into_iter().for_each(|update| next.apply(update));
        next
    }

    /// The same for a step's updates. Also returns the rest of the step.
    pub fn updated_by(&self, mut step: Step) -> (Self, Step) {
        (self.after(std::mem::take(&mut step.updates)), step)
    }

    fn apply(&mut self, update: Update) {
        let (now, goal, promoted) = (self.stamp(), self.goal_ref().cloned(), self.promoted());
        let way_back = self
            .current()
            .filter(|it| it.has_hooks(HookEvent::PreRollback))
            .map(|_| HookEvent::PreRollback);
        let status = Rc::make_mut(&mut self.status);
        let last_run = status.ledger.hooks.clone();
        let run_of = |event: Option<HookEvent>, number: Option<i64>| {
            let mut run = HookRun::default();
            (run.event, run.id) = (
                event?,
                Digest::of(&(&now, number, event, &last_run)).short(),
            );
            Some(run)
        };
        let mut record = |status: &mut InstallationStatus, revision: Arc<Revision>| {
            let at = add_revision(status, &revision, promoted, &now);
            self.revisions.insert(at.number, revision);
            Some(at)
        };
        let (ledger, rollout) = (&mut status.ledger, status.rollout.iter_mut());
        match update {
            Update::Adopt(revision) => {
                status.current = record(status, revision);
                record_of(&mut status.revisions, &status.current)
                    .for_each(|it| it.healthy = Some(now.clone()));
            }
            Update::Start {
                revision,
                warnings,
                is_checked,
                since,
                hooks,
            } => {
                if status.rollout.is_none() {
                    ledger.replaced.clear();
                }
                ledger.held_back = None;
                status.target = record(status, revision);
                (status.failure, status.warnings) = (None, warnings);
                status.ledger.hooks = run_of(hooks, status.target.as_ref().map(|it| it.number));
                let rollout = begin_rollout(status, &now);
                rollout.pulled = is_checked;
                rollout.started = Some(since.map_or(now.clone(), Time));
            }
            Update::Overwritten(field) => {
                let mut known = ledger.namespace_fields.iter();
                if !known.any(|it| (&it.namespace, &it.field) == (&field.namespace, &field.field)) {
                    ledger.namespace_fields.push(field);
                }
            }
            Update::Restored(field) => ledger.namespace_fields.retain(|it| *it != field),
            Update::Adopting { adopting, reading } => {
                (ledger.adopting, ledger.reading) = (adopting, reading)
            }
            Update::NextHooks(event) => ledger.hooks = run_of(event, None),
            Update::Hooks(run) => ledger.hooks = Some(run),
            Update::Warn(warning) => status.warnings.push(warning),
            Update::Reinstate(at, revision) => {
                add_kinds(&mut ledger.kinds, &revision);
                self.revisions.insert(at.number, revision);
                (status.current, status.probation) = (Some(at), None);
                record_of(&mut status.revisions, &status.current)
                    .for_each(|it| it.needed = Needed::Whole);
            }
            Update::Halt => status.failure.iter_mut().for_each(|it| it.halted = true),
            Update::Requested => status.failure.iter_mut().for_each(|it| it.requested = true),
            Update::RollbackAnswered(refusal) => {
                let installation = self.world.installation;
                ledger.rollback = installation.mark(labels::ROLLBACK).map(Into::into);
                status
                    .warnings
                    .retain(|it| !it.starts_with(warning::FROM_ROLLBACK));
                match refusal {
                    Some(why) => status
                        .warnings
                        .push(format!("{}{why}", warning::FROM_ROLLBACK)),
                    // A retry that is still waiting would undo it.
                    None => {
                        (ledger.retry, self.retry_asked) =
                            (installation.mark(labels::RETRY).map(Into::into), false);
                        let wanted = self
                            .world
                            .wanted
                            .as_ref()
                            .ok()
                            .map(|it| it.digest.to_string());
                        let mut known = status.target.iter().chain(&status.current);
                        ledger.held_back =
                            wanted.filter(|wanted| known.all(|it| it.digest != *wanted));
                    }
                }
            }
            Update::NodeBegun(record) => {
                let nodes = &mut ledger.checks.nodes;
                nodes.retain(|it| (&it.name, &it.daemon_set) != (&record.name, &record.daemon_set));
                nodes.push(record);
            }
            Update::NodeEnded(pod) => ledger.checks.nodes.retain(|it| it.pod != pod),
            Update::Canaries(key, record) => {
                let is_added =
                    record.since.is_none() || ledger.checks.proven_in.contains_key(&key.path());
                if let Some(goal) =
                    goal.filter(|_| is_added && record.passed && !record.nodes.is_empty())
                {
                    ledger.checks.proven_in.insert(key.path(), goal.number);
                }
                ledger.checks.canaries.insert(key.path(), record);
            }
            Update::Draining(may_be) => ledger.draining = may_be,
            Update::Inputs(inputs) => ledger.inputs = inputs,
            Update::CheckPassed(run) => drop(ledger.checks.passed.insert(run)),
            Update::CheckKind(kind, true) => drop(ledger.checks.kinds.insert(kind.v1().kind)),
            Update::CheckKind(kind, false) => drop(ledger.checks.kinds.remove(&kind.v1().kind)),
            Update::Revert => {
                ledger.checks.canaries.clear();
                ledger.checks.proven_in.clear();
                ledger.held_back = None;
                if goal != status.current {
                    ledger.hooks = run_of(way_back, None);
                }
                (status.failure, status.target) = (None, status.current.clone());
                status
                    .warnings
                    .retain(|it| !warning::is_about_the_revision(it));
                record_of(&mut status.revisions, &status.target)
                    .for_each(|it| it.needed = Needed::Whole);
                begin_rollout(status, &now);
            }
            Update::Complete(probation) => {
                ledger.workloads.clear();
                ledger.checks.nodes.clear();
                ledger.checks.canaries.clear();
                ledger.checks.proven_in.clear();
                ledger.checks.passed.clear();
                if goal != status.current {
                    status.probation = probation;
                } else {
                    ledger.replaced.clear();
                }
                for record in record_of(&mut status.revisions, &goal) {
                    record.healthy.get_or_insert(now.clone());
                }
                (status.current, status.rollout) = (goal, None);
            }
            Update::Fail(cause) => {
                ledger.checks.canaries.retain(|_, it| !it.passed);
                let failure = status.failure.insert(Failure::default());
                failure.message = one_line(&cause, 1024);
                record_of(&mut status.revisions, &status.target)
                    .for_each(|it| it.failure = Some(failure.message.clone()));
            }
            Update::TurnBack => {
                ledger.checks.canaries.clear();
                ledger.checks.proven_in.clear();
                ledger.hooks = run_of(way_back, None);
                status.failure.iter_mut().for_each(|it| it.rollback = true);
                begin_rollout(status, &now);
            }
            Update::Release(level) => {
                let is_old = |it: &&mut RevisionRecord| {
                    goal.as_ref().is_none_or(|goal| goal.number != it.number)
                };
                status
                    .revisions
                    .iter_mut()
                    .filter(is_old)
                    .for_each(|it| it.needed = it.needed.min(level));
            }
            Update::ForgetRevisions => {
                ledger.hooks = None;
                (status.current, status.target) = (None, None);
                (status.rollout, status.failure, status.probation) = (None, None, None);
                status
                    .revisions
                    .iter_mut()
                    .for_each(|it| it.needed = Needed::Nothing);
            }
            Update::Retried => {
                // Whoever asks has seen which pods have broken, and goes on without them.
                ledger
                    .checks
                    .nodes
                    .iter_mut()
                    .for_each(|it| it.neighbours.clear());
                if let Some(failed) = last_run.as_ref().filter(|it| it.failure.is_some()) {
                    ledger.hooks = run_of(Some(failed.event), None);
                }
                ledger.retry = self.world.installation.mark(labels::RETRY).map(Into::into);
                for rollout in rollout {
                    rollout.progressed = Some(now.clone());
                    if status.current.is_none() {
                        rollout.failing_open.clear();
                    }
                }
            }

            Update::Progress { most, at } => {
                rollout.for_each(|it| (it.progress, it.progressed) = (most, at.map(Time)))
            }
            Update::Checked(warning) => {
                rollout.for_each(|it| it.pulled = true);
                status.warnings.extend(warning);
            }
            Update::PodsMissing(since) => rollout.for_each(|it| it.pods_missing = since.clone()),
            Update::FailingOpen(webhooks) => {
                rollout.for_each(|it| it.failing_open = webhooks.clone())
            }

            Update::DaemonSets(progress) => status.daemon_sets = progress,
            Update::Held(held) => status.held = held.into_iter().take(LISTED).collect(),
            Update::Kept(kept) => status.kept = kept.into_iter().take(LISTED).collect(),
            Update::GeneratedSecret(record) => {
                let records = &mut status.generated_secrets;
                let is_same = |it: &&mut SecretRecord| {
                    (&it.namespace, &it.name) == (&record.namespace, &record.name)
                };
                match records.iter_mut().find(is_same) {
                    Some(known) => *known = record,
                    None => records.push(record),
                }
            }
            Update::ForgetSecret(key) => (status.generated_secrets)
                .retain(|it| it.namespace != key.namespace || it.name != key.name),

            Update::Fingerprints(fingerprints) => self.fingerprints = Rc::new(fingerprints),
            Update::Kinds(kinds) => ledger.kinds = kinds,
            Update::EmptyFiles(files) => ledger.empty_files = files,
            Update::PullCheck(check) => ledger.pull_check = check,
            Update::Workload(key, record) => drop(ledger.workloads.insert(key.to_string(), record)),
            Update::Replaced(key) => drop(ledger.replaced.insert(key.to_string())),
            Update::Irreversible(uid, Some(record)) => {
                drop(ledger.irreversible.insert(uid, record))
            }
            Update::Irreversible(uid, None) => drop(ledger.irreversible.remove(&uid)),
            Update::Uid(key, uid) => drop(ledger.uids.insert(key.to_string(), uid)),
            Update::Jobs {
                completed,
                stale,
                uids,
            } => (ledger.completed_jobs, ledger.stale_jobs, ledger.uids) = (completed, stale, uids),
            Update::RunAgain(uid) => drop(ledger.stale_jobs.insert(uid)),
        }
    }
}

fn begin_rollout<'a>(status: &'a mut InstallationStatus, now: &Time) -> &'a mut Rollout {
    status.ledger.checks.passed.clear();
    let rollout = status.rollout.insert(Rollout::default());
    (rollout.started, rollout.progressed) = (Some(now.clone()), Some(now.clone()));
    rollout
}

fn record_of<'a>(
    records: &'a mut [RevisionRecord],
    revision: &Option<RevisionRef>,
) -> impl Iterator<Item = &'a mut RevisionRecord> {
    let number = revision.as_ref().map(|it| it.number);
    records
        .iter_mut()
        .filter(move |it| Some(it.number) == number)
}

/// Gives a revision the next number.
fn add_revision(
    status: &mut InstallationStatus,
    revision: &Revision,
    promoted: Option<i64>,
    now: &Time,
) -> RevisionRef {
    // After a restore, a promotion may be left that named a revision of the former life.
    let last = status.revisions.last().map(|record| record.number);
    let number = last.or(promoted).unwrap_or(0).saturating_add(1);
    let digest = revision.digest.to_string();

    let mut record = RevisionRecord::default();
    (record.number, record.digest) = (number, digest.clone());
    (record.recorded, record.needed) = (Some(now.clone()), Needed::Whole);
    record.charts = revision.renders.iter().map(|it| it.chart.clone()).collect();
    status.revisions.push(record);
    let mut excess = status.revisions.len().saturating_sub(KEPT);
    let previous = super::history::previous(status).map(|it| it.number);
    status.revisions.retain(|record| {
        let goes =
            excess > 0 && record.needed == Needed::Nothing && Some(record.number) != previous;
        excess -= usize::from(goes);
        !goes
    });

    add_kinds(&mut status.ledger.kinds, revision);
    RevisionRef { number, digest }
}

fn add_kinds(kinds: &mut Vec<KindRef>, revision: &Revision) {
    kinds.extend(revision.written().map(Manifest::kind_ref));
    kinds.sort();
    kinds.dedup();
}
