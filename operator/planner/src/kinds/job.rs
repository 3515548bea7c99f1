//! A Job runs once for each revision that changes it.

use holdfast_crds::{Needed, Replace};

use super::Turn;
use crate::{
    Blocker, Fact,
    context::{Context, Step, Update},
    health::{Health, before, pods},
    model::{
        desired::Desired,
        object::{Kind, Manifest, ObjectKey, json::Json},
        observed::{JobState, Live},
        revision::Revision,
    },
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
pub fn note(ctx: &Context, goal: &Revision) -> Option<Update> {
    let ledger = &ctx.status.ledger;
    let (mut completed, mut stale, mut uids) = (
        ledger.completed_jobs.clone(),
        ledger.stale_jobs.clone(),
        ledger.uids.clone(),
    );

    // Jobs are how add-ons put a CA into their webhook configuration, and a new one has none.
    for config in ctx.ours().filter(|live| live.key.class().is_webhook()) {
        let before = uids.insert(config.key.to_string(), config.uid.clone());
        if before.is_some_and(|uid| uid != config.uid) {
            completed.clear();
            stale.extend(uids_of(ctx, |_| true));
        }
    }

    for job in goal.workloads().filter(|job| job.key.class() == Kind::Job) {
        let Some(live) = ctx.live_at(goal, job) else {
            continue;
        };
        match state(&live) == Some(&JobState::Complete) && !stale.contains(&live.uid) {
            true => completed.insert(job.key.path(), ctx.desired(goal, job).origin().into()),
            false => completed.remove(&job.key.path()),
        };
    }

    if ctx.inventory.faults().next().is_none() {
        let known = |test: &dyn Fn(&ObjectKey) -> bool| {
            let listed = ctx
                .needed(Needed::Whole)
                .flat_map(|(_, revision)| revision.objects.keys());
            listed.chain(ctx.inventory.ours.keys()).any(test)
        };
        stale.retain(|uid| ctx.ours().any(|live| live.uid == *uid));
        completed.retain(|path, _| known(&|key| key.class() == Kind::Job && key.path() == *path));
        uids.retain(|name, _| known(&|key| name.ends_with(&key.name) && key.to_string() == *name));
    }
    let is_same =
        (&completed, &stale, &uids) == (&ledger.completed_jobs, &ledger.stale_jobs, &ledger.uids);
    (!is_same).then_some(Update::Jobs {
        completed,
        stale,
        uids,
    })
}

pub fn run_failed_again(ctx: &Context) -> Step {
    uids_of(ctx, |state| matches!(state, JobState::Failed(_)))
        .map(Update::RunAgain)
        .collect()
}

fn uids_of(ctx: &Context, which: fn(&JobState) -> bool) -> impl Iterator<Item = String> {
    let jobs = ctx
        .ours()
        .filter(move |live| state(live).is_some_and(which));
    jobs.map(|live| live.uid.clone())
}

pub fn turn(ctx: &Context, desired: Desired) -> Turn {
    let completed = has_completed(ctx, &desired);
    let is_changed = |live: &Live| {
        !desired.is_origin_of(live)
            && ctx.spec.upgrade.replace != Replace::Never
            && ctx.as_last_written(&live.key).is_some()
    };
    match ctx.live(&desired.manifest.key) {
        // It has expired, as its TTL says.
        live if completed && live.as_ref().is_none_or(|it| it.deleting) => {
            Turn::Instead(Step::none())
        }
        Some(live) if is_changed(&live) || is_stale(ctx, &live) => Turn::Replace(live),
        _ if completed => Turn::Apply(desired),
        // With its TTL, it could complete and vanish unseen, and would be taken for drift.
        _ => Turn::Apply(desired.edited(|job| drop(job.unset("/spec/ttlSecondsAfterFinished")))),
    }
}

pub fn judge(ctx: &Context, goal: &Revision, manifest: &Manifest) -> Fact<Health> {
    if has_completed(ctx, &ctx.desired(goal, manifest)) {
        return Ok(Health {
            progress: 1,
            ..Health::settled()
        });
    }
    let live = ctx.live_at(goal, manifest);
    let Some((live, job)) = live
        .as_ref()
        .and_then(|live| Some((live, live.workload()?)))
    else {
        return Ok(Health::default());
    };
    if job.job == JobState::Suspended || !before::excused(ctx, &live.key).is_empty() {
        return Ok(Health::settled());
    }
    let trouble = trouble(ctx, live)?;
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

/// What is wrong with a Job's newest pod, or with a Pod itself, as the end of a sentence.
pub fn trouble(ctx: &Context, live: &Live) -> Fact<String> {
    let Some(job) = live.workload() else {
        let trouble = live.pod().and_then(|it| it.trouble.as_ref());
        return Ok(trouble.map(|it| format!("; {it}")).unwrap_or_default());
    };
    let pods = ctx
        .facts
        .watch(&pods::selected_by(&live.key, &job.selector))?;
    let troubles = pods
        .values()
        .filter_map(|pod| Some((pod, pod.pod()?.trouble.as_ref()?)));
    Ok((troubles.max_by_key(|(pod, _)| pod.created))
        .map(|(pod, trouble)| format!("; {}: {trouble}", pods::describe(pod)))
        .unwrap_or_default())
}
