//! An add-on's webhooks and admission policies cannot lock Holdfast out, nor block a rollback (P9).

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    Blocker, Context, Fact,
    context::Outcome,
    desired::Desired,
    history::Mode,
    pod_checks, pods, removal, start_limit, sync,
    time::later,
    wants::{self, Wants},
};
use crate::model::{
    labels,
    object::{Kind, Manifest, json::Json, references},
    observed::{Live, selector_of},
    revision::Revision,
};

const CONDITION: &str = "holdfast.dev/own-state";
const HEAD_START: SignedDuration = SignedDuration::from_secs(30);

/// Whether a list of admission rules takes in a resource, which may be `resource/subresource`.
fn covers(rules: &[Value], group: &str, resource: &str) -> bool {
    let (main, sub) = resource.split_once('/').unwrap_or((resource, ""));
    let names_it = |pattern: &Value| {
        let pattern = pattern.text("");
        let (a, b) = pattern.split_once('/').unwrap_or((pattern, ""));
        ["*", main].contains(&a) && ["*", sub].contains(&b)
    };
    rules.iter().any(|rule| {
        rule.items("/apiGroups")
            .iter()
            .any(|it| it == "*" || it == group)
            && rule.items("/resources").iter().any(names_it)
    })
}

/// The match condition that leaves out the Lease, the statuses and the revisions, as far as `rules`
/// cover them. Rules that are left for the add-on to fill in may come to cover all.
fn exemption(rules: &Value, namespace: &str) -> Option<Value> {
    let named = |test: String| {
        let namespace = Value::from(namespace);
        format!(
            "has(request.namespace) && request.namespace == {namespace} && has(request.name) && request.name{test}"
        )
    };
    let own = [
        (
            "coordination.k8s.io",
            "leases",
            named(format!(" == '{}'", labels::LEASE)),
        ),
        (
            "holdfast.dev",
            "installations/status",
            "has(request.subResource) && request.subResource == 'status'".into(),
        ),
        (
            "",
            "secrets",
            named(format!(".startsWith('{}')", labels::REVISION_PREFIX)),
        ),
    ];
    let rules = rules.as_array()?;
    let covered = own
        .iter()
        .filter(|(group, resource, _)| rules.is_empty() || covers(rules, group, resource));
    let tests = Vec::from_iter(covered.map(|(group, resource, test)| {
        let resource = resource.trim_end_matches("/status");
        format!("!(request.resource.group == '{group}' && request.resource.resource == '{resource}' && {test})")
    }));
    (!tests.is_empty()).then(|| json!({"name": CONDITION, "expression": tests.join(" && ")}))
}

/// A webhook configuration or an admission policy as it is written: with Holdfast's own state exempt,
/// and with the webhooks failing open that are in the way of the rollback.
pub fn defused(ctx: &Context, desired: Desired) -> Desired {
    let places = match desired.manifest.key.class() {
        Kind::ValidatingAdmissionPolicy => {
            vec![("/spec".into(), "/matchConstraints/resourceRules")]
        }
        kind if kind.is_webhook() => (0..webhooks(&desired.manifest).len())
            .map(|it| (format!("/webhooks/{it}"), "/rules"))
            .collect(),
        _ => return desired,
    };
    desired.edited(|body| {
        for (at, rules) in places {
            let Some(hook) = body.pointer_mut(&at) else {
                continue;
            };
            if let Some(exemption) = exemption(hook.at(rules), ctx.world.operator_namespace) {
                let others = hook
                    .items("/matchConditions")
                    .iter()
                    .filter(|it| it["name"] != CONDITION);
                let conditions = Value::from_iter(others.cloned().chain([exemption]));
                hook.set("/matchConditions", conditions);
            }
            if fails_open(ctx, hook) {
                hook.set("/failurePolicy", "Ignore");
            }
        }
    })
}

fn webhooks(config: &Manifest) -> &[Value] {
    match config.key.class().is_webhook() {
        true => config.body().items("/webhooks"),
        false => &[],
    }
}

fn fails_open(ctx: &Context, webhook: &Value) -> bool {
    let rollout = ctx.status.rollout.as_ref();
    rollout.is_some_and(|it| it.failing_open.contains_key(webhook.text("/name")))
}

/// The first step of a rollback. Whatever the failed revision added that can refuse a write, a pod or
/// its traffic goes, and the webhooks that are to fail open do.
pub fn clear_the_way(ctx: &mut Context, goal: &Revision, wants: &Wants) -> Fact<Outcome> {
    let restricts = |kind: Kind| kind.is_admission() || kind == Kind::NetworkPolicy;
    let mut worst = removal::prune(ctx, goal, |_, key| restricts(key.class()))?;
    for config in goal.manifests().filter(|it| it.key.class().is_webhook()) {
        let is_wanted = |old: &Value| webhooks(config).iter().any(|it| it["name"] == old["name"]);
        let written = wants::as_last_written(ctx, &config.key);
        let loses_one =
            written.is_some_and(|desired| !webhooks(&desired.manifest).iter().all(is_wanted));
        let open = Vec::from_iter(webhooks(config).iter().filter(|it| fails_open(ctx, it)));
        if let Some(want) = wants
            .get(&config.key)
            .filter(|_| loses_one || !open.is_empty())
        {
            worst = worst.max(ctx.quietly(|ctx| sync::sync(ctx, want.desired.clone()))?);
        }
        ctx.notes.extend(open.iter().map(|hook| {
            format!("webhook {} is down and in the way of the rollback, and fails open until it is back", hook.text("/name"))
        }));
    }
    Ok(worst)
}

