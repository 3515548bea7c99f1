//! The repository's own files: the operator's manifests, the examples and the manual.

use std::{collections::BTreeMap, fs, process::Command};

use holdfast_e2e::{
    Cluster, Invocation, OPERATOR_NAMESPACE, Sample, documents, programs, repository, with_spec,
};
use serde_json::{Value, json};

use super::objects::config_map;

pub const CRD: &str = "installations.holdfast.dev";

/// The absolute path of something in the repository.
pub fn path(relative: &str) -> String {
    repository().join(relative).display().to_string()
}

pub fn read(relative: &str) -> String {
    fs::read_to_string(path(relative)).unwrap()
}

/// A pinned program that needs no cluster, run at the root of the repository.
pub async fn offline(program: &str) -> Invocation {
    let mut command = Command::new(programs::path(program).await);
    command.current_dir(repository());
    command.env("KUBECONFIG", "/dev/null");
    Invocation::new(command)
}

/// Rendered objects by kind, of which the operator has one each.
pub fn by_kind(yaml: &str) -> BTreeMap<String, Value> {
    let mut objects = BTreeMap::new();
    // Kustomize writes the CRD's bounds, such as `8.0`, as `8`.
    let yaml = yaml.lines().map(|line| match line.contains("imum: ") {
        true => line.trim_end_matches(".0"),
        false => line,
    });
    for object in documents(&yaml.collect::<Vec<_>>().join("\n")) {
        let kind = object["kind"].as_str().unwrap().to_owned();
        assert_eq!(objects.insert(kind, object), None);
    }
    objects
}

pub async fn kustomized(folder: &str) -> BTreeMap<String, Value> {
    let kubectl = offline("kubectl").await.args(["kustomize", folder]);
    by_kind(&kubectl.success().await)
}

/// The objects of a file in `manifests/examples/`.
pub fn example(name: &str) -> Vec<Value> {
    documents(&read(&format!("manifests/examples/{name}.yaml")))
}

pub async fn apply_example(cluster: &Cluster, name: &str) {
    for object in example(name) {
        match object["kind"] == "Installation" {
            true => cluster.apply(&with_spec(object, json!({}))).await,
            false => cluster.apply(&object).await,
        };
    }
}

/// Puts manifests in the ConfigMap that most examples read.
pub async fn store_in_config_map(cluster: &Cluster, release: &Sample) {
    let data = json!({"manifests.yaml": release.yaml()});
    let source = config_map(&format!("{OPERATOR_NAMESPACE}/sample"), data);
    cluster.apply(&source).await;
}
