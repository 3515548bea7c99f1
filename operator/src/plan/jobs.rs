//! A Job runs once for each revision that changes it.

use holdfast_crds::{Needed, Replace};

use super::{
    Blocker, Fact, Pass, before,
    form::Form,
    health::Health,
    pass::Outcome,
    pods,
    removal::{self, Removal},
    sync, wants,
};
use crate::{
    object::{Kind, json::Json},
    observed::{JobState, Live},
    revision::Revision,
};

fn state(live: &Live) -> Option<&JobState> {
    live.workload()
        .filter(|_| live.key.class() == Kind::Job)
        .map(|job| &job.job)
}

fn has_completed(pass: &Pass, form: &Form) -> bool {
    let recorded = pass
        .status
        .ledger
        .completed_jobs
        .get(&form.manifest.key.path());
    recorded.is_some_and(|origin| origin == form.origin())
}

fn is_stale(pass: &Pass, live: &Live) -> bool {
    pass.status.ledger.stale_jobs.contains(&live.uid)
}

/// Brings the ledger up to date with the Jobs that have completed, or must run again.
pub fn note(pass: &mut Pass, goal: &Revision) {
    // Jobs are how add-ons put a CA into their webhook configuration, and a new one has none.
    let hooks: Vec<_> = pass
        .ours()
        .filter(|live| live.key.class().is_webhook())
        .cloned()
        .collect();
    for hook in hooks {
        let before = pass
            .status
            .ledger
            .uids
            .insert(hook.key.to_string(), hook.uid.clone());
        if before.is_some_and(|uid| uid != hook.uid) {
            pass.status.ledger.completed_jobs.clear();
            run_again(pass, |_| true);
        }
    }

    for job in goal.workloads().filter(|job| job.key.class() == Kind::Job) {
        let form = pass.form(goal, job);
        let Some(live) = pass.live(&job.key).filter(|live| form.is_origin_of(live)) else {
            continue;
        };
        let complete = state(&live) == Some(&JobState::Complete) && !is_stale(pass, &live);
        let completed = &mut pass.status.ledger.completed_jobs;
        match complete {
            true => completed.insert(job.key.path(), form.origin().into()),
            false => completed.remove(&job.key.path()),
        };
    }

    if pass.inventory.faults().next().is_none() {
        let known = |test: &dyn Fn(&crate::object::ObjectKey) -> bool| {
            let listed = pass
                .needed(Needed::Whole)
                .flat_map(|(_, revision)| revision.objects.keys());
            listed.chain(pass.inventory.ours.keys()).any(test)
        };
        let mut ledger = pass.status.ledger.clone();
        ledger
            .stale_jobs
            .retain(|uid| pass.ours().any(|live| live.uid == *uid));
        ledger
            .completed_jobs
            .retain(|path, _| known(&|key| key.class() == Kind::Job && key.path() == *path));
        ledger
            .uids
            .retain(|name, _| known(&|key| name.ends_with(&key.name) && key.to_string() == *name));
        pass.status.ledger = ledger;
    }
}

pub fn run_failed_again(pass: &mut Pass) {
    run_again(pass, |state| matches!(state, JobState::Failed(_)));
}

fn run_again(pass: &mut Pass, which: impl Fn(&JobState) -> bool) {
    let jobs = pass.ours().filter(|live| state(live).is_some_and(&which));
    let uids: Vec<_> = jobs.map(|live| live.uid.clone()).collect();
    pass.status.ledger.stale_jobs.extend(uids);
}

pub fn sync(pass: &mut Pass, form: Form) -> Fact<Outcome> {
    let completed = has_completed(pass, &form);
    match pass.live(&form.manifest.key) {
        // It has expired, as its TTL says.
        None if completed => return Ok(Outcome::Settled),
        Some(live) if completed && live.deleting => return Ok(Outcome::Settled),
        Some(live) => {
            let changed = !form.is_origin_of(&live)
                && pass.spec.upgrade.replace != Replace::Never
                && wants::as_last_written(pass, &live.key).is_some();
            if changed || is_stale(pass, &live) {
                return removal::remove(pass, &live, Removal::Replace);
            }
        }
        None => {}
    }
    // With its TTL, it could complete and vanish unseen, and would be taken for drift.
    match completed {
        true => sync::sync(pass, form),
        false => sync::sync(
            pass,
            form.edited(|job| drop(job.unset("/spec/ttlSecondsAfterFinished"))),
        ),
    }
}

pub fn judge(pass: &Pass, form: &Form, live: Option<&Live>) -> Fact<Health> {
    if has_completed(pass, form) {
        return Ok(Health {
            progress: 1,
            ..Health::settled()
        });
    }
    let Some((live, job)) = live.and_then(|live| Some((live, live.workload()?))) else {
        return Ok(Health::default());
    };
    if job.job == JobState::Suspended || !before::excused(pass, &live.key).is_empty() {
        return Ok(Health::settled());
    }
    let pods = pass.facts.watch(&pods::feed(&live.key, &job.selector))?;
    let troubles = pods
        .values()
        .filter_map(|pod| Some((pod, pod.pod()?.trouble.as_ref()?)));
    let trouble = (troubles.max_by_key(|(pod, _)| pod.created))
        .map(|(pod, trouble)| format!("; {}: {trouble}", pods::describe(pod)))
        .unwrap_or_default();
    let key = live.key.clone();
    Ok(Health::blocked(match &job.job {
        JobState::Failed(cause) if !is_stale(pass, live) => Blocker::Failed {
            key,
            what: format!("it has failed ({cause}){trouble}"),
        },
        _ => Blocker::Waiting {
            key,
            what: format!("it has not completed{trouble}"),
        },
    }))
}
