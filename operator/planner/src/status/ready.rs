//! Which of `Ready`, `Reconciling` and `Stalled` is true, and with what reason and message.

use holdfast_crds::{Needed, OnFailure, RevisionRef};

use crate::{
    Blocker, Reason,
    context::{Context, Phase, Step},
    lifecycle::{Decision, way_back},
    model::{blocker::DrainState, observed::Summary},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Overall {
    Ready,
    Reconciling,
    Stalled,
    /// None of the three.
    Suspended,
}

pub struct Readiness {
    pub state: Overall,
    pub reason: Reason,
    pub message: String,
}

impl Overall {
    fn because(self, reason: Reason, message: impl Into<String>) -> Readiness {
        Readiness {
            state: self,
            reason,
            message: message.into(),
        }
    }
}

/// `None` if the conditions stay as they are.
pub fn of(decision: &Decision, warnings: &[String]) -> Option<Readiness> {
    let ctx = &decision.ctx;
    // A repair in hand says nothing new, but a new spec must not inherit the old conditions.
    let is_stale = ctx.status.observed_generation != ctx.world.stored.generation;
    changed(decision, warnings).or_else(|| {
        is_stale.then(|| Overall::Reconciling.because(Reason::Progressing, "repairing objects"))
    })
}

fn blocked(blocker: &Blocker, otherwise: Reason) -> Readiness {
    let state = if blocker.stalls() {
        Overall::Stalled
    } else {
        Overall::Reconciling
    };
    state.because(blocker.reason().unwrap_or(otherwise), blocker.to_string())
}

/// `None` if writes are in hand that nothing is waiting for.
fn changed(decision: &Decision, warnings: &[String]) -> Option<Readiness> {
    let Decision {
        ctx,
        step,
        withheld,
        ..
    } = decision;
    let blocker = Blocker::foremost(&step.blockers);
    if ctx.world.installation.deleting {
        return Some(match withheld.as_ref().or(blocker) {
            Some(blocker) => blocked(blocker, Reason::Uninstalling),
            None => Overall::Reconciling.because(Reason::Uninstalling, "removing the add-on"),
        });
    }
    let nothing_amiss = decision.paused || blocker.is_none() && ctx.status.rollout.is_none();
    if decision.undecided && withheld.is_none() && nothing_amiss {
        return None;
    }
    if decision.paused {
        let why = blocker.map(|b| format!("; {b}")).unwrap_or_default();
        let rollback = match way_back::is_asked_for(ctx) {
            true => "; a rollback has been asked for, and waits for `holdfast resume`",
            false => "",
        };
        let message = format!("spec.suspend holds back changes and repairs{rollback}{why}");
        return Some(Overall::Suspended.because(Reason::Suspended, message));
    }
    if let Some(withheld) = withheld {
        let mut readiness = blocked(withheld, Reason::Progressing);
        let also = blocker.filter(|b| b.stalls() && *b != withheld);
        readiness
            .message
            .extend(also.map(|b| format!("; also, {b}")));
        // Whoever has asked for a rollback is waiting to hear of it.
        if let Some(failure) = ctx.status.failure.as_ref().filter(|it| it.requested) {
            readiness.message += &format!(
                "; {}",
                after_failure(ctx, step, &failure.message, None).message
            );
        }
        return Some(readiness);
    }
    if let Some(failure) = &ctx.status.failure {
        return Some(after_failure(ctx, step, &failure.message, blocker));
    }

    let number = ctx.goal_ref().map_or(0, |goal| goal.number);
    // Others may take weeks to drain the nodes, and a delivery tool would give up.
    let awaits_drains = |it: &Blocker| it.drain_state() == Some(DrainState::LeftToOthers);
    if blocker.is_some() && step.blockers.iter().all(awaits_drains) && !ctx.allows().undoes {
        let nodes = Vec::from_iter(step.blockers.iter().map(Blocker::to_string)).join("; ");
        return Some(Overall::Ready.because(
            Reason::Installed,
            format!("{}; {nodes}", installed(ctx, number, warnings)),
        ));
    }
    Some(match (Phase::of(&ctx.status), blocker) {
        (Phase::Steady, Some(b)) if b.stalls() || ctx.olds(Needed::Whole).is_empty() => {
            blocked(b, Reason::Degraded)
        }
        (Phase::Installing, Some(b)) if b.stalls() => blocked(b, Reason::InstallFailed),
        (Phase::RollingBack, Some(b)) if b.stalls() => blocked(b, Reason::RollbackFailed),
        (_, Some(b)) => blocked(b, Reason::Progressing),
        (Phase::Steady, None) if step.writes.is_empty() => {
            Overall::Ready.because(Reason::Installed, installed(ctx, number, warnings))
        }
        (Phase::Steady, None) if ctx.unstored().is_empty() => return None,
        _ => Overall::Reconciling.because(
            Reason::Progressing,
            format!("rolling out revision {number}"),
        ),
    })
}

fn after_failure(ctx: &Context, step: &Step, cause: &str, blocker: Option<&Blocker>) -> Readiness {
    let number = |revision: &Option<RevisionRef>| revision.as_ref().map_or(0, |r| r.number);
    let (target, current) = (number(&ctx.status.target), number(&ctx.status.current));
    let now = blocker.map(|b| format!("; now {b}")).unwrap_or_default();
    let has_old_pods = !ctx.olds(Needed::Whole).is_empty();
    let busy = !step.writes.is_empty() || has_old_pods && blocker.is_some_and(|b| !b.stalls());
    let (state, reason, what) = match Phase::of(&ctx.status) {
        Phase::Halted => {
            let next = match ctx.spec.upgrade.on_failure {
                OnFailure::Halt => {
                    "; upgrade.onFailure is Halt, so fix the release or run `holdfast rollback`"
                }
                _ => "",
            };
            let message = format!("revision {target} failed and was halted: {cause}{next}");
            return Overall::Stalled.because(Reason::Halted, message);
        }
        Phase::RollingBack if blocker.is_some_and(Blocker::is_failure) => (
            Overall::Stalled,
            Reason::RollbackFailed,
            "is stuck on the way back",
        ),
        Phase::Steady if ctx.was(Reason::RolledBack) || !busy => {
            (Overall::Stalled, Reason::RolledBack, "was rolled back")
        }
        _ => (
            Overall::Reconciling,
            Reason::RollingBack,
            "is being rolled back",
        ),
    };
    let message = match ctx.status.failure.as_ref().is_some_and(|it| it.requested) {
        true => format!(
            "revision {target} {what} to revision {current} on request, until the input changes or someone retries{now}"
        ),
        false => format!("revision {target} failed and {what} to revision {current}: {cause}{now}"),
    };
    state.because(reason, message)
}

/// What is shown with Ready, and does not clear it.
fn installed(ctx: &Context, number: i64, warnings: &[String]) -> String {
    let status = &ctx.status;
    let mut notes = vec![format!("revision {number} is running")];
    notes.extend(status.daemon_sets.iter().filter(|set| set.skipped > 0).map(|set| {
        let (namespace, name, nodes) = (&set.namespace, &set.name, set.skipped_nodes.join(", "));
        format!("DaemonSet {namespace}/{name} skipped {} node(s), to be updated on their return: {nodes}", set.skipped)
    }));
    notes.extend(ctx.ours().filter_map(|live| match &live.summary {
        Summary::Link {
            complaint: Some(complaint),
            ..
        } => Some(format!("{}: {complaint}", live.key)),
        _ => None,
    }));
    notes.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    notes.join("; ")
}
