//! What the sample add-on's pods run, may do, and have been through.

use std::collections::BTreeSet;

use holdfast_e2e::{
    Cluster, Mark, Sample, eventually,
    json::{key, text},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::site::Site;

pub const DAEMON_SET: &str = "sample/sample-node";
pub const CONTROLLER: &str = "sample/sample-controller";

impl Site {
    /// Waits until the DaemonSet has these numbers of nodes in each state, and none in the others.
    pub async fn wait_progress(&self, counts: &[(&str, u64)]) -> Value {
        let wanted = |state: &str| counts.iter().find(|it| it.0 == state).map_or(0, |it| it.1);
        let states = ["updated", "soaking", "waiting", "skipped", "failed"];
        self.wait_status(&format!("to count {counts:?}"), |status| {
            (states.iter()).all(|state| status["daemonSets"][0][state] == wanted(state))
        })
        .await["daemonSets"][0]
            .take()
    }

    /// Waits until the DaemonSet's pods are Ready, and have these tags in the order of their nodes' names.
    pub async fn wait_node_pods(&self, tags: &[&str]) {
        let wanted: Vec<_> = tags.iter().map(|tag| Sample::image(tag)).collect();
        eventually(&format!("node pods of {tags:?}"), async || {
            let mut pods = self.wait_pods_ready(Sample::NODE_PODS, tags.len()).await;
            pods.sort_by_key(|pod| pod["spec"]["nodeName"].to_string());
            let images = pods
                .iter()
                .map(|pod| &pod["spec"]["containers"][0]["image"]);
            let images: Vec<_> = images.filter_map(Value::as_str).collect();
            (images == wanted)
                .then_some(())
                .ok_or(format!("{images:?}"))
        })
        .await;
    }

    /// Whether an account of the add-on may list a core resource.
    pub async fn may_list(&self, account: &str, resource: &str) -> bool {
        let user = format!("--as=system:serviceaccount:sample:{account}");
        let kubectl = self.program("kubectl").await;
        let question = kubectl.args(["auth", "can-i", "list", resource, &user]);
        question.output().await.stdout.trim() == "yes"
    }

    /// When a kubelet let the last node pod of a release go.
    pub async fn last_node_pod_gone(&self, mark: Mark, tag: &str) -> Timestamp {
        let (node_pods, audit) = (self.pods.node_pods(tag), self.audit_since(mark).await);
        let deletes = (audit.iter())
            .filter(|it| it.verb == "delete" && it.succeeded() && node_pods.contains(&it.name));
        deletes.map(|it| it.received).max().expect("a pod's delete")
    }
}

/// Asserts that the sample's three pods are Ready on this image.
pub async fn assert_runs(cluster: &Cluster, image: &str) {
    for pod in cluster.wait_pods_ready(Sample::PODS, 3).await {
        assert_eq!(pod["spec"]["containers"][0]["image"], image);
    }
}

/// The UIDs of a release's objects and of its pods.
pub async fn identities(cluster: &Cluster, release: &Sample) -> BTreeSet<String> {
    let mut uids = cluster.pod_uids(Sample::PODS).await;
    for object in release.objects() {
        uids.insert(cluster.uid(text(&object["kind"]), &key(object)).await);
    }
    uids
}

/// The sample's pods, in a form that differs if any of them is replaced, restarted or terminating.
pub async fn running_pods(cluster: &Cluster) -> Vec<Value> {
    let pods = cluster.list("Pod", Sample::PODS).await;
    assert!(!pods.is_empty(), "the add-on has no pods");
    let life = |pod: &Value| {
        let restarts = &pod["status"]["containerStatuses"][0]["restartCount"];
        let metadata = &pod["metadata"];
        json!([metadata["uid"], metadata["deletionTimestamp"], restarts])
    };
    pods.iter().map(life).collect()
}
