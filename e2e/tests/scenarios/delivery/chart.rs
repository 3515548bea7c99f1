//! The Helm chart and the Kustomize folders, which must install the same operator.

use std::collections::BTreeMap;

use holdfast_e2e::{Cluster, OPERATOR_NAMESPACE};
use serde_json::{Value, json};

use crate::support::*;

const TEMPLATE: [&str; 4] = ["template", "holdfast", "manifests/chart", "--values=-"];

async fn templated(values: Value) -> BTreeMap<String, Value> {
    let helm = offline("helm").await.args(TEMPLATE);
    by_kind(&helm.stdin(values.to_string()).success().await)
}

#[tokio::test]
async fn the_chart_gives_the_same_objects_as_kustomize() {
    for (folder, values) in [
        ("manifests", json!({})),
        ("manifests/host-network", json!({"hostNetwork": true})),
    ] {
        let (chart, plain) = (templated(values).await, kustomized(folder).await);
        assert!(chart.keys().eq(plain.keys()), "{:?}", chart.keys());
        for (kind, object) in &plain {
            assert_eq!(&chart[kind], object, "the {kind} of {folder}");
        }
    }
}

#[tokio::test]
async fn the_charts_values_set_image_replicas_resources_and_placement() {
    let placement = json!({
        "priorityClassName": "addons",
        "imagePullSecrets": [{"name": "pull"}],
        "nodeSelector": {"kubernetes.io/os": "linux", "pool": "system"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "topologySpreadConstraints": [{"topologyKey": "zone"}],
    });
    let mut values = placement.clone();
    values["namespace"] = json!("platform");
    values["createNamespace"] = json!(false);
    values["image"] = json!({"repository": "registry.example.com/holdfast", "tag": "2"});
    values["replicas"] = json!(3);
    values["resources"] = json!({"limits": {"memory": "1Gi"}});
    values["extraArgs"] = json!(["--log-format=json"]);
    values["extraEnv"] = json!([{"name": "RUST_LOG", "value": "debug"}]);
    let objects = templated(values).await;

    assert!(!objects.contains_key("Namespace"));
    assert!(!json!(objects).to_string().contains(OPERATOR_NAMESPACE));
    assert_eq!(objects["Deployment"]["spec"]["replicas"], 3);
    let pod = &objects["Deployment"]["spec"]["template"]["spec"];
    for (field, value) in placement.as_object().unwrap() {
        assert_eq!(&pod[field], value);
    }
    let container = &pod["containers"][0];
    assert_eq!(container["image"], "registry.example.com/holdfast:2");
    assert_eq!(container["resources"]["limits"]["memory"], "1Gi");
    assert_eq!(container["args"], json!(["run", "--log-format=json"]));
    assert_eq!(container["env"][2]["name"], "RUST_LOG");

    let pinned = templated(json!({"image": {"digest": "sha256:abc"}})).await;
    let pod = &pinned["Deployment"]["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["image"], "holdfast@sha256:abc");
}

#[tokio::test]
async fn the_chart_refuses_a_mistyped_value() {
    let helm = offline("helm").await.args(TEMPLATE);
    let output = helm.stdin("replicaCount: 2").output().await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("replicaCount"), "{output:?}");
}

#[tokio::test]
async fn the_crd_and_the_namespace_tell_every_delivery_tool_to_keep_them() {
    let keep = json!({
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "helm.sh/resource-policy": "keep",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
    });
    for folder in ["manifests", "manifests/host-network", "manifests/vendor"] {
        let objects = kustomized(folder).await;
        for kind in ["CustomResourceDefinition", "Namespace"] {
            assert_eq!(objects[kind]["metadata"]["annotations"], keep, "{folder}");
        }
    }
}

#[tokio::test]
async fn p6_helm_installs_a_restricted_pod_and_leaves_the_crd_and_the_namespace_behind() {
    let cluster = Cluster::start().await;
    let helm = async |args: &[&str]| {
        let helm = cluster.program("helm").await.args(args);
        helm.args(["--namespace=kube-system"]).success().await
    };
    let chart = path("manifests/chart");
    helm(&["install", "holdfast", &chart]).await;

    let selector = "app.kubernetes.io/name=holdfast";
    let pod = cluster.wait_pods_ready(selector, 1).await.remove(0);
    assert_eq!(pod["spec"]["priority"], 2_000_000_000);
    // GKE admits a pod of that class only where a quota covers it.
    let is_covered = |it: &Value| it["status"]["used"]["pods"] == "1";
    cluster
        .wait_for(
            "ResourceQuota",
            "holdfast-system/holdfast",
            "to count the pod",
            is_covered,
        )
        .await;
    let mut laxer = json!({"apiVersion": "v1", "kind": "Pod", "spec": pod["spec"]});
    laxer["metadata"] = json!({"namespace": OPERATOR_NAMESPACE, "name": "laxer"});
    laxer["spec"]["securityContext"] = json!({});
    let refusal = cluster.try_apply(&laxer).await.unwrap_err().to_string();
    assert!(refusal.contains("restricted:latest"), "{refusal}");

    helm(&["uninstall", "holdfast"]).await;
    cluster.wait_pods_ready(selector, 0).await;
    for (kind, name) in [
        ("CustomResourceDefinition", CRD),
        ("Namespace", OPERATOR_NAMESPACE),
    ] {
        let kept = cluster.get(kind, name).await;
        assert_eq!(kept["metadata"]["deletionTimestamp"], Value::Null);
    }

    helm(&["install", "holdfast", &chart]).await;
    cluster.wait_pods_ready(selector, 1).await;
}
