//! What is remembered about one Installation between plans. Losing it costs requests, never safety.

use std::collections::{BTreeMap, HashMap};

use holdfast_crds::Intent;
use holdfast_planner::{
    FieldConflict, Refused, Write, WriteResults,
    model::{digest::Digest, object::ObjectKey, observed::Refusal},
};
use jiff::{SignedDuration, Timestamp};

/// This many repairs of one object, each soon after the last, are a field conflict.
const CONFLICT_REPAIRS: u32 = 10;
/// A field conflict is over once no repair has been needed for this long.
const CONFLICT_EXPIRY: SignedDuration = SignedDuration::from_secs(30);
/// A write that has succeeded this often in one go, and is still wanted, is being undone on its way in.
const REPEATS: u32 = 2 * CONFLICT_REPAIRS;

#[derive(Default)]
pub struct Memory {
    pub results: WriteResults,
    /// The writes of the stored batch that have had a definite answer.
    pub(super) answered: Vec<Intent>,
    /// The objects of the stored batch that could not be stamped.
    pub(super) unfenced: BTreeMap<ObjectKey, Refused>,
    refusals: HashMap<Digest, (ObjectKey, Refused)>,
    repeats: HashMap<Digest, u32>,
    repairs: HashMap<ObjectKey, Repairs>,
}

struct Repairs {
    count: u32,
    last: Timestamp,
    manager: String,
}

impl Repairs {
    fn next(&self) -> Timestamp {
        let doublings = self
            .count
            .checked_sub(CONFLICT_REPAIRS)
            .map(|over| over.min(7));
        self.last + SignedDuration::from_secs(doublings.map_or(0, |doublings| 2 << doublings))
    }

    fn ends(&self) -> Timestamp {
        self.next() + CONFLICT_EXPIRY
    }
}

impl Memory {
    pub fn refused(&self, write: &Write) -> Option<Refused> {
        if let Some(unfenced) = self.unfenced.get(&write.key) {
            return Some(Refused {
                due: false,
                ..unfenced.clone()
            });
        }
        let mut refusals = self.refusals.values();
        refusals.find(|(key, _)| *key == write.key)?;
        self.refusals
            .get(&write.identity())
            .map(|(_, refused)| refused.clone())
    }

    pub fn field_conflict(&self, key: &ObjectKey, now: Timestamp) -> Option<FieldConflict> {
        let repairs = self
            .repairs
            .get(key)
            .filter(|r| r.count >= CONFLICT_REPAIRS && now < r.ends())?;
        Some(FieldConflict {
            manager: repairs.manager.clone(),
            next_repair: repairs.next(),
            ends: repairs.ends(),
        })
    }

    pub(super) fn note_refusal(&mut self, write: &Write, refusal: Refusal) {
        let before = self
            .refusals
            .get(&write.identity())
            .filter(|(_, r)| r.refusal.cause == refusal.cause);
        let times = before.map_or(0, |(_, refused)| refused.times) + 1;
        let refused = Refused {
            refusal,
            times,
            due: false,
        };
        self.refusals
            .insert(write.identity(), (write.key.clone(), refused));
    }

    /// `undid` is the manager whose change the write has repaired.
    pub(super) fn note_success(&mut self, write: &Write, undid: Option<String>, now: Timestamp) {
        self.refusals.retain(|_, (key, _)| *key != write.key);
        let repeats = self.repeats.entry(write.identity()).or_default();
        *repeats += 1;
        if *repeats >= REPEATS {
            let message = "the write does not stick; something undoes it as it is made";
            self.note_refusal(write, Refusal::later(message.into()));
        }

        let before = self
            .repairs
            .remove(&write.key)
            .filter(|repairs| now < repairs.ends());
        if let Some(manager) = undid {
            let count = before.map_or(0, |repairs| repairs.count) + 1;
            self.repairs.insert(
                write.key.clone(),
                Repairs {
                    count,
                    last: now,
                    manager,
                },
            );
        }
    }

    /// The back-off has passed.
    pub fn retry(&mut self) {
        let refusals = self.refusals.values_mut().map(|(_, refused)| refused);
        refusals
            .chain(self.unfenced.values_mut())
            .for_each(|refused| refused.due = true);
    }

    /// There is nothing more to write for now.
    pub fn end_reconcile(&mut self, needs_retry: bool, now: Timestamp) {
        self.repeats = HashMap::new();
        self.repairs.retain(|_, repairs| now < repairs.ends());
        if !needs_retry {
            self.refusals = HashMap::new();
        }
    }

    pub fn is_unfenced(&self, key: &ObjectKey) -> bool {
        self.unfenced.contains_key(key)
    }

    pub fn has_unfenced(&self) -> bool {
        !self.unfenced.is_empty()
    }
}
