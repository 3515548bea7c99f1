//! A rollback runs no upgrade hook, but its pods may read what such a hook has left (P9).

use holdfast_crds::Needed;

use super::run;
use crate::{
    Fact,
    apply::sync,
    context::{Context, Step},
    model::{
        labels,
        object::{
            Kind, Manifest,
            hooks::{self, Deleted},
        },
        revision::Revision,
    },
};

/// In `holdfast.dev/hook`, for an object that belongs to no run.
const RESTORED: &str = "restored";

/// Puts back the objects of the goal's hooks that a later revision has changed or deleted.
pub fn restore(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let lasts = |hook: &Manifest| {
        let kind = hook.key.class();
        hooks::installs(hook.body())
            && !matches!(kind, Kind::Job | Kind::Pod)
            && !kind.holds_data()
            && !goal.objects.contains_key(&hook.key)
    };
    let undone = goal
        .hooks
        .iter()
        .filter(|it| ctx.allows().undoes && lasts(it) && is_undone(ctx, goal, it));
    let steps = undone.map(|hook| {
        let live = ctx.live(&hook.key);
        let label = live.as_ref().and_then(|it| it.mark(labels::HOOK));
        sync::object(
            ctx,
            run::labelled(ctx, goal, hook, label.unwrap_or(RESTORED)),
        )
    });
    Ok(Step::all(steps)?.best_effort())
}

fn is_undone(ctx: &Context, goal: &Revision, hook: &Manifest) -> bool {
    let number = ctx.goal_ref().map(|it| it.number);
    let mut later = ctx
        .needed(Needed::Schemas)
        .filter(|(record, _)| Some(record.number) > number);
    let is_touched = later.any(|(_, it)| it.written().any(|it| it.key == hook.key));
    is_touched
        && match ctx.live(&hook.key) {
            Some(live) => !goal
                .hooks
                .iter()
                .any(|it| it.key == live.key && ctx.desired(goal, it).is_origin_of(&live)),
            None => !hooks::is_deleted(hook.body(), Deleted::OnSuccess),
        }
}
