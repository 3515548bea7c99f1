//! The life of an Installation: from its spec to a target revision, through a rollout, to its removal.

pub mod converge;
pub mod dependencies;
pub mod evidence;
mod hooks;
mod probation;
pub mod revisions;
mod rollback;
mod rollout;
mod start_wait;
mod suspend;
pub mod target;
mod uninstall;
pub mod way_back;

use std::sync::Arc;

use holdfast_crds::{DeletionPolicy, RevisionRef};

use self::target::Selection;
use crate::{
    Blocker, Fact, Write,
    checks::helper,
    context::{Context, Step, inventory},
    daemonset,
    model::revision::Revision,
    preflight::pull,
    removal::{handover, packed},
};

/// All that a plan has decided, before it is put into conditions.
pub struct Decision<'a> {
    /// With every update made.
    pub ctx: Context<'a>,
    pub step: Step,
    /// Why what the spec asks for is not being rolled out.
    pub withheld: Option<Blocker>,
    /// Whether it is not known what the spec asks for, so that nothing may be called Ready.
    pub undecided: bool,
    /// Whether `suspend` is keeping something from being done.
    pub paused: bool,
    pub finalizer: bool,
    /// Revisions whose Secrets have been deleted.
    pub restore: Vec<(RevisionRef, Arc<Revision>)>,
}

impl<'a> Decision<'a> {
    pub fn of(ctx: &Context<'a>, step: Step) -> Self {
        let (ctx, step) = ctx.updated_by(step);
        Self {
            finalizer: ctx.has_finalizer(),
            ctx,
            step,
            withheld: None,
            undecided: false,
            paused: false,
            restore: Vec::new(),
        }
    }
}

pub fn decide<'a>(ctx: &Context<'a>) -> Fact<Decision<'a>> {
    if ctx.world.installation.deleting {
        return uninstall::decide(ctx);
    }
    if let Err(what) = &ctx.world.stored.spec {
        return Err(Blocker::Unsupported(what.clone()).into());
    }
    let ctx = &revisions::load(ctx)?;
    let (restore, warning) = revisions::lost(ctx)?;
    let ctx = &inventory::read(ctx)?;
    let decision = match ctx.spec.suspend {
        true => suspend::decide(ctx)?,
        false => reconcile(ctx)?,
    };

    // Even an orphaned add-on needs us once more if a DaemonSet is to get its strategy back or to be created, or a
    // node is cordoned.
    let rolls = |write: &Write| write.desired().is_some_and(|desired| desired.rolling);
    let rolling =
        decision.step.writes.iter().any(rolls) || daemonset::rolling(ctx).next().is_some();
    let hands_over = || {
        decision.ctx.goal().is_some_and(|goal| {
            let mut daemon_sets = goal.daemon_sets();
            daemon_sets
                .any(|it| !daemonset::handover::predecessors(&decision.ctx, &goal, it).is_empty())
        })
    };
    Ok(Decision {
        finalizer: ctx.spec.deletion_policy != DeletionPolicy::Orphan
            || rolling
            || decision.ctx.status.ledger.draining
            || hands_over(),
        restore,
        step: warning.and(decision.step),
        ..decision
    })
}

fn reconcile<'a>(ctx: &Context<'a>) -> Fact<Decision<'a>> {
    let back = match way_back::on_request(ctx)? {
        Some(step) => step,
        None => probation::judge(ctx)?,
    };
    let turns_back = back.changes_course();
    let (mut ctx, back) = ctx.updated_by(back);
    if turns_back {
        // The earlier revision may have kinds that are no longer watched.
        ctx = inventory::read(&ctx)?;
    }
    let ctx = &ctx;
    let Selection {
        step,
        withheld,
        undecided,
    } = target::select(ctx)?;
    let (ctx, selected) = ctx.updated_by(step.and(handover::announce(ctx)));
    let (ctx, advanced) = rollout::advance(ctx, selected.pull_pods.is_some())?;
    let mut step = selected.and(advanced).and(helper::clean_up(&ctx)?);
    if ctx.status.rollout.is_none() {
        step = back.and(step);
    }
    if !undecided {
        step += pull::clean_up(&ctx, step.pull_pods.as_ref())?.and(packed::collect(&ctx)?);
    }
    Ok(Decision {
        withheld,
        undecided,
        ..Decision::of(&ctx, step)
    })
}
