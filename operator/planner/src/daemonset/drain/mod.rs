//! A node's pods leave before its agent restarts.
//!
//! The labels on the node are all the state that there is, so a new leader carries on, and whatever ends a rollout
//! can give the nodes back.

mod evictions;
mod nodes;

use holdfast_crds::Drain;
use jiff::SignedDuration;

use crate::{
    Age, Blocker, Fact, Right, Write,
    checks::{node::Subject, users},
    context::{Context, Step},
    health::start_limit,
    model::{
        blocker::DrainState,
        observed::{Cause, Live},
        time::later,
    },
};
use evictions::Look;

pub use evictions::selector;
pub use nodes::{is_held, release, taken};

/// The scheduler may still bind a pod that it had placed before it saw the cordon.
const CORDONING: SignedDuration = SignedDuration::from_secs(2);

pub enum Turn {
    /// The agent may restart.
    Clear,
    /// The node is in hand.
    Begun(Step),
    /// Other nodes go first.
    Passed(Step),
}

/// An agent that can have no users has nothing to be drained for.
pub fn mode(ctx: &Context, agent: &Subject) -> Drain {
    match ctx.spec.upgrade.nodes.drain {
        Drain::Users if !users::can_have_any(ctx, agent) && evictions::selector(ctx).is_none() => {
            Drain::Never
        }
        mode => mode,
    }
}

fn blocked(agent: &Subject, state: DrainState, what: String) -> Step {
    Step::blocked(Blocker::Drain {
        key: agent.daemon_set.key.clone(),
        what,
        state,
    })
}

/// `has_room` says that one more node may be drained.
pub fn turn(ctx: &Context, agent: &Subject, node: &Live, has_room: bool) -> Fact<Turn> {
    let is_cordoned = node.node().is_some_and(|it| it.cordoned);
    let waiting = |state, what: &str| Ok(Turn::Passed(blocked(agent, state, what.into())));
    match mode(ctx, agent) {
        Drain::Never => Ok(Turn::Clear),
        _ if has_nobody_to_spare(ctx, agent, node)? => Ok(Turn::Clear),

        // Another Installation's cordon may end at any moment.
        Drain::Wait
            if is_cordoned
                && !nodes::is_cordoned_by_holdfast(ctx, node)
                && evictions::are_gone(ctx, agent, None)? =>
        {
            Ok(Turn::Clear)
        }
        Drain::Wait => waiting(
            DrainState::LeftToOthers,
            "each is updated once it is cordoned and its users are gone",
        ),
        _ => match nodes::holder(ctx, node) {
            Some(holder) if holder == ctx.name && is_cordoned => go_on(ctx, agent, node),
            Some(holder) if holder != ctx.name => waiting(
                DrainState::Queued,
                &format!("Installation {holder} is draining node {}", agent.node()),
            ),
            None if !has_room => waiting(
                DrainState::Queued,
                "as many nodes are being drained as its batch allows",
            ),
            _ => begin(ctx, agent, node),
        },
    }
}

/// An agent that is not Ready may have taken its users down already, or be unable to unmount for those that stop.
/// They would then wait for the very restart that waits for them.
fn has_nobody_to_spare(ctx: &Context, agent: &Subject, node: &Live) -> Fact<bool> {
    if agent.pod.summary.up_since.is_some() {
        return Ok(false);
    }
    let cordoned = Some(nodes::since(node)).filter(|_| nodes::holder(ctx, node) == Some(ctx.name));
    let is_patient = cordoned.is_some_and(|it| ctx.now < later(it, start_limit::least(ctx)));
    let pods = evictions::to_evict(ctx, agent, Look::Watch, None)?;
    Ok(!pods.iter().any(|it| match it.deleting {
        true => is_patient,
        false => it.pod().is_some_and(|it| it.up_since.is_some()),
    }))
}

fn cannot_drain(agent: &Subject, why: &str) -> Step {
    blocked(
        agent,
        DrainState::Blocked,
        format!("node {} cannot be drained: {why}", agent.node()),
    )
}

/// A node is only cordoned if each of its pods could be evicted just now.
fn begin(ctx: &Context, agent: &Subject, node: &Live) -> Fact<Turn> {
    let pods = evictions::to_evict(ctx, agent, Look::List(Age::UNTIL_RETRY), None)?;
    if let Some(why) = evictions::obstacle(ctx, &pods)? {
        return Ok(Turn::Passed(
            cannot_drain(agent, &why).and(nodes::give_back(ctx, node)),
        ));
    }
    let right = Right {
        verb: "patch",
        group: String::new(),
        resource: "nodes".into(),
        namespace: String::new(),
        name: agent.node().into(),
    };
    if ctx.spec.service_account.is_some() && !ctx.facts.allowed(&right)? {
        return Ok(Turn::Passed(cannot_drain(
            agent,
            "spec.serviceAccount may not patch nodes",
        )));
    }
    let cordon = nodes::take(ctx, node).and(evictions::warn_of_staying_users(ctx, agent)?);
    Ok(match cordon.blockers.first() {
        Some(Blocker::Refused { refusal, .. })
            if matches!(
                refusal.cause,
                Cause::WebhookDown | Cause::Later | Cause::Conflict
            ) =>
        {
            Turn::Begun(cordon)
        }
        Some(refusal) => {
            Turn::Passed(cannot_drain(agent, &refusal.to_string()).and(cordon.best_effort()))
        }
        None => Turn::Begun(cordon.and(blocked(
            agent,
            DrainState::Evicting,
            format!("draining node {}", agent.node()),
        ))),
    })
}

fn go_on(ctx: &Context, agent: &Subject, node: &Live) -> Fact<Turn> {
    let since = nodes::since(node);
    let settled = later(since, CORDONING);
    if settled <= ctx.now && evictions::are_gone(ctx, agent, Some(settled))? {
        return Ok(Turn::Clear);
    }
    let pods = evictions::to_evict(ctx, agent, Look::Watch, Some(settled))?;
    let staying = Vec::from_iter(pods.iter().filter(|it| !it.deleting));
    let refusal = staying.iter().find_map(|pod| {
        let refused = || {
            Some(evictions::refused(
                pod,
                &ctx.facts.refused(&Write::evict(pod))?.refusal,
            ))
        };
        evictions::forbidden(pod).or_else(refused)
    });
    // A budget may be waiting for the pod that was evicted last to start elsewhere.
    let patience = later(since, start_limit::least(ctx));
    if let Some(why) = refusal.as_ref().filter(|_| patience <= ctx.now) {
        return Ok(Turn::Passed(
            cannot_drain(agent, why).and(nodes::give_back(ctx, node)),
        ));
    }
    let evictions = staying
        .iter()
        .filter(|it| evictions::forbidden(it).is_none())
        .map(|it| Write::evict(it));
    let last = refusal.or(pods
        .first()
        .map(|it| format!("pod {} has not stopped yet", it.key.path())));
    let what = format!(
        "draining node {}{}",
        agent.node(),
        last.map(|it| format!(": {it}")).unwrap_or_default()
    );
    let timers = [settled, patience]
        .into_iter()
        .filter(|it| ctx.now < *it)
        .map(Step::wake_at);
    Ok(Turn::Begun(
        ctx.attempt_all(evictions)
            .best_effort()
            .and(Step::from_iter(timers))
            .and(blocked(agent, DrainState::Evicting, what)),
    ))
}
