//! What a planning step wants. Steps add up, and the sum becomes the plan.

use std::{collections::BTreeSet, ops::AddAssign};

use jiff::Timestamp;

use super::{Context, Update};
use crate::{
    Blocker, Fact, Write, all,
    model::{
        object::ObjectKey,
        observed::{Cause, Live},
    },
};

/// A refusal is believed once it has come this often. A CRD's new schema, for one, takes a moment
/// to reach every apiserver.
pub const LASTING: u32 = 6;

#[derive(Default)]
#[must_use]
pub struct Step {
    pub outcome: Outcome,
    pub writes: Vec<Write>,
    pub updates: Vec<Update>,
    pub blockers: Vec<Blocker>,
    /// What deserves a look, beyond what rendering and the apiserver have said.
    pub warnings: Vec<String>,
    /// Warnings that go into the message whatever its reason, and so into an Event.
    pub notes: BTreeSet<String>,
    /// When a timer runs out.
    pub wake: Option<Timestamp>,
    /// Whether it waits for something that no watch tells of.
    pub retry: bool,
    /// The pods that a pull check needs, if one is under way.
    pub pull_pods: Option<BTreeSet<ObjectKey>>,
}

/// What a step means for the stages after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    #[default]
    Settled,
    /// It waits for something that the later stages may bring, so they go on.
    Deferred,
    Blocked,
    Writing,
}

impl Step {
    pub fn none() -> Self {
        Self::default()
    }

    pub fn deferred() -> Self {
        Self::none().counting_as(Outcome::Deferred)
    }

    pub fn blocked(blocker: Blocker) -> Self {
        Self {
            outcome: Outcome::Blocked,
            blockers: vec![blocker],
            ..Self::none()
        }
    }

    pub fn awaiting_deletion(live: &Live) -> Self {
        Self::blocked(Blocker::waiting(&live.key, "it is being deleted"))
    }

    pub fn wake_at(time: Timestamp) -> Self {
        Self {
            wake: Some(time),
            ..Self::none()
        }
    }

    pub fn warning(warning: String) -> Self {
        Self {
            warnings: vec![warning],
            ..Self::none()
        }
    }

    pub fn note(note: String) -> Self {
        Self {
            notes: [note].into(),
            ..Self::none()
        }
    }

    /// The sum of several steps. All of them ask for their facts before one is given up.
    pub fn all(steps: impl IntoIterator<Item = Fact<Self>>) -> Fact<Self> {
        Ok(all(steps)?.into_iter().collect())
    }

    pub fn and(mut self, other: impl Into<Self>) -> Self {
        self += other.into();
        self
    }

    pub fn retrying(self) -> Self {
        Self {
            retry: true,
            ..self
        }
    }

    pub fn counting_as(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    /// For work whose troubles are retried, but are no reason for the add-on not to be Ready.
    pub fn best_effort(self) -> Self {
        Self {
            retry: self.needs_retry(),
            blockers: Vec::new(),
            ..self
        }
    }

    pub fn needs_retry(&self) -> bool {
        self.retry || self.blockers.iter().any(Blocker::needs_retry)
    }

    /// Whether its updates change what is desired, so that the writes are for the next round to plan.
    pub fn changes_course(&self) -> bool {
        self.updates.iter().any(Update::changes_course)
    }
}

impl AddAssign for Step {
    fn add_assign(&mut self, other: Self) {
        self.outcome = self.outcome.max(other.outcome);
        self.writes.extend(other.writes);
        self.updates.extend(other.updates);
        self.blockers.extend(other.blockers);
        self.warnings.extend(other.warnings);
        self.notes.extend(other.notes);
        self.wake = self.wake.into_iter().chain(other.wake).min();
        self.retry = self.retry || other.retry;
        self.pull_pods = self.pull_pods.take().or(other.pull_pods);
    }
}

impl From<Update> for Step {
    fn from(update: Update) -> Self {
        Self {
            updates: vec![update],
            ..Self::none()
        }
    }
}

impl<T: Into<Step>> FromIterator<T> for Step {
    fn from_iter<I: IntoIterator<Item = T>>(steps: I) -> Self {
        steps.into_iter().fold(Self::none(), Self::and)
    }
}

impl Context<'_> {
    /// The step for a write. One that has been refused is reported, and is only sent again when it is due.
    pub fn attempt(&self, write: Write) -> Step {
        let Some(refused) = self.facts.refused(&write) else {
            return Step {
                outcome: Outcome::Writing,
                writes: vec![write],
                ..Step::none()
            };
        };
        let outcome = match refused.refusal.cause {
            Cause::WebhookDown => Outcome::Deferred,
            _ => Outcome::Blocked,
        };
        let blocker = Blocker::Refused {
            verb: write.verb(),
            key: write.key.clone(),
            refusal: refused.refusal,
            lasting: refused.times >= LASTING,
        };
        Step {
            outcome,
            writes: Vec::from_iter(refused.due.then_some(write)),
            ..Step::blocked(blocker)
        }
    }

    /// The step for several writes that do not depend on each other.
    pub fn attempt_all(&self, writes: impl IntoIterator<Item = Write>) -> Step {
        writes
            .into_iter()
            .map(|write| self.attempt(write))
            .collect()
    }
}
