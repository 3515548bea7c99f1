//! What the scenarios need to know of an add-on's manifests.

use std::{fs, path::PathBuf};

use holdfast_e2e::{Addon, Cluster, documents};
use serde_json::Value;

use crate::support::*;

/// A file of manifests.
pub struct Release {
    pub path: PathBuf,
    /// All but the CRDs, which are most of the text and take seconds to parse.
    pub objects: Vec<Value>,
}

/// An add-on and its two releases.
pub struct Releases<'a> {
    pub addon: &'a Addon,
    pub old: Release,
    pub new: Release,
}

impl Release {
    pub fn read(path: PathBuf) -> Self {
        let objects = documents(&drop_crds(&fs::read_to_string(&path).unwrap()))
            .into_iter()
            .flat_map(|it| it["items"].as_array().cloned().unwrap_or_else(|| vec![it]))
            .collect();
        Self { path, objects }
    }

    pub fn without_crds(&self, cluster: &Cluster) -> Self {
        let manifests = drop_crds(&fs::read_to_string(&self.path).unwrap());
        let name = format!("without-crds{}", self.path.display());
        Self {
            path: cluster.write_file(&name, manifests),
            objects: self.objects.clone(),
        }
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Value> {
        let kinds = ["Deployment", "DaemonSet", "StatefulSet"];
        (self.objects.iter()).filter(move |it| kinds.contains(&text(&it["kind"])))
    }
}

impl<'a> Releases<'a> {
    pub fn read(addon: &'a Addon) -> Self {
        let [old, new] = [addon.old_path(), addon.new_path()].map(Release::read);
        Self { addon, old, new }
    }

    /// Whether both add-ons have an object of the same kind and name.
    pub fn collides(&self, other: &Releases) -> bool {
        let is_shared = |ours| other.objects().any(|it| describe(it) == describe(ours));
        self.objects().any(is_shared)
    }

    /// Whether a workload of either release selects the pod.
    pub fn selects(&self, pod: &Value) -> bool {
        let selectors = self
            .objects()
            .map(|it| &it["spec"]["selector"]["matchLabels"]);
        let has = |(name, value): (&String, &Value)| pod["metadata"]["labels"][name] == *value;
        selectors
            .filter_map(Value::as_object)
            .any(|labels| labels.iter().all(has))
    }

    fn objects(&self) -> impl Iterator<Item = &Value> {
        self.old.objects.iter().chain(&self.new.objects)
    }
}

/// An object's kind and name. Manifests often leave the namespace out.
pub fn describe(object: &Value) -> String {
    format!(
        "{} {}",
        text(&object["kind"]),
        text(&object["metadata"]["name"])
    )
}

/// The images of a pod or a pod template.
pub fn images(pod: &Value) -> Vec<String> {
    let containers = items(&pod["spec"]["containers"]).iter();
    containers.map(|it| text(&it["image"]).into()).collect()
}

fn drop_crds(manifests: &str) -> String {
    let rest =
        (manifests.split("\n---")).filter(|it| !it.contains("\nkind: CustomResourceDefinition"));
    Vec::from_iter(rest).join("\n---")
}
