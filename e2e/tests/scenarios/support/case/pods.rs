//! The pods of a case's workloads.

use std::collections::BTreeSet;

use holdfast_e2e::{Mark, condition, eventually};
use serde_json::Value;

use super::Case;

impl Case<'_> {
    /// A workload's pods, in the order of their nodes.
    pub async fn pods(&self, app: &str) -> Vec<Value> {
        let mut pods = self.list("Pod", &self.selector(app)).await;
        pods.sort_by_key(|pod| pod["spec"]["nodeName"].to_string());
        pods
    }

    pub async fn uids(&self, app: &str) -> BTreeSet<String> {
        self.pod_uids(&self.selector(app)).await
    }

    pub async fn pods_deleted(&self, mark: Mark) -> usize {
        self.deletes(mark, "pods").await.len()
    }

    /// Waits until a workload's pods have these tags. One that is not Ready has a `?` after its tag.
    pub async fn wait_pods(&self, app: &str, tags: &[&str]) {
        eventually(
            &format!("{app} of {} to run {tags:?}", self.name),
            async || {
                let tag = |pod: &Value| {
                    let image = pod["spec"]["containers"][0]["image"].as_str().unwrap();
                    let serves = condition(pod, "Ready")["status"] == "True"
                        && pod["metadata"]["deletionTimestamp"].is_null();
                    format!(
                        "{}{}",
                        image.rsplit(':').next().unwrap(),
                        if serves { "" } else { "?" }
                    )
                };
                let found = Vec::from_iter(self.pods(app).await.iter().map(tag));
                (found == tags).then_some(()).ok_or(format!("{found:?}"))
            },
        )
        .await;
    }

    fn selector(&self, app: &str) -> String {
        format!("case={},app={app}", self.name)
    }
}
