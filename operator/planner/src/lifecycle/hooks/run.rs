//! One hook's turn: what an earlier run has left makes way, and a Job or a Pod is waited for.

use holdfast_crds::HookEvent;
use holdfast_crds::HookRun;

use crate::{
    Blocker, Cascade, Fact,
    apply::{desired_state, sync},
    context::{Context, Outcome, Step, Update},
    kinds::config,
    kinds::job,
    model::{
        desired::Desired,
        labels,
        object::{
            Kind, Manifest,
            hooks::{self, Deleted},
            json::{self, Json},
        },
        observed::{JobState, Live},
        revision::Revision,
        text::one_line,
    },
    removal::{self, Removal, Verdict},
};

pub const TTL: &str = "/spec/ttlSecondsAfterFinished";

pub enum State {
    Running,
    Succeeded,
    Failed(String),
}

/// Anything but a Job or a Pod has succeeded once it exists.
pub fn state(live: &Live) -> State {
    match (
        live.workload()
            .filter(|_| live.key.class() == Kind::Job)
            .map(|it| &it.job),
        live.pod(),
    ) {
        (Some(JobState::Failed(cause)), _) => State::Failed(format!("it has failed ({cause})")),
        (Some(JobState::Complete), _) | (None, None) => State::Succeeded,
        (_, Some(pod)) if pod.succeeded => State::Succeeded,
        (_, Some(pod)) if pod.finished => State::Failed("it has failed".into()),
        _ => State::Running,
    }
}

pub fn labelled(ctx: &Context, revision: &Revision, hook: &Manifest, label: &str) -> Desired {
    let desired = desired_state::widened(ctx, ctx.desired(revision, hook), &[], &[]);
    // Before an upgrade the copies are not there yet, and a hook sees the old config, as under Helm.
    let desired = match revision.hooks_for(HookEvent::PostUpgrade).contains(&hook)
        && !super::come_first(ctx)
        && ctx.allows().verifies
    {
        true => config::for_one_run(revision, desired, None),
        false => desired,
    };
    desired.edited(|body| body.set(&json::label(labels::HOOK), label))
}

fn recorded(run: &HookRun, change: impl FnOnce(&mut HookRun)) -> Step {
    let mut run = run.clone();
    change(&mut run);
    Step::from(Update::Hooks(run)).counting_as(Outcome::Blocked)
}

pub fn passed(run: &HookRun) -> Step {
    recorded(run, |it| (it.done, it.failure) = (it.done + 1, None))
}

/// `None` once all hooks of the run have succeeded.
pub fn next_hook(ctx: &Context, revision: &Revision, run: &HookRun) -> Fact<Option<Step>> {
    let Some(hook) = revision
        .hooks_for(run.event)
        .get(run.done as usize)
        .copied()
    else {
        return Ok(None);
    };
    let mut step = match &run.failure {
        Some(cause) => Step::blocked(Blocker::failed(&hook.key, cause)),
        None if !run.begun => recorded(run, |it| it.begun = true),
        None => turn(ctx, revision, run, hook)?,
    };
    step.outcome = step.outcome.max(Outcome::Blocked);
    Ok(Some(step))
}

fn turn(ctx: &Context, revision: &Revision, run: &HookRun, hook: &Manifest) -> Fact<Step> {
    let (key, label) = (&hook.key, format!("{}-{}", run.id, run.done));
    let runs = matches!(key.class(), Kind::Job | Kind::Pod);
    // With its TTL, a Job could complete and vanish unseen, and would run again.
    let desired = labelled(ctx, revision, hook, &label).edited(|body| drop(body.unset(TTL)));
    let Some(live) = ctx.live(key) else {
        return sync::object(ctx, desired);
    };
    if live.mark(labels::HOOK) != Some(&label) {
        // A chart may have one of its objects as a hook too, for when that does not exist.
        if revision.objects.contains_key(key) && !runs {
            return Ok(passed(run));
        }
        let removal = if runs {
            Removal::Replace
        } else {
            Removal::Prune(revision)
        };
        let goes = (runs || hooks::is_deleted(hook.body(), Deleted::BeforeCreation))
            && matches!(removal::judge(ctx, &live, removal)?, Verdict::Go);
        return match goes {
            true => Ok(delete(ctx, &live)),
            false => sync::object(ctx, desired),
        };
    }
    let event = hooks::name_of(run.event);
    Ok(match state(&live) {
        State::Succeeded => passed(run),
        _ if live.deleting => Step::awaiting_deletion(&live),
        State::Running => {
            let what = format!(
                "this {event} hook has not completed{}",
                job::trouble(ctx, &live)?
            );
            Step::blocked(Blocker::waiting(key, what))
        }
        State::Failed(cause) => {
            let cause = format!(
                "it is a {event} hook, and {cause}{}",
                job::trouble(ctx, &live)?
            );
            recorded(run, |it| it.failure = Some(one_line(&cause, 1024)))
        }
    })
}

/// One that still runs stays until its pods have stopped, so that its successor does not run beside it.
pub fn delete(ctx: &Context, live: &Live) -> Step {
    let cascade = match state(live) {
        State::Running => Cascade::Foreground,
        _ => Cascade::Background,
    };
    removal::carry_out(ctx, live, Verdict::Go, cascade)
}
