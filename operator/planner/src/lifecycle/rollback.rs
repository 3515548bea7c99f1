//! Turning back after a failure, and clearing the way for it (P9).

use holdfast_crds::OnFailure;
use serde_json::Value;

use crate::{
    Fact,
    apply::{DesiredState, sync},
    context::{Context, Step, Update},
    kinds::{crd, webhook},
    model::{
        object::{Kind, json::Json},
        revision::Revision,
    },
    removal::prune,
};

/// Turns a failed upgrade back, if the spec says so and no data would be lost.
pub fn begin(ctx: &Context) -> Fact<Step> {
    let rolls_back = ctx.spec.upgrade.on_failure == OnFailure::Rollback;
    if !rolls_back
        || ctx
            .status
            .failure
            .as_ref()
            .is_none_or(|it| it.rollback || it.halted)
    {
        return Ok(Step::none());
    }
    Ok(match crd::point_of_no_return(ctx)? {
        Some(why) => Step::note(why).retrying(),
        None => Update::TurnBack.into(),
    })
}

/// The first step of a rollback. Whatever the failed revision added that can refuse a write, a pod or
/// its traffic goes, and the webhooks that are to fail open do.
pub fn clear_the_way(ctx: &Context, goal: &Revision, desired_state: &DesiredState) -> Fact<Step> {
    if !ctx.allows().undoes {
        return Ok(Step::none());
    }
    let restricts = |kind: Kind| kind.is_admission() || kind == Kind::NetworkPolicy;
    let mut step = prune::early(ctx, goal, |key| restricts(key.class()))?;
    for config in goal.manifests().filter(|it| it.key.class().is_webhook()) {
        let is_wanted = |old: &Value| {
            webhook::webhooks(config)
                .iter()
                .any(|it| it["name"] == old["name"])
        };
        let written = ctx.as_last_written(&config.key);
        let loses_one = written
            .is_some_and(|desired| !webhook::webhooks(&desired.manifest).iter().all(is_wanted));
        let open = Vec::from_iter(
            webhook::webhooks(config)
                .iter()
                .filter(|it| webhook::fails_open(ctx, it)),
        );
        if let Some(staged) = desired_state
            .get(&config.key)
            .filter(|_| loses_one || !open.is_empty())
        {
            step += sync::object(ctx, staged.desired.clone())?.best_effort();
        }
        step.notes.extend(open.iter().map(|webhook| {
            format!("webhook {} is down and in the way of the rollback, and fails open until it is back", webhook.text("/name"))
        }));
    }
    Ok(step)
}
