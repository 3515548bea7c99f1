//! Whether what the spec asks for becomes the target revision.

use std::sync::Arc;

use holdfast_crds::Needed;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Blocker, Fact, Pass, Unknown, before, crds, empty_files, generated, jobs, preflight, pull,
    rollout,
};
use crate::{labels, revision::Revision};

pub fn admit(pass: &mut Pass) -> Fact<()> {
    // What stops a new revision must not stop the repair of the one that runs.
    match consider(pass) {
        Err(Unknown::Failed(blocker)) => pass.gate = Some(*blocker),
        other => other?,
    }
    Ok(())
}

fn consider(pass: &mut Pass) -> Fact<()> {
    if matches!(pass.world.wanted, Err(Blocker::Reading)) {
        return withhold(pass, Blocker::Reading);
    }
    let digest = pass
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
    let (is_target, is_current) = (is(&pass.status.target), is(&pass.status.current));
    if is_target && !(pass.retry_asked && pass.status.failure.is_some()) {
        acknowledge_retry(pass);
        empty_files::note(pass);
        return Ok(());
    }

    // An outgoing operator would read its own bundle as a change, and put its version back (P1).
    let from_image = pass
        .spec
        .sources
        .iter()
        .any(|source| source.bundle.is_some());
    if from_image && !pass.facts.replica_is_current()? {
        pass.retry = true;
        return withhold(pass, Blocker::OutdatedReplica);
    }

    let wanted = pass.world.wanted.clone()?;
    if is_current {
        return revert(pass, &wanted);
    }
    empty_files::check(pass, &wanted)?;
    await_dependencies(pass)?;
    start(pass, &wanted)
}

/// The spec asks for the last healthy revision again. That is a rollback, and has its guards.
fn revert(pass: &mut Pass, wanted: &Revision) -> Fact<()> {
    if let Some(why) = crds::point_of_no_return(pass)? {
        if pass.status.failure.is_none() {
            rollout::fail(pass, "the spec was reverted");
        }
        return Err(Blocker::Preflight(vec![why]).into());
    }
    if pass.status.rollout.is_none() {
        before::record(pass, wanted, wanted)?;
    }
    pass.status.target = pass.status.current.clone();
    begin(pass);
    Ok(())
}

/// This replica cannot tell what is wanted. That is only news if the spec has changed.
fn withhold(pass: &mut Pass, blocker: Blocker) -> Fact<()> {
    pass.undecided = true;
    match pass.status.observed_generation == pass.world.stored.generation {
        true => Ok(()),
        false => Err(blocker.into()),
    }
}

fn start(pass: &mut Pass, wanted: &Arc<Revision>) -> Fact<()> {
    let report = preflight::check(pass, wanted)?;
    if !report.objections.is_empty() {
        return Err(Blocker::NotOwned([report.objections, report.findings].concat()).into());
    }
    let base = report
        .baseline
        .clone()
        .map(Arc::new)
        .or_else(|| pass.current());
    let (early, late) = pull::subjects(base.as_deref(), &report.revision);
    let mut findings = report.findings;
    let mut warnings = report.warnings;
    match pull::check(pass, &early)? {
        pull::Verdict::Failed(message) => findings.push(message),
        pull::Verdict::Skipped(why) => warnings.push(why),
        pull::Verdict::Running if findings.is_empty() => return Err(Blocker::CheckingImages.into()),
        _ => {}
    }
    if !findings.is_empty() {
        return Err(Blocker::Preflight(findings).into());
    }

    if let Some(base) = &base {
        before::record(pass, base, &report.revision)?;
    }
    if pass.status.revisions.is_empty() {
        generated::recall(pass, report.baseline.as_ref().unwrap_or(&report.revision));
    }
    if let Some(baseline) = report.baseline {
        pass.status.current = Some(pass.record(baseline));
    }
    pass.status.target = Some(pass.record(report.revision));
    pass.status.warnings = warnings;
    begin(pass);
    pass.pull_pods = None;
    if let Some(rollout) = &mut pass.status.rollout {
        rollout.pulled = late.is_empty() && !report.checks_pods_later;
        if let Some(since) = report.under_way_since {
            rollout.started = Some(Time(since));
        }
    }
    Ok(())
}

fn begin(pass: &mut Pass) {
    pass.status.failure = None;
    empty_files::note(pass);
    let target = pass.status.target.clone();
    if let Some(record) = pass.record_of(target) {
        record.needed = Needed::Whole;
    }
    rollout::start(pass);
    jobs::run_failed_again(pass);
    acknowledge_retry(pass);
}

fn acknowledge_retry(pass: &mut Pass) {
    if !pass.retry_asked {
        return;
    }
    pass.status.ledger.retry = pass.world.installation.mark(labels::RETRY).map(Into::into);
    jobs::run_failed_again(pass);
    let now = pass.stamp();
    if let Some(rollout) = &mut pass.status.rollout {
        rollout.progressed = Some(now);
    }
}

fn await_dependencies(pass: &Pass) -> Result<(), Blocker> {
    let mut path = vec![pass.name.to_string()];
    if finds_cycle(pass, &mut path, &mut Vec::new()) {
        return Err(Blocker::DependencyCycle(path));
    }
    for dependency in &pass.spec.depends_on {
        let name = dependency.name.clone();
        let state = match pass.facts.peer(&name) {
            Some(peer) if peer.is_ready() => continue,
            Some(_) => "is not Ready",
            None => "does not exist",
        };
        return Err(Blocker::Dependency { name, state });
    }
    Ok(())
}

/// Extends `path` to a cycle back to its first name, if there is one.
fn finds_cycle(pass: &Pass, path: &mut Vec<String>, visited: &mut Vec<String>) -> bool {
    let peer = path.last().and_then(|name| pass.facts.peer(name));
    let next = match (path.len(), peer.as_ref().map(|peer| &peer.spec)) {
        (1, _) => &pass.spec.depends_on,
        (_, Some(Ok(spec))) => &spec.depends_on,
        _ => return false,
    };
    for name in next.iter().map(|dependency| &dependency.name) {
        if visited.contains(name) {
            continue;
        }
        visited.push(name.clone());
        path.push(name.clone());
        if name == pass.name || finds_cycle(pass, path, visited) {
            return true;
        }
        path.pop();
    }
    false
}
