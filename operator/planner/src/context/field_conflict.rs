//! Another manager that keeps undoing repairs.

use super::{Context, Outcome, Step};
use crate::{
    Blocker, FieldConflict,
    model::{labels, object::ObjectKey, observed::Live},
};

/// The step is `Deferred` until the next repair is due.
pub fn report(ctx: &Context, key: &ObjectKey, live: Option<&Live>) -> Step {
    let Some(FieldConflict {
        manager,
        next_repair,
        ends,
    }) = ctx.facts.field_conflict(key)
    else {
        return Step::none();
    };
    let (wake, outcome) = match ctx.now < next_repair {
        true => (next_repair, Outcome::Deferred),
        false => (ends, Outcome::Settled),
    };
    let key = key.clone();
    let blocker = match live.and_then(|it| it.mark(labels::FORMER_OWNER)) {
        Some(_) => Blocker::StillControlled { key, manager },
        None => Blocker::FieldConflict { key, manager },
    };
    Step::blocked(blocker)
        .and(Step::wake_at(wake))
        .counting_as(outcome)
}
