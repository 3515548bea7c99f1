//! What a released operator has stored still opens, and what is damaged costs the add-on nothing.

use holdfast_e2e::{Cluster, OPERATOR_NAMESPACE, Sample, condition};
use serde_json::{Value, json};

use crate::support::*;

/// An Installation of the sample and its revisions, as 0.1 left them after a rollback: revision 2
/// is current, and the spec asks for revision 3, which has failed. Never change this file.
const FORMAT_1: &str = include_str!("format-1.json");

/// Puts a dump into a cluster, under the UID that the Installation gets there.
async fn restore(cluster: &Cluster, dump: &str) -> Value {
    let objects: Vec<Value> = serde_json::from_str(dump).unwrap();
    let mut installation = objects[0].clone();
    let old_uid = installation["metadata"]["uid"].take();
    let created = cluster.apply(&installation).await;
    let [old_uid, new_uid] = [&old_uid, &created["metadata"]["uid"]].map(|it| it.as_str().unwrap());
    for secret in &objects[1..] {
        let secret = secret.to_string().replace(old_uid, new_uid);
        cluster.apply(&secret.parse().unwrap()).await;
    }
    let status = format!("--patch={}", json!({"status": installation["status"]}));
    let patch = [
        "patch",
        "installation/sample",
        "--subresource=status",
        "--type=merge",
        &status,
    ];
    cluster.kubectl(&patch).await;
    installation["status"].take()
}

#[tokio::test]
async fn an_installation_and_revisions_of_format_1_open_whole() {
    let cluster = Cluster::builder().nodes(2).start().await;
    cluster.install_crd().await;
    let stored = restore(&cluster, FORMAT_1).await;
    let _operator = cluster.start_operator().await;

    // Only the stored revision 2 says what to make.
    let pods = cluster.wait_pods_ready(Sample::NODE_PODS, 2).await;
    assert_eq!(
        pods[0]["spec"]["containers"][0]["image"],
        Sample::image("v2")
    );
    assert!(pods[0]["metadata"]["annotations"]["holdfast.dev/config"].is_string());
    let config = cluster.get("ConfigMap", "sample/sample-config").await;
    assert_eq!(config["data"]["interval"], "0.7");
    cluster.wait_pods_ready(Sample::PODS, 3).await;

    cluster
        .patch(
            "Deployment",
            CONTROLLER,
            json!({"spec": {"replicas": 2}, "metadata": {"labels": {"holdfast.dev/applied": "0"}}}),
        )
        .await;
    let is_repaired = |it: &Value| it["metadata"]["labels"]["holdfast.dev/applied"] != "0";
    let repaired = cluster
        .wait_for("Deployment", CONTROLLER, "to be repaired", is_repaired)
        .await;
    assert_eq!(repaired["spec"]["replicas"], 2, "the field is ignored");

    cluster
        .installation("sample")
        .wait_reason("Stalled", "RolledBack")
        .await;
    let now = cluster.get("Installation", "sample").await;
    for field in ["current", "target", "revisions", "failure"] {
        assert_eq!(now["status"][field], stored[field], "{field}");
    }
    assert_eq!(condition(&now, "Ready")["status"], "False");
    let history = cluster.holdfast(&["history", "sample"]).success().await;
    assert_eq!(history.lines().count(), 4, "{history}");
}

#[tokio::test]
async fn p6_a_missing_or_damaged_revision_is_reported_and_prunes_nothing() {
    let mut site = Site::running(2, &v1()).await;
    let secret = site
        .list("Secret", "holdfast.dev/revision=1")
        .await
        .remove(0);
    let name = secret["metadata"]["name"].as_str().unwrap();
    let with_chunk = |chunk: &Value| {
        let mut copy = secret.clone();
        (copy["apiVersion"], copy["kind"]) = (json!("v1"), json!("Secret"));
        copy["metadata"] = json!({"namespace": OPERATOR_NAMESPACE, "name": name});
        copy["data"]["chunk"] = chunk.clone();
        copy
    };
    let key = format!("{OPERATOR_NAMESPACE}/{name}");

    site.operator.kill();
    site.delete("Secret", &key).await;
    site.release(&node_release("v2").rename_account("agent"))
        .await;
    let mark = site.mark().await;
    site.restart_operator().await;
    site.wait_reason("Stalled", "RevisionUnreadable").await;
    site.says("Stalled", &[name, "missing"]).await;

    let chunk = secret["data"]["chunk"].as_str().unwrap();
    site.apply(&with_chunk(&json!(chunk[..400]))).await;
    site.says("Stalled", &["revision 1", "damaged"]).await;
    site.stays_untouched(2).await;
    let writes = site.writes(mark).await;
    assert!(writes.is_empty(), "{writes:?}");

    site.delete("Secret", &key).await;
    site.apply(&with_chunk(&json!(chunk))).await;
    site.ready().await;
    site.wait_node_pods(&["v2"; 2]).await;
    site.wait_gone("ServiceAccount", DAEMON_SET).await;
}

#[tokio::test]
async fn p2_a_retry_starts_again_without_a_lost_revision() {
    let mut site = Site::running(2, &v1()).await;
    site.operator.kill();
    let revisions = [
        "delete",
        "secrets",
        "--all-namespaces",
        "--selector=holdfast.dev/revision",
    ];
    site.kubectl(&revisions).await;
    site.release(&node_release("v2").rename_account("agent"))
        .await;
    site.restart_operator().await;
    site.reason("RevisionUnreadable").await;

    let mark = site.mark().await;
    site.annotate("holdfast.dev/retry", "1").await;
    site.ready().await;
    site.wait_node_pods(&["v2"; 2]).await;
    site.wait_gone("ServiceAccount", DAEMON_SET).await;
    let pruned = site
        .deleted_at(mark, "serviceaccounts", "sample-node")
        .await;
    assert!(site.last_node_pod_gone(mark, "v1").await <= pruned);
}
