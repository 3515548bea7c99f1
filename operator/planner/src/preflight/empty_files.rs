//! A file or key that has become empty, as a failed redirect leaves it, is a broken source and no wish
//! to prune what it held (P6). One that was empty before is harmless.

use std::collections::BTreeSet;

use crate::{
    Blocker,
    context::{Context, Update},
    model::{labels, revision::Revision},
};

/// The names of the empty files now. `pack` passes on those that it has left out.
fn present(ctx: &Context) -> BTreeSet<String> {
    let packed = ctx
        .world
        .installation
        .mark(labels::EMPTY_FILES)
        .unwrap_or_default();
    let read = ctx.world.notes.empty_files.iter().map(String::as_str);
    read.chain(packed.lines()).map(Into::into).collect()
}

pub fn check(ctx: &Context, wanted: &Revision) -> Result<(), Blocker> {
    let present = present(ctx);
    let Some(emptied) = present.difference(&ctx.status.ledger.empty_files).next() else {
        return Ok(());
    };
    let (goal, current) = (ctx.goal(), ctx.current());
    let mut running = goal.iter().chain(&current).flat_map(|it| it.objects.keys());
    match running.find(|key| !wanted.objects.contains_key(key)) {
        Some(lost) => Err(Blocker::InvalidSource(format!(
            "{emptied} has become empty, and {lost} is no longer in the sources; restore that file or \
             key, or remove it if its objects are to go"
        ))),
        None => Ok(()),
    }
}

/// For sources that have been accepted.
pub fn note(ctx: &Context) -> Update {
    Update::EmptyFiles(present(ctx))
}
