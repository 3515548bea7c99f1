//! When each of `spec.checks` is made. One that has passed is recorded, and is not made again in that rollout.

use std::collections::BTreeSet;

use holdfast_crds::{Check, HookEvent};
use jiff::Timestamp;

use super::{helper, job, node::Updated, not_passed, object, prometheus};
use crate::{
    Fact, Write, all,
    context::{Context, Step, Update},
    health::start_limit,
    model::{
        blocker::CheckState, digest::Digest, observed::Cause, revision::Revision, time::later,
    },
};

const NO_TESTS: &str = "the manifests have no `test` hook";

/// What is wrong with the checks themselves, as far as it can be told with no request.
pub fn mistakes(ctx: &Context, revision: &Revision) -> Vec<String> {
    let mistakes = ctx.spec.checks.iter().filter_map(|check| {
        let lacks_tests =
            check.helm_tests.is_some() && revision.hooks_for(HookEvent::Test).is_empty();
        let mistake = (check
            .object
            .as_ref()
            .and_then(|it| object::mistake(it, revision)))
        .or(check
            .prometheus
            .as_ref()
            .and_then(prometheus::mistake)
            .map(Into::into))
        .or(lacks_tests.then(|| NO_TESTS.into()))?;
        Some(format!("check {}: {mistake}", check.name))
    });
    mistakes.collect()
}

pub fn invalid_jobs(ctx: &Context, revision: &Revision) -> Fact<Vec<String>> {
    let jobs = ctx
        .spec
        .checks
        .iter()
        .filter_map(|it| Some((&it.name, it.job.as_ref()?)));
    let invalid = all(jobs.map(|(name, check)| {
        let manifest = job::manifest(ctx, check, "dry-run", None);
        let refusal = ctx
            .facts
            .dry_run(&Write::put(ctx.desired(revision, &manifest), None))?
            .err();
        Ok(refusal
            .filter(|it| it.cause == Cause::Invalid)
            .map(|it| format!("check {name}: {}", it.message)))
    }))?;
    Ok(invalid.into_iter().flatten().collect())
}

/// Makes a check unless this run of it has passed.
fn once(
    ctx: &Context,
    check: &Check,
    pod: Option<&str>,
    make: impl FnOnce(&str) -> Fact<Step>,
) -> Fact<Step> {
    let run = helper::run_of(ctx, (check, pod));
    if ctx.status.ledger.checks.passed.contains(&run) {
        return Ok(Step::none());
    }
    let step = make(&run)?;
    Ok(match step.blockers.is_empty() {
        true => step.and(Update::CheckPassed(run)),
        false => step,
    })
}

/// After a canary's soak. Every query is put, so that one about the whole cluster stops a release early too.
pub fn on_canary(ctx: &Context, canary: &Updated) -> Fact<Step> {
    let subject = &canary.subject;
    let (node, pod) = (Some(subject.node()), Some(subject.pod.live.uid.as_str()));
    let deadline = canary.deadline(ctx).max(later(
        canary.soak_ends.unwrap_or(Timestamp::MIN),
        subject.start_limit(ctx) / 2,
    ));
    Step::all(
        ctx.spec
            .checks
            .iter()
            .map(|check| match (&check.job, &check.prometheus) {
                (Some(job), _) if job.per_node => once(ctx, check, pod, |run| {
                    job::check(ctx, &check.name, job::manifest(ctx, job, run, node))
                }),
                (_, Some(query)) => once(ctx, check, pod, |_| {
                    prometheus::check(ctx, &check.name, query, node, deadline)
                }),
                _ => Ok(Step::none()),
            }),
    )
}

/// Once every pod runs the goal.
pub fn at_the_end(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let deadline = later(ctx.progressed().unwrap_or(ctx.now), start_limit::least(ctx));
    Step::all(ctx.spec.checks.iter().map(|check| {
        let name = &check.name;
        match (&check.job, &check.prometheus) {
            (Some(job), _) if !job.per_node => once(ctx, check, None, |run| {
                job::check(ctx, name, job::manifest(ctx, job, run, None))
            }),
            (_, Some(query)) if !prometheus::is_per_node(query) => once(ctx, check, None, |_| {
                prometheus::check(ctx, name, query, None, deadline)
            }),
            _ if check.helm_tests.is_some() => Ok(helm_tests(ctx, goal, check)),
            _ => Ok(Step::none()),
        }
    }))
}

/// They are a run of hooks like any other, which holds the rollout from when it is begun.
fn helm_tests(ctx: &Context, goal: &Revision, check: &Check) -> Step {
    let tests = goal.hooks_for(HookEvent::Test);
    if tests.is_empty() {
        return not_passed(&check.name, CheckState::Unavailable, NO_TESTS.into());
    }
    let run = Digest::of(&(&ctx.status.target, HookEvent::Test)).short();
    if ctx.status.ledger.checks.passed.contains(&run) {
        return Step::none();
    }
    let kinds = ctx
        .status
        .ledger
        .kinds
        .iter()
        .cloned()
        .chain(tests.iter().map(|it| it.kind_ref()));
    not_passed(
        &check.name,
        CheckState::Pending,
        "the tests have not run".into(),
    )
    .and(Update::Kinds(Vec::from_iter(BTreeSet::from_iter(kinds))))
    .and(Update::CheckPassed(run))
    .and(Update::NextHooks(Some(HookEvent::Test)))
}
