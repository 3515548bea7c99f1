//! The revisions that are still needed, and which of them the add-on is being brought to.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_crds::{Needed, RevisionRecord, RevisionRef};
use jiff::Timestamp;

use super::{
    Blocker, Context, Fact, ListWatch, Unknown, disruption, facts::all, restarts, time::duration,
};
use crate::model::{
    labels,
    object::{Kind, ObjectKey},
    observed::revision_secrets,
    revision::Revision,
};

const KEPT: usize = 10;

#[derive(Default)]
pub struct History {
    loaded: BTreeMap<i64, Arc<Revision>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// No revision has been healthy yet.
    First,
    Forward,
    /// The target has failed, and everything stays where it is.
    Halted,
    /// Returning to the current revision.
    Back,
    Steady,
}

pub fn load(ctx: &mut Context) -> Fact<()> {
    let needed = ctx
        .status
        .revisions
        .iter()
        .filter(|r| r.needed != Needed::Nothing);
    let loaded = all(needed.map(|record| {
        let (number, digest) = (record.number, record.digest.clone());
        match ctx.facts.revision(&RevisionRef { number, digest }) {
            Err(Unknown::Failed(blocker))
                if matches!(*blocker, Blocker::RevisionUnreadable { .. }) =>
            {
                Ok((
                    number,
                    made_again(ctx, record)?.ok_or(Unknown::Failed(blocker))?,
                ))
            }
            loaded => Ok((number, loaded?)),
        }
    }));
    match loaded {
        Ok(loaded) => ctx.history.loaded = loaded.into_iter().collect(),
        Err(Unknown::Failed(blocker))
            if matches!(*blocker, Blocker::RevisionUnreadable { .. }) && can_start_again(ctx) =>
        {
            forget(ctx);
        }
        Err(unknown) => return Err(unknown),
    }
    Ok(())
}

/// An upgrade's target whose Secrets are lost is what the sources still give.
fn made_again(ctx: &Context, record: &RevisionRecord) -> Fact<Option<Arc<Revision>>> {
    let wanted = ctx
        .world
        .wanted
        .as_ref()
        .ok()
        .filter(|it| it.digest.to_string() == record.digest);
    let current = ctx
        .status
        .current
        .as_ref()
        .filter(|it| it.number != record.number);
    let (Some(wanted), Some(current)) = (wanted, current) else {
        return Ok(None);
    };
    let (current, wanted) = (
        ctx.facts.revision(current)?,
        disruption::noting_budgets(ctx, wanted)?,
    );
    Ok(Some(Arc::new(restarts::marked(
        ctx,
        &wanted,
        Some(&current),
    ))))
}

/// Has the revisions whose Secrets were deleted stored again, while they are still in memory. That
/// comes before any other step of a plan, so no upgrade begins without a way back (P9).
pub fn restore_lost(ctx: &mut Context) -> Fact<()> {
    if ctx.history.loaded.is_empty() {
        return Ok(());
    }
    let feed = ListWatch::within(
        Kind::Secret,
        ctx.world.operator_namespace,
        labels::REVISION_OF,
    );
    let secrets = match ctx.facts.watch(&feed) {
        Err(Unknown::Failed(blocker)) => {
            ctx.warnings
                .push(format!("deleted revisions go unnoticed: {blocker}"));
            return Ok(());
        }
        secrets => secrets?,
    };
    let uid = &ctx.world.installation.uid;
    let lost = ctx
        .needed(Needed::Schemas)
        .filter_map(|(record, revision)| {
            let at = RevisionRef {
                number: record.number,
                digest: record.digest.clone(),
            };
            let first = Kind::Secret.key(
                &feed.namespace,
                &revision_secrets::stem(uid, at.number, &at.digest),
            );
            let chunks = secrets
                .range(&first..)
                .take_while(|(key, _)| key.name.starts_with(&first.name));
            let is_whole = revision_secrets::is_whole(uid, &at, chunks.map(|(_, live)| &**live));
            (!is_whole).then(|| (at, revision.clone()))
        });
    ctx.restore = lost.collect();
    Ok(())
}

