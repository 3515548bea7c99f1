//! The settings of `upgrade` that would hold a rollout at its first node.

use holdfast_crds::Drain;
use kube_core::{Selector, SelectorExt};

use crate::{
    Age, Fact, ListWatch,
    context::Context,
    daemonset::{drain, handover},
    health::pods,
    model::{
        object::Kind,
        observed::{NodeState, Strategy},
        revision::Revision,
        warning, windows,
    },
};

/// What can be told from the spec alone.
pub fn mistakes(ctx: &Context) -> Vec<String> {
    let upgrade = &ctx.spec.upgrade;
    let selectors = [
        ("canarySelector", &upgrade.nodes.canary_selector),
        ("drainSelector", &upgrade.nodes.drain_selector),
    ];
    let invalid = selectors.into_iter().filter_map(|(name, it)| {
        Some(format!(
            "upgrade.nodes.{name} is invalid: {}",
            Selector::try_from(it.clone()?).err()?
        ))
    });
    invalid
        .chain(windows::mistake(&upgrade.windows, ctx.now))
        .collect()
}

/// A mistyped `drainSelector` would leave the users where they are. They may also not be running just now.
pub fn warning(ctx: &Context) -> Fact<Option<String>> {
    let Some(selector) = drain::selector(ctx)
        .filter(|_| matches!(ctx.spec.upgrade.nodes.drain, Drain::Users | Drain::Wait))
    else {
        return Ok(None);
    };
    let selected = ListWatch::labelled(Kind::Pod.v1(), &selector.to_string());
    let is_idle = ctx.facts.list(&selected, Age::UNTIL_RETRY)?.is_empty();
    Ok(is_idle.then(|| warning::from_preflight("upgrade.nodes.drainSelector matches no pod")))
}

pub fn findings(ctx: &Context, base: &Revision, next: &Revision) -> Fact<Vec<String>> {
    let (settings, mut findings) = (&ctx.spec.upgrade.nodes, Vec::new());
    for new in next.workloads().filter(|it| {
        it.key.class() == Kind::DaemonSet && Strategy::of(it.body()) != Strategy::OnDelete
    }) {
        let restarts =
            |old: &&_| ctx.desired(base, old).template() != ctx.desired(next, new).template();
        let Some(old) = handover::counterpart(base, next, new).filter(restarts) else {
            continue;
        };
        let (nodes, running) = (
            ctx.facts.watch(&ListWatch::all(Kind::Node)),
            pods::running(ctx, old),
        );
        let (nodes, running) = (nodes?, running?);
        let canaries = settings
            .canary_selector
            .clone()
            .and_then(|it| Selector::try_from(it).ok());
        if !running.is_empty()
            && canaries.is_some_and(|it| {
                !nodes
                    .values()
                    .filter_map(|it| it.node())
                    .any(|node| it.matches(&node.labels))
            })
        {
            return Ok(vec!["upgrade.nodes.canarySelector matches no node".into()]);
        }
        let is_down = |name: &&str| {
            nodes
                .get(&Kind::Node.key("", name))
                .and_then(|it| it.node())
                .is_some_and(|it| it.state == NodeState::Down && !it.leaving)
        };
        let down = Vec::from_iter(
            running
                .iter()
                .filter_map(|it| Some(it.pod()?.node.as_str()))
                .filter(is_down),
        );
        let allowed = settings.max_unreachable.of(running.len());
        if down.len() > allowed {
            let named = down[..down.len().min(10)].join(", ");
            findings.push(format!("{}: {} of {} nodes are down ({named}), and upgrade.nodes.maxUnreachable allows {allowed}", new.key, down.len(), running.len()));
        }
    }
    Ok(findings)
}
