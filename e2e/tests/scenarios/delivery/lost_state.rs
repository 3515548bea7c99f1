//! Losing the operator's own state costs the add-on nothing. The commands are those of
//! docs/removing.md.

use holdfast_e2e::{Cluster, Mark, OPERATOR_NAMESPACE, Sample, programs};
use serde_json::{Value, json};

use crate::support::*;

const PAST_THE_FINALIZER: &str = r#"kubectl get installations -o name |
  xargs -r kubectl patch --type=merge -p '{"metadata":{"finalizers":null}}'"#;

/// Runs a command of the manual, as it is printed there.
async fn as_documented(cluster: &Cluster, command: &str) -> holdfast_e2e::Output {
    assert!(read("docs/removing.md").contains(command));
    let kubectl = programs::path("kubectl").await;
    let search = format!("{}:/usr/bin:/bin", kubectl.parent().unwrap().display());
    let shell = cluster.command("/bin/sh").env("PATH", search);
    shell.args(["-c", command]).output().await
}

async fn delete_manifests(cluster: &Cluster) {
    let manifests = path("manifests");
    let delete = ["delete", "--wait=false", "-k", &manifests];
    cluster.kubectl(&delete).await;
}

async fn wait_removed(cluster: &Cluster) {
    cluster.wait_gone("CustomResourceDefinition", CRD).await;
    cluster.wait_gone("Namespace", OPERATOR_NAMESPACE).await;
}

async fn assert_nothing_of_the_addon_was_deleted(cluster: &Cluster, mark: Mark) {
    for event in cluster.audit_since(mark).await {
        let ours = event.name.starts_with("sample") && event.resource != "installations";
        let deleted = event.verb == "delete" && event.resource != "events";
        assert!(!(ours && deleted), "{event:?}");
    }
}

#[tokio::test]
async fn p6_deleting_the_manifests_under_a_running_operator_and_reinstalling_restarts_no_pod() {
    let Some(cluster) = Cluster::builder().nodes(1).start_real().await else {
        return;
    };
    let sample = cluster.installation("sample");
    let image = cluster.load_operator_image("test", &[]).await;
    cluster.deploy_operator(&image).await;
    sample.release(&Sample::version("v1")).await;
    cluster.wait_ready("sample").await;
    let (pods, mark) = (running_pods(&cluster).await, cluster.mark().await);

    delete_manifests(&cluster).await;
    // It finds nothing to do if the operator let go before it lost its rights.
    as_documented(&cluster, PAST_THE_FINALIZER).await;
    wait_removed(&cluster).await;

    cluster.deploy_operator(&image).await;
    sample.release(&Sample::version("v1")).await;
    cluster.wait_ready("sample").await;
    assert_eq!(running_pods(&cluster).await, pods);
    assert_nothing_of_the_addon_was_deleted(&cluster, mark).await;
}

#[tokio::test]
async fn p6_the_manual_gets_past_the_finalizer_of_an_operator_that_went_first() {
    let cluster = Cluster::start().await;
    let sample = cluster.installation("sample");
    let manifests = path("manifests");
    cluster.kubectl(&["apply", "-k", &manifests]).await;
    let operator = cluster.start_operator().await;
    sample.release(&Sample::version("v1")).await;
    cluster.wait_ready("sample").await;
    let (pods, mark) = (running_pods(&cluster).await, cluster.mark().await);

    operator.kill();
    delete_manifests(&cluster).await;
    let deleting = |object: &Value| object["metadata"]["deletionTimestamp"].is_string();
    let stuck = cluster.wait_for("Installation", "sample", "to be deleted", deleting);
    let finalizers = &stuck.await["metadata"]["finalizers"];
    assert_eq!(finalizers, &json!(["holdfast.dev/uninstall"]));
    let output = as_documented(&cluster, PAST_THE_FINALIZER).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    wait_removed(&cluster).await;

    cluster.kubectl(&["apply", "-k", &manifests]).await;
    let established = ["wait", "--for=condition=Established", "crd", CRD];
    cluster.kubectl(&established).await;
    let _operator = cluster.start_operator().await;
    sample.release(&Sample::version("v1")).await;
    cluster.wait_ready("sample").await;
    assert_eq!(running_pods(&cluster).await, pods);
    assert_nothing_of_the_addon_was_deleted(&cluster, mark).await;
}

#[tokio::test]
async fn p7_an_installation_restored_with_a_new_uid_and_no_status_carries_on() {
    let site = Site::start().await;
    let operator = &site.operator;
    // An edit in place leaves a mark in the pod templates, which a restore must not undo.
    let edited = Sample::version("v1").edit("ConfigMap", "sample-config", |config| {
        config["data"]["added"] = json!("later")
    });
    for sample in [&Sample::version("v1"), &edited] {
        site.release(sample).await;
        site.wait_ready("sample").await;
    }
    let mut backup = site.get("Installation", "sample").await;
    let (pods, mark) = (running_pods(&site).await, site.mark().await);

    operator.kill();
    as_documented(&site, PAST_THE_FINALIZER).await;
    site.delete("Installation", "sample").await;
    let lost = backup["metadata"].take();
    backup["metadata"] = json!({"name": "sample", "finalizers": lost["finalizers"]});
    backup.as_object_mut().unwrap().remove("status");
    assert_ne!(site.apply(&backup).await["metadata"]["uid"], lost["uid"]);

    let _operator = site.start_operator().await;
    site.wait_ready("sample").await;
    assert_eq!(running_pods(&site).await, pods);
    assert_nothing_of_the_addon_was_deleted(&site, mark).await;

    // It knows its objects again, so the next release prunes the account that it drops.
    site.release(&edited.rename_account("agent")).await;
    site.wait_ready("sample").await;
    site.wait_gone("ServiceAccount", "sample/sample-node").await;
}
