//! Changes to immutable fields, under `upgrade.replace`.

use holdfast_e2e::{Match, Sample};
use serde_json::{Value, json};

use crate::support::*;

fn class(tier: &str) -> Value {
    let fields = json!({"provisioner": "sample.csi.holdfast.dev", "parameters": {"tier": tier}});
    object("storage.k8s.io/v1", "StorageClass", "fast", fields)
}

fn frozen(value: &str) -> Value {
    sample_object(
        "v1",
        "ConfigMap",
        "frozen",
        json!({"immutable": true, "data": {"value": value}}),
    )
}

#[tokio::test]
async fn safe_replaces_what_costs_no_more_than_an_update_and_never_replaces_nothing() {
    let site = Site::running(1, &v1().with(class("a")).with(frozen("a"))).await;
    let (mark, node_pods) = (site.mark().await, site.pod_uids(Sample::NODE_PODS).await);
    let driver = "sample.csi.holdfast.dev";
    let v2 = (v1().with(class("b")).with(frozen("b")))
        .edit("CSIDriver", driver, |it| {
            it["spec"]["attachRequired"] = json!(true)
        })
        .edit("Deployment", "sample-controller", reselect);

    site.release_with(&v2, json!({"upgrade": {"replace": "Never"}}))
        .await;
    let message = site.reason("PreflightFailed").await;
    assert_eq!(
        message.matches("upgrade.replace: Safe").count(),
        4,
        "{message}"
    );
    assert!(site.writes(mark).await.is_empty());

    site.roll_out(&v2).await;
    assert_eq!(
        site.get("StorageClass", "fast").await["parameters"]["tier"],
        "b"
    );
    assert_eq!(
        site.get("ConfigMap", "sample/frozen").await["data"]["value"],
        "b"
    );
    assert_eq!(
        site.get("CSIDriver", driver).await["spec"]["attachRequired"],
        true
    );
    let controllers = site.wait_pods_ready(Sample::CONTROLLER_PODS, 1).await;
    assert_eq!(controllers[0]["metadata"]["labels"]["tier"], "new");
    assert_eq!(site.pod_uids(Sample::NODE_PODS).await, node_pods);
}

#[tokio::test]
async fn p6_a_service_is_replaced_only_under_always_and_a_claim_never_is() {
    let site = Site::running(2, &v1().with(service("api")).with(data_claim("a"))).await;
    let mark = site.mark().await;
    let v2 = v1()
        .with(service("api"))
        .edit("Service", "api", |it| {
            it["spec"]["clusterIP"] = json!("None")
        })
        .edit("DaemonSet", "sample-node", reselect);
    let always = json!({"replace": "Always"});

    site.release(&v2.clone().with(data_claim("a"))).await;
    let message = site.reason("PreflightFailed").await;
    assert_eq!(
        message.matches("upgrade.replace: Always").count(),
        1,
        "{message}"
    );

    site.release_with(
        &v2.clone().with(data_claim("b")),
        json!({"upgrade": always.clone()}),
    )
    .await;
    site.says(
        "Stalled",
        &["PersistentVolumeClaim sample/data", "could lose data"],
    )
    .await;
    assert!(site.writes(mark).await.is_empty());

    site.release_with(&v2.with(data_claim("a")), json!({"upgrade": always}))
        .await;
    site.ready().await;
    assert_eq!(
        site.get("Service", "sample/api").await["spec"]["clusterIP"],
        "None"
    );
    site.wait_pods_ready("tier=new", 2).await;
    site.wait_pods_ready(Sample::NODE_PODS, 2).await;
    assert!(
        site.deletes(mark, "persistentvolumeclaims")
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn p4_a_crash_between_the_delete_and_the_create_loses_nothing_even_with_the_source_gone() {
    let mut site = Site::running(1, &v1().with(class("a"))).await;
    let create = Match::writes()
        .path("/storageclasses/fast")
        .when(|it| it.json()["metadata"]["resourceVersion"] == "1");
    let mut create = site.operator.proxy().hold(create);

    site.release(&v1().with(class("b"))).await;
    create.arrived().await;
    site.operator.kill();
    drop(create);
    assert!(!site.exists("StorageClass", "fast").await);

    let missing = json!({"configMap": {"namespace": "default", "name": "missing"}});
    site.set_spec(json!({"sources": [missing]})).await;
    site.restart_operator().await;
    site.wait_for("StorageClass", "fast", "to be back", |it| {
        it["parameters"]["tier"] == "b"
    })
    .await;
}

#[tokio::test]
async fn a_daemon_set_that_cannot_be_paired_needs_always_and_never_runs_beside_the_old_one() {
    let site = Site::running(2, &v1()).await;
    let mark = site.mark().await;
    let renamed = (v1().node_version("v2")).edit("DaemonSet", "sample-node", |it| {
        it["metadata"]["name"] = json!("agent");
        let container = &mut it["spec"]["template"]["spec"]["containers"][0];
        (container["name"], container["image"]) =
            (json!("agent"), json!("holdfast.invalid/agent:v2"));
    });

    site.release(&renamed).await;
    site.says(
        "Stalled",
        &["DaemonSet sample/agent", "upgrade.replace: Always"],
    )
    .await;
    assert!(site.writes(mark).await.is_empty());

    site.release_with(&renamed, json!({"upgrade": {"replace": "Always"}}))
        .await;
    site.ready().await;
    site.wait_gone("DaemonSet", DAEMON_SET).await;
    site.wait_pods_ready(Sample::NODE_PODS, 2).await;
    let writes = site.writes(mark).await;
    let created = writes.iter().find(|it| it.name == "agent").unwrap();
    assert!(site.last_node_pod_gone(mark, "v1").await < created.received);
}
