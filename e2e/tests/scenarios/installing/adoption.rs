//! Taking over an add-on that Helm, kubectl or another Installation put there.

use holdfast_e2e::{Behaviour, Cluster, Sample};
use serde_json::json;

use crate::support::*;

const EXTRA: &str = "/spec/template/spec/priorityClassName";

/// A release with a field that the plain one lacks.
fn first_release() -> Sample {
    Sample::version("v1")
        .edit_node_pod(|pod| pod["priorityClassName"] = json!("system-node-critical"))
}

async fn helm_install(cluster: &Cluster, release: &Sample) {
    cluster.write_file(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: sample\nversion: 1.0.0\n",
    );
    let templates = release
        .objects()
        .iter()
        .map(|it| serde_yaml::to_string(it).unwrap());
    cluster.write_file(
        "chart/templates/all.yaml",
        Vec::from_iter(templates).join("---\n"),
    );
    let helm = cluster.program("helm").await.args(["install", "sample"]);
    helm.args([cluster.dir().join("chart")]).success().await;
}

async fn client_side_apply(cluster: &Cluster, release: &Sample) {
    let apply = cluster
        .program("kubectl")
        .await
        .args(["apply", "--filename=-"]);
    apply.stdin(release.yaml()).success().await;
}

/// Adopts the first release with nothing restarted, then removes a field that its installer set.
async fn adopt_and_drop_a_field(cluster: &Cluster) {
    let _operator = cluster.start_operator().await;
    let release = first_release();
    cluster.wait_pods_ready(Sample::PODS, 3).await;
    let before = identities(cluster, &release).await;

    store_in_config_map(cluster, &release).await;
    apply_example(cluster, "adopt").await;
    cluster.wait_ready("sample").await;
    assert_eq!(identities(cluster, &release).await, before);

    // This is how the manual retires a Helm release.
    let records = "--selector=owner=helm,name=sample";
    cluster
        .kubectl(&["delete", "secret", "--namespace=default", records])
        .await;
    let releases = cluster.program("helm").await.args(["list", "--short"]);
    assert_eq!(releases.success().await, "");

    store_in_config_map(cluster, &Sample::version("v2")).await;
    assert_runs_eventually(cluster, &Sample::image("v2")).await;
    cluster.wait_ready("sample").await;
    let daemon_set = cluster.get("DaemonSet", "sample/sample-node").await;
    assert_eq!(daemon_set.pointer(EXTRA), None);
}

async fn assert_runs_eventually(cluster: &Cluster, image: &str) {
    let pointer = "/spec/template/spec/containers/0/image";
    let updated = |it: &serde_json::Value| it.pointer(pointer) == Some(&json!(image));
    cluster
        .wait_for("DaemonSet", "sample/sample-node", "to be updated", updated)
        .await;
    cluster.wait_ready("sample").await;
    assert_runs(cluster, image).await;
}

#[tokio::test]
async fn p7_a_helm_release_is_adopted_with_no_restart_and_its_fields_become_ours() {
    let cluster = Cluster::start().await;
    helm_install(&cluster, &first_release()).await;
    adopt_and_drop_a_field(&cluster).await;
}

#[tokio::test]
async fn p7_a_client_side_apply_is_adopted_with_no_restart_and_its_fields_become_ours() {
    let cluster = Cluster::start().await;
    client_side_apply(&cluster, &first_release()).await;
    adopt_and_drop_a_field(&cluster).await;
}

#[tokio::test]
async fn p7_a_server_side_apply_is_adopted_with_no_restart_and_its_fields_become_ours() {
    let cluster = Cluster::start().await;
    cluster.kubectl_apply(&first_release().yaml()).await;
    adopt_and_drop_a_field(&cluster).await;
}

#[tokio::test]
async fn p2_adopting_with_a_bad_upgrade_keeps_the_old_rights_and_rolls_back_to_what_ran() {
    let site = Site::start().await;
    helm_install(&site, &first_release()).await;
    site.wait_pods_ready(Sample::PODS, 3).await;
    let account = site.uid("ServiceAccount", "sample/sample-node").await;
    let rights = async || {
        yaml(items(
            &site.get("ClusterRole", "sample-node").await["rules"],
        ))
    };
    let old_rights = rights().await;

    let image = Sample::image("v2");
    site.simulated().set_image(&image, Behaviour::NeverReady);
    let next = Sample::version("v1")
        .node_version("v2")
        .swap_permission("services");
    site.release_with(&next, json!({"adopt": "Unowned"})).await;
    let updated = |it: &serde_json::Value| it["spec"].to_string().contains(&image);
    site.wait_for("DaemonSet", "sample/sample-node", "to be updated", updated)
        .await;
    assert_says(&rights().await, &["nodes", "services"]);

    site.simulated().set_image(&image, Behaviour::Crashes);
    site.wait_reason("Stalled", "RolledBack").await;
    assert_runs(&site, &Sample::image("v1")).await;
    assert_eq!(rights().await, old_rights);
    assert_eq!(
        site.uid("ServiceAccount", "sample/sample-node").await,
        account
    );
    let daemon_set = site.get("DaemonSet", "sample/sample-node").await;
    assert_eq!(
        daemon_set.pointer(EXTRA),
        Some(&json!("system-node-critical"))
    );
}

#[tokio::test]
async fn an_installations_objects_are_only_adopted_once_it_has_orphaned_them() {
    let site = Site::start().await;
    let release = first_release();
    let orphan = json!({"deletionPolicy": "Orphan"});
    site.installation("former")
        .release_with(&release, orphan)
        .await;
    site.wait_ready("former").await;
    let before = identities(&site, &release).await;

    let mark = site.mark().await;
    store_in_config_map(&site, &release).await;
    apply_example(&site, "adopt").await;
    let message = site.wait_reason("Stalled", "NotOwned").await;
    assert_says(&message, &["belongs to Installation former"]);
    site.assert_untouched(mark).await;

    site.delete("Installation", "former").await;
    site.wait_ready("sample").await;
    assert_eq!(identities(&site, &release).await, before);
    let daemon_set = site.get("DaemonSet", "sample/sample-node").await;
    assert_eq!(
        daemon_set["metadata"]["labels"]["holdfast.dev/installation"],
        "sample"
    );
}
