//! Whether what the spec asks for becomes the target revision.

use std::sync::Arc;

use holdfast_crds::{RevisionRef, Source};
use jiff::SignedDuration;

use super::dependencies;
use crate::{
    Blocker, Fact, Unknown,
    context::{Context, Step, Update},
    health::before,
    kinds::{crd, job, secret},
    model::{digest::Digest, revision::Revision, time::later},
    preflight::{
        self, empty_files,
        pull::{self, PullResult},
    },
};

/// How long before a window opens the preflight is repeated.
const LAST_LOOK: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub struct Selection {
    pub step: Step,
    /// Why it does not become the target.
    pub withheld: Option<Blocker>,
    /// Whether this replica cannot tell what is wanted.
    pub undecided: bool,
}

/// What it means that the spec asks for a revision.
#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    /// It is the target already, and has not failed or is not to be tried again.
    Keep,
    /// It is the last healthy revision. That is a rollback, with its guards and with no preflight.
    Revert,
    Start,
}

pub fn request(ctx: &Context, wanted: &Revision) -> Request {
    let (status, digest) = (&ctx.status, wanted.digest.to_string());
    let is =
        |revision: &Option<RevisionRef>| revision.as_ref().is_some_and(|it| it.digest == digest);
    if is(&status.target) && !(ctx.retry_asked && status.failure.is_some())
        || is_held_back(ctx, wanted)
        || moved_tag(ctx, wanted).is_some()
    {
        Request::Keep
    } else if is(&status.current) {
        Request::Revert
    } else {
        Request::Start
    }
}

/// A person's rollback also holds against a release that was waiting then, as for a window.
fn is_held_back(ctx: &Context, wanted: &Revision) -> bool {
    ctx.status.failure.is_some()
        && !ctx.retry_asked
        && ctx.status.ledger.held_back == Some(wanted.digest.to_string())
}

/// All that a revision is made from but the content of tags and URLs, if it has any. How it is rolled out is left out.
fn inputs(ctx: &Context) -> Option<String> {
    let (spec, pinned) = (ctx.spec, ctx.world.notes.pinned?);
    let customizations = (
        &spec.images,
        &spec.mirrors,
        &spec.patches,
        &spec.exclude,
        &spec.ignore,
        spec.upgrade.deployment_strategy,
    );
    Some(
        Digest::of(&(
            pinned,
            &spec.sources,
            &spec.generated_secrets,
            customizations,
        ))
        .short(),
    )
}

/// Says so if nothing has changed but what a tag or a URL leads to. That is only seen when the sources happen to be
/// read again, as by a new leader, so it starts no upgrade (P7).
pub fn moved_tag(ctx: &Context, wanted: &Revision) -> Option<String> {
    let target = ctx.status.target.as_ref().filter(|it| {
        it.digest != wanted.digest.to_string() && !ctx.retry_asked && !is_held_back(ctx, wanted)
    })?;
    (inputs(ctx)? == *ctx.status.ledger.inputs.as_ref()?).then(|| {
        format!("a tag or a URL has other content than for revision {}; `holdfast retry` rolls that out", target.number)
    })
}

pub fn select(ctx: &Context) -> Fact<Selection> {
    // What stops a new revision must not stop the repair of the one that runs.
    match consider(ctx) {
        Err(Unknown::Failed(blocker)) => Ok(withhold(*blocker, Step::none())),
        selection => selection,
    }
}

fn consider(ctx: &Context) -> Fact<Selection> {
    let request = match ctx.world.wanted {
        Err(Blocker::Reading) => return Ok(undecided(ctx, Blocker::Reading, Step::none())),
        wanted => wanted.as_ref().ok().map(|wanted| request(ctx, wanted)),
    };
    if request == Some(Request::Keep) {
        let mistakes = ctx
            .world
            .wanted
            .iter()
            .flat_map(|it| preflight::mistakes(ctx, it));
        let mistakes = Some(Vec::from_iter(mistakes)).filter(|it| !it.is_empty());
        let moved = ctx.world.wanted.iter().filter_map(|it| moved_tag(ctx, it));
        let is_at_rest = ctx.status.rollout.is_none() && ctx.status.failure.is_none();
        let withheld = mistakes
            .map(Blocker::Preflight)
            .or_else(|| dependencies::lost(ctx))
            .filter(|_| is_at_rest);
        return Ok(Selection {
            withheld,
            ..accept(ctx, moved.map(Step::warning).collect())
        });
    }
    // An outgoing operator would read its own bundle as a change, and put its version back (P1).
    let from_image = ctx.spec.sources.iter().any(is_in_image);
    if from_image && !ctx.facts.replica_is_current()? {
        return Ok(undecided(
            ctx,
            Blocker::OutdatedReplica,
            Step::none().retrying(),
        ));
    }
    let wanted = ctx.world.wanted.clone()?;
    match request {
        Some(Request::Revert) => revert(ctx, &wanted),
        _ => start(ctx, &wanted),
    }
}

