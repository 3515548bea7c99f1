//! A first install, the next revisions, and what the status says of them.

use holdfast_e2e::{Behaviour, Cluster, Sample, condition, documents, eventually};
use serde_json::json;

use crate::support::*;

const WIDGETS: &str = "
apiVersion: example.com/v1
kind: Widget
metadata: {name: first, namespace: unlisted}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";

#[tokio::test]
async fn objects_are_written_in_order_and_then_only_those_that_change() {
    let site = Site::start().await;
    let backwards = |release: Sample| {
        let mut objects = release.objects().to_vec();
        objects.reverse();
        yaml(&[objects, documents(WIDGETS)].concat())
    };
    let mark = site.mark().await;
    site.release(&backwards(Sample::version("v1"))).await;
    site.wait_ready("sample").await;

    let writes = site.attempted_writes(mark).await;
    let of = |resource: &'static str| {
        writes
            .iter()
            .filter(move |it| it.resource == resource && it.code == 201)
    };
    for (earlier, later) in [
        ("namespaces", "serviceaccounts"),
        ("customresourcedefinitions", "widgets"),
        ("clusterroles", "clusterrolebindings"),
        ("serviceaccounts", "deployments"),
        ("clusterrolebindings", "deployments"),
        ("configmaps", "daemonsets"),
    ] {
        let done = of(earlier).map(|it| it.answered).max().expect(earlier);
        let begun = of(later).map(|it| it.received).min().expect(later);
        assert!(done <= begun, "{later} came before {earlier}");
    }
    site.get("Widget", "unlisted/first").await;
    let controller = site.get("Deployment", "sample/sample-controller").await;
    assert_eq!(controller["spec"]["strategy"], json!({"type": "Recreate"}));
    assert!(controller["metadata"]["ownerReferences"].is_null());

    let mark = site.mark().await;
    let next = Sample::version("v1").edit("ClusterRole", "sample-node", |role| {
        role["rules"][0]["verbs"] = json!(["list", "watch"]);
    });
    site.release(&backwards(next.clone())).await;
    site.wait_ready("sample").await;
    let mut written: Vec<_> = (site.attempted_writes(mark).await.into_iter())
        .map(|it| format!("{}/{}", it.resource, it.name))
        .collect();
    written.dedup();
    assert_eq!(written, ["clusterroles/sample-node"]);

    let mark = site.mark().await;
    site.release(&format!("{}---{WIDGETS}", next.yaml())).await;
    assert_eq!(
        site.wait_ready("sample").await["status"]["current"]["number"],
        2
    );
    site.assert_untouched(mark).await;

    let as_written = json!({"upgrade": {"deploymentStrategy": "AsWritten"}});
    site.set_spec(as_written).await;
    site.wait_ready("sample").await;
    let controller = site.get("Deployment", "sample/sample-controller").await;
    assert_eq!(controller["spec"]["strategy"]["type"], "RollingUpdate");
}

#[tokio::test]
async fn an_object_that_is_not_ours_stops_the_whole_install_until_it_is_gone() {
    let site = Site::start().await;
    let addon = site.installation("addon");
    site.kubectl_apply(&setting("taken", "theirs")).await;
    let mark = site.mark().await;
    let manifests = [setting("free", "ours"), setting("taken", "ours")].concat();
    addon.release(&manifests).await;

    let message = addon.wait_reason("Stalled", "NotOwned").await;
    assert_says(&message, &["ConfigMap default/taken", "adopt: Unowned"]);
    site.assert_untouched(mark).await;

    site.delete("ConfigMap", "default/taken").await;
    site.wait_ready("addon").await;
    wait_version(&site, "taken", "ours").await;
}

#[tokio::test]
async fn the_last_ten_revisions_are_kept_and_no_number_is_reused() {
    let site = Site::start().await;
    for value in (1..=12).chain([1]) {
        site.installation("addon")
            .release(&setting("one", &value.to_string()))
            .await;
        site.wait_ready("addon").await;
    }

    let status = &site.get("Installation", "addon").await["status"];
    assert_eq!(status["current"]["number"], 13);
    let listed = items(&status["revisions"])
        .iter()
        .map(|it| it["number"].as_i64().unwrap());
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(4..=13));
    eventually("the older revisions to go", async || {
        let stored = site.list("Secret", "holdfast.dev/revision").await;
        assert!(stored.iter().all(|it| it["immutable"] == true));
        (stored.len() == 10)
            .then_some(())
            .ok_or(format!("{} Secrets", stored.len()))
    })
    .await;
}

#[tokio::test]
async fn p8_a_stuck_install_names_the_pod_its_node_and_the_reason() {
    let site = Site::start().await;
    let image = Sample::image("late");
    site.simulated().set_image(&image, Behaviour::PullFails);
    let release = Sample::version("v1").node_version("late");
    site.release(&release).await;

    eventually("the status to name the cause", async || {
        let installation = site.get("Installation", "sample").await;
        let ready = condition(&installation, "Ready");
        assert_ne!(ready["status"], "True");
        let message = text(&ready["message"]);
        let pods = site.list("Pod", Sample::NODE_PODS).await;
        let named = pods.iter().any(|pod| {
            let parts = [
                text(&pod["metadata"]["name"]),
                text(&pod["spec"]["nodeName"]),
                "ImagePull",
            ];
            parts.iter().all(|part| message.contains(part))
        });
        named.then_some(()).ok_or(message.into())
    })
    .await;
    site.installation("other")
        .release(&setting("other", "1"))
        .await;
    site.wait_ready("other").await;
    let table = site.kubectl(&["get", "installations", "sample"]).await;
    assert_says(&table, &["READY", "False", "ImagePull"]);

    site.simulated().set_image(&image, Behaviour::Healthy);
    let wait = [
        "wait",
        "--for=condition=Ready",
        "--timeout=80s",
        "installation/sample",
    ];
    site.kubectl(&wait).await;
    let pods = site.list("Pod", Sample::PODS).await;
    assert_eq!(pods.len(), 3);
    assert!(
        pods.iter()
            .all(|pod| condition(pod, "Ready")["status"] == "True")
    );
}

#[tokio::test]
async fn p2_the_operator_in_its_pod_installs_and_upgrades_and_the_account_keeps_its_uid() {
    let Some(cluster) = Cluster::start_real(2).await else {
        return;
    };
    cluster.real().load_sample(&["v1", "v2"]).await;
    let manifests = Sample::version("v1").yaml();
    let image = cluster
        .load_operator_image("test", &[("sample", &manifests)])
        .await;
    cluster.deploy_operator(&image).await;
    apply_example(&cluster, "bundle").await;
    cluster.wait_ready("sample").await;
    assert_runs(&cluster, &Sample::image("v1")).await;
    let account = cluster.uid("ServiceAccount", "sample/sample-node").await;

    let mark = cluster.mark().await;
    let images = json!([{"name": Sample::IMAGE, "newTag": "v2"}]);
    cluster
        .installation("sample")
        .set_spec(json!({"images": images}))
        .await;
    cluster.wait_ready("sample").await;

    assert_runs(&cluster, &Sample::image("v2")).await;
    assert_eq!(
        cluster.uid("ServiceAccount", "sample/sample-node").await,
        account
    );
    let mut requests = cluster.audit_since(mark).await;
    requests.retain(|it| it.user.starts_with("system:serviceaccount:sample:"));
    assert!(!requests.is_empty());
    requests.retain(|it| it.refused());
    assert!(requests.is_empty(), "{requests:#?}");
}
