//! Every state that a pod has been in, from a watch. The audit log names pods, but not their nodes.

use std::collections::{BTreeSet, HashMap};

use holdfast_e2e::{Cluster, Sample, condition};

use super::history::{Change, History};

/// One state of a pod that has a node.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub name: String,
    /// Its label `app.kubernetes.io/name`.
    pub app: String,
    pub node: String,
    /// The image of its first container.
    pub image: String,
    /// Ready, and not on its way out.
    pub serving: bool,
}

impl Sighting {
    fn of(change: &Change) -> Option<Self> {
        let (metadata, spec) = (&change.object["metadata"], &change.object["spec"]);
        let ready = condition(&change.object, "Ready")["status"] == "True";
        Some(Self {
            name: metadata["name"].as_str()?.into(),
            app: metadata["labels"]["app.kubernetes.io/name"]
                .as_str()?
                .into(),
            node: spec["nodeName"].as_str()?.into(),
            image: spec["containers"][0]["image"].as_str()?.into(),
            serving: change.exists && ready && metadata["deletionTimestamp"].is_null(),
        })
    }
}

pub struct PodLog(History);

impl PodLog {
    pub async fn start(cluster: &Cluster) -> Self {
        Self(History::record(cluster, "Pod").await)
    }

    /// The states of one workload's pods, oldest first.
    pub fn of(&self, app: &str) -> Vec<Sighting> {
        self.0
            .select(|change| Sighting::of(change).filter(|it| it.app == app))
    }

    /// The names of all pods, past and present, of this release of the sample's DaemonSet.
    pub fn node_pods(&self, tag: &str) -> BTreeSet<String> {
        self.of_release(tag).map(|it| it.name).collect()
    }

    /// The nodes that have ever had this release of the sample's DaemonSet, in the order that they got it.
    pub fn reached(&self, tag: &str) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let nodes = self.of_release(tag).map(|it| it.node);
        nodes.filter(|node| seen.insert(node.clone())).collect()
    }

    /// The most nodes that had lost their pod at one time, among those that `counts`.
    pub fn most_unserved(&self, app: &str, counts: impl Fn(&str) -> bool) -> usize {
        let mut serving = HashMap::<String, BTreeSet<String>>::new();
        let mut most = 0;
        for pod in self.of(app).into_iter().filter(|pod| counts(&pod.node)) {
            if pod.serving {
                serving.entry(pod.node).or_default().insert(pod.name);
            } else if let Some(pods) = serving.get_mut(&pod.node) {
                pods.remove(&pod.name);
            }
            most = most.max(serving.values().filter(|pods| pods.is_empty()).count());
        }
        most
    }

    fn of_release(&self, tag: &str) -> impl Iterator<Item = Sighting> {
        let image = Sample::image(tag);
        let all = self.of("sample-node").into_iter();
        all.filter(move |it| it.image == image)
    }
}
