//! Which nodes would lose their pod of a DaemonSet to a release (P3).
//!
//! A DaemonSet's controller removes the pods of nodes that it no longer selects or tolerates, all at
//! once and whatever its update strategy. So that is refused beforehand.

use holdfast_crds::{Replace, WorkloadRecord};
use serde_json::Value;

use super::handover;
use crate::{
    Fact, ListWatch, all,
    context::Context,
    health::{WorkloadPod, WorkloadPods, placement},
    model::{
        object::{Kind, Manifest, ObjectKey, json::Json, references},
        observed::Taint,
        revision::Revision,
        warning,
    },
};

/// Why `next` is refused, if it is.
pub fn findings(ctx: &Context, base: &Revision, next: &Revision) -> Fact<Vec<String>> {
    let losses = all(next.workloads().map(|daemon_set| {
        let loss = match matches_no_node(ctx, base, next, daemon_set)? {
            None => uncovered(ctx, base, next, daemon_set)?,
            loss => loss,
        };
        Ok(loss.map(|loss| format!("{}: {loss}", daemon_set.key)))
    }))?;
    Ok(losses.into_iter().flatten().collect())
}

/// The pod specs of a DaemonSet before and after, if the two differ in where they run. A new
/// DaemonSet is compared with the one that it takes the place of.
fn moved<'a>(
    base: &'a Revision,
    next: &Revision,
    daemon_set: &'a Manifest,
) -> Option<(&'a Value, &'a Value)> {
    let is_daemon_set = daemon_set.key.class() == Kind::DaemonSet;
    let before = handover::counterpart(base, next, daemon_set)
        .or_else(|| handover::unpaired(base, next).pop())
        .filter(|_| is_daemon_set)?;
    let (before, after) = (before.pod_spec()?, daemon_set.pod_spec()?);
    let differs = |field: &&str| before.at(field) != after.at(field);
    let is_moved = ["/nodeSelector", references::NODE_TERMS, "/tolerations"]
        .iter()
        .any(differs);
    is_moved.then_some((before, after))
}

fn matches_no_node(
    ctx: &Context,
    base: &Revision,
    next: &Revision,
    daemon_set: &Manifest,
) -> Fact<Option<String>> {
    let is_allowed = ctx.spec.upgrade.replace == Replace::Always
        || handover::counterpart(base, next, daemon_set).is_none();
    let Some((before, after)) = moved(base, next, daemon_set).filter(|_| !is_allowed) else {
        return Ok(None);
    };
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let has_a_node = |spec| nodes.values().any(|node| placement::selects(spec, node));
    Ok((has_a_node(before) && !has_a_node(after)).then(|| {
        "its new nodeSelector or node affinity matches no node, so every agent would stop at once; \
         set upgrade.replace: Always to allow it"
            .into()
    }))
}

/// Names the nodes that a release leaves out on purpose. Their pods go at once, whatever the budget and the drain.
pub fn warnings(ctx: &Context, base: &Revision, next: &Revision) -> Fact<Vec<String>> {
    let warnings = all(next.daemon_sets().map(|daemon_set| {
        let Some((before, after)) = moved(base, next, daemon_set) else {
            return Ok(None);
        };
        let (was_for, is_selected) = (placement::is_for(before), placement::selector_of(after));
        let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
        let mut left = nodes.values().filter(|it| was_for(it) && !is_selected(it));
        Ok(left.next().map(|first| {
            warning::from_preflight(format_args!(
                "{}: the release leaves out node {}{}, whose pod goes for good, with no drain",
                daemon_set.key,
                first.key.name,
                and_more(left.count())
            ))
        }))
    }))?;
    Ok(warnings.into_iter().flatten().collect())
}

fn and_more(count: usize) -> String {
    match count {
        0 => String::new(),
        count => format!(" and {count} more"),
    }
}

/// Says which nodes would lose their pod, though the new manifest still selects them.
pub fn uncovered(
    ctx: &Context,
    base: &Revision,
    next: &Revision,
    daemon_set: &Manifest,
) -> Fact<Option<String>> {
    let Some((before, after)) = moved(base, next, daemon_set) else {
        return Ok(None);
    };
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let mut lost = nodes.values().filter_map(|live| {
        let node = live.node().filter(|node| !node.leaving)?;
        let had_one =
            placement::selects(before, live) && placement::untolerated(before, node).is_none();
        let taint = placement::untolerated(after, node)
            .filter(|_| had_one && placement::selects(after, live))?;
        Some((&live.key.name, taint))
    });
    Ok(lost.next().map(|(node, Taint { key, effect, .. })| {
        let more = and_more(lost.count());
        format!(
            "node {node}{more} would have no agent, as the release has no toleration for the taint \
             {key}:{effect}; add one, or leave such nodes out with a nodeSelector or node affinity"
        )
    }))
}

/// Why a DaemonSet may not take the place of one with another name.
pub fn renamed(ctx: &Context, wanted: &Revision) -> Option<String> {
    let current = ctx.current()?;
    let (old, new, policy, what) = match ctx.spec.upgrade.replace {
        Replace::Always => return None,
        _ if !handover::unpaired(&current, wanted).is_empty()
            && !handover::unpaired(wanted, &current).is_empty() =>
        {
            (
                handover::unpaired(&current, wanted).pop()?,
                handover::unpaired(wanted, &current).pop()?,
                Replace::Always,
                "they are not clearly the same agent in one namespace, so every node's agent would restart at once",
            )
        }
        Replace::Never => (
            handover::only_in(&current, wanted).pop()?,
            handover::only_in(wanted, &current).pop()?,
            Replace::Safe,
            "that is a replacement",
        ),
        _ => return None,
    };
    Some(format!(
        "the release drops {} and adds {}; {what}; set upgrade.replace: {policy:?} to allow it",
        old.key, new.key
    ))
}

/// Whether this is a DaemonSet that no node is for.
pub fn has_no_node(ctx: &Context, key: &ObjectKey) -> bool {
    let live = ctx.live(key).filter(|_| key.class() == Kind::DaemonSet);
    live.is_some_and(|live| {
        live.workload()
            .is_some_and(|it| it.observed && it.desired == 0)
    })
}

/// Whether the node of a new pod was served before the upgrade.
pub fn was_served(
    ctx: &Context,
    seen: &WorkloadPods,
    new: &WorkloadPod,
    before: &WorkloadRecord,
) -> bool {
    let name = &new.summary.node;
    !before.unhealthy.contains(name)
        && seen
            .node(name)
            .is_some_and(|node| !ctx.is_fresh(node.created))
}

/// The DaemonSets with pods that `next` drops. If it brings a new one, that is [`renamed`].
pub fn dropped<'a>(
    ctx: &Context,
    base: &'a Revision,
    next: &Revision,
) -> impl Iterator<Item = &'a Manifest> {
    let brings_one = !handover::unpaired(next, base).is_empty();
    let has_pods = |key| {
        ctx.live(key)
            .is_some_and(|live| live.workload().is_some_and(|it| it.desired > 0))
    };
    let mut dropped = handover::unpaired(base, next);
    dropped.retain(|old| !brings_one && has_pods(&old.key));
    dropped.into_iter()
}