/// Notes which webhooks are to fail open from now on. Returns whether that has changed.
pub fn review(ctx: &mut Context, goal: &Revision) -> Fact<bool> {
    let closed = || {
        goal.manifests()
            .flat_map(webhooks)
            .filter(|it| it.text("/failurePolicy") != "Ignore")
    };
    if ctx.mode() != Mode::Back || closed().next().is_none() {
        return Ok(false);
    }
    let mut refusals = Vec::from_iter(ctx.blockers.iter().filter_map(|blocker| match blocker {
        Blocker::Refused { refusal, .. } => Some(refusal.clone()),
        _ => None,
    }));
    for manifest in goal.workloads().filter(|it| it.key.class() != Kind::Job) {
        let live = ctx.live_at(goal, manifest);
        if live.is_some_and(|live| {
            live.workload()
                .is_some_and(|it| it.total < it.desired || it.complaint.is_some())
        }) {
            refusals.extend(pod_checks::dry_run(ctx, manifest)?);
            ctx.retry = true;
        }
    }

    let before = ctx
        .status
        .rollout
        .as_ref()
        .map(|it| it.failing_open.clone())
        .unwrap_or_default();
    let mut open = before.clone();
    for hook in closed() {
        let (name, serves) = (
            hook.text("/name"),
            backends(goal, hook).all(|it| is_available(ctx, goal, it)),
        );
        match before.get(name) {
            Some(true) if serves => open.retain(|open, _| open != name),
            None if refusals.iter().any(|it| it.silent_webhook() == Some(name)) => {
                open.insert(name.into(), !serves);
            }
            _ => {}
        }
    }
    let changed = open != before;
    ctx.status
        .rollout
        .iter_mut()
        .for_each(|it| it.failing_open = open.clone());
    Ok(changed)
}

/// The add-on's workloads behind a webhook's Service.
fn backends<'a>(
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
fn is_available(ctx: &Context, goal: &Revision, workload: &Manifest) -> bool {
    let live = ctx.live_at(goal, workload);
    live.is_some_and(|live| live.workload().is_some_and(|it| it.looks_healthy))
}

/// The webhooks of a configuration that stop all pods, their own too, for as long as they are down.
fn over_pods(config: &Manifest) -> impl Iterator<Item = &Value> {
    webhooks(config).iter().filter(|hook| {
        let rules = hook.items("/rules");
        hook.text("/failurePolicy") != "Ignore"
            && (covers(rules, "", "pods") || covers(rules, "apps", "replicasets"))
    })
}

/// In an upgrade, such a webhook waits for its pods. It does so only for a while, as some do not turn
/// Ready before their configuration exists, but for as long as they crash.
pub fn awaits_its_pods(ctx: &mut Context, goal: &Revision, config: &Manifest) -> Fact<bool> {
    if ctx.mode() != Mode::Forward {
        return Ok(false);
    }
    let progressed = ctx
        .status
        .rollout
        .as_ref()
        .and_then(|it| it.progressed.as_ref());
    let until = later(progressed.map_or(ctx.now, |it| it.0), HEAD_START);
    for backend in over_pods(config).flat_map(|hook| backends(goal, hook)) {
        // A DaemonSet is written after the webhooks.
        if !backend.key.class().has_replicas() || is_available(ctx, goal, backend) {
            continue;
        }
        let selector = selector_of(backend.key.class(), backend.body());
        let pods = ctx.facts.watch(&pods::feed(&backend.key, &selector))?;
        let crashes = |live: &Arc<Live>| {
            ctx.is_fresh(live.created) && live.pod().is_some_and(|it| it.restarts > 0)
        };
        if ctx.now < until || pods.values().any(crashes) {
            ctx.wake_at(until);
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails an upgrade whose new webhook has kept every pod out for the start limit. It may be refusing
/// the very writes by which Kubernetes would tell that its own pods have crashed.
pub fn limit_downtime(ctx: &mut Context, goal: &Revision) -> Fact<()> {
    let is_stuck = |it: &&Manifest| {
        it.key.class().has_replicas()
            && ctx.is_changing(goal, &it.key)
            && !is_available(ctx, goal, it)
    };
    let Some(workload) = goal.workloads().find(is_stuck) else {
        return Ok(());
    };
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
            ctx.wake_at(later(since, limit));
        } else if let Some(refusal) = pod_checks::dry_run(ctx, workload)?
            && over_pods(config).any(|hook| refusal.silent_webhook() == Some(hook.text("/name")))
        {
            let what = format!(
                "it is still down after the start limit of {limit:#}: {}",
                refusal.message
            );
            ctx.blockers.push(Blocker::Failed {
                key: config.key.clone(),
                what,
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p9_only_what_the_rules_cover_is_exempt() {
        for (groups, resources, exempt) in [
            ("*", "*/*", vec!["leases", "installations", "secrets"]),
            ("*", "*", vec!["leases", "secrets"]),
            ("*", "*/status", vec!["installations"]),
            ("", "secrets", vec!["secrets"]),
            ("", "pods", vec![]),
            ("apps", "*", vec![]),
        ] {
            let rules = json!([{"apiGroups": [groups], "resources": [resources]}]);
            let condition = exemption(&rules, "ours").unwrap_or_default();
            let mut named = vec!["leases", "installations", "secrets"];
            named.retain(|it| condition.text("/expression").contains(it));
            assert_eq!(named, exempt, "{rules}");
        }
    }
}