pub fn is_in_image(source: &Source) -> bool {
    source.bundle.is_some() || source.helm.as_ref().is_some_and(|it| it.bundle.is_some())
}

fn revert(ctx: &Context, wanted: &Revision) -> Fact<Selection> {
    if let Some(why) = crd::point_of_no_return(ctx)? {
        let ends_the_upgrade = ctx
            .status
            .failure
            .is_none()
            .then(|| Update::Fail("the spec was reverted".into()));
        return Ok(withhold(
            Blocker::Preflight(vec![why]),
            Step::from_iter(ends_the_upgrade),
        ));
    }
    let step = match ctx.status.rollout {
        None => before::record(ctx, wanted, wanted)?,
        Some(_) => Step::none(),
    };
    Ok(accept(
        ctx,
        step.and(Update::Revert).and(job::run_failed_again(ctx)),
    ))
}

fn start(ctx: &Context, wanted: &Revision) -> Fact<Selection> {
    empty_files::check(ctx, wanted)?;
    dependencies::check(ctx)?;
    let mut report = preflight::check(ctx, wanted)?;
    if !report.objections.is_empty() {
        return Err(Blocker::NotOwned([report.objections, report.findings].concat()).into());
    }
    let baseline = report.baseline.map(Arc::new);
    let base = baseline.clone().or_else(|| ctx.current());
    let subjects = pull::subjects(base.as_deref(), &report.revision);
    let (result, checking) = pull::check(ctx, &subjects.early)?;
    match result {
        PullResult::Passed { warning } => report.warnings.extend(warning),
        PullResult::Failed(message) => report.findings.push(message),
        PullResult::Running if report.findings.is_empty() => {
            return Ok(withhold(Blocker::CheckingImages, checking));
        }
        PullResult::Running => {}
    }
    if !report.findings.is_empty() {
        return Ok(withhold(Blocker::Preflight(report.findings), checking));
    }

    let is_upgrade = base.is_some() && report.under_way_since.is_none();
    if let Some(window) = ctx.next_window().filter(|_| is_upgrade) {
        // What the preflight has read is old by then, and is read again.
        let opens = window.opens().unwrap_or(ctx.now);
        let step = match later(opens, -LAST_LOOK) {
            look if ctx.now < look => Step::wake_at(look),
            _ => Step::wake_at(opens).retrying(),
        };
        return Ok(withhold(Blocker::OutsideWindow(window), checking.and(step)));
    }
    let mut step = match base.map(|base| before::record(ctx, &base, &report.revision)) {
        // The check's record stays, or each try would pull the images again.
        Some(Err(Unknown::Failed(blocker))) => return Ok(withhold(*blocker, checking)),
        records => pull::end(checking).and(records.transpose()?.unwrap_or_default()),
    };
    if ctx.status.revisions.is_empty() {
        step += secret::recall(ctx, baseline.as_deref().unwrap_or(&report.revision));
    }
    step.updates.extend(baseline.map(Update::Adopt));
    step.updates.push(Update::Start {
        revision: Arc::new(report.revision),
        warnings: report.warnings,
        is_checked: subjects.late.is_empty() && !report.checks_pods_later,
        since: report.under_way_since,
        hooks: report.hooks,
    });
    Ok(accept(ctx, step.and(job::run_failed_again(ctx))))
}

/// What the spec asks for is the target, and so a retry that was asked for has been acted on.
fn accept(ctx: &Context, step: Step) -> Selection {
    let mut step = step
        .and(empty_files::note(ctx))
        .and(Update::Inputs(inputs(ctx)));
    if ctx.retry_asked {
        step += job::run_failed_again(ctx).and(Update::Retried);
    }
    Selection {
        step,
        ..Selection::default()
    }
}

fn withhold(blocker: Blocker, step: Step) -> Selection {
    Selection {
        step,
        withheld: Some(blocker),
        undecided: false,
    }
}

/// That is only worth a report if the spec has changed.
fn undecided(ctx: &Context, blocker: Blocker, step: Step) -> Selection {
    let is_new = ctx.status.observed_generation != ctx.world.stored.generation;
    Selection {
        step,
        withheld: is_new.then_some(blocker),
        undecided: true,
    }
}
