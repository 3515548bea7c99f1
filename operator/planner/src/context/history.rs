//! The revisions that are still needed, and which of them the add-on is being brought to.

use std::sync::Arc;

use holdfast_crds::{InstallationStatus, Needed, RevisionRecord, RevisionRef};
use jiff::Timestamp;

use super::Context;
use crate::model::{desired::Desired, object::ObjectKey, revision::Revision};

/// The newest revision before the current one that ran well.
pub fn previous(status: &InstallationStatus) -> Option<&RevisionRecord> {
    let current = status.current.as_ref()?.number;
    status
        .revisions
        .iter()
        .rfind(|it| it.number < current && it.healthy.is_some() && it.failure.is_none())
}

impl Context<'_> {
    pub fn goal_ref(&self) -> Option<&RevisionRef> {
        super::phase::goal_of(&self.status)
    }

    fn revision(&self, revision: Option<&RevisionRef>) -> Option<Arc<Revision>> {
        self.revisions.get(&revision?.number).cloned()
    }

    /// The revision that the add-on is being brought to, or kept at.
    pub fn goal(&self) -> Option<Arc<Revision>> {
        self.revision(self.goal_ref())
    }

    pub fn current(&self) -> Option<Arc<Revision>> {
        self.revision(self.status.current.as_ref())
    }

    /// The revisions of which at least `level` is still needed, newest first.
    pub fn needed(&self, level: Needed) -> impl Iterator<Item = (&RevisionRecord, &Arc<Revision>)> {
        let records = self.status.revisions.iter().rev();
        records
            .filter(move |record| record.needed >= level)
            .filter_map(|record| Some((record, self.revisions.get(&record.number)?)))
    }

    /// The same, less the goal.
    pub fn olds(&self, level: Needed) -> Vec<Arc<Revision>> {
        let goal = self.goal_ref().map(|goal| goal.number);
        let others = self
            .needed(level)
            .filter(|(record, _)| Some(record.number) != goal);
        others.map(|(_, revision)| revision.clone()).collect()
    }

    /// The revisions that came after the last healthy one, and have failed or been given up.
    pub fn abandoned(
        &self,
        level: Needed,
    ) -> impl Iterator<Item = (&RevisionRecord, &Arc<Revision>)> {
        let current = self
            .status
            .current
            .as_ref()
            .map_or(i64::MAX, |it| it.number);
        let goal = self.goal_ref().map(|goal| goal.number);
        self.needed(level)
            .filter(move |(record, _)| record.number > current && Some(record.number) != goal)
    }

    /// Whether pods may run a revision that has this object otherwise than the goal does.
    pub fn is_changing(&self, goal: &Revision, key: &ObjectKey) -> bool {
        self.olds(Needed::Whole).iter().any(|old| {
            old.objects.get(key) != goal.objects.get(key)
                || old.config_marks.get(key) != goal.config_marks.get(key)
        })
    }

    /// Whether an object that was created at this time is the work of the rollout under way.
    pub fn is_fresh(&self, created: Timestamp) -> bool {
        self.started().is_some_and(|started| created >= started)
    }

    /// When the first revision was recorded that has yet to prove itself, and whose pods may run.
    pub fn unproven_since(&self) -> Option<Timestamp> {
        let current = self.status.current.as_ref()?.number;
        let later = self
            .needed(Needed::Whole)
            .filter(|(record, _)| record.number > current);
        later
            .filter_map(|(record, _)| Some(record.recorded.as_ref()?.0))
            .min()
    }

    /// Whether a pod that was created at this time has to soak. A revision that arrives in mid-rollout
    /// does not end the soak of the pods that it keeps.
    pub fn is_on_trial(&self, created: Timestamp) -> bool {
        self.is_fresh(created) || self.unproven_since().is_some_and(|since| created >= since)
    }

    /// The manifest that the live object's label names.
    pub fn as_last_written(&self, key: &ObjectKey) -> Option<Desired> {
        let live = self.live(key)?;
        (self.needed(Needed::Schemas))
            .filter_map(|(_, revision)| Some(self.desired(revision, revision.objects.get(key)?)))
            .find(|desired| desired.is_origin_of(&live))
    }

    /// The same, or the last healthy revision's manifest if the object is missing.
    pub fn as_before(&self, key: &ObjectKey) -> Option<Desired> {
        match self.live(key) {
            Some(_) => self.as_last_written(key),
            None => self
                .current()
                .and_then(|it| Some(self.desired(&it, it.objects.get(key)?))),
        }
    }

    /// The revisions that this plan has given a number, and that have yet to be stored.
    pub fn unstored(&self) -> Vec<(RevisionRef, Arc<Revision>)> {
        let stored = &self.world.stored.status.revisions;
        (self.status.revisions.iter())
            .filter(|record| stored.iter().all(|it| it.number != record.number))
            .filter_map(|record| {
                let (number, digest) = (record.number, record.digest.clone());
                Some((
                    RevisionRef { number, digest },
                    self.revisions.get(&number)?.clone(),
                ))
            })
            .collect()
    }
}
