//! A DaemonSet that an upgrade adds has canaries too (P3).
//!
//! It has no old pods to go by, so a node affinity keeps it to them until they have passed.

use std::collections::BTreeSet;

use holdfast_crds::CanaryRecord;
use kube_core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::{batch::Budget, handover, template, window};
use crate::{
    Fact, ListWatch,
    checks::node,
    context::{Context, Step, Update},
    health::placement,
    kinds::Turn,
    model::{
        desired::Desired,
        labels,
        object::{
            Kind, Manifest,
            json::{self, Json},
            references,
        },
        observed::{Live, NodeState, Strategy},
        revision::Revision,
    },
};

pub fn is_confined(daemon_set: &Live) -> bool {
    daemon_set.mark(labels::CONFINED).is_some()
}

/// One that takes the place of another must reach every node that the other has left.
fn is_added(ctx: &Context, goal: &Revision, daemon_set: &Manifest) -> bool {
    ctx.allows().has_canaries
        && Strategy::of(daemon_set.body()) != Strategy::OnDelete
        && handover::predecessors(ctx, goal, daemon_set).is_empty()
        && ctx.current().is_some_and(|current| {
            !current.objects.contains_key(&daemon_set.key)
                && handover::unpaired(&current, goal).is_empty()
        })
}

/// `None` for a DaemonSet that is not new, or has passed.
pub fn turn(ctx: &Context, goal: &Revision, desired: &Desired) -> Fact<Option<Turn>> {
    let (manifest, record) = (&desired.manifest, template::record(ctx, desired));
    let has_spread = ctx.live(&manifest.key).is_some_and(|it| !is_confined(&it));
    if has_spread || record.is_some_and(|it| it.passed) || !is_added(ctx, goal, manifest) {
        return Ok(None);
    }
    let (nodes, spec) = (
        ctx.facts.watch(&ListWatch::all(Kind::Node))?,
        manifest.pod_spec().unwrap_or(&Value::Null),
    );
    let fits = |live: &&Live| {
        placement::selects(spec, live)
            && live
                .node()
                .is_some_and(|it| !it.leaving && placement::untolerated(spec, it).is_none())
    };
    let fitting = Vec::from_iter(nodes.values().map(|it| &**it).filter(fits));
    // A canary that has gone down is not replaced, as the agent may be the cause.
    if let Some(record) =
        record.filter(|it| fitting.iter().any(|node| it.nodes.contains(&node.key.name)))
    {
        return Ok(Some(Turn::Apply(confined(desired.clone(), &record.nodes))));
    }
    let canaries = choose(ctx, goal, manifest, &fitting);
    let mut record = CanaryRecord::default();
    record.manifest = desired.origin().into();
    record.nodes = canaries.iter().map(|it| it.key.name.clone()).collect();
    record.passed = canaries.is_empty() || canaries.len() == fitting.len();
    let watched = canaries.iter().take(node::room(ctx));
    let records = Step::all(watched.map(|it| node::before_first_pod(ctx, goal, manifest, it)))?;
    let step = records.and(Update::Canaries(manifest.key.clone(), record));
    Ok(Some(Turn::Instead(step.and(Step::deferred()))))
}

/// The nodes that the release's other DaemonSets begin with, and as many, since their new pods may need each other.
fn choose<'a>(
    ctx: &Context,
    goal: &Revision,
    daemon_set: &Manifest,
    fitting: &[&'a Live],
) -> Vec<&'a Live> {
    let settings = &ctx.spec.upgrade.nodes;
    let mut nodes = fitting.to_vec();
    nodes.retain(|it| it.node().is_some_and(|it| it.state != NodeState::Down));
    let selector = settings
        .canary_selector
        .clone()
        .and_then(|it| Selector::try_from(it).ok());
    let is_selected = |live: &&Live| {
        selector
            .as_ref()
            .zip(live.node())
            .is_some_and(|(selector, node)| selector.matches(&node.labels))
    };
    let unstated = if nodes.iter().any(is_selected) {
        nodes.retain(is_selected);
        nodes.len()
    } else {
        let rolled = goal
            .workloads()
            .filter(|it| it.key.class() == Kind::DaemonSet && ctx.is_changing(goal, &it.key));
        let sizes = rolled
            .chain([daemon_set])
            .map(|it| Budget::of(ctx, it, fitting.len()).size);
        sizes.max().unwrap_or(1)
    };
    nodes.sort_by_key(|it| (window::zone(ctx, it.node()), &it.key.name));
    nodes.truncate(
        settings
            .canary
            .map_or(unstated, |it| it.of(fitting.len()).max(1)),
    );
    nodes
}

/// A term can name only one node.
fn confined(desired: Desired, nodes: &BTreeSet<String>) -> Desired {
    let terms = nodes.iter().map(|node| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}));
    let mut desired = desired.edited(|body| {
        body.set(
            &format!("/spec/template/spec{}", references::NODE_TERMS),
            Value::from_iter(terms),
        );
        body.set(&json::label(labels::CONFINED), "true");
    });
    desired.rolling = true;
    desired
}

/// For the repair of one that stays at an earlier revision until its turn.
pub fn as_confined(ctx: &Context, desired: Desired, live: &Live) -> Desired {
    match ctx.status.ledger.checks.canaries.get(&live.key.path()) {
        Some(record) if is_confined(live) && !record.nodes.is_empty() => {
            confined(desired, &record.nodes)
        }
        _ => desired,
    }
}

/// Lets it go to the other nodes.
pub fn pass(ctx: &Context, desired: &Desired) -> Step {
    let mut record = template::record(ctx, desired)
        .filter(|it| !it.passed)
        .cloned();
    record.iter_mut().for_each(|it| it.passed = true);
    Step::from_iter(record.map(|it| Update::Canaries(desired.manifest.key.clone(), it)))
}
