//! Finding and naming the pods of workloads.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_crds::Needed;
use jiff::Timestamp;

use crate::{
    Age, Fact, ListWatch, all,
    context::Context,
    model::{
        object::{Kind, Manifest, ObjectKey},
        observed::{Event, Live, NodeState, Summary, selector_of},
    },
};

/// An object by kind and name, and a pod with its node.
pub fn describe(live: &Live) -> String {
    match live.pod().map(|pod| pod.node.as_str()) {
        None => live.key.to_string(),
        Some("") => format!("pod {}", live.key.path()),
        Some(node) => format!("pod {} on node {node}", live.key.path()),
    }
}

pub fn selected_by(workload: &ObjectKey, selector: &str) -> ListWatch {
    ListWatch::within(Kind::Pod, &workload.namespace, selector)
}

/// The pods that a workload with this manifest has made, and that have not finished.
pub fn running(ctx: &Context, workload: &Manifest) -> Fact<Vec<Arc<Live>>> {
    let key = &workload.key;
    let pods = ctx.facts.watch(&selected_by(
        key,
        &selector_of(key.class(), workload.body()),
    ))?;
    let runs = |live: &&Arc<Live>| live.pod().is_some_and(|it| !it.finished && it.is_of(key));
    Ok(pods.values().filter(runs).cloned().collect())
}

/// The running pods of workloads as older revisions had them, among those that `which` picks.
pub fn of_old_workloads(ctx: &Context, which: impl Fn(&Manifest) -> bool) -> Fact<Vec<Arc<Live>>> {
    let olds = ctx.olds(Needed::Whole);
    let workloads = olds
        .iter()
        .flat_map(|old| old.workloads())
        .filter(|old| which(old));
    let distinct: BTreeMap<_, _> = workloads
        .map(|old| ((&old.key, selector_of(old.key.class(), old.body())), old))
        .collect();
    Ok(all(distinct.values().map(|old| running(ctx, old)))?.concat())
}

pub fn is_on_dead_node(ctx: &Context, live: &Live) -> Fact<bool> {
    let name = live.pod().map_or("", |pod| &pod.node);
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let node = nodes
        .get(&Kind::Node.key("", name))
        .and_then(|node| node.node());
    Ok(node.is_some_and(|node| node.state == NodeState::Down))
}

/// Says that an old pod is being waited for.
pub fn waits_for(pod: &str, node_is_down: bool) -> String {
    match node_is_down {
        true => {
            format!("old {pod} cannot stop, as the node is down; bring the node back or delete it")
        }
        false => format!("old {pod} has not stopped yet"),
    }
}

/// A pod's Events, each with the time at which the apiserver last heard of it.
pub fn events(ctx: &Context, pod: &Live) -> Fact<Vec<(Timestamp, Event)>> {
    let events = ctx.facts.list(&ListWatch::events(pod), Age::Fresh)?;
    let events = events.values().filter_map(|live| match &live.summary {
        Summary::Event(event) => Some((live.modified, event.clone())),
        _ => None,
    });
    Ok(events.collect())
}

pub fn last_warning(events: &[(Timestamp, Event)]) -> Option<String> {
    let (_, warning) = events
        .iter()
        .filter(|(_, it)| it.is_warning)
        .max_by_key(|(at, _)| *at)?;
    Some(format!("{}: {}", warning.reason, warning.message))
}
