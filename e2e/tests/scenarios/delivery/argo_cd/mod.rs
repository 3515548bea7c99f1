//! A real Argo CD delivers the vendor example to a real node.

mod health;

use std::{collections::HashSet, fs};

use holdfast_e2e::{
    ArgoCd, Cluster, OPERATOR_NAMESPACE, Sample, eventually, holdfast_binary,
    image::{Image, Layer},
};
use serde_json::{Value, json};

use crate::support::*;

/// Does what the vendor's Dockerfile says, with the sample's images at `tag`.
async fn load_vendor_image(cluster: &Cluster, tag: &str) {
    let dockerfile = read("manifests/vendor/Dockerfile");
    let (_, copy) = dockerfile.trim().split_once("\nCOPY ").unwrap();
    let (from, to) = copy.split_once(' ').unwrap();
    let mut bundle = Layer::default();
    for file in fs::read_dir(path(from)).unwrap().map(Result::unwrap) {
        let manifests = fs::read_to_string(file.path()).unwrap();
        let manifests = manifests.replace(&Sample::image("v1"), &Sample::image(tag));
        let name = format!("{to}/{}", file.file_name().display());
        bundle = bundle.file(name, manifests, 0o644);
    }
    let image = Image::operator(&holdfast_binary()).unwrap().layer(bundle);
    let name = format!("registry.example.com/sample-operator:{tag}");
    cluster.real().load(image, &[name]).await;
}

async fn wait_running(cluster: &Cluster, tag: &str) {
    eventually(&format!("the add-on to run {tag}"), async || {
        let pods = cluster.list("Pod", Sample::PODS).await;
        let images = pods
            .iter()
            .map(|pod| &pod["spec"]["containers"][0]["image"]);
        let images: Vec<_> = images.collect();
        let done = images == [&json!(Sample::image(tag)); 2];
        done.then_some(()).ok_or(format!("{images:?}"))
    })
    .await;
    cluster.wait_ready("sample").await;
}

/// Once a commit is in sync it stays so, and only what is in Git ever counts as the Application's.
fn assert_no_drift_and_no_claim(states: &[Value]) {
    let mut synced = HashSet::new();
    for status in states.iter().map(|state| &state["status"]) {
        let commit = &status["sync"]["revision"];
        match status["sync"]["status"].as_str() {
            Some("Synced") => drop(synced.insert(commit)),
            Some("OutOfSync") => assert!(!synced.contains(commit), "drift: {status}"),
            _ => {}
        }
        for resource in status["resources"].as_array().into_iter().flatten() {
            let in_git = resource["name"].as_str().unwrap().contains("holdfast");
            assert!(in_git || resource["kind"] == "Installation", "{resource}");
        }
    }
    assert_eq!(synced.len(), 4);
}

#[tokio::test]
async fn argo_cd_installs_upgrades_shows_a_bad_commit_and_heals_on_its_revert() {
    let Some(cluster) = Cluster::builder().nodes(1).start_real().await else {
        return;
    };
    let Some(argo) = ArgoCd::start(&cluster).await else {
        return;
    };
    load_vendor_image(&cluster, "v1").await;
    load_vendor_image(&cluster, "v2").await;
    let history = History::record(&cluster, "Application").await;

    let no_soak = |it: &mut Value| it["spec"]["upgrade"] = json!({"nodes": {"soak": "0s"}});
    argo.commit("installation.yaml", no_soak).await;
    argo.create_application(|_| {}).await;
    argo.wait_health("Healthy").await;
    cluster.wait_pods_ready(Sample::PODS, 2).await;

    let bump = |it: &mut Value| it["images"][0]["newTag"] = json!("v2");
    argo.commit("kustomization.yaml", bump).await;
    argo.sync().await;
    wait_running(&cluster, "v2").await;
    argo.wait_health("Healthy").await;
    let pods = running_pods(&cluster).await;

    let typo = json!([{"name": Sample::IMAGE, "newTag": "mistyped"}]);
    argo.commit("installation.yaml", |it| it["spec"]["images"] = typo)
        .await;
    argo.sync().await;
    argo.wait_health("Degraded").await;
    let sample = cluster.installation("sample");
    let stalled = sample.wait_reason("Stalled", "PreflightFailed");
    assert!(stalled.await.contains("mistyped"));

    argo.git(&["revert", "--no-edit", "HEAD"]).await;
    argo.sync().await;
    argo.wait_health("Healthy").await;
    assert_no_drift_and_no_claim(&history.states());

    // A slip that drops nearly everything from Git takes the operator, and none of its state.
    let rest = json!([{"name": "rest", "namespace": "default"}]);
    let slip = |it: &mut Value| *it = json!({"configMapGenerator": rest});
    argo.commit("kustomization.yaml", slip).await;
    argo.sync().await;
    cluster
        .wait_gone("Deployment", "holdfast-system/holdfast")
        .await;
    for (kind, name) in [
        ("CustomResourceDefinition", CRD),
        ("Namespace", OPERATOR_NAMESPACE),
        ("Installation", "sample"),
    ] {
        let kept = cluster.get(kind, name).await;
        assert_eq!(kept["metadata"]["deletionTimestamp"], Value::Null);
    }

    assert_eq!(running_pods(&cluster).await, pods);
    let mut writes = cluster.audit().await;
    writes.retain(|event| event.user == ArgoCd::USER && event.is_write());
    assert!(writes.iter().any(|it| it.resource == "installations"));
    writes.retain(|event| event.resource != "installations" && event.name.starts_with("sample"));
    assert!(writes.is_empty(), "{writes:?}");
}
