//! Going back to a stored revision, from probation or because a person asks for it (P9).
//!
//! The revision that is left stays the target, as a failed one. So the spec does not bring it back until the
//! input changes or someone retries.

use holdfast_crds::RevisionRef;

use crate::{
    Fact, Unknown,
    context::{Context, Step, Update},
    health::before,
    kinds::crd,
    model::labels,
};

/// The step that turns back to this revision, or why that cannot be done.
pub fn to(ctx: &Context, number: i64, cause: String) -> Fact<Result<Step, String>> {
    let status = &ctx.status;
    let Some(record) = status.revisions.iter().find(|it| it.number == number) else {
        return Ok(Err(format!("revision {number} is not stored")));
    };
    let at = RevisionRef {
        number,
        digest: record.digest.clone(),
    };
    let is_current = status.current.as_ref() == Some(&at);
    let why_not = match ctx.goal_ref() {
        _ if status.current.is_none() => Some("no revision has been healthy yet".into()),
        Some(goal) if *goal == at && is_current => Some(format!(
            "revision {number} is the one that runs, or is being returned to"
        )),
        _ if status.target.as_ref() == Some(&at) => Some(format!(
            "revision {number} is the one that the spec asks for; `holdfast retry` rolls it out"
        )),
        _ if !is_current && record.healthy.is_none() && record.failure.is_some() => {
            Some(format!("revision {number} has never been healthy"))
        }
        _ => None,
    };
    let revision = match (why_not, ctx.facts.revision(&at)) {
        (Some(why), _) => return Ok(Err(why)),
        (_, Err(Unknown::Failed(blocker))) => return Ok(Err(blocker.to_string())),
        (_, revision) => revision?,
    };
    let mut step = match ctx.current().filter(|_| status.rollout.is_none()) {
        Some(running) => before::record(ctx, &running, &revision)?,
        None => Step::none(),
    };
    step.updates
        .extend((!is_current).then_some(Update::Reinstate(at, revision)));
    step.updates
        .extend(status.failure.is_none().then_some(Update::Fail(cause)));
    Ok(
        match crd::point_of_no_return(&ctx.after(step.updates.clone()))? {
            Some(why) => Err(why),
            None => Ok(step.and(Update::TurnBack)),
        },
    )
}

pub fn is_asked_for(ctx: &Context) -> bool {
    let request = ctx.world.installation.mark(labels::ROLLBACK);
    request.is_some() && request != ctx.status.ledger.rollback.as_deref()
}

/// Answers the annotation `holdfast.dev/rollback` once, so that a refused request does not act later.
pub fn on_request(ctx: &Context) -> Fact<Option<Step>> {
    let request = ctx.world.installation.mark(labels::ROLLBACK);
    let Some(request) = request.filter(|_| is_asked_for(ctx)) else {
        return Ok(None);
    };
    // It is left from before the status was lost, and its number is of that life.
    if ctx.status.revisions.is_empty() {
        return Ok(Some(Update::RollbackAnswered(None).into()));
    }
    let back = match request.split('@').next().unwrap_or_default().trim().parse() {
        Ok(number) => to(ctx, number, "a person has asked for the rollback".into())?,
        Err(_) => Err(format!(
            "the annotation {} is not a revision's number",
            labels::ROLLBACK
        )),
    };
    Ok(Some(match back {
        Ok(step) => step
            .and(Step::from_iter(
                ctx.status.failure.is_none().then_some(Update::Requested),
            ))
            .and(Update::RollbackAnswered(None)),
        Err(why) => Update::RollbackAnswered(Some(format!("not done, as {why}"))).into(),
    }))
}
