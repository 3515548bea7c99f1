//! An add-on's webhooks and admission policies cannot lock Holdfast out, nor block a rollback (P9).

use serde_json::{Value, json};

use super::{
    Blocker, Fact, Pass,
    form::Form,
    history::Mode,
    pass::Outcome,
    pod_checks, removal, sync,
    wants::{self, Wants},
};
use crate::{
    labels,
    object::{Kind, Manifest, json::Json, references},
    revision::Revision,
};

const CONDITION: &str = "holdfast.dev/own-state";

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
pub fn defused(pass: &Pass, form: Form) -> Form {
    let places = match form.manifest.key.class() {
        Kind::ValidatingAdmissionPolicy => {
            vec![("/spec".into(), "/matchConstraints/resourceRules")]
        }
        kind if kind.is_webhook() => (0..webhooks(&form.manifest).len())
            .map(|it| (format!("/webhooks/{it}"), "/rules"))
            .collect(),
        _ => return form,
    };
    form.edited(|body| {
        for (at, rules) in places {
            let Some(hook) = body.pointer_mut(&at) else {
                continue;
            };
            if let Some(exemption) = exemption(hook.at(rules), pass.world.operator_namespace) {
                let others = hook
                    .items("/matchConditions")
                    .iter()
                    .filter(|it| it["name"] != CONDITION);
                let conditions = Value::from_iter(others.cloned().chain([exemption]));
                hook.set("/matchConditions", conditions);
            }
            if fails_open(pass, hook) {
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

fn fails_open(pass: &Pass, webhook: &Value) -> bool {
    let rollout = pass.status.rollout.as_ref();
    rollout.is_some_and(|it| it.failing_open.contains_key(webhook.text("/name")))
}

/// The first step of a rollback. Whatever the failed revision added that can refuse a write, a pod or
/// its traffic goes, and the webhooks that are to fail open do.
pub fn clear_the_way(pass: &mut Pass, goal: &Revision, wants: &Wants) -> Fact<Outcome> {
    let restricts = |kind: Kind| kind.is_admission() || kind == Kind::NetworkPolicy;
    let mut worst = removal::prune(pass, goal, |_, key| restricts(key.class()))?;
    for config in goal.manifests().filter(|it| it.key.class().is_webhook()) {
        let is_wanted = |old: &Value| webhooks(config).iter().any(|it| it["name"] == old["name"]);
        let written = wants::as_last_written(pass, &config.key);
        let loses_one = written.is_some_and(|form| !webhooks(&form.manifest).iter().all(is_wanted));
        let open = Vec::from_iter(webhooks(config).iter().filter(|it| fails_open(pass, it)));
        if let Some(want) = wants
            .get(&config.key)
            .filter(|_| loses_one || !open.is_empty())
        {
            worst = worst.max(pass.quietly(|pass| sync::sync(pass, want.form.clone()))?);
        }
        pass.notes.extend(open.iter().map(|hook| {
            format!("webhook {} is down and in the way of the rollback, and fails open until it is back", hook.text("/name"))
        }));
    }
    Ok(worst)
}

/// Notes which webhooks are to fail open from now on. Returns whether that has changed.
pub fn review(pass: &mut Pass, goal: &Revision) -> Fact<bool> {
    let closed = || {
        goal.manifests()
            .flat_map(webhooks)
            .filter(|it| it.text("/failurePolicy") != "Ignore")
    };
    if pass.mode() != Mode::Back || closed().next().is_none() {
        return Ok(false);
    }
    let mut refusals = Vec::from_iter(pass.blockers.iter().filter_map(|blocker| match blocker {
        Blocker::Refused { refusal, .. } => Some(refusal.clone()),
        _ => None,
    }));
    for manifest in goal.workloads().filter(|it| it.key.class() != Kind::Job) {
        let live = pass.live_at(goal, manifest);
        if live.is_some_and(|live| {
            live.workload()
                .is_some_and(|it| it.total < it.desired || it.complaint.is_some())
        }) {
            refusals.extend(pod_checks::dry_run(pass, manifest)?);
            pass.retry = true;
        }
    }

    let before = pass
        .status
        .rollout
        .as_ref()
        .map(|it| it.failing_open.clone())
        .unwrap_or_default();
    let mut open = before.clone();
    for hook in closed() {
        let (name, serves) = (hook.text("/name"), is_served(pass, goal, hook));
        match before.get(name) {
            Some(true) if serves => drop(open.remove(name)),
            None if refusals.iter().any(|it| it.silent_webhook() == Some(name)) => {
                drop(open.insert(name.into(), !serves))
            }
            _ => {}
        }
    }
    let changed = open != before;
    pass.status
        .rollout
        .iter_mut()
        .for_each(|it| it.failing_open = open.clone());
    Ok(changed)
}

/// Whether the add-on's workloads behind a webhook's Service are back at the goal, and available.
fn is_served(pass: &Pass, goal: &Revision, webhook: &Value) -> bool {
    let service = webhook.at("/clientConfig/service");
    let service = goal
        .objects
        .get(&Kind::Service.key(service.text("/namespace"), service.text("/name")));
    let mut backends = goal
        .workloads()
        .filter(|it| service.is_some_and(|service| references::serves(it, service)));
    backends.all(|it| {
        pass.live_at(goal, it)
            .is_some_and(|live| live.workload().is_some_and(|it| it.looks_healthy))
    })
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
