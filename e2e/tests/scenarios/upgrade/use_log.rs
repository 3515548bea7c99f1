//! P2 at every moment. Pods and what they use are watched, and the changes replayed in the order of
//! their resourceVersions, which all come from one etcd.

use std::collections::BTreeMap;

use futures::future::join_all;
use holdfast_e2e::{Cluster, eventually};
use serde_json::Value;

use crate::support::*;

const KINDS: [&str; 5] = [
    "Pod",
    "ServiceAccount",
    "ConfigMap",
    "ClusterRole",
    "ClusterRoleBinding",
];

/// By kind and name.
type Objects = BTreeMap<(&'static str, String), Value>;

/// The history of each of [`KINDS`].
pub struct UseLog(Vec<History>);

impl UseLog {
    pub async fn start(cluster: &Cluster) -> Self {
        Self(join_all(KINDS.map(|kind| History::record(cluster, kind))).await)
    }

    /// The changes to the sample's objects and their kinds, by resourceVersion.
    fn changes(&self) -> BTreeMap<u64, (&'static str, Change)> {
        let of_kind = |(kind, history): (&'static str, &History)| {
            history.select(|change| {
                let metadata = &change.object["metadata"];
                let version = text(&metadata["resourceVersion"]).parse().unwrap();
                let is_ours = text(&metadata["name"]).starts_with("sample-");
                is_ours.then(|| (version, (kind, change.clone())))
            })
        };
        KINDS.into_iter().zip(&self.0).flat_map(of_kind).collect()
    }

    /// A watch that is behind makes a gap that soon closes. A true one stays in the log.
    pub async fn assert_no_pod_lacked_anything(&self) {
        eventually("every pod to have had all that it uses", async || {
            self.replay()
        })
        .await;
    }

    fn replay(&self) -> Result<(), String> {
        let (mut objects, mut pods_seen) = (Objects::new(), 0);
        for (version, (kind, change)) in self.changes() {
            let key = (kind, text(&change.object["metadata"]["name"]).into());
            match change.exists {
                true => objects.insert(key, change.object),
                false => objects.remove(&key),
            };
            for ((_, name), pod) in objects.iter().filter(|((kind, _), _)| *kind == "Pod") {
                pods_seen += 1;
                if let Some(lack) = lack(&objects, &pod["spec"]) {
                    return Err(format!("at version {version}, pod {name} lacks {lack}"));
                }
            }
        }
        (pods_seen > 0)
            .then_some(())
            .ok_or("no pod was seen".into())
    }
}

fn lack(objects: &Objects, pod: &Value) -> Option<String> {
    let account = &pod["serviceAccountName"];
    let config = &pod["volumes"][0]["configMap"]["name"];
    for (kind, name) in [("ServiceAccount", account), ("ConfigMap", config)] {
        if !objects.contains_key(&(kind, text(name).into())) {
            return Some(format!("{kind} {name}"));
        }
    }
    let resource = &pod["containers"][0]["env"][0]["value"];
    let has = |list: &Value, field: &str, value: &Value| {
        let mut items = list.as_array().into_iter().flatten();
        items.any(|item| item.pointer(field) == Some(value))
    };
    let bindings = objects
        .values()
        .filter(|it| has(&it["subjects"], "/name", account));
    let mut roles = bindings
        .filter_map(|it| objects.get(&("ClusterRole", text(&it["roleRef"]["name"]).into())));
    let granted = roles.any(|role| has(&role["rules"], "/resources/0", resource));
    (!granted).then(|| format!("the right to list {resource}"))
}