/// Nothing is lost if the source still renders to the only revision that is needed.
fn can_start_again(ctx: &Context) -> bool {
    let Ok(wanted) = ctx.world.wanted else {
        return false;
    };
    let mut needed = ctx
        .status
        .revisions
        .iter()
        .filter(|r| r.needed != Needed::Nothing);
    ctx.is_retry_of("RevisionUnreadable")
        || needed.all(|record| record.digest == wanted.digest.to_string())
}

/// Leaves the Installation as one restored from a backup, except that its numbers go on.
fn forget(ctx: &mut Context) {
    let status = &mut ctx.status;
    (status.current, status.target) = (None, None);
    (status.rollout, status.failure) = (None, None);
    for record in &mut status.revisions {
        record.needed = Needed::Nothing;
    }
}

impl Context<'_> {
    pub fn mode(&self) -> Mode {
        let status = &self.status;
        if status.current.is_none() {
            Mode::First
        } else if status.rollout.is_none() {
            Mode::Steady
        } else if self.goal_ref() == status.current.as_ref() {
            Mode::Back
        } else if status.failure.is_some() {
            Mode::Halted
        } else {
            Mode::Forward
        }
    }

    /// Whether this is an upgrade in which new pods have to last for a while.
    pub fn soaks(&self) -> bool {
        self.mode() == Mode::Forward && !duration(self.spec.upgrade.nodes.soak).is_zero()
    }

    pub fn goal_ref(&self) -> Option<&RevisionRef> {
        match &self.status.failure {
            Some(failure) if failure.rollback => self.status.current.as_ref(),
            _ => self.status.target.as_ref(),
        }
    }

    fn revision(&self, revision: Option<&RevisionRef>) -> Option<Arc<Revision>> {
        self.history.loaded.get(&revision?.number).cloned()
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
            .filter_map(|record| Some((record, self.history.loaded.get(&record.number)?)))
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
        let started = self
            .status
            .rollout
            .as_ref()
            .and_then(|r| r.started.as_ref());
        started.is_some_and(|started| created >= started.0)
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

    pub fn record_of(&mut self, revision: Option<RevisionRef>) -> Option<&mut RevisionRecord> {
        let number = revision?.number;
        self.status
            .revisions
            .iter_mut()
            .find(|record| record.number == number)
    }

    /// Gives a revision the next number, and has it stored.
    pub fn record(&mut self, revision: Revision) -> RevisionRef {
        // After a restore, a promotion may be left that named a revision of the former life.
        let last = self.status.revisions.last().map(|record| record.number);
        let number = last.or(self.promoted()).unwrap_or(0).saturating_add(1);
        let digest = revision.digest.to_string();

        let mut record = RevisionRecord::default();
        (record.number, record.digest) = (number, digest.clone());
        (record.recorded, record.needed) = (Some(self.stamp()), Needed::Whole);
        let revisions = &mut self.status.revisions;
        revisions.push(record);
        let mut excess = revisions.len().saturating_sub(KEPT);
        revisions.retain(|record| {
            let goes = excess > 0 && record.needed == Needed::Nothing;
            excess -= usize::from(goes);
            !goes
        });

        let kinds = &mut self.status.ledger.kinds;
        kinds.extend(revision.manifests().map(|manifest| manifest.kind_ref()));
        kinds.sort();
        kinds.dedup();

        let (reference, revision) = (RevisionRef { number, digest }, Arc::new(revision));
        self.history.loaded.insert(number, revision.clone());
        self.record.push((reference.clone(), revision));
        reference
    }

    /// The revision that a person has let go past its canaries.
    pub fn promoted(&self) -> Option<i64> {
        let annotation = self.world.installation.mark(labels::PROMOTE)?;
        annotation.parse::<u32>().ok().map(Into::into)
    }
}
