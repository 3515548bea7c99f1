//! Delete hooks can destroy what no guard sees. They are those of the last healthy revision.

use std::sync::Arc;

use holdfast_crds::{DeletionPolicy, HookEvent, HookRun};

use super::{clean_up, run};
use crate::{
    Age, Blocker, Fact, ListWatch, Reason, all,
    context::{Context, Outcome, Step, Update},
    model::{
        labels,
        object::{Kind, ObjectKey},
        observed::Live,
        revision::Revision,
        time::{duration, later},
        warning,
    },
};

fn started<'a>(ctx: &'a Context) -> Option<&'a HookRun> {
    let run = ctx.status.ledger.hooks.as_ref();
    run.filter(|it| matches!(it.event, HookEvent::PreDelete | HookEvent::PostDelete))
}

pub fn have_begun(ctx: &Context) -> bool {
    started(ctx).is_some()
}

pub fn are_to_begin(ctx: &Context) -> bool {
    !have_begun(ctx)
        && ctx
            .current()
            .is_some_and(|it| it.has_hooks(HookEvent::PreDelete))
}

/// Under `Delete`, the objects of the add-on's CRDs are meant to stay, so a person has to agree.
pub fn begin(ctx: &Context) -> Fact<Step> {
    let at_risk = match ctx.spec.deletion_policy {
        DeletionPolicy::Purge => None,
        _ => users_resource(ctx)?,
    };
    Ok(match at_risk {
        Some(key) if !ctx.is_retry_of(Reason::AwaitingRetry) => {
            let why = format!(
                "the add-on's delete hooks may destroy {key}, which is not in its manifests"
            );
            Step::blocked(Blocker::DeleteHooks(why))
                .retrying()
                .and(Update::Retried)
        }
        _ => Step::from(Update::Retried).and(Update::NextHooks(Some(HookEvent::PreDelete))),
    })
}

fn users_resource(ctx: &Context) -> Fact<Option<ObjectKey>> {
    let kinds = ctx.ours().filter_map(|it| it.crd()?.served.first());
    let lists = all(kinds.map(|kind| {
        ctx.facts
            .list(&ListWatch::labelled(kind.clone(), ""), Age::Fresh)
    }))?;
    let mut objects = lists.iter().flat_map(|it| it.values());
    Ok(objects
        .find(|it| it.owner() != Some(ctx.name) || it.fields.is_none())
        .map(|it| it.key.clone()))
}

/// The next step of the `pre-delete` hooks, which come before anything is removed.
pub fn before(ctx: &Context) -> Fact<Option<Step>> {
    let Some((revision, run)) = ctx
        .current()
        .zip(started(ctx))
        .filter(|(_, it)| it.event == HookEvent::PreDelete)
    else {
        return Ok(None);
    };
    let step = advance(ctx, &revision, run)?;
    Ok(step.or(Some(Update::NextHooks(Some(HookEvent::PostDelete)).into())))
}

fn remaining<'a>(ctx: &'a Context) -> Option<(Arc<Revision>, &'a HookRun)> {
    let (revision, run) = ctx.current().zip(started(ctx))?;
    ((run.done as usize) < revision.hooks_for(run.event).len()).then_some((revision, run))
}

/// Whether the `post-delete` hooks that have yet to run need this object.
pub fn need(ctx: &Context, live: &Live) -> bool {
    remaining(ctx).is_some_and(|(_, run)| {
        live.key.class() == Kind::Namespace
            || live
                .mark(labels::HOOK)
                .is_some_and(|it| it.starts_with(&run.id))
    })
}

/// The next step of those, once the add-on has gone.
pub fn after(ctx: &Context) -> Fact<Option<Step>> {
    remaining(ctx).map_or(Ok(None), |(revision, run)| advance(ctx, &revision, run))
}

fn advance(ctx: &Context, revision: &Revision, run: &HookRun) -> Fact<Option<Step>> {
    let cleaning = clean_up(ctx, revision)?;
    if cleaning.outcome == Outcome::Writing {
        return Ok(Some(cleaning));
    }
    if ctx.retry_asked {
        return Ok(Some(Update::Retried.into()));
    }
    let Some(mut step) = run::next_hook(ctx, revision, run)? else {
        return Ok(None);
    };
    let key = &revision.hooks_for(run.event)[run.done as usize].key;
    if !step.blockers.is_empty() && has_lost_its_namespace(ctx, key)? {
        let warning = warning::from_hook(format_args!(
            "{key} is left out, as its namespace has been deleted"
        ));
        return Ok(Some(run::passed(run).and(Update::Warn(warning))));
    }
    let hook = ctx.live(key);
    let limit = duration(ctx.spec.upgrade.timeout);
    Ok(Some(
        match (step.blockers.pop(), hook.map(|it| later(it.created, limit))) {
            (Some(failed @ Blocker::Failed { .. }), _) => {
                Step::blocked(Blocker::DeleteHooks(failed.to_string()))
            }
            (Some(cause), Some(due)) if due <= ctx.now && !cause.stalls() => {
                step.and(Step::blocked(Blocker::TimedOut {
                    timeout: format!("{limit:#}"),
                    cause: Box::new(cause),
                }))
            }
            (blocker, due) => Step {
                blockers: Vec::from_iter(blocker),
                wake: due,
                ..step
            },
        },
    ))
}

fn has_lost_its_namespace(ctx: &Context, hook: &ObjectKey) -> Fact<bool> {
    if hook.namespace.is_empty() {
        return Ok(false);
    }
    let key = Kind::Namespace.key("", &hook.namespace);
    let namespace = ctx
        .facts
        .object(&Kind::Namespace.v1(), &key, Age::UNTIL_RETRY)?;
    Ok(namespace.is_none_or(|it| it.live.deleting))
}
