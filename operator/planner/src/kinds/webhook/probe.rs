//! A webhook whose pods are Ready may still not answer, as with a wrong port. It would refuse the very
//! edit that corrects it, so a rollout does not end until dry runs have got through it (P9).

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    covers,
    downtime::{backends, is_available},
    fails_open, webhooks,
};
use crate::{
    Blocker, Fact, Write, all,
    context::{Context, Step, Update},
    health::start_limit,
    kinds::pod,
    model::{
        object::{Manifest, json::Json},
        revision::Revision,
        time::later,
    },
};

/// Admission learns of a configuration by a watch, and the time of a write is only known to the second.
const SETTLING: SignedDuration = SignedDuration::from_secs(2);

/// The webhooks that fail closed and have been written, each with its configuration.
fn closed<'a>(
    ctx: &Context,
    goal: &'a Revision,
) -> impl Iterator<Item = (&'a Manifest, &'a Value)> {
    let all = goal
        .manifests()
        .flat_map(|config| webhooks(config).iter().map(move |it| (config, it)));
    all.filter(|(config, it)| {
        it.text("/failurePolicy") != "Ignore" && ctx.live_at(goal, config).is_some()
    })
}

/// Whether it keeps people from editing the Installation while it is down.
fn locks_out(webhook: &Value) -> bool {
    covers(webhook.items("/rules"), "holdfast.dev", "installations")
}

fn has_pods(ctx: &Context, goal: &Revision, webhook: &Value) -> bool {
    backends(goal, webhook).all(|it| is_available(ctx, goal, it))
}

/// When the start limit of a webhook's pods runs out.
fn deadline(ctx: &Context, goal: &Revision, config: &Manifest, webhook: &Value) -> Timestamp {
    let limit = start_limit::of(ctx, backends(goal, webhook).next().unwrap_or(config));
    later(ctx.progressed().unwrap_or(ctx.now), limit)
}

/// Tries the webhooks once the rollout `is_complete` but for them, or one is among its `blockers`. The
/// step is `Settled` if they answer.
pub fn verify(
    ctx: &Context,
    goal: &Revision,
    is_complete: bool,
    blockers: &[Blocker],
) -> Fact<Step> {
    let is_in_doubt = |(config, webhook): &(&Manifest, &Value)| {
        let has_refused = |it: &Blocker| matches!(it, Blocker::Refused { refusal, .. } if refusal.silent_webhook() == Some(webhook.text("/name")));
        let is_new = ctx.allows().verifies && ctx.is_changing(goal, &config.key);
        let has_new_pods = ctx.status.current.is_none()
            || backends(goal, webhook).any(|it| ctx.is_changing(goal, &it.key));
        !ctx.allows().undoes
            && (is_complete || blockers.iter().any(has_refused) && has_pods(ctx, goal, webhook))
            && (is_new || has_new_pods && locks_out(webhook))
    };
    Step::all(
        closed(ctx, goal)
            .filter(is_in_doubt)
            .map(|(config, webhook)| {
                let (key, due) = (&config.key, deadline(ctx, goal, config, webhook));
                let failed = |why| {
                    Step::blocked(Blocker::failed(
                        key,
                        format!("it has not answered within the start limit{why}"),
                    ))
                };
                Ok(match probe(ctx, goal, config, webhook)? {
                    Probe::FailsOpen => failed(String::new()),
                    Probe::Passed => Step::none(),
                    Probe::TooSoon(until) => {
                        Step::blocked(Blocker::waiting(key, "it has just been written"))
                            .and(Step::wake_at(until))
                    }
                    Probe::Silent(message) if ctx.now < due => {
                        Step::blocked(Blocker::waiting(key, message))
                            .and(Step::wake_at(due))
                            .retrying()
                    }
                    Probe::Silent(message) => failed(format!(": {message}")),
                })
            }),
    )
}

/// Where no rollback is to come, a webhook that is down and keeps the fix out fails open.
pub fn unlock(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let is_halted = !ctx.allows().advances;
    let Some(rollout) = ctx
        .status
        .rollout
        .as_ref()
        .filter(|_| is_halted || ctx.status.current.is_none())
    else {
        return Ok(Step::none());
    };
    let (mut open, mut step) = (rollout.failing_open.clone(), Step::none());
    for (config, webhook) in closed(ctx, goal).filter(|(_, it)| locks_out(it)) {
        let (name, has_pods) = (webhook.text("/name"), has_pods(ctx, goal, webhook));
        let due = deadline(ctx, goal, config, webhook);
        match probe(ctx, goal, config, webhook)? {
            Probe::FailsOpen if open[name] && has_pods => drop(open.remove(name)),
            Probe::FailsOpen => {
                let until = if open[name] {
                    "its pods serve"
                } else {
                    "a new release or a retry"
                };
                step += Step::note(format!(
                    "webhook {name} is down and would refuse a fix, and fails open until {until}"
                ));
            }
            Probe::Passed => step.retry |= !has_pods,
            Probe::TooSoon(until) => step += Step::wake_at(until),
            Probe::Silent(_) if ctx.now < due && !is_halted => {
                step += Step::wake_at(due).retrying()
            }
            Probe::Silent(_) => drop(open.insert(name.into(), !has_pods)),
        }
    }
    step.updates
        .extend((open != rollout.failing_open).then_some(Update::FailingOpen(open)));
    Ok(step)
}

enum Probe {
    /// It answers, or covers nothing that can be tried.
    Passed,
    Silent(String),
    TooSoon(Timestamp),
    FailsOpen,
}

fn probe(ctx: &Context, goal: &Revision, config: &Manifest, webhook: &Value) -> Fact<Probe> {
    if fails_open(ctx, webhook) {
        return Ok(Probe::FailsOpen);
    }
    let rules = webhook.items("/rules");
    let workload = goal
        .workloads()
        .next()
        .filter(|_| covers(rules, "", "pods"));
    let objects = covered(ctx, goal, rules)?;
    if workload.is_none() && objects.is_empty() {
        return Ok(Probe::Passed);
    }
    let written = ctx.live(&config.key).and_then(|live| live.applied);
    if let Some(due) = written
        .map(|at| later(at, SETTLING))
        .filter(|due| ctx.now < *due)
    {
        return Ok(Probe::TooSoon(due));
    }
    let refusals = objects
        .iter()
        .map(|write| Ok(ctx.facts.dry_run(write)?.err()));
    let refusals = all(refusals.chain(workload.map(|it| pod::dry_run(ctx, it))))?;
    let silent = refusals
        .into_iter()
        .flatten()
        .find(|it| it.silent_webhook() == Some(webhook.text("/name")));
    Ok(silent.map_or(Probe::Passed, |it| Probe::Silent(it.message)))
}

/// An apply of one of the add-on's objects for each kind that the rules cover.
fn covered(ctx: &Context, goal: &Revision, rules: &[Value]) -> Fact<Vec<Write>> {
    let mut kinds = BTreeSet::new();
    let firsts = goal
        .manifests()
        .filter_map(|it| Some((it, ctx.live(&it.key)?)));
    let writes =
        all(firsts
            .filter(|(it, _)| kinds.insert(it.kind_ref()))
            .map(|(manifest, live)| {
                let resource = ctx.facts.served(&manifest.kind_ref())?;
                let is_covered =
                    resource.is_some_and(|it| covers(rules, &manifest.key.group, &it.plural));
                Ok(is_covered.then(|| Write::put(ctx.desired(goal, manifest), Some(&live))))
            }))?;
    Ok(writes.into_iter().flatten().collect())
}
