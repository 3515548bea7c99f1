//! What a hook has left, once the status says how its run has ended.

use holdfast_crds::Needed;

use super::run::{self, State, TTL};
use crate::{
    Fact, Write,
    context::{Context, Outcome, Step},
    model::{
        labels,
        object::{
            hooks::{self, Deleted},
            json::Json,
        },
        observed::Live,
        revision::Revision,
    },
    removal::{self, Removal, Verdict},
};

/// Deletes by the hooks' policies, and stops those that were given up. It holds nothing back but for a write.
pub fn clean_up(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let run = ctx.status.ledger.hooks.as_ref();
    let under_way = run
        .filter(|it| it.failure.is_none() && (it.done as usize) < goal.hooks_for(it.event).len());
    let left = ctx.ours().filter(|live| {
        let has_ended = |label: &str| under_way.is_none_or(|it| !label.starts_with(&it.id));
        live.mark(labels::HOOK).is_some_and(has_ended)
            && !live.deleting
            && !goal.objects.contains_key(&live.key)
    });
    let step = Step::all(left.map(|live| of(ctx, goal, live)))?.best_effort();
    Ok(match step.outcome {
        Outcome::Writing => step,
        _ => step.counting_as(Outcome::Settled),
    })
}

fn of(ctx: &Context, goal: &Revision, live: &Live) -> Fact<Step> {
    let when = match run::state(live) {
        State::Running => return Ok(run::delete(ctx, live)),
        State::Succeeded => Deleted::OnSuccess,
        State::Failed(_) => Deleted::OnFailure,
    };
    let mut hooks = ctx
        .needed(Needed::Schemas)
        .flat_map(|(_, revision)| revision.hooks.iter().map(move |it| (revision, it)));
    let Some((revision, hook)) = hooks
        .find(|(revision, it)| it.key == live.key && ctx.desired(revision, it).is_origin_of(live))
    else {
        return Ok(Step::none());
    };
    if hooks::is_deleted(hook.body(), when) {
        return Ok(match removal::judge(ctx, live, Removal::Prune(goal))? {
            Verdict::Go => run::delete(ctx, live),
            _ => Step::none(),
        });
    }
    let whole = run::labelled(
        ctx,
        revision,
        hook,
        live.mark(labels::HOOK).unwrap_or_default(),
    );
    let lacks_its_ttl = !hook.body().at(TTL).is_null() && !whole.was_written_to(live);
    Ok(ctx.attempt_all(lacks_its_ttl.then(|| Write::put(whole, Some(live)))))
}
