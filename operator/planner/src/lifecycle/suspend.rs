//! A suspended Installation finds out how things stand. It changes nothing, but to leave a rollout in a safe state.

use std::collections::BTreeSet;

use super::{
    Decision, converge,
    target::{self, Request},
    way_back,
};
use crate::{
    Blocker, Fact,
    context::{Context, Step, Update},
    daemonset,
};

pub fn decide<'a>(ctx: &Context<'a>) -> Fact<Decision<'a>> {
    let status = &ctx.status;
    let (round, seen) = ctx
        .goal()
        .map(|goal| converge::round(ctx, &goal, false))
        .transpose()?
        .unzip();
    let mut seen = seen.unwrap_or_default();
    let is_at_rest = ctx
        .world
        .wanted
        .as_ref()
        .is_ok_and(|it| target::request(ctx, it) == Request::Keep)
        && round.is_some_and(|round| round.is_complete(&seen))
        && seen.writes.is_empty()
        && !way_back::is_asked_for(ctx)
        && status.rollout.is_none()
        && status.failure.is_none();

    // The nodes are given back below.
    seen.blockers.retain(|it| it.drain_state().is_none());
    let no_time_out = (status.rollout.as_ref()).map(|it| Update::Progress {
        most: it.progress,
        at: None,
    });
    let observations = seen.updates.into_iter().filter(Update::is_observation);
    let step = Step {
        writes: Vec::new(),
        updates: observations.chain(no_time_out).collect(),
        ..seen
    }
    .and(daemonset::drain::release(ctx, &BTreeSet::new())?)
    .and(daemonset::put_back_proven(ctx));
    Ok(Decision {
        paused: !is_at_rest,
        undecided: matches!(ctx.world.wanted, Err(Blocker::Reading)),
        ..Decision::of(ctx, step)
    })
}
