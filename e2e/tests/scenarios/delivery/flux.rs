//! Flux's own controllers deliver Holdfast, and hand a HelmRelease over to it.

use holdfast_e2e::{Cluster, Flux, Sample, condition, documents, holdfast_binary, image::Image};
use serde_json::{Value, json};

use crate::support::*;

/// The example in `manifests/flux/`, with the sample as its one add-on.
struct Example<'a> {
    cluster: &'a Cluster,
    flux: Flux<'a>,
}

impl Example<'_> {
    async fn commit(&self, release: &Sample, spec: Value) {
        self.flux
            .commit_file(
                "addons/sample.yaml",
                &inline("sample", release, spec).to_string(),
            )
            .await;
    }

    async fn fetch(&self) {
        self.flux.reconcile("GitRepository", Flux::NAMESPACE).await;
    }

    /// Waits for its verdict on the newest commit, and returns the message.
    async fn verdict(&self, reason: &str) -> String {
        let head = self.flux.head().await;
        let has_it = |it: &Value| {
            text(&it["status"]["lastAttemptedRevision"]).ends_with(&head)
                && condition(it, "Ready")["reason"] == reason
        };
        let addons = self
            .flux
            .wait("Kustomization", "addons", reason, has_it)
            .await;
        text(&condition(&addons, "Ready")["message"]).into()
    }

    async fn steer(&self, command: &str) {
        self.cluster.holdfast(&[command, "sample"]).success().await;
    }

    async fn sync(&self) {
        self.flux.reconcile("Kustomization", "addons").await;
    }
}

#[tokio::test]
async fn flux_installs_fails_fast_on_a_bad_commit_and_undoes_no_command() {
    let Some(programs) = Flux::programs() else {
        return;
    };
    let Some(cluster) = Cluster::start_real(2).await else {
        return;
    };
    let image = Image::operator(&holdfast_binary()).unwrap();
    cluster
        .real()
        .load(
            image,
            &[concat!(
                "registry.example.com/holdfast:",
                env!("CARGO_PKG_VERSION")
            )],
        )
        .await;
    let example = Example {
        cluster: &cluster,
        flux: Flux::start(&cluster, &programs).await,
    };
    let (flux, sample) = (&example.flux, cluster.installation("sample"));
    example.commit(&Sample::version("v1"), json!({})).await;
    flux.follow().await;
    cluster
        .kubectl_apply(&read("manifests/flux/kustomizations.yaml"))
        .await;
    example.verdict("ReconciliationSucceeded").await;
    assert_runs(&cluster, &Sample::image("v1")).await;

    // The Kustomization's time-out is far longer than a test waits.
    example
        .commit(&Sample::version("v2").crash_after(0), json!({}))
        .await;
    example.fetch().await;
    assert_says(
        &example.verdict("HealthCheckFailed").await,
        &["Installation/sample", "Failed"],
    );
    flux.git(&["revert", "--no-edit", "HEAD"]).await;
    example.fetch().await;
    example.verdict("ReconciliationSucceeded").await;
    assert_runs(&cluster, &Sample::image("v1")).await;

    example
        .commit(
            &Sample::version("v2"),
            json!({"upgrade": {"nodes": {"promotion": "Manual"}}}),
        )
        .await;
    example.fetch().await;
    sample.reason("AwaitingPromotion").await;
    example.steer("promote").await;
    example.verdict("ReconciliationSucceeded").await;
    example.steer("suspend").await;
    example.sync().await;
    let synced = cluster.get("Installation", "sample").await;
    assert_eq!(synced["spec"]["suspend"], true);
    assert!(synced["metadata"]["annotations"]["holdfast.dev/promote"].is_string());

    example.steer("resume").await;
    example.steer("rollback").await;
    sample.reason("RolledBack").await;
    let pods = running_pods(&cluster).await;
    example.sync().await;
    example.verdict("HealthCheckFailed").await;
    sample.stays_untouched(2).await;
    assert_runs(&cluster, &Sample::image("v1")).await;
    assert_eq!(running_pods(&cluster).await, pods);
}

#[tokio::test]
async fn p7_a_helm_release_of_fluxs_is_taken_over_with_no_restart() {
    let Some(programs) = Flux::programs() else {
        return;
    };
    let site = Site::start().await;
    let flux = Flux::start(&site, &programs).await;
    let package = site
        .program("helm")
        .await
        .args(["package", &path("e2e/chart"), "--destination"]);
    package.args([site.dir()]).success().await;
    let url = flux.publish(&[site.dir().join("sample-1.0.0.tgz")]).await;
    let chart = json!({"chart": "sample", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
    let spec = json!({"chart": {"spec": chart}, "releaseName": "sample", "targetNamespace": "sample", "install": {"createNamespace": true}, "values": {"greeting": "hi"}});
    site.apply(&Flux::object("HelmRelease", "sample", spec))
        .await;
    flux.wait_ready("HelmRelease", "sample").await;
    let state = async || {
        (
            site.pod_uids("release=sample").await,
            site.get("Secret", "sample/sample").await["data"].take(),
        )
    };
    let before = state().await;
    assert_eq!(before.0.len(), 2);

    site.patch(
        "HelmRelease",
        "flux-system/sample",
        json!({"spec": {"suspend": true}}),
    )
    .await;
    let misplaced = [
        "adopt",
        "helm",
        "sample",
        "--namespace",
        Flux::NAMESPACE,
        "--repository",
        &url,
    ];
    assert_says(
        &site.holdfast(&misplaced).output().await.stderr,
        &["copy that Secret to sample"],
    );
    let record = site
        .get("Secret", "flux-system/sh.helm.release.v1.sample.v1")
        .await;
    let copy = json!({"namespace": "sample", "name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
    site.apply(&with(record, "/metadata", copy)).await;
    let adopt = [
        "adopt",
        "helm",
        "sample",
        "--namespace",
        "sample",
        "--repository",
        &url,
    ];
    site.apply(&with_spec(
        documents(&site.holdfast(&adopt).success().await).remove(0),
        json!({}),
    ))
    .await;
    site.ready().await;
    site.kubectl(&[
        "delete",
        "helmrelease",
        "sample",
        "--namespace",
        Flux::NAMESPACE,
    ])
    .await;
    site.stays_untouched(2).await;
    assert_eq!(state().await, before);
}
