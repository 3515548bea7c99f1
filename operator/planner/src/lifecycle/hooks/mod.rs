//! Helm's hooks, as steps of a plan. `status.ledger.hooks` says which is next, and each object is labelled
//! with its run, so a crash neither skips a hook nor repeats one.

mod clean_up;
mod restore;
mod run;
pub mod uninstall;

use holdfast_crds::{HookEvent, HookRun};
use jiff::SignedDuration;

use crate::{
    Blocker, Fact,
    context::{Context, Outcome, Phase, Step, Update},
    health::start_limit,
    kinds::secret,
    model::{object::hooks, revision::Revision, time::later, warning},
};

pub use clean_up::clean_up;
pub use restore::restore;

/// In a first install no pod is at stake, and Helm does not wait for them at all.
const INSTALL_PATIENCE: SignedDuration = SignedDuration::from_secs(10);

/// How far the objects and pods have come.
#[derive(Clone, Copy, PartialEq)]
pub enum Pods {
    /// As many run the goal as can.
    Updated,
    /// A workload has no new pod that is Ready, and may have none until the hooks have run.
    Unready,
    OnTheirWay,
}

/// The run of the rollout under way.
fn pending<'a>(ctx: &'a Context) -> Option<&'a HookRun> {
    ctx.status
        .ledger
        .hooks
        .as_ref()
        .filter(|_| ctx.status.rollout.is_some())
}

/// Whether the `pre-` hooks keep the goal out of all later stages.
pub fn come_first(ctx: &Context) -> bool {
    pending(ctx).is_some_and(|run| hooks::after(run.event).is_some())
}

pub fn are_done(ctx: &Context) -> bool {
    pending(ctx).is_none()
}

/// Grows with each hook.
pub fn progress(ctx: &Context, goal: &Revision) -> usize {
    let before = if come_first(ctx) { 0 } else { goal.hooks.len() };
    pending(ctx).map_or(0, |run| before + run.done as usize)
}

/// The `pre-` hooks, which may read the generated Secrets.
pub fn before(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let Some(run) = pending(ctx).filter(|_| come_first(ctx)) else {
        return Ok(Step::none());
    };
    let secrets = secret::sync(ctx, true)?;
    match secrets.outcome {
        Outcome::Blocked | Outcome::Writing if !ctx.allows().undoes => Ok(secrets),
        _ => advance(ctx, goal, run),
    }
}

/// The `post-` hooks.
pub fn after(ctx: &Context, goal: &Revision, pods: Pods) -> Fact<Step> {
    let Some(run) = pending(ctx).filter(|_| !come_first(ctx) && ctx.allows().advances) else {
        return Ok(Step::none());
    };
    if run.begun || pods == Pods::Updated || goal.hooks_for(run.event).is_empty() {
        return advance(ctx, goal, run);
    }
    match ctx
        .progressed()
        .map(|at| later(at, patience(ctx)))
        .filter(|_| pods == Pods::Unready)
    {
        Some(due) if due <= ctx.now => advance(ctx, goal, run),
        due => Ok(due.map(Step::wake_at).unwrap_or_default()),
    }
}

/// How long a hook waits for pods that are not Ready, and a rollback for a hook. It leaves half the start limit.
fn patience(ctx: &Context) -> SignedDuration {
    let half = start_limit::least(ctx) / 2;
    match Phase::of(&ctx.status) {
        Phase::Installing => half.min(INSTALL_PATIENCE),
        _ => half,
    }
}

fn advance(ctx: &Context, goal: &Revision, run: &HookRun) -> Fact<Step> {
    let Some(step) = run::next_hook(ctx, goal, run)? else {
        return Ok(
            Step::from(Update::NextHooks(hooks::after(run.event))).counting_as(Outcome::Blocked)
        );
    };
    let is_way_back = matches!(run.event, HookEvent::PreRollback | HookEvent::PostRollback);
    let Some(blocker) = Blocker::foremost(&step.blockers).filter(|_| is_way_back) else {
        return Ok(step);
    };
    // Nothing that a release ships can block its rollback (P9).
    let due = later(ctx.progressed().unwrap_or(ctx.now), patience(ctx));
    if !blocker.is_failure() && ctx.now < due {
        return Ok(step.and(Step::wake_at(due)));
    }
    let warning = warning::from_hook(format_args!("the rollback has gone on without {blocker}"));
    Ok(run::passed(run).and(Update::Warn(warning)))
}
