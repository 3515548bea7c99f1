//! A Job runs once for each revision that changes it.

use holdfast_crds::{Needed, Replace};

use super::{
    Blocker, Context, Fact, before,
    context::Outcome,
    desired::Desired,
    health::Health,
    pods,
    removal::{self, Removal},
    sync, wants,
};
use crate::model::{
    object::{Kind, json::Json},
    observed::{JobState, Live},
    revision::Revision,
};

fn state(live: &Live) -> Option<&JobState> {
    live.workload()
        .filter(|_| live.key.class() == Kind::Job)
        .map(|job| &job.job)
}

fn has_completed(ctx: &Context, desired: &Desired) -> bool {
    let recorded = ctx
        .status
        .ledger
        .completed_jobs
        .get(&desired.manifest.key.path());
    recorded.is_some_and(|origin| origin == desired.origin())
}

fn is_stale(ctx: &Context, live: &Live) -> bool {
    ctx.status.ledger.stale_jobs.contains(&live.uid)
}

/// Brings the ledger up to date with the Jobs that have completed, or must run again.
pub fn note(ctx: &mut Context, goal: &Revision) {
    // Jobs are how add-ons put a CA into their webhook configuration, and a new one has none.
    let hooks: Vec<_> = ctx
        .ours()
        .filter(|live| live.key.class().is_webhook())
        .cloned()
        .collect();
    for hook in hooks {
        let before = ctx
            .status
            .ledger
            .uids
            .insert(hook.key.to_string(), hook.uid.clone());
        if before.is_some_and(|uid| uid != hook.uid) {
            ctx.status.ledger.completed_jobs.clear();
            run_again(ctx, |_| true);
        }
    }

    for job in goal.workloads().filter(|job| job.key.class() == Kind::Job) {
        let desired = ctx.desired(goal, job);
        let Some(live) = ctx.live(&job.key).filter(|live| desired.is_origin_of(live)) else {
            continue;
        };
        let complete = state(&live) == Some(&JobState::Complete) && !is_stale(ctx, &live);
        let completed = &mut ctx.status.ledger.completed_jobs;
        match complete {
            true => completed.insert(job.key.path(), desired.origin().into()),
            false => completed.remove(&job.key.path()),
        };
    }

    if ctx.inventory.faults().next().is_none() {
        let known = |test: &dyn Fn(&crate::model::object::ObjectKey) -> bool| {
            let listed = ctx
                .needed(Needed::Whole)
                .flat_map(|(_, revision)| revision.objects.keys());
            listed.chain(ctx.inventory.ours.keys()).any(test)
        };
        let mut ledger = ctx.status.ledger.clone();
        ledger
            .stale_jobs
            .retain(|uid| ctx.ours().any(|live| live.uid == *uid));
        ledger
            .completed_jobs
            .retain(|path, _| known(&|key| key.class() == Kind::Job && key.path() == *path));
        ledger
            .uids
            .retain(|name, _| known(&|key| name.ends_with(&key.name) && key.to_string() == *name));
        ctx.status.ledger = ledger;
    }
}

pub fn run_failed_again(ctx: &mut Context) {
    run_again(ctx, |state| matches!(state, JobState::Failed(_)));
}

fn run_again(ctx: &mut Context, which: impl Fn(&JobState) -> bool) {
    let jobs = ctx.ours().filter(|live| state(live).is_some_and(&which));
    let uids: Vec<_> = jobs.map(|live| live.uid.clone()).collect();
    ctx.status.ledger.stale_jobs.extend(uids);
}

pub fn sync(ctx: &mut Context, desired: Desired) -> Fact<Outcome> {
    let completed = has_completed(ctx, &desired);
    match ctx.live(&desired.manifest.key) {
        // It has expired, as its TTL says.
        None if completed => return Ok(Outcome::Settled),
        Some(live) if completed && live.deleting => return Ok(Outcome::Settled),
        Some(live) => {
            let changed = !desired.is_origin_of(&live)
                && ctx.spec.upgrade.replace != Replace::Never
                && wants::as_last_written(ctx, &live.key).is_some();
            if changed || is_stale(ctx, &live) {
                return removal::remove(ctx, &live, Removal::Replace);
            }
        }
        None => {}
    }
    // With its TTL, it could complete and vanish unseen, and would be taken for drift.
    match completed {
        true => sync::sync(ctx, desired),
        false => sync::sync(
            ctx,
            desired.edited(|job| drop(job.unset("/spec/ttlSecondsAfterFinished"))),
        ),
    }
}

pub fn judge(ctx: &Context, desired: &Desired, live: Option<&Live>) -> Fact<Health> {
    if has_completed(ctx, desired) {
        return Ok(Health {
            progress: 1,
            ..Health::settled()
        });
    }
    let Some((live, job)) = live.and_then(|live| Some((live, live.workload()?))) else {
        return Ok(Health::default());
    };
    if job.job == JobState::Suspended || !before::excused(ctx, &live.key).is_empty() {
        return Ok(Health::settled());
    }
    let pods = ctx.facts.watch(&pods::feed(&live.key, &job.selector))?;
    let troubles = pods
        .values()
        .filter_map(|pod| Some((pod, pod.pod()?.trouble.as_ref()?)));
    let trouble = (troubles.max_by_key(|(pod, _)| pod.created))
        .map(|(pod, trouble)| format!("; {}: {trouble}", pods::describe(pod)))
        .unwrap_or_default();
    let key = live.key.clone();
    Ok(Health::blocked(match &job.job {
        JobState::Failed(cause) if !is_stale(ctx, live) => Blocker::Failed {
            key,
            what: format!("it has failed ({cause}){trouble}"),
        },
        _ => Blocker::Waiting {
            key,
            what: format!("it has not completed{trouble}"),
        },
    }))
}
