//! Patches, images, mirrors, exclude and ignore on a cluster. `corpus/` compares with Kustomize.

use std::time::Duration;

use holdfast_e2e::{Behaviour, Sample, condition, consistently, eventually};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn patches_and_images_are_rolled_out_and_back_and_those_that_miss_are_reported() {
    let site = Site::start().await;
    store_in_config_map(&site, &Sample::version("v1")).await;
    apply_example(&site, "patches").await;
    assert!(site.wait_ready("sample").await["status"]["warnings"].is_null());
    let assert_customized = async || {
        assert_runs(&site, &Sample::image("v2")).await;
        for pod in site.list("Pod", Sample::NODE_PODS).await {
            let container = &pod["spec"]["containers"][0];
            assert_eq!(container["resources"]["limits"]["memory"], "128Mi");
            assert_eq!(container["env"][0]["name"], "RESOURCE");
        }
        let pod = &site.list("Pod", Sample::CONTROLLER_PODS).await[0];
        assert_eq!(pod["spec"]["priorityClassName"], "system-cluster-critical");
    };
    assert_customized().await;

    site.simulated()
        .set_image(&Sample::image("v3"), Behaviour::Crashes);
    let images = json!([{"name": Sample::IMAGE, "newTag": "v3"}]);
    site.set_spec(json!({"images": images, "patches": null}))
        .await;
    site.wait_reason("Stalled", "RolledBack").await;
    assert_customized().await;

    let patches = json!([{"target": {"name": "renamed"}, "patch": "spec: {replicas: 2}"}]);
    let images = json!([{"name": "moved", "newTag": "v3"}]);
    site.set_spec(json!({"images": images, "patches": patches}))
        .await;
    let message = site.reason("Installed").await;
    assert_says(
        &message,
        &[
            "patches[0] (name: renamed) matches no",
            "images[0] (moved) matches no",
        ],
    );
}

#[tokio::test]
async fn mirrors_move_images_and_warn_of_others_and_exclude_leaves_objects_out() {
    let site = Site::start().await;
    let release = Sample::version("v1").edit("ConfigMap", "sample-config", |config| {
        config["data"]["helper"] = json!(Sample::image("helper"));
    });
    store_in_config_map(&site, &release).await;
    apply_example(&site, "mirrors").await;
    let message = site.reason("Installed").await;
    assert_says(
        &message,
        &["ConfigMap sample/sample-config", "outside an image: field"],
    );
    assert_runs(&site, "mirror.example.com/holdfast/sample:v1").await;

    apply_example(&site, "exclude").await;
    site.wait_ready("sample").await;
    site.wait_gone("Deployment", CONTROLLER).await;
    site.wait_gone("ServiceAccount", CONTROLLER).await;
    site.wait_pods_ready(Sample::PODS, 2).await;
}

#[tokio::test]
async fn a_field_conflict_over_replicas_is_backed_off_and_named_and_ignore_ends_it() {
    let site = Site::start().await;
    store_in_config_map(&site, &Sample::version("v1")).await;
    apply_example(&site, "config-map").await;
    site.wait_ready("sample").await;
    let scale = async |replicas: u8| {
        let patch = json!({"spec": {"replicas": replicas}}).to_string();
        let target = "deployment/sample-controller";
        let as_scaler = [
            "patch",
            target,
            "-nsample",
            "--field-manager=autoscaler",
            "-p",
            &patch,
        ];
        site.kubectl(&as_scaler).await;
    };
    let replicas = async || site.get("Deployment", CONTROLLER).await["spec"]["replicas"].clone();

    let message = eventually("the conflict to be reported", async || {
        scale(2).await;
        let installation = site.get("Installation", "sample").await;
        let stalled = condition(&installation, "Stalled");
        let conflicts = stalled["reason"] == "FieldConflict";
        conflicts
            .then(|| text(&stalled["message"]).to_owned())
            .ok_or(stalled.to_string())
    })
    .await;
    assert_says(&message, &[CONTROLLER, "autoscaler", "spec.ignore"]);
    let mark = site.mark().await;
    for _ in 0..12 {
        scale(2).await;
    }
    assert!(
        site.attempted_writes(mark).await.len() < 8,
        "repairs were not slowed"
    );

    apply_example(&site, "ignore").await;
    site.wait_ready("sample").await;
    let mark = site.mark().await;
    scale(3).await;
    consistently(Duration::from_secs(2), "the replicas to stay", async || {
        let replicas = replicas().await;
        (replicas == 3).then_some(()).ok_or(replicas.to_string())
    })
    .await;
    site.assert_untouched(mark).await;

    let images = json!([{"name": Sample::IMAGE, "newTag": "v2"}]);
    site.set_spec(json!({"images": images})).await;
    site.wait_ready("sample").await;
    assert_eq!(replicas().await, 3);
}
