//! A site's changes to an add-on, as Holdfast takes them and as Kustomize applies them.

use std::{collections::BTreeSet, fs};

use holdfast_e2e::Cluster;
use serde_json::{Value, json};

use super::release::{Release, images};

/// Patches and images that suit any add-on, and a file of what Kustomize makes with them.
pub async fn customize(cluster: &Cluster, release: &Release) -> (Value, Release) {
    let (mut patches, mut repositories) = (Vec::new(), BTreeSet::new());
    for workload in release.workloads() {
        let (kind, name) = (&workload["kind"], &workload["metadata"]["name"]);
        let template = &workload["spec"]["template"];
        let container = json!({
            "name": template["spec"]["containers"][0]["name"],
            "env": [{"name": "SITE", "value": "edge"}],
            "livenessProbe": null,
        });
        let patch = json!({
            "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
            "spec": {"template": {"spec": {
                "containers": [container],
                "tolerations": [{"operator": "Exists"}],
                "volumes": [{"name": "site", "emptyDir": {}}],
            }}},
        });
        let target = json!({"kind": kind, "name": name});
        patches.push(json!({"target": target, "patch": patch.to_string()}));
        let repository = |image: String| image.split([':', '@']).next().map(str::to_owned);
        repositories.extend(images(template).into_iter().filter_map(repository));
    }
    patches.push(json!({
        "target": {"group": "apps", "kind": "D.*|StatefulSet"},
        "patch": "- {op: add, path: /spec/revisionHistoryLimit, value: 3}",
    }));
    let changes = [
        json!({"newTag": "site"}),
        json!({"newName": "holdfast.invalid/moved"}),
        json!({"digest": format!("sha256:{}", "a".repeat(64))}),
    ];
    let images = repositories.iter().zip(changes.into_iter().cycle());
    let images = images.map(|(name, mut change)| {
        change["name"] = json!(name);
        change
    });
    let customization = json!({"patches": patches, "images": Value::from_iter(images)});

    let mut kustomization = customization.clone();
    kustomization["resources"] = json!(["release.yaml"]);
    cluster.write_file("site/kustomization.yaml", kustomization.to_string());
    cluster.write_file("site/release.yaml", fs::read(&release.path).unwrap());
    let build = cluster.program("kustomize").await.args(["build"]);
    let built = build.args([cluster.dir().join("site")]).success().await;
    (
        customization,
        Release::read(cluster.write_file("built.yaml", built)),
    )
}
