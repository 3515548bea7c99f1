//! What the status says, in the terms of kstatus (P8).

use std::fmt::Display;

use holdfast_crds::{EventMark, InstallationStatus};
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Blocker, Context, history::Mode, time::later};
use crate::model::{digest::Digest, observed::Summary, text::one_line};

const DEGRADED: &str = "Degraded";
const FROM_APISERVER: &str = "apiserver: ";
const FROM_PREFLIGHT: &str = "preflight: ";
const WARNINGS: usize = 20;
/// A condition's message may have 32 KiB.
const MESSAGE: usize = 30_000;

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Ready,
    Reconciling,
    Stalled,
    Suspended,
}

type Verdict = (Standing, &'static str, String);

/// Whether pods were unwell at the last look. A pod that crashes again and again looks healthy to the
/// counters in between.
pub fn was_degraded(status: &InstallationStatus) -> bool {
    (status.conditions.iter()).any(|c| c.type_ == "Ready" && c.reason == DEGRADED)
}

/// The blocker to name first.
pub fn foremost(blockers: &[Blocker]) -> Option<&Blocker> {
    blockers
        .iter()
        .min_by_key(|b| (!b.stalls(), b.awaits_person()))
}

/// A warning of the apiserver's. It stands until the next revision.
pub fn from_apiserver(warning: impl Display) -> String {
    format!("{FROM_APISERVER}{warning}")
}

/// A warning of the preflight's, which stands as long.
pub fn from_preflight(warning: impl Display) -> String {
    format!("{FROM_PREFLIGHT}{warning}")
}

/// For `holdfast plan`, all of whose warnings are about one revision.
pub fn without_origin(warning: &str) -> &str {
    let origins = [FROM_APISERVER, FROM_PREFLIGHT];
    origins
        .iter()
        .find_map(|it| warning.strip_prefix(it))
        .unwrap_or(warning)
}

pub fn conclude(ctx: &mut Context) {
    if ctx.world.stored.spec.is_ok() && !ctx.undecided {
        gather_warnings(ctx);
    }
    let generation = ctx.world.stored.generation;
    let verdict = verdict(ctx).or_else(|| {
        // A repair in hand says nothing new, but a new spec must not inherit the old verdict.
        let stale = ctx.status.observed_generation != generation;
        stale.then(|| {
            (
                Standing::Reconciling,
                "Progressing",
                "repairing objects".into(),
            )
        })
    });
    if let Some((standing, reason, mut message)) = verdict {
        // Ready's message has all the warnings.
        for note in ctx.notes.iter().filter(|_| standing != Standing::Ready) {
            if !message.contains(note) {
                message = format!("{message}; {note}");
            }
        }
        let message = one_line(&message, MESSAGE);
        let mut set = |name, holds| {
            set(
                ctx,
                name,
                holds,
                reason,
                if holds || name == "Ready" {
                    &message
                } else {
                    ""
                },
            )
        };
        set("Ready", standing == Standing::Ready);
        set("Reconciling", standing == Standing::Reconciling);
        set("Stalled", standing == Standing::Stalled);
        mark_event(ctx, standing, reason);
    }
    let held = ctx
        .status
        .held
        .iter()
        .map(|held| format!("{} is in use by {}", held.object, held.by));
    match one_line(&held.collect::<Vec<_>>().join("; "), MESSAGE).as_str() {
        "" => set(ctx, "Holding", false, "NothingHeld", ""),
        message => set(ctx, "Holding", true, "InUse", message),
    }
    ctx.status.observed_generation = generation;
}

/// `None` if writes are in hand that nothing is waiting for.
fn verdict(ctx: &Context) -> Option<Verdict> {
    let status = &ctx.status;
    let blocker = foremost(&ctx.blockers);
    let of = |blocker: &Blocker, otherwise| {
        let standing = if blocker.stalls() {
            Standing::Stalled
        } else {
            Standing::Reconciling
        };
        (
            standing,
            blocker.reason().unwrap_or(otherwise),
            blocker.to_string(),
        )
    };
    if ctx.world.installation.deleting {
        let removing = (
            Standing::Reconciling,
            "Uninstalling",
            "removing the add-on".into(),
        );
        return Some(
            ctx.gate
                .as_ref()
                .or(blocker)
                .map_or(removing, |b| of(b, "Uninstalling")),
        );
    }
    let nothing_amiss = ctx.paused || blocker.is_none() && status.rollout.is_none();
    if ctx.undecided && ctx.gate.is_none() && nothing_amiss {
        return None;
    }
    if ctx.paused {
        let why = blocker.map(|b| format!("; {b}")).unwrap_or_default();
        return Some((
            Standing::Suspended,
            "Suspended",
            format!("spec.suspend holds back changes and repairs{why}"),
        ));
    }
    if let Some(gate) = &ctx.gate {
        let (standing, reason, message) = of(gate, "Progressing");
        let also = blocker
            .filter(|b| b.stalls() && *b != gate)
            .map(|b| format!("; also, {b}"));
        return Some((standing, reason, message + &also.unwrap_or_default()));
    }
    if let Some(failure) = &status.failure {
        return Some(after_failure(ctx, &failure.message, blocker));
    }

    let number = ctx.goal_ref().map_or(0, |goal| goal.number);
    match (ctx.mode(), blocker) {
        (Mode::Steady, Some(b))
            if b.stalls() || ctx.olds(holdfast_crds::Needed::Whole).is_empty() =>
        {
            Some(of(b, DEGRADED))
        }
        (Mode::First, Some(b)) if b.stalls() => Some(of(b, "InstallFailed")),
        (Mode::Back, Some(b)) if b.stalls() => Some(of(b, "RollbackFailed")),
        (_, Some(b)) => Some(of(b, "Progressing")),
        (Mode::Steady, None) if ctx.writes.is_empty() => {
            Some((Standing::Ready, "Installed", installed(ctx, number)))
        }
        (Mode::Steady, None) if ctx.record.is_empty() => None,
        _ => Some((
            Standing::Reconciling,
            "Progressing",
            format!("rolling out revision {number}"),
        )),
    }
}

fn after_failure(ctx: &Context, cause: &str, blocker: Option<&Blocker>) -> Verdict {
    let number =
        |revision: &Option<holdfast_crds::RevisionRef>| revision.as_ref().map_or(0, |r| r.number);
    let (target, current) = (number(&ctx.status.target), number(&ctx.status.current));
    let now = blocker.map(|b| format!("; now {b}")).unwrap_or_default();
    let was_back = (ctx.world.stored.status.conditions.iter()).any(|c| c.reason == "RolledBack");
    let has_old_pods = !ctx.olds(holdfast_crds::Needed::Whole).is_empty();
    let busy = !ctx.writes.is_empty() || has_old_pods && blocker.is_some_and(|b| !b.stalls());
    let (standing, reason, what) = match ctx.mode() {
        Mode::Halted => {
            return (
                Standing::Stalled,
                "Halted",
                format!("revision {target} failed and was halted: {cause}"),
            );
        }
        Mode::Back if blocker.is_some_and(Blocker::is_failure) => (
            Standing::Stalled,
            "RollbackFailed",
            "is stuck on the way back",
        ),
        Mode::Steady if was_back || !busy => (Standing::Stalled, "RolledBack", "was rolled back"),
        _ => (Standing::Reconciling, "RollingBack", "is being rolled back"),
    };
    (
        standing,
        reason,
        format!("revision {target} failed and {what} to revision {current}: {cause}{now}"),
    )
}

/// What is shown with Ready, and does not clear it.
fn installed(ctx: &Context, number: i64) -> String {
    let status = &ctx.status;
    let mut notes = vec![format!("revision {number} is running")];
    notes.extend(status.daemon_sets.iter().filter(|fleet| fleet.skipped > 0).map(|fleet| {
        let (namespace, name, nodes) = (&fleet.namespace, &fleet.name, fleet.skipped_nodes.join(", "));
        format!("DaemonSet {namespace}/{name} skipped {} node(s), to be updated on their return: {nodes}", fleet.skipped)
    }));
    notes.extend(ctx.ours().filter_map(|live| match &live.summary {
        Summary::Link {
            complaint: Some(complaint),
            ..
        } => Some(format!("{}: {complaint}", live.key)),
        _ => None,
    }));
    notes.extend(
        status
            .warnings
            .iter()
            .map(|warning| format!("warning: {warning}")),
    );
    notes.join("; ")
}

fn gather_warnings(ctx: &mut Context) {
    let said = ctx
        .status
        .warnings
        .iter()
        .filter(|warning| {
            warning.starts_with(FROM_APISERVER) || warning.starts_with(FROM_PREFLIGHT)
        })
        .cloned();
    let results = ctx.world.results.warnings.iter().map(from_apiserver);
    let own = (ctx
        .notes
        .iter()
        .chain(&ctx.world.notes.warnings)
        .chain(&ctx.warnings)
        .cloned())
    .chain(ctx.goal().and_then(|goal| goal.warning()));
    let mut warnings = Vec::new();
    for warning in own
        .chain(said)
        .chain(results)
        .map(|warning| one_line(&warning, 512))
    {
        if warnings.len() < WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    ctx.status.warnings = warnings;
}

fn set(ctx: &mut Context, name: &str, holds: bool, reason: &str, message: &str) {
    let mut condition = Condition {
        type_: name.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: Some(ctx.world.stored.generation),
        last_transition_time: ctx.stamp(),
    };
    let conditions = &mut ctx.status.conditions;
    match conditions.iter_mut().find(|known| known.type_ == name) {
        Some(known) => {
            if known.status == condition.status {
                condition.last_transition_time = known.last_transition_time.clone();
            }
            *known = condition;
        }
        None => conditions.push(condition),
    }
}

/// There is an Event when the reason or the input changes, and not when only the details do.
fn mark_event(ctx: &mut Context, standing: Standing, reason: &str) {
    let input = match (standing, ctx.world.wanted) {
        (Standing::Stalled, Ok(wanted)) if ctx.gate.is_some() => wanted.digest.to_string(),
        (Standing::Stalled, Err(blocker)) => blocker.to_string(),
        (Standing::Ready, _) => ctx.status.warnings.concat(),
        _ => ctx.notes.iter().cloned().collect(),
    };
    let subject = Digest::of(&(reason, &ctx.status.target, input)).short();
    let last = ctx.status.ledger.event.as_ref();
    if last.is_some_and(|last| last.subject == subject) {
        return;
    }
    let earliest = last
        .and_then(|last| last.time.as_ref())
        .map(|time| later(time.0, SignedDuration::from_secs(1)));
    let mut mark = EventMark::default();
    (mark.subject, mark.time) = (subject, earliest.max(Some(ctx.stamp().0)).map(Time));
    ctx.status.ledger.event = Some(mark);
}
