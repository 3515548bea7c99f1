//! The annotations by which a chart says when an object is to exist.

use serde_json::Value;

use super::json::Json;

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
