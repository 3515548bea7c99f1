//! How the workloads were before an upgrade, which cannot be seen once it has begun.
//!
//! What was sick then and is not touched blocks nothing, and no rollback waits for it. How long the
//! old pods took to start goes into the start limit.

use std::collections::BTreeSet;

use holdfast_crds::WorkloadRecord;
use jiff::SignedDuration;

use super::pods;
use crate::{
    Fact, Reason, all,
    context::{Context, Excuses, Step, Update},
    model::{
        object::{Kind, Manifest, ObjectKey},
        observed::{JobState, Live, Pod},
        revision::Revision,
        time::duration,
    },
};

/// The status stays small however many nodes are sick.
const MOST: usize = 500;
/// A pod in a crash loop is Ready between its crashes.
const RECENT: SignedDuration = SignedDuration::from_mins(5);

/// Notes the workloads of `running` that `next` changes, and those that look unhealthy. A note from the
/// start of a rollout that `next` takes over stands.
pub fn record(ctx: &Context, running: &Revision, next: &Revision) -> Fact<Step> {
    let degraded = ctx.was(Reason::Degraded);
    let is_of_note = |workload: &&Manifest| {
        let key = &workload.key;
        let is_changed = next.objects.get(key) != Some(workload)
            || next.config_marks.get(key) != running.config_marks.get(key);
        let looks_healthy = ctx
            .live(key)
            .is_some_and(|it| it.workload().is_some_and(|it| it.looks_healthy));
        (is_changed || degraded || !looks_healthy || key.class() == Kind::Job)
            && !ctx.status.ledger.workloads.contains_key(&key.to_string())
    };
    let workloads = Vec::from_iter(running.workloads().filter(is_of_note));
    let records = all(workloads.iter().map(|workload| read(ctx, workload)))?;
    let records = workloads
        .iter()
        .zip(records)
        .filter(|(_, it)| *it != WorkloadRecord::default());
    Ok(records
        .map(|(it, record)| Update::Workload(it.key.clone(), record))
        .collect())
}

fn read(ctx: &Context, manifest: &Manifest) -> Fact<WorkloadRecord> {
    let (key, mut record) = (&manifest.key, WorkloadRecord::default());
    let live = ctx.live(key);
    let workload = live.as_deref().and_then(Live::workload);
    if key.class() == Kind::Job {
        let has_failed = workload.is_some_and(|job| matches!(job.job, JobState::Failed(_)));
        record.unhealthy.extend(has_failed.then(String::new));
        return Ok(record);
    }
    let pods = pods::running(ctx, manifest)?;
    let pods = Vec::from_iter(pods.iter().filter_map(|live| live.pod()));
    let (healthy, unhealthy): (Vec<&Pod>, Vec<_>) =
        pods.iter().copied().partition(|pod| is_healthy(ctx, pod));
    // A pod that has lost its readiness once seems to have taken until then, so the median counts.
    let mut took = Vec::from_iter(healthy.iter().filter_map(|pod| pod.took));
    took.sort();
    let took = took
        .get(took.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or_default();
    let timeout = duration(ctx.spec.upgrade.timeout);

    let missing = workload.map_or(0, |it| it.desired.saturating_sub(pods.len()));
    let nodes = unhealthy.iter().map(|pod| pod.node.clone());
    // One that someone has just deleted is repaired, and serves again before its turn comes.
    let is_coming_back = workload.is_none_or(|it| !it.observed) && ctx.status.current.is_some();
    record.ready = i32::try_from(healthy.len())
        .unwrap_or(i32::MAX)
        .max(is_coming_back.into());
    record.start_seconds = if took < timeout { took.as_secs() } else { 0 };
    record.unhealthy = nodes
        .chain(std::iter::repeat_n(String::new(), missing))
        .take(MOST)
        .collect();
    Ok(record)
}

pub fn is_healthy(ctx: &Context, pod: &Pod) -> bool {
    let loops = pod.restarts > 1
        && pod
            .crashed
            .is_some_and(|at| ctx.now.duration_since(at) < RECENT);
    pod.up_since.is_some() && !loops
}

/// Takes the nodes whose old pod has recovered off the note of a DaemonSet that the upgrade changes.
/// It is a serving pod that the upgrade then stops there, so the start limit applies (P9).
pub fn note_recoveries(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let noted = goal.workloads().filter_map(|manifest| {
        let key = &manifest.key;
        let record = ctx.status.ledger.workloads.get(&key.to_string())?;
        let matters = key.class() == Kind::DaemonSet && !record.unhealthy.is_empty();
        (matters && ctx.is_changing(goal, key)).then_some((manifest, record))
    });
    let updates = all(noted.map(|(manifest, record)| {
        let pods = pods::running(ctx, manifest)?;
        let old = pods.iter().filter(|live| !ctx.is_on_trial(live.created));
        let healthy = old
            .filter_map(|live| live.pod())
            .filter(|pod| is_healthy(ctx, pod));
        let nodes = BTreeSet::from_iter(healthy.map(|pod| &pod.node));
        let mut next = record.clone();
        next.unhealthy.retain(|node| !nodes.contains(node));
        Ok((next != *record).then(|| Update::Workload(manifest.key.clone(), next)))
    }))?;
    Ok(updates.into_iter().flatten().collect())
}

/// How a workload was, or the dropped one whose place it takes, for choice one of its own sort.
pub fn of<'a>(ctx: &'a Context, key: &ObjectKey) -> Option<&'a WorkloadRecord> {
    let record = |key: &ObjectKey| ctx.status.ledger.workloads.get(&key.to_string());
    let (current, goal) = (ctx.current()?, ctx.goal()?);
    if current.objects.contains_key(key) {
        return record(key);
    }
    let is_replaced =
        |old: &&Manifest| !goal.objects.contains_key(&old.key) && ctx.live(&old.key).is_none();
    let replaced = current
        .workloads()
        .filter(|old| old.key.class() != Kind::Job)
        .filter(is_replaced);
    let records =
        replaced.filter_map(|old| Some((old.key.class().has_replicas(), record(&old.key)?)));
    let alike = records.min_by_key(|(has_replicas, _)| *has_replicas != key.class().has_replicas());
    alike.map(|(_, record)| record)
}

/// The nodes of a workload's pods that the rollout under way does not wait for.
pub fn excused<'a>(ctx: &'a Context, key: &ObjectKey) -> &'a [String] {
    let record = ctx.status.ledger.workloads.get(&key.to_string());
    let applies = |_: &&WorkloadRecord| match ctx.allows().excuses {
        Excuses::All => true,
        Excuses::Unchanged => ctx.goal().is_some_and(|goal| !ctx.is_changing(&goal, key)),
        Excuses::Nothing => false,
    };
    record
        .filter(applies)
        .map_or(&[], |record| &record.unhealthy)
}

/// Names what is not waited for.
pub fn report(ctx: &Context, goal: &Revision) -> Step {
    let notes = goal.workloads().filter_map(|Manifest { key, .. }| {
        let nodes = excused(ctx, key);
        let place = match nodes.iter().find(|node| !node.is_empty()) {
            _ if nodes.is_empty() => return None,
            Some(node) => format!(" on node {node}"),
            None => String::new(),
        };
        Some(Step::note(format!(
            "{key} was unhealthy{place} before this rollout, and is not waited for"
        )))
    });
    notes.collect()
}
