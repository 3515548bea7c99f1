//! What the status says of a decision, in the terms of kstatus (P8).

pub mod notices;
mod overdue;
mod ready;
pub mod throttle;

use holdfast_crds::{EventMark, InstallationStatus};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use self::ready::{Overall, Readiness};
use crate::{
    Fingerprint, Reason,
    context::{Context, Step},
    lifecycle::Decision,
    model::{
        digest::Digest,
        text::one_line,
        time::{duration, later},
        warning,
    },
};

const WARNINGS: usize = 20;
/// A condition's message may have 32 KiB.
const MESSAGE: usize = 30_000;

/// Also says when it changes with nothing but time.
pub fn of(decision: &Decision) -> (InstallationStatus, Option<Timestamp>) {
    let (ctx, step) = (&decision.ctx, &decision.step);
    let mut status = InstallationStatus::clone(&ctx.status);
    if ctx.world.stored.spec.is_ok() {
        status.ledger.seals = Fingerprint::pack(&ctx.fingerprints);
        if !decision.undecided {
            status.warnings = warnings(ctx, step);
        }
    }
    let mut wake = None;
    if let Some(readiness) = ready::of(decision, &status.warnings) {
        (status.ledger.waiting, wake) = overdue::note(decision, &readiness).unzip();
        let Readiness {
            mut state,
            reason,
            mut message,
        } = readiness;
        let is_overdue = wake.is_some_and(|due| due <= ctx.now);
        if is_overdue {
            let timeout = duration(ctx.spec.upgrade.timeout);
            (state, message) = (
                Overall::Stalled,
                format!("for more than {timeout:#}: {message}"),
            );
        }
        // Ready's message has all the warnings.
        for note in step.notes.iter().filter(|_| state != Overall::Ready) {
            if !message.contains(note) {
                message = format!("{message}; {note}");
            }
        }
        let message = one_line(&message, MESSAGE);
        for (name, holds_in) in [
            ("Ready", Overall::Ready),
            ("Reconciling", Overall::Reconciling),
            ("Stalled", Overall::Stalled),
        ] {
            let is_told = state == holds_in || holds_in == Overall::Ready;
            set(
                ctx,
                &mut status,
                name,
                state == holds_in,
                reason,
                if is_told { &message } else { "" },
            );
        }
        status.ledger.event = Some(event(decision, &status, state, reason, is_overdue));
    }
    let held = status
        .held
        .iter()
        .map(|held| format!("{} is in use by {}", held.object, held.by));
    match one_line(&held.collect::<Vec<_>>().join("; "), MESSAGE).as_str() {
        "" => set(ctx, &mut status, "Holding", false, Reason::NothingHeld, ""),
        message => set(ctx, &mut status, "Holding", true, Reason::InUse, message),
    }
    status.observed_generation = ctx.world.stored.generation;
    (status, wake)
}

fn warnings(ctx: &Context, step: &Step) -> Vec<String> {
    let own = step
        .notes
        .iter()
        .chain(&ctx.world.notes.warnings)
        .chain(&step.warnings)
        .cloned();
    let hooks = ctx.goal().and_then(|goal| goal.warning(ctx.spec));
    let standing = ctx
        .status
        .warnings
        .iter()
        .filter(|it| warning::is_about_the_revision(it))
        .cloned();
    let new = ctx
        .world
        .results
        .warnings
        .iter()
        .map(warning::from_apiserver);
    let mut warnings = Vec::new();
    for warning in own
        .chain(hooks)
        .chain(standing)
        .chain(new)
        .map(|warning| one_line(&warning, 512))
    {
        if warnings.len() < WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}

fn set(
    ctx: &Context,
    status: &mut InstallationStatus,
    name: &str,
    holds: bool,
    reason: Reason,
    message: &str,
) {
    let mut condition = Condition {
        type_: name.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: reason.name().into(),
        message: message.into(),
        observed_generation: Some(ctx.world.stored.generation),
        last_transition_time: ctx.stamp(),
    };
    let conditions = &mut status.conditions;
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
fn event(
    decision: &Decision,
    status: &InstallationStatus,
    state: Overall,
    reason: Reason,
    is_overdue: bool,
) -> EventMark {
    let input = match (state, decision.ctx.world.wanted) {
        _ if is_overdue => decision
            .step
            .notes
            .iter()
            .fold("overdue".to_owned(), |all, it| all + it),
        (Overall::Stalled, Ok(wanted)) if decision.withheld.is_some() => wanted.digest.to_string(),
        (Overall::Stalled, Err(blocker)) => blocker.to_string(),
        (Overall::Ready, _) => status.warnings.concat(),
        _ => decision.step.notes.iter().cloned().collect(),
    };
    let subject = Digest::of(&(reason.name(), &status.target, input)).short();
    let mut mark = status.ledger.event.clone().unwrap_or_default();
    if mark.subject != subject {
        let earliest = mark
            .time
            .map(|time| later(time.0, SignedDuration::from_secs(1)));
        (mark.subject, mark.time) = (
            subject,
            earliest.max(Some(decision.ctx.stamp().0)).map(Time),
        );
    }
    mark
}
