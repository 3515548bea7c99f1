//! The variant that runs before there is a pod network.

use holdfast_e2e::{Cluster, Sample, condition};
use serde_json::{Value, json};

use crate::support::*;

/// Like a real CNI, it copies a configuration to each node, and has a controller that needs it.
fn network_addon(cluster: &Cluster) -> Sample {
    let configuration = |node| cluster.real().cni_configuration(node);
    let install = "cp /etc/sample/$NODE /host/new && mv /host/new /host/10-pods.conflist \
                   && exec sleep 2147483647";
    let daemon_set = |pod: &mut Value| {
        pod["hostNetwork"] = json!(true);
        pod["tolerations"] = json!([{"operator": "Exists"}]);
        pod["volumes"] = json!([
            {"name": "config", "configMap": {"name": "sample-config"}},
            {"name": "host", "hostPath": {"path": "/etc/cni/net.d"}},
        ]);
        pod["containers"] = json!([{
            "name": "install",
            "image": holdfast_e2e::image::BUSYBOX,
            "args": ["-c", install],
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "volumeMounts": [
                {"name": "config", "mountPath": "/etc/sample"},
                {"name": "host", "mountPath": "/host"},
            ],
        }]);
    };
    Sample::version("v1")
        .edit("ConfigMap", "sample-config", |config| {
            for node in ["node-1", "node-2"] {
                config["data"][node] = json!(configuration(node));
            }
        })
        .edit_node_pod(daemon_set)
}

#[tokio::test]
async fn the_host_network_variant_installs_a_cni_on_nodes_that_have_none() {
    let Some(cluster) = Cluster::builder().without_cni().start_real().await else {
        return;
    };
    let image = cluster.load_operator_image("test", &[]).await;
    let mut objects = kustomized("manifests/host-network").await;
    let mut deployment = objects.remove("Deployment").unwrap();
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
    for object in objects.values().chain([&deployment]) {
        cluster.apply(object).await;
    }
    cluster.wait_operator_rollout().await;
    for node in cluster.list("Node", "").await {
        assert_eq!(condition(&node, "Ready")["status"], "False");
    }

    cluster
        .installation("sample")
        .release(&network_addon(&cluster))
        .await;
    cluster.wait_ready("sample").await;

    for node in ["node-1", "node-2"] {
        let ready = |node: &Value| condition(node, "Ready")["status"] == "True";
        cluster.wait_for("Node", node, "to be Ready", ready).await;
    }
    let controller = cluster.wait_pods_ready(Sample::CONTROLLER_PODS, 1).await;
    let status = &controller[0]["status"];
    assert_ne!(status["podIP"], status["hostIP"]);
}
