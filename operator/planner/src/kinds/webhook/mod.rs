//! An add-on's webhooks and admission policies cannot lock Holdfast out (P9).

pub mod downtime;
pub mod probe;
pub mod selectors;

use serde_json::{Value, json};

use crate::{
    context::Context,
    model::{
        desired::Desired,
        labels,
        object::{Kind, Manifest, json::Json},
    },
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
pub fn exempting(ctx: &Context, desired: Desired) -> Desired {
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
            let Some(webhook) = body.pointer_mut(&at) else {
                continue;
            };
            if let Some(exemption) = exemption(webhook.at(rules), ctx.world.operator_namespace) {
                let others = webhook
                    .items("/matchConditions")
                    .iter()
                    .filter(|it| it["name"] != CONDITION);
                let conditions = Value::from_iter(others.cloned().chain([exemption]));
                webhook.set("/matchConditions", conditions);
            }
            if fails_open(ctx, webhook) {
                webhook.set("/failurePolicy", "Ignore");
            }
        }
    })
}

pub fn webhooks(config: &Manifest) -> &[Value] {
    match config.key.class().is_webhook() {
        true => config.body().items("/webhooks"),
        false => &[],
    }
}

pub fn fails_open(ctx: &Context, webhook: &Value) -> bool {
    let rollout = ctx.status.rollout.as_ref();
    rollout.is_some_and(|it| it.failing_open.contains_key(webhook.text("/name")))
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
