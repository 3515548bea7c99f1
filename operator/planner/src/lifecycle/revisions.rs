//! Loads the stored revisions that are still needed, and makes up for those that are lost (P4).

use std::sync::Arc;

use holdfast_crds::{Needed, RevisionRecord, RevisionRef};

use crate::{
    Blocker, Fact, ListWatch, Reason, Unknown, all,
    context::{Context, Step, Update},
    kinds::{config, deployment},
    model::{labels, object::Kind, observed::revision_secrets, revision::Revision},
};

pub type Revisions = Vec<(RevisionRef, Arc<Revision>)>;

pub fn load<'a>(ctx: &Context<'a>) -> Fact<Context<'a>> {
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
        Ok(loaded) => Ok(ctx.with_revisions(loaded.into_iter().collect())),
        Err(Unknown::Failed(blocker))
            if matches!(*blocker, Blocker::RevisionUnreadable { .. }) && can_start_again(ctx) =>
        {
            Ok(ctx.after([Update::ForgetRevisions]))
        }
        Err(unknown) => Err(unknown),
    }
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
        deployment::noting_budgets(ctx, wanted)?,
    );
    Ok(Some(Arc::new(config::marked(ctx, &wanted, Some(&current)))))
}

/// The revisions whose Secrets were deleted, to be stored again while they are still in memory. That
/// comes before any other step of a plan, so no upgrade begins without a way back (P9).
pub fn lost(ctx: &Context) -> Fact<(Revisions, Step)> {
    if ctx.needed(Needed::Schemas).next().is_none() {
        return Ok(Default::default());
    }
    let list = ListWatch::within(
        Kind::Secret,
        ctx.world.operator_namespace,
        labels::REVISION_OF,
    );
    let secrets = match ctx.facts.watch(&list) {
        Err(Unknown::Failed(blocker)) => {
            let warning = format!("deleted revisions go unnoticed: {blocker}");
            return Ok((Vec::new(), Step::warning(warning)));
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
                &list.namespace,
                &revision_secrets::stem(uid, at.number, &at.digest),
            );
            let chunks = secrets
                .range(&first..)
                .take_while(|(key, _)| key.name.starts_with(&first.name));
            let is_whole = revision_secrets::is_whole(uid, &at, chunks.map(|(_, live)| &**live));
            (!is_whole).then(|| (at, revision.clone()))
        });
    Ok((lost.collect(), Step::none()))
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
    ctx.is_retry_of(Reason::RevisionUnreadable)
        || needed.all(|record| record.digest == wanted.digest.to_string())
}
