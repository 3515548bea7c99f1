//! Taking a node for a drain, and giving it back. One Installation holds a node at a time.

use std::collections::BTreeSet;

use holdfast_crds::Drain;
use jiff::Timestamp;
use serde_json::json;

use crate::{
    Fact, ListWatch, Write,
    context::{Context, Step, Update},
    model::{
        labels,
        object::Kind,
        observed::{Live, Node, Objects},
    },
};

pub fn is_held(ctx: &Context, node: &Node) -> bool {
    node.labels
        .get(labels::DRAINING)
        .is_some_and(|it| it == ctx.name)
}

/// The mark of an Installation that is gone counts for nothing.
pub fn holder<'a>(ctx: &Context, node: &'a Live) -> Option<&'a str> {
    node.mark(labels::DRAINING)
        .filter(|name| *name == ctx.name || ctx.facts.peer(name).is_some())
}

pub fn is_cordoned_by_holdfast(ctx: &Context, node: &Live) -> bool {
    node.mark(labels::CORDONED).is_some() && holder(ctx, node).is_some()
}

pub fn since(node: &Live) -> Timestamp {
    let seconds = node
        .mark(labels::DRAINING_SINCE)
        .and_then(|it| it.parse().ok());
    seconds
        .and_then(|it| Timestamp::from_second(it).ok())
        .unwrap_or_default()
}

/// How many nodes all Installations are draining, with those that a write on its way may take.
pub fn taken(ctx: &Context, nodes: &Objects) -> usize {
    let peers = ctx.facts.installations();
    let others = peers
        .values()
        .filter(|it| it.key.name != ctx.name)
        .filter_map(|it| it.installation());
    let announced = others
        .flat_map(|it| &it.status.batch)
        .filter(|it| it.kind == "Node");
    let announced = BTreeSet::from_iter(
        announced.filter_map(|it| Some((&it.name, it.resource_version.as_ref()?))),
    );
    nodes
        .values()
        .filter(|it| holder(ctx, it).is_some() || announced.contains(&(&it.key.name, &it.version)))
        .count()
}

pub fn take(ctx: &Context, node: &Live) -> Step {
    let mut patch = json!({"metadata": {"labels": {labels::DRAINING: ctx.name, labels::DRAINING_SINCE: ctx.now.as_second().to_string()}}});
    if node.node().is_some_and(|it| !it.cordoned) {
        patch["metadata"]["labels"][labels::CORDONED] = json!("true");
        patch["spec"] = json!({"unschedulable": true});
    }
    ctx.attempt(Write::merge(node, patch))
        .and(Update::Draining(true))
}

/// A node that someone else had cordoned stays so.
pub fn give_back(ctx: &Context, node: &Live) -> Step {
    if node.mark(labels::DRAINING) != Some(ctx.name) {
        return Step::none();
    }
    let mut patch = json!({"metadata": {"labels": {labels::DRAINING: null, labels::DRAINING_SINCE: null, labels::CORDONED: null}}});
    if node.mark(labels::CORDONED).is_some() {
        patch["spec"] = json!({"unschedulable": null});
    }
    ctx.attempt(Write::merge(node, patch))
}

/// The setting stands in for the record where the status has been lost.
fn may_hold_any(ctx: &Context) -> bool {
    ctx.status.ledger.draining || matches!(ctx.spec.upgrade.nodes.drain, Drain::Users | Drain::All)
}

/// Gives back every node but those that are still `needed`.
pub fn release(ctx: &Context, needed: &BTreeSet<String>) -> Fact<Step> {
    if !may_hold_any(ctx) {
        return Ok(Step::none());
    }
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let held = Vec::from_iter(
        nodes
            .values()
            .filter(|it| it.mark(labels::DRAINING) == Some(ctx.name)),
    );
    let step = Step::from_iter(
        held.iter()
            .filter(|it| !needed.contains(&it.key.name))
            .map(|it| give_back(ctx, it)),
    );
    Ok(step.and(Update::Draining(!held.is_empty() || !needed.is_empty())))
}
