//! A DaemonSet that an upgrade adds has canaries too (P3), and so has one that was for no node until then.
//!
//! It has no old pods to go by, so a node affinity keeps it to them until they have passed. Kubernetes replaces that
//! affinity in each pod with one for the pod's own node, so the canaries' pods need no restart to lose it.

use std::collections::BTreeSet;

use holdfast_crds::CanaryRecord;
use kube_core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::{batch::Budget, handover, template, window};
use crate::{
    Blocker, Fact, ListWatch, Write,
    checks::node,
    context::{Context, Step, Update},
    health::{WorkloadPods, placement},
    kinds::Turn,
    model::{
        desired::Desired,
        labels,
        object::{
            Kind, Manifest,
            json::{self, Json},
            references,
        },
        observed::{Live, NodeState, Strategy, Workload},
        revision::Revision,
    },
};

/// Whether it is new, and its canaries have not passed.
pub fn is_on_trial(ctx: &Context, goal: &Revision, desired: &Desired) -> bool {
    let (manifest, Some(current)) = (&desired.manifest, ctx.current()) else {
        return false;
    };
    let has_no_pods = |it: &Workload| it.observed && it.desired + it.misscheduled == 0;
    let is_new = match ctx.live(&manifest.key) {
        Some(live) => {
            template::is_confined(&live)
                || !desired.is_origin_of(&live) && live.workload().is_some_and(has_no_pods)
        }
        None => !current.objects.contains_key(&manifest.key),
    };
    // One that takes the place of another must reach every node that the other has left.
    is_new
        && ctx.allows().has_canaries
        && template::record(ctx, desired).is_none_or(|it| !it.passed)
        && handover::predecessors(ctx, goal, manifest).is_empty()
        && handover::unpaired(&current, goal).is_empty()
}

/// `None` for a DaemonSet that is not new, or has passed.
pub fn turn(ctx: &Context, goal: &Revision, desired: &Desired) -> Fact<Option<Turn>> {
    if !is_on_trial(ctx, goal, desired) {
        return Ok(None);
    }
    let (manifest, record) = (&desired.manifest, template::record(ctx, desired));
    let (nodes, spec) = (
        ctx.facts.watch(&ListWatch::all(Kind::Node))?,
        manifest.pod_spec().unwrap_or(&Value::Null),
    );
    let is_for = placement::is_for(spec);

    let fitting = Vec::from_iter(nodes.values().map(|it| &**it).filter(|it| is_for(it)));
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
            .daemon_sets()
            .filter(|it| ctx.is_changing(goal, &it.key));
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
    desired.rolling = Strategy::of(desired.manifest.body()) != Strategy::OnDelete;
    desired
}

/// For the repair of one that stays at an earlier revision until its turn.
pub fn as_confined(ctx: &Context, desired: Desired, live: &Live) -> Desired {
    match ctx.status.ledger.checks.canaries.get(&live.key.path()) {
        Some(record) if template::is_confined(live) && !record.nodes.is_empty() => {
            confined(desired, &record.nodes)
        }
        _ => desired,
    }
}

/// For one whose canaries are healthy: lets it go to the other nodes once a window is open, and says what it waits for.
pub fn pass(ctx: &Context, desired: &Desired, seen: &WorkloadPods) -> (Step, Blocker) {
    if let Some(window) = ctx.next_window() {
        return (
            Step::from_iter(window.opens().map(Step::wake_at)),
            Blocker::OutsideWindow(window),
        );
    }
    let key = &desired.manifest.key;
    let record = template::record(ctx, desired)
        .filter(|it| !it.passed)
        .cloned();
    let update = record.map(|mut record| {
        (record.passed, record.hash) = (true, seen.hash.clone().unwrap_or_default());
        Update::Canaries(key.clone(), record)
    });
    (
        Step::from_iter(update),
        Blocker::waiting(key, "its canaries have passed"),
    )
}

/// Gives the canaries' pods the hash of the template without the affinity, which would make just such pods.
pub fn relabel_canaries(
    ctx: &Context,
    desired: &Desired,
    live: &Live,
    seen: &WorkloadPods,
) -> Vec<Write> {
    let has_passed = |it: &&CanaryRecord| {
        it.passed
            && it.since.is_none()
            && seen.hash.as_ref() != Some(&it.hash)
            && !template::is_confined(live)
    };
    let Some(record) = template::record(ctx, desired).filter(has_passed) else {
        return Vec::new();
    };
    let patch = json!({"metadata": {"labels": {labels::TEMPLATE_HASH: seen.hash}}});
    let pods = seen.made_by(live).into_iter();
    let canaries = pods.filter(|it| it.summary.template == record.hash && !it.live.deleting);
    canaries
        .map(|it| Write::merge(it.live, patch.clone()))
        .collect()
}
