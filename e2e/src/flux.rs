//! Flux's own source, kustomize and helm controllers, as processes beside the cluster, with a server on loopback for
//! their Git repository and charts.

use std::{
    fs::{self, Permissions},
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Cluster, Git, Port, Process, condition, documents, is_current, json::text, programs};

const GIT_SERVER: &str =
    "#!/bin/sh\nGIT_PROJECT_ROOT=$HOME GIT_HTTP_EXPORT_ALL=1 exec git http-backend\n";

pub struct Flux<'a> {
    cluster: &'a Cluster,
    repository: Git<'a>,
    pub source: Process,
    pub kustomize: Process,
    pub helm: Process,
    _server: Process,
    port: Port,
    _storage: Port,
}

impl<'a> Deref for Flux<'a> {
    type Target = Git<'a>;

    fn deref(&self) -> &Git<'a> {
        &self.repository
    }
}

impl<'a> Flux<'a> {
    /// Its name in the audit log.
    pub const USER: &'static str = "flux";
    pub const NAMESPACE: &'static str = "flux-system";

    /// Where its programs are, or `None` if the test is skipped.
    pub fn programs() -> Option<PathBuf> {
        programs::installed("git", "git")?;
        programs::installed("busybox", "busybox-static")?;
        programs::supplied("flux")
    }

    pub async fn start(cluster: &'a Cluster, programs: &Path) -> Self {
        for crd in documents(&fs::read_to_string(programs.join("crds.yaml")).expect("Flux's CRDs"))
        {
            let name = text(&crd["metadata"]["name"]);
            cluster.apply(&crd).await;
            let is_served = |it: &Value| condition(it, "Established")["status"] == "True";
            cluster
                .wait_for("CustomResourceDefinition", name, "to be served", is_served)
                .await;
        }
        cluster
            .kubectl(&["create", "namespace", Self::NAMESPACE])
            .await;
        cluster.bind(Self::USER, "cluster-admin").await;

        let script = cluster.write_file("www/cgi-bin/git", GIT_SERVER);
        fs::set_permissions(script, Permissions::from_mode(0o755)).expect("our own file");
        let [port, storage] = [(); 2].map(|()| Port::reserve());
        let server =
            cluster
                .command("busybox")
                .args(["httpd", "-f", "-p", &port.to_string(), "-h"]);
        let scratch = cluster.write_file("flux/.keep", "").with_file_name("");
        let controller = |name: &str, args: &[String]| {
            let command = cluster
                .command(programs.join(name))
                .env("KUBECONFIG", cluster.kubeconfig_for(Self::USER));
            let command = command
                .env("RUNTIME_NAMESPACE", Self::NAMESPACE)
                .env("TMPDIR", &scratch);
            cluster.spawn(
                name,
                command
                    .args(["--metrics-addr=0", "--health-addr=0"])
                    .args(args),
            )
        };
        let artifacts = [
            format!("--storage-path={}", scratch.display()),
            format!("--storage-addr={storage}"),
            format!("--storage-adv-addr={storage}"),
        ];
        Self {
            cluster,
            repository: Git::init(cluster).await,
            source: controller("source-controller", &artifacts),
            kustomize: controller("kustomize-controller", &[]),
            helm: controller("helm-controller", &[]),
            _server: cluster.spawn("httpd", server.args([cluster.dir().join("www")])),
            port,
            _storage: storage,
        }
    }

    /// One of its own objects, in its namespace.
    pub fn object(kind: &str, name: &str, mut spec: Value) -> Value {
        let api = match kind {
            "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
            "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
            _ => "source.toolkit.fluxcd.io/v1",
        };
        spec["interval"] = json!("10m");
        json!({"apiVersion": api, "kind": kind, "metadata": {"namespace": Self::NAMESPACE, "name": name}, "spec": spec})
    }

    /// Has it follow the Git repository, as the GitRepository `flux-system`.
    pub async fn follow(&self) {
        let spec = json!({"url": format!("http://{}/cgi-bin/git/git/.git", self.port), "ref": {"branch": "main"}});
        self.cluster
            .apply(&Self::object("GitRepository", Self::NAMESPACE, spec))
            .await;
        self.wait_ready("GitRepository", Self::NAMESPACE).await;
    }

    /// Serves these archives as the HelmRepository `charts`, and returns its URL.
    pub async fn publish(&self, archives: &[PathBuf]) -> String {
        let (folder, url) = (
            self.cluster.dir().join("www"),
            format!("http://{}", self.port),
        );
        for (number, archive) in archives.iter().enumerate() {
            fs::copy(archive, folder.join(format!("{number}.tgz"))).expect("an archive");
        }
        let index = self.cluster.program("helm").await.args(["repo", "index"]);
        index.args([folder]).success().await;
        self.cluster
            .apply(&Self::object(
                "HelmRepository",
                "charts",
                json!({"url": url}),
            ))
            .await;
        self.wait_ready("HelmRepository", "charts").await;
        url
    }

    /// Has it reconcile an object now, as `flux reconcile` does, and returns the object once it has.
    pub async fn reconcile(&self, kind: &str, name: &str) -> Value {
        let request = Timestamp::now().to_string();
        let patch =
            json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": request}}});
        self.cluster
            .patch(kind, &format!("{}/{name}", Self::NAMESPACE), patch)
            .await;
        self.wait(kind, name, "to be reconciled", |it| {
            it["status"]["lastHandledReconcileAt"] == request
        })
        .await
    }

    pub async fn wait_ready(&self, kind: &str, name: &str) -> Value {
        self.wait(kind, name, "to be Ready", |it| {
            is_current(it) && condition(it, "Ready")["status"] == "True"
        })
        .await
    }

    pub async fn wait(
        &self,
        kind: &str,
        name: &str,
        what: &str,
        test: impl Fn(&Value) -> bool,
    ) -> Value {
        let check = |it: &Value| {
            [&self.source, &self.kustomize, &self.helm]
                .into_iter()
                .for_each(Process::assert_running);
            test(it)
        };
        self.cluster
            .wait_for(kind, &format!("{}/{name}", Self::NAMESPACE), what, check)
            .await
    }
}
