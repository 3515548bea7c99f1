//! The smallest add-on: ConfigMaps in the namespace `default` that hold its version.

use holdfast_e2e::Cluster;
use serde_json::{Value, json};

use super::objects::config_map;

/// One such ConfigMap, as a line of JSON.
pub fn setting(name: &str, version: &str) -> String {
    config_map(&format!("default/{name}"), json!({"version": version})).to_string()
}

/// A release with a ConfigMap of each name.
pub fn config_maps(version: &str, names: &[&str]) -> String {
    let document = |name: &&str| format!("---\n{}\n", setting(name, version));
    names.iter().map(document).collect()
}

/// Brings an Installation to a release with one ConfigMap of its own name.
pub async fn run_version(cluster: &Cluster, name: &str, version: &str) -> Value {
    let release = config_maps(version, &[name]);
    cluster.installation(name).release(&release).await;
    wait_version(cluster, name, version).await;
    cluster.wait_ready(name).await
}

pub async fn wait_version(cluster: &Cluster, name: &str, version: &str) {
    let (key, what) = (format!("default/{name}"), format!("to hold {version}"));
    cluster
        .wait_for("ConfigMap", &key, &what, |it| {
            it["data"]["version"] == version
        })
        .await;
}
