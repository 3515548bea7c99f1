//! What is done while a webhook's pods are down: it waits for them, fails the upgrade, or fails open (P9).

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::Value;

use super::{covers, webhooks};
use crate::{
    Blocker, Fact,
    context::{Context, Step, Update},
    health::{Read, pods, start_limit},
    kinds::{self, pod},
    model::{
        object::{Kind, Manifest, json::Json, references},
        observed::{Live, Workload, selector_of},
        revision::Revision,
        time::later,
    },
};

const HEAD_START: SignedDuration = SignedDuration::from_secs(30);

/// Works out which webhooks fail open in a rollback. `blockers` is what this round has met.
pub fn review(ctx: &Context, goal: &Revision, blockers: &[Blocker]) -> Fact<Step> {
    let closed = || {
        goal.manifests()
            .flat_map(webhooks)
            .filter(|it| it.text("/failurePolicy") != "Ignore")
    };
    let rollout = ctx.status.rollout.as_ref();
    let Some(rollout) = rollout.filter(|_| ctx.allows().undoes && closed().next().is_some()) else {
        return Ok(Step::none());
    };
    let mut refusals = Vec::from_iter(blockers.iter().filter_map(|blocker| match blocker {
        Blocker::Refused { refusal, .. } => Some(refusal.clone()),
        _ => None,
    }));
    let mut step = Step::none();
    for manifest in goal.workloads().filter(|it| it.key.class() != Kind::Job) {
        let lacks_pods = |it: &Workload| it.total < it.desired || it.complaint.is_some();
        if ctx
            .live_at(goal, manifest)
            .is_some_and(|live| live.workload().is_some_and(lacks_pods))
        {
            refusals.extend(pod::dry_run(ctx, manifest)?);
            step.retry = true;
        }
    }

    let mut open = rollout.failing_open.clone();
    for webhook in closed() {
        let name = webhook.text("/name");
        let serves = backends(goal, webhook).all(|it| is_available(ctx, goal, it));
        match rollout.failing_open.get(name) {
            Some(true) if serves => open.retain(|open, _| open != name),
            None if refusals.iter().any(|it| it.silent_webhook() == Some(name)) => {
                open.insert(name.into(), !serves);
            }
            _ => {}
        }
    }
    step.updates
        .extend((open != rollout.failing_open).then_some(Update::FailingOpen(open)));
    Ok(step)
}

/// The add-on's workloads behind a webhook's Service.
pub(super) fn backends<'a>(
    goal: &'a Revision,
    webhook: &Value,
) -> impl Iterator<Item = &'a Manifest> + use<'a> {
    let service = webhook.at("/clientConfig/service");
    let service = goal
        .objects
        .get(&Kind::Service.key(service.text("/namespace"), service.text("/name")));
    goal.workloads()
        .filter(move |it| service.is_some_and(|service| references::serves(it, service)))
}

/// Whether a workload is at the goal, and available.
pub(super) fn is_available(ctx: &Context, goal: &Revision, workload: &Manifest) -> bool {
    let live = ctx.live_at(goal, workload);
    live.is_some_and(|live| live.workload().is_some_and(|it| it.looks_healthy))
}

/// The webhooks of a configuration that stop all pods, their own too, for as long as they are down.
fn over_pods(config: &Manifest) -> impl Iterator<Item = &Value> {
    webhooks(config).iter().filter(|webhook| {
        let rules = webhook.items("/rules");
        webhook.text("/failurePolicy") != "Ignore"
            && (covers(rules, "", "pods") || covers(rules, "apps", "replicasets"))
    })
}

/// In an upgrade, such a webhook waits until its pods serve. Some do not turn Ready before their
/// configuration exists, so the wait has a limit, unless they crash.
pub fn await_pods(ctx: &Context, goal: &Revision, config: &Manifest) -> Fact<Option<Step>> {
    if !ctx.allows().verifies {
        return Ok(None);
    }
    let until = later(ctx.progressed().unwrap_or(ctx.now), HEAD_START);
    let before = ctx.as_last_written(&config.key);
    let is_in_force = before.is_some_and(|it| over_pods(&it.manifest).next().is_some());
    for backend in over_pods(config).flat_map(|webhook| backends(goal, webhook)) {
        // One that is in force already gains nothing from a soak, and its new pods may need a new CA.
        let serves = match backend.key.class().has_replicas() && !is_in_force {
            true => kinds::judge(ctx, goal, backend, Read::Watched)?.done,
            false => backend.key.class() == Kind::Job || is_available(ctx, goal, backend),
        };
        if serves {
            continue;
        }
        let selector = selector_of(backend.key.class(), backend.body());
        let pods = ctx
            .facts
            .watch(&pods::selected_by(&backend.key, &selector))?;
        let crashes = |live: &Arc<Live>| {
            ctx.is_fresh(live.created) && live.pod().is_some_and(|it| it.restarts > 0)
        };
        if ctx.now < until || pods.values().any(crashes) {
            return Ok(Some(Step::wake_at(until)));
        }
    }
    Ok(None)
}

/// Fails an upgrade whose new webhook has kept every pod out for the start limit. It may be refusing
/// the very writes by which Kubernetes would tell that its own pods have crashed.
pub fn limit(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let is_stuck = |it: &&Manifest| {
        it.key.class().has_replicas()
            && ctx.is_changing(goal, &it.key)
            && !is_available(ctx, goal, it)
    };
    let Some(workload) = goal.workloads().find(is_stuck) else {
        return Ok(Step::none());
    };
    let mut step = Step::none();
    for config in goal.manifests().filter(|it| over_pods(it).next().is_some()) {
        let live = ctx
            .live_at(goal, config)
            .filter(|_| ctx.is_changing(goal, &config.key));
        let (Some(since), limit) = (
            live.and_then(|live| live.applied),
            start_limit::of(ctx, workload),
        ) else {
            continue;
        };
        if ctx.now < later(since, limit) {
            step += Step::wake_at(later(since, limit));
        } else if let Some(refusal) = pod::dry_run(ctx, workload)?
            && over_pods(config)
                .any(|webhook| refusal.silent_webhook() == Some(webhook.text("/name")))
        {
            let what = format!(
                "it is still down after the start limit of {limit:#}: {}",
                refusal.message
            );
            step += Step::blocked(Blocker::failed(&config.key, what));
        }
    }
    Ok(step)
}
