//! A person who edits a workload by hand, as with `kubectl rollout undo`, is told that the edit does not last.

use crate::{Action, Write, context::Context};

/// The message of a Warning for each repair of a workload that kubectl has changed.
pub fn of(ctx: &Context, writes: &[Write]) -> Vec<String> {
    let repairs = writes.iter().filter(|it| {
        it.repair && matches!(it.action, Action::Apply(..)) && it.key.class().is_workload()
    });
    let notices = repairs.filter_map(|write| {
        let live = ctx.live(&write.key)?;
        let is_by_hand = live.other_manager.as_deref()?.starts_with("kubectl") && ctx.facts.refused(write).is_none();
        is_by_hand.then(|| format!(
            "{} was changed with kubectl, and is put back; to return to an earlier revision run `holdfast rollback {1}`, \
             and to keep edits by hand run `holdfast suspend {1}`", write.key, ctx.name))
    });
    notices.collect()
}
