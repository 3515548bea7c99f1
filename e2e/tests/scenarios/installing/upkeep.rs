//! Between upgrades: repair and silence.

use std::time::{Duration, Instant};

use holdfast_e2e::{AuditEvent, Cluster, Mark, Sample, consistently, eventually};
use serde_json::json;

use crate::support::*;

/// Everything that operators have asked, but for watches and the Lease.
async fn chatter(cluster: &Cluster, since: Mark) -> Vec<AuditEvent> {
    let mut events = cluster.audit_since(since).await;
    events.retain(|it| {
        it.user.starts_with("operator-") && it.verb != "watch" && it.resource != "leases"
    });
    events
}

/// Waits for the last Event to be out, and then holds the operator to silence.
async fn assert_falls_quiet(cluster: &Cluster) {
    let (mut mark, mut since) = (cluster.mark().await, Instant::now());
    eventually("the operator to finish", async || {
        let requests = chatter(cluster, mark).await;
        if !requests.is_empty() {
            (mark, since) = (cluster.mark().await, Instant::now());
        }
        (since.elapsed() > Duration::from_secs(3))
            .then_some(())
            .ok_or(format!("{requests:?}"))
    })
    .await;
    consistently(Duration::from_secs(8), "silence", async || {
        let requests = chatter(cluster, mark).await;
        requests
            .is_empty()
            .then_some(())
            .ok_or(format!("{requests:#?}"))
    })
    .await;
}

#[tokio::test]
async fn p7_an_idle_operator_is_quiet_and_its_restart_writes_one_status() {
    let cluster = Cluster::start().await;
    let start = async || cluster.operator().lease_duration("6s").start().await;
    let operator = start().await;
    store_in_config_map(&cluster, &Sample::version("v1")).await;
    apply_example(&cluster, "config-map").await;
    let term = cluster.wait_ready("sample").await["status"]["term"].clone();
    assert_falls_quiet(&cluster).await;

    let mark = cluster.mark().await;
    operator.signal(holdfast_e2e::Signal::TERM);
    assert!(operator.wait_exit().await.success());
    let _operator = start().await;
    let taken_over = |it: &serde_json::Value| it["status"]["term"] != term;
    cluster
        .wait_for("Installation", "sample", "to be taken over", taken_over)
        .await;
    assert_falls_quiet(&cluster).await;

    let mut writes = chatter(&cluster, mark).await;
    writes.retain(|it| it.is_write() && !it.resource.ends_with("reviews"));
    let writes: Vec<_> = writes
        .iter()
        .map(|it| (&*it.resource, &*it.subresource))
        .collect();
    assert_eq!(writes, [("installations", "status")]);
}

#[tokio::test]
async fn an_upgrade_lists_nodes_and_csi_nodes_once_and_a_nodes_pods_from_the_cache() {
    let site = Site::running(3, &v1()).await;
    site.simulated().slow_start(Duration::from_secs(1));
    let mark = site.mark().await;
    let slower = |pod: &mut serde_json::Value| pod["terminationGracePeriodSeconds"] = json!(7);
    let changed = edit_controller_pod(v1(), slower);
    site.release(&changed.edit("DaemonSet", "sample-node", |it| {
        slower(&mut it["spec"]["template"]["spec"])
    }))
    .await;
    site.wait_ready("sample").await;
    let requests = chatter(&site, mark).await;
    let count = |resource| requests.iter().filter(|it| it.resource == resource).count();
    assert_eq!(["nodes", "csinodes"].map(count), [1, 1], "{requests:#?}");
    let by_node = requests
        .iter()
        .filter(|it| it.uri.contains("spec.nodeName"));
    let are_cached = Vec::from_iter(by_node.map(|it| it.uri.contains("resourceVersion=0")));
    assert_eq!(are_cached, [true; 3]);
}

#[tokio::test]
async fn p5_drift_and_deleted_objects_are_repaired_and_added_fields_stay() {
    let site = Site::start().await;
    let release = Sample::version("v1");
    site.release(&release).await;
    site.wait_ready("sample").await;
    let note = json!({"metadata": {"annotations": {"example.com/note": "mine"}}});
    site.patch("Deployment", CONTROLLER, note).await;

    let unlabel = json!({"metadata": {"labels": {"holdfast.dev/installation": null}}});
    let owner = "/metadata/labels/holdfast.dev~1installation";
    for (kind, key, pointer, drift) in [
        (
            "Deployment",
            CONTROLLER,
            "/spec/replicas",
            json!({"spec": {"replicas": 0}}),
        ),
        (
            "ConfigMap",
            "sample/sample-config",
            "/data",
            json!({"data": {"interval": "9"}}),
        ),
        (
            "ConfigMap",
            "sample/sample-config",
            "/data",
            json!({"data": null}),
        ),
        ("ClusterRole", "sample-node", "/rules", json!({"rules": []})),
        ("ClusterRole", "sample-controller", owner, unlabel),
    ] {
        let before = site.get(kind, key).await;
        site.patch(kind, key, drift).await;
        let repaired = |it: &serde_json::Value| it.pointer(pointer) == before.pointer(pointer);
        site.wait_for(kind, key, "to be repaired", repaired).await;
    }
    let controller = site.get("Deployment", CONTROLLER).await;
    assert_eq!(
        controller["metadata"]["annotations"]["example.com/note"],
        "mine"
    );

    for object in release
        .objects()
        .iter()
        .filter(|it| it["kind"] != "Namespace")
    {
        let (kind, key) = (text(&object["kind"]), key(object));
        let uid = site.uid(kind, &key).await;
        site.delete(kind, &key).await;
        site.wait_for(kind, &key, "to be back", |it| it["metadata"]["uid"] != uid)
            .await;
    }
    assert_runs(&site, &Sample::image("v1")).await;
    assert_eq!(
        site.wait_ready("sample").await["status"]["current"]["number"],
        1
    );
}
