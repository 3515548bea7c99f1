//! The overlapping upgrade: the operator's image carries the add-on, and users bump that image.
//!
//! In NetApp/trident#508 the outgoing operator put its own version back and deleted the driver's
//! ServiceAccount. These run on real kubelets, whose pods hold real tokens.

use std::time::Duration;

use holdfast_e2e::{Cluster, Mark, OPERATOR_NAMESPACE, Sample, consistently, eventually, soaking};
use serde_json::{Value, json};

use crate::support::*;

const IMAGE: &str = "/spec/template/spec/containers/0/image";
const OPERATOR_PODS: &str = "app.kubernetes.io/name=holdfast";

#[tokio::test]
async fn p1_bumping_a_recreated_operator_moves_the_add_on_one_way() {
    let Some(cluster) = Cluster::builder().nodes(1).start_real().await else {
        return;
    };
    let vendor = Vendor::deploy(&cluster, 1, "Recreate").await;
    vendor.alternate().await;
    vendor.bump_with_the_same_bundle().await;
}

#[tokio::test]
async fn p1_bumping_two_rolling_replicas_moves_the_add_on_one_way() {
    let Some(cluster) = Cluster::builder().nodes(2).start_real().await else {
        return;
    };
    let vendor = Vendor::deploy(&cluster, 2, "RollingUpdate").await;
    vendor.alternate().await;
    vendor.bump_with_the_same_bundle().await;
}

/// A vendor's operator with the sample add-on as its bundle, and as many replicas as nodes.
struct Vendor<'a> {
    cluster: &'a Cluster,
    replicas: usize,
    accounts: [String; 2],
    workloads: [Trail; 2],
    containers: Trail,
    installed: Mark,
}

impl<'a> Vendor<'a> {
    async fn deploy(cluster: &'a Cluster, replicas: usize, strategy: &str) -> Self {
        let first = load(cluster, "v1", "v1").await;
        load(cluster, "v2", "v2").await;
        cluster
            .deploy_operator_with(&first, |deployment| {
                deployment["spec"]["replicas"] = json!(replicas);
                deployment["spec"]["strategy"] = json!({"type": strategy});
            })
            .await;
        cluster.apply(&bundled("sample")).await;
        cluster.wait_ready("sample").await;
        Self {
            cluster,
            replicas,
            accounts: accounts(cluster).await,
            workloads: [
                Trail::follow(cluster, "Deployment", "sample/sample-controller", IMAGE).await,
                Trail::follow(cluster, "DaemonSet", "sample/sample-node", IMAGE).await,
            ],
            containers: Trail::of_pods(cluster, Sample::PODS, "/status/containerStatuses/0").await,
            installed: cluster.mark().await,
        }
    }

    /// Goes from v1 to v2 and back, again and again, and ends on v1 by `kubectl rollout undo`.
    async fn alternate(&self) {
        let bumps = if soaking() { 51 } else { 3 };
        let mut history = vec![json!(Sample::image("v1"))];
        for (bump, version) in (1..=bumps).zip(["v2", "v1"].into_iter().cycle()) {
            self.set_image(version).await;
            history.push(json!(Sample::image(version)));
            self.assert_arrives_unharmed(&history).await;
            println!(
                "bump {bump} of {bumps}, {} replica(s): {version}",
                self.replicas
            );
        }
        self.kubectl(&["rollout", "undo", "deployment/holdfast"])
            .await;
        history.push(json!(Sample::image("v1")));
        self.assert_arrives_unharmed(&history).await;
    }

    async fn bump_with_the_same_bundle(&self) {
        let cluster = self.cluster;
        load(cluster, "rebuilt", "v1").await;
        let (pods, mark) = (cluster.pod_uids(Sample::PODS).await, cluster.mark().await);

        self.set_image("rebuilt").await;
        self.wait_for_takeover().await;
        consistently(Duration::from_secs(2), "the same pods", async || {
            let now = cluster.pod_uids(Sample::PODS).await;
            holds(now == pods, now)
        })
        .await;

        let mut writes = cluster.audit_since(mark).await;
        writes.retain(|it| {
            it.user == "system:serviceaccount:holdfast-system:holdfast" && it.is_write()
        });
        writes.retain(|it| !matches!(&*it.resource, "leases" | "installations" | "events"));
        assert!(writes.is_empty(), "{writes:#?}");
    }

    /// The add-on comes to run the last image of `history`, having been through exactly those.
    async fn assert_arrives_unharmed(&self, history: &[Value]) {
        let (cluster, image) = (self.cluster, history.last().unwrap());
        self.wait_for_takeover().await;
        eventually(&format!("every pod to run {image}"), async || {
            let pods = cluster
                .wait_pods_ready(Sample::PODS, self.replicas + 1)
                .await;
            let images: Vec<_> = pods
                .iter()
                .map(|pod| &pod["spec"]["containers"][0]["image"])
                .collect();
            holds(images.iter().all(|it| *it == image), images)
        })
        .await;
        cluster.wait_ready("sample").await;

        for workload in &self.workloads {
            assert_eq!(workload.up_to(image).await, history);
        }
        assert_eq!(accounts(cluster).await, self.accounts);
        let mut calls = cluster.audit_since(self.installed).await;
        calls.retain(|it| it.user.starts_with("system:serviceaccount:sample:"));
        assert!(!calls.is_empty(), "the pods have not called the apiserver");
        calls.retain(|it| it.refused());
        assert!(calls.is_empty(), "{calls:#?}");
        // The audit log has no user for a 401, and also shows one when a client hangs up while its
        // token is being checked. A pod that really gets one exits with 1.
        for container in self.containers.so_far() {
            for state in ["state", "lastState"] {
                assert_ne!(container[state]["terminated"]["exitCode"], 1, "{container}");
            }
        }
    }

    /// Until the old replicas are gone, and one of the new has the Installation.
    async fn wait_for_takeover(&self) {
        self.cluster.wait_operator_rollout().await;
        let pods = self
            .cluster
            .wait_pods_ready(OPERATOR_PODS, self.replicas)
            .await;
        self.cluster
            .wait_for("Installation", "sample", "to have a new leader", |it| {
                let leader = it["status"]["leader"].as_str().unwrap_or_default();
                pods.iter()
                    .any(|pod| leader.starts_with(pod["metadata"]["name"].as_str().unwrap()))
            })
            .await;
    }

    async fn set_image(&self, tag: &str) {
        let image = format!("holdfast=holdfast.invalid/holdfast:{tag}");
        self.kubectl(&["set", "image", "deployment/holdfast", &image])
            .await;
    }

    async fn kubectl(&self, args: &[&str]) {
        self.cluster
            .kubectl(&[args, &["--namespace", OPERATOR_NAMESPACE]].concat())
            .await;
    }
}

/// The releases differ in a permission too, so a role that narrows too early gets a pod refused.
async fn load(cluster: &Cluster, tag: &str, version: &str) -> String {
    let resource = if version == "v1" { "nodes" } else { "services" };
    let release = Sample::version(version).swap_permission(resource);
    cluster
        .load_operator_image(tag, &[("sample", &release.yaml())])
        .await
}

async fn accounts(cluster: &Cluster) -> [String; 2] {
    [
        cluster
            .uid("ServiceAccount", "sample/sample-controller")
            .await,
        cluster.uid("ServiceAccount", "sample/sample-node").await,
    ]
}
