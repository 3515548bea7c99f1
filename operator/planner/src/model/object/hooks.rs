//! The annotations by which a chart says when an object is to exist.

use holdfast_crds::{HookEvent, InstallationSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kind, ObjectKey, json::Json};

const HOOKS: [&str; 2] = [
    "/metadata/annotations/helm.sh~1hook",
    "/metadata/annotations/argocd.argoproj.io~1hook",
];
/// Helm's and Argo CD's events that are part of an install or an upgrade.
const INSTALLING: [&str; 8] = [
    "crd-install",
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "presync",
    "sync",
    "postsync",
];

/// The events of a hook that is meant for none but a delete, a rollback or a test. As in Helm, an
/// event that is not known installs nothing.
pub fn never_installed(object: &Value) -> Option<String> {
    let events = HOOKS.iter().flat_map(|hook| object.text(hook).split(','));
    let events: Vec<_> = (events.map(|event| event.trim().to_ascii_lowercase()))
        // `Skip` tells Argo CD to leave the object to another installer.
        .filter(|event| !event.is_empty() && event != "skip")
        .collect();
    let installs = events
        .iter()
        .any(|event| INSTALLING.contains(&event.as_str()));
    (!events.is_empty() && !installs).then(|| events.join(","))
}

fn listed(object: &Value, annotation: &str) -> Vec<String> {
    let list = object["metadata"]["annotations"][annotation]
        .text("")
        .split(',');
    list.map(|it| it.trim().to_ascii_lowercase())
        .filter(|it| !it.is_empty())
        .collect()
}

/// The events of Helm's at which it runs unasked.
pub fn events(object: &Value) -> Vec<HookEvent> {
    let names = listed(object, "helm.sh/hook").into_iter();
    names
        .filter_map(|it| HookEvent::deserialize(Value::from(it)).ok())
        .filter(|it| *it != HookEvent::Test)
        .collect()
}

/// Whether it is one of a chart's tests, which run only if a check asks for them.
pub fn is_test(object: &Value) -> bool {
    listed(object, "helm.sh/hook")
        .iter()
        .any(|it| it == "test" || it == "test-success")
}

pub fn are_tests_asked_for(spec: &InstallationSpec) -> bool {
    spec.checks.iter().any(|it| it.helm_tests.is_some())
}

/// The `post-` event of a `pre-` one.
pub fn after(event: HookEvent) -> Option<HookEvent> {
    match event {
        HookEvent::PreInstall => Some(HookEvent::PostInstall),
        HookEvent::PreUpgrade => Some(HookEvent::PostUpgrade),
        HookEvent::PreRollback => Some(HookEvent::PostRollback),
        HookEvent::PreDelete => Some(HookEvent::PostDelete),
        _ => None,
    }
}

pub fn name_of(event: HookEvent) -> String {
    json!(event).text("").into()
}

/// Whether it runs in an install or an upgrade.
pub fn installs(object: &Value) -> bool {
    never_installed(object).is_none() && !events(object).is_empty()
}

/// Whether it is a hook, and no object of the add-on. A CRD or a Namespace comes before all hooks anyway,
/// and is never deleted, so it is upgraded and repaired like any other.
pub fn is_hook(object: &Value) -> bool {
    let comes_first = || {
        matches!(
            ObjectKey::of(object).class(),
            Kind::CustomResourceDefinition | Kind::Namespace
        )
    };
    never_installed(object).is_some() || installs(object) && !comes_first()
}

/// The hooks of an event run in the order of their weights.
pub fn weight(object: &Value) -> i64 {
    object
        .text("/metadata/annotations/helm.sh~1hook-weight")
        .parse()
        .unwrap_or(0)
}

#[derive(Clone, Copy)]
pub enum Deleted {
    BeforeCreation,
    OnSuccess,
    OnFailure,
}

/// By its `helm.sh/hook-delete-policy`.
pub fn is_deleted(object: &Value, when: Deleted) -> bool {
    let policies = listed(object, "helm.sh/hook-delete-policy");
    let has = |policy: &str| policies.iter().any(|it| it == policy);
    match when {
        Deleted::BeforeCreation => policies.is_empty() || has("before-hook-creation"),
        Deleted::OnSuccess => has("hook-succeeded"),
        Deleted::OnFailure => has("hook-failed"),
    }
}

/// Whether it has `helm.sh/resource-policy: keep`.
pub fn is_kept(object: &Value) -> bool {
    let policy = object.text("/metadata/annotations/helm.sh~1resource-policy");
    policy.trim().eq_ignore_ascii_case("keep")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hook_is_installed_only_if_one_of_its_events_is_an_install_or_an_upgrade() {
        let (helm, argo) = ("helm.sh/hook", "argocd.argoproj.io/hook");
        for (annotations, installed) in [
            (json!({}), true),
            (json!({helm: "pre-install,pre-delete"}), true),
            (json!({helm: " Post-Upgrade "}), true),
            (json!({argo: "Skip"}), true),
            (json!({helm: "pre-delete"}), false),
            (
                json!({helm: "post-delete, pre-rollback,post-rollback"}),
                false,
            ),
            (json!({helm: "test"}), false),
            (json!({helm: "test-success", argo: "Skip"}), false),
            (json!({helm: "pre-delte"}), false),
            (json!({argo: "PostDelete"}), false),
        ] {
            let object = json!({"metadata": {"annotations": annotations}});
            assert_eq!(never_installed(&object).is_none(), installed, "{object}");
        }
    }
}
