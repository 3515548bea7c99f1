//! Whether what the spec asks for becomes the target revision.

use std::sync::Arc;

use holdfast_crds::Needed;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Blocker, Context, Fact, Unknown, before, crds, empty_files, generated, jobs, preflight, pull,
    rollout,
};
use crate::model::{labels, revision::Revision};

pub fn admit(ctx: &mut Context) -> Fact<()> {
    // What stops a new revision must not stop the repair of the one that runs.
    match consider(ctx) {
        Err(Unknown::Failed(blocker)) => ctx.gate = Some(*blocker),
        other => other?,
    }
    Ok(())
}

fn consider(ctx: &mut Context) -> Fact<()> {
    if matches!(ctx.world.wanted, Err(Blocker::Reading)) {
        return withhold(ctx, Blocker::Reading);
    }
    let digest = ctx
        .world
        .wanted
        .as_ref()
        .ok()
        .map(|wanted| wanted.digest.to_string());
    let is = |revision: &Option<holdfast_crds::RevisionRef>| {
        revision
            .as_ref()
            .is_some_and(|r| Some(&r.digest) == digest.as_ref())
    };
    let (is_target, is_current) = (is(&ctx.status.target), is(&ctx.status.current));
    if is_target && !(ctx.retry_asked && ctx.status.failure.is_some()) {
        acknowledge_retry(ctx);
        empty_files::note(ctx);
        return Ok(());
    }

    // An outgoing operator would read its own bundle as a change, and put its version back (P1).
    let from_image = ctx
        .spec
        .sources
        .iter()
        .any(|source| source.bundle.is_some());
    if from_image && !ctx.facts.replica_is_current()? {
        ctx.retry = true;
        return withhold(ctx, Blocker::OutdatedReplica);
    }

    let wanted = ctx.world.wanted.clone()?;
    if is_current {
        return revert(ctx, &wanted);
    }
    empty_files::check(ctx, &wanted)?;
    await_dependencies(ctx)?;
    start(ctx, &wanted)
}

/// The spec asks for the last healthy revision again. That is a rollback, and has its guards.
fn revert(ctx: &mut Context, wanted: &Revision) -> Fact<()> {
    if let Some(why) = crds::point_of_no_return(ctx)? {
        if ctx.status.failure.is_none() {
            rollout::fail(ctx, "the spec was reverted");
        }
        return Err(Blocker::Preflight(vec![why]).into());
    }
    if ctx.status.rollout.is_none() {
        before::record(ctx, wanted, wanted)?;
    }
    ctx.status.target = ctx.status.current.clone();
    begin(ctx);
    Ok(())
}

/// This replica cannot tell what is wanted. That is only news if the spec has changed.
fn withhold(ctx: &mut Context, blocker: Blocker) -> Fact<()> {
    ctx.undecided = true;
    match ctx.status.observed_generation == ctx.world.stored.generation {
        true => Ok(()),
        false => Err(blocker.into()),
    }
}

fn start(ctx: &mut Context, wanted: &Arc<Revision>) -> Fact<()> {
    let report = preflight::check(ctx, wanted)?;
    if !report.objections.is_empty() {
        return Err(Blocker::NotOwned([report.objections, report.findings].concat()).into());
    }
    let base = report
        .baseline
        .clone()
        .map(Arc::new)
        .or_else(|| ctx.current());
    let (early, late) = pull::subjects(base.as_deref(), &report.revision);
    let mut findings = report.findings;
    let mut warnings = report.warnings;
    match pull::check(ctx, &early)? {
        pull::Verdict::Failed(message) => findings.push(message),
        pull::Verdict::Skipped(why) => warnings.push(why),
        pull::Verdict::Running if findings.is_empty() => return Err(Blocker::CheckingImages.into()),
        _ => {}
    }
    if !findings.is_empty() {
        return Err(Blocker::Preflight(findings).into());
    }

    if let Some(base) = &base {
        before::record(ctx, base, &report.revision)?;
    }
    if ctx.status.revisions.is_empty() {
        generated::recall(ctx, report.baseline.as_ref().unwrap_or(&report.revision));
    }
    if let Some(baseline) = report.baseline {
        ctx.status.current = Some(ctx.record(baseline));
    }
    ctx.status.target = Some(ctx.record(report.revision));
    ctx.status.warnings = warnings;
    begin(ctx);
    ctx.pull_pods = None;
    if let Some(rollout) = &mut ctx.status.rollout {
        rollout.pulled = late.is_empty() && !report.checks_pods_later;
        if let Some(since) = report.under_way_since {
            rollout.started = Some(Time(since));
        }
    }
    Ok(())
}

fn begin(ctx: &mut Context) {
    ctx.status.failure = None;
    empty_files::note(ctx);
    let target = ctx.status.target.clone();
    if let Some(record) = ctx.record_of(target) {
        record.needed = Needed::Whole;
    }
    rollout::start(ctx);
    jobs::run_failed_again(ctx);
    acknowledge_retry(ctx);
}

fn acknowledge_retry(ctx: &mut Context) {
    if !ctx.retry_asked {
        return;
    }
    ctx.status.ledger.retry = ctx.world.installation.mark(labels::RETRY).map(Into::into);
    jobs::run_failed_again(ctx);
    let now = ctx.stamp();
    if let Some(rollout) = &mut ctx.status.rollout {
        rollout.progressed = Some(now);
    }
}

fn await_dependencies(ctx: &Context) -> Result<(), Blocker> {
    let mut path = vec![ctx.name.to_string()];
    if finds_cycle(ctx, &mut path, &mut Vec::new()) {
        return Err(Blocker::DependencyCycle(path));
    }
    for dependency in &ctx.spec.depends_on {
        let name = dependency.name.clone();
        let state = match ctx.facts.peer(&name) {
            Some(peer) if peer.is_ready() => continue,
            Some(_) => "is not Ready",
            None => "does not exist",
        };
        return Err(Blocker::Dependency { name, state });
    }
    Ok(())
}

/// Extends `path` to a cycle back to its first name, if there is one.
fn finds_cycle(ctx: &Context, path: &mut Vec<String>, visited: &mut Vec<String>) -> bool {
    let peer = path.last().and_then(|name| ctx.facts.peer(name));
    let next = match (path.len(), peer.as_ref().map(|peer| &peer.spec)) {
        (1, _) => &ctx.spec.depends_on,
        (_, Some(Ok(spec))) => &spec.depends_on,
        _ => return false,
    };
    for name in next.iter().map(|dependency| &dependency.name) {
        if visited.contains(name) {
            continue;
        }
        visited.push(name.clone());
        path.push(name.clone());
        if name == ctx.name || finds_cycle(ctx, path, visited) {
            return true;
        }
        path.pop();
    }
    false
}
