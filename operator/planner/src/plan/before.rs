//! How the workloads were before an upgrade, which cannot be seen once it has begun.
//!
//! What was sick then and is not touched blocks nothing, and no rollback waits for it. How long the
//! old pods took to start goes into the start limit.

use holdfast_crds::WorkloadRecord;
use jiff::SignedDuration;

use super::{Context, Fact, all, conditions, history::Mode, pods};
use crate::model::{
    object::{Kind, Manifest, ObjectKey},
    observed::{JobState, Live, Pod, selector_of},
    revision::Revision,
};

/// The status stays small however many nodes are sick.
const MOST: usize = 500;
/// A pod in a crash loop is Ready between its crashes.
const RECENT: SignedDuration = SignedDuration::from_mins(5);

/// Notes the workloads of `running` that `next` changes, and those that look unwell. A note from the
/// start of a rollout that `next` takes over stands.
pub fn record(ctx: &mut Context, running: &Revision, next: &Revision) -> Fact<()> {
    let degraded = conditions::was_degraded(&ctx.world.stored.status);
    let is_of_note = |workload: &&Manifest| {
        let key = &workload.key;
        let is_changed = next.objects.get(key) != Some(workload)
            || next.config_marks.get(key) != running.config_marks.get(key);
        let looks_well = ctx
            .live(key)
            .is_some_and(|it| it.workload().is_some_and(|it| it.looks_healthy));
        (is_changed || degraded || !looks_well || key.class() == Kind::Job)
            && !ctx.status.ledger.workloads.contains_key(&key.to_string())
    };
    let workloads = Vec::from_iter(running.workloads().filter(is_of_note));
    let records = all(workloads.iter().map(|workload| read(ctx, workload)))?;
    let records = workloads
        .iter()
        .zip(records)
        .filter(|(_, it)| *it != WorkloadRecord::default());
    (ctx.status.ledger.workloads).extend(records.map(|(it, record)| (it.key.to_string(), record)));
    Ok(())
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
    let pods = ctx
        .facts
        .watch(&pods::feed(key, &selector_of(key.class(), manifest.body())))?;
    let pods = pods.values().filter_map(|live| live.pod());
    let pods = Vec::from_iter(pods.filter(|pod| !pod.finished && pod.is_of(key)));
    let is_well = |pod: &&Pod| {
        let loops = pod.restarts > 1
            && pod
                .crashed
                .is_some_and(|at| ctx.now.duration_since(at) < RECENT);
        pod.up_since.is_some() && !loops
    };
    let (well, unwell): (Vec<&Pod>, Vec<_>) = pods.iter().copied().partition(is_well);
    // A pod that has lost its readiness once seems to have taken until then, so the median counts.
    let mut took = Vec::from_iter(well.iter().filter_map(|pod| pod.took));
    took.sort();
    let took = took
        .get(took.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or_default();
    let timeout = super::time::duration(ctx.spec.upgrade.timeout);

    let missing = workload.map_or(0, |it| it.desired.saturating_sub(pods.len()));
    let nodes = unwell.iter().map(|pod| pod.node.clone());
    record.ready = i32::try_from(well.len()).unwrap_or(i32::MAX);
    record.start_seconds = if took < timeout { took.as_secs() } else { 0 };
    record.unhealthy = nodes
        .chain(std::iter::repeat_n(String::new(), missing))
        .take(MOST)
        .collect();
    Ok(record)
}

/// How a workload was, or the dropped one of its sort whose place it takes.
pub fn of<'a>(ctx: &'a Context, key: &ObjectKey) -> Option<&'a WorkloadRecord> {
    let record = |key: &ObjectKey| ctx.status.ledger.workloads.get(&key.to_string());
    let (current, goal) = (ctx.current()?, ctx.goal()?);
    if current.objects.contains_key(key) {
        return record(key);
    }
    let is_replaced = |old: &&Manifest| {
        old.key.class().has_replicas() == key.class().has_replicas()
            && !goal.objects.contains_key(&old.key)
            && ctx.live(&old.key).is_none()
    };
    current
        .workloads()
        .filter(is_replaced)
        .find_map(|old| record(&old.key))
}

/// The nodes of a workload's pods that the rollout under way does not wait for.
pub fn excused<'a>(ctx: &'a Context, key: &ObjectKey) -> &'a [String] {
    let record = ctx.status.ledger.workloads.get(&key.to_string());
    let applies = |_: &&WorkloadRecord| match ctx.mode() {
        Mode::Back => true,
        Mode::Forward => ctx.goal().is_some_and(|goal| !ctx.is_changing(&goal, key)),
        _ => false,
    };
    record
        .filter(applies)
        .map_or(&[], |record| &record.unhealthy)
}

/// Names what is not waited for.
pub fn report(ctx: &mut Context, goal: &Revision) {
    for key in goal.workloads().map(|workload| &workload.key) {
        let nodes = excused(ctx, key);
        let place = match nodes.iter().find(|node| !node.is_empty()) {
            _ if nodes.is_empty() => continue,
            Some(node) => format!(" on node {node}"),
            None => String::new(),
        };
        (ctx.notes).insert(format!(
            "{key} was unhealthy{place} before this rollout, and is not waited for"
        ));
    }
}
