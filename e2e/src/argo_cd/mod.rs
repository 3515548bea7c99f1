//! Argo CD's own repo server and application controller, as processes beside the cluster.

use std::{fs, ops::Deref};

use serde_json::{Value, json};

use crate::{Cluster, Git, Port, Process, documents, programs, repository};

const APPLICATION: &str = "argocd/holdfast";

pub struct ArgoCd<'a> {
    cluster: &'a Cluster,
    repository: Git<'a>,
    processes: [Process; 3],
    _ports: [Port; 4],
}

impl<'a> Deref for ArgoCd<'a> {
    type Target = Git<'a>;

    fn deref(&self) -> &Git<'a> {
        &self.repository
    }
}

impl<'a> ArgoCd<'a> {
    /// Its name in the audit log.
    pub const USER: &'static str = "argocd";

    pub async fn start(cluster: &'a Cluster) -> Option<Self> {
        let redis = programs::installed("redis-server", "redis-server")?;
        programs::installed("git", "git")?;
        let argocd = programs::path("argocd").await;
        configure(cluster).await;

        let folder = |name| {
            let file = cluster.write_file(&format!("argocd/{name}/.keep"), "");
            file.parent().unwrap().to_owned()
        };
        let ports = [(); 4].map(|()| Port::reserve());
        let [cache, repo, repo_metrics, metrics] = ports.each_ref().map(|it| it.number());
        let component = |name| {
            (cluster.command(&argocd))
                .env("ARGOCD_BINARY_NAME", name)
                .env("ARGOCD_FAKE_IN_CLUSTER", "true")
                .env("ARGOCD_GPG_ENABLED", "false")
                .env("ARGOCD_PLUGINSOCKFILEPATH", folder("plugins"))
                .env("ARGOCD_SSH_DATA_PATH", folder("ssh"))
                .env("ARGOCD_TLS_DATA_PATH", folder("tls"))
                .env("TMPDIR", folder("tmp"))
                .env("KUBECONFIG", cluster.kubeconfig_for(Self::USER))
                .args([format!("--redis=127.0.0.1:{cache}")])
        };
        let redis = cluster.command(redis).args(["--bind", "127.0.0.1"]);
        let redis = redis.args(["--save", "", "--port", &cache.to_string()]);
        let kustomize = programs::path("kustomize").await;
        let search = std::env::var("PATH").unwrap();
        let search = format!("{}:{search}", kustomize.parent().unwrap().display());
        let repo_server = component("argocd-repo-server").env("PATH", search).args([
            "--address=127.0.0.1".into(),
            "--metrics-address=127.0.0.1".into(),
            format!("--port={repo}"),
            format!("--metrics-port={repo_metrics}"),
        ]);
        let controller = component("argocd-application-controller").args([
            "--namespace=argocd".into(),
            format!("--repo-server=127.0.0.1:{repo}"),
            format!("--metrics-port={metrics}"),
        ]);
        Some(Self {
            cluster,
            repository: Git::init(cluster).await,
            processes: [
                cluster.spawn("redis", redis),
                cluster.spawn("argocd-repo-server", repo_server),
                cluster.spawn("argocd-controller", controller),
            ],
            _ports: ports,
        })
    }

    /// Commits an edit of one of the vendor example's files.
    pub async fn commit(&self, file: &str, edit: impl FnOnce(&mut Value)) {
        let file = format!("manifests/vendor/{file}");
        let text = fs::read_to_string(self.dir.join(&file)).unwrap();
        let mut object = documents(&text).remove(0);
        edit(&mut object);
        self.commit_file(&file, &object.to_string()).await;
    }

    /// The repo server and the application controller.
    pub fn components(&self) -> &[Process] {
        &self.processes[1..]
    }

    /// Applies our example Application, pointed at this repository, after an edit of its spec.
    pub async fn create_application(&self, edit: impl FnOnce(&mut Value)) {
        let example = include_str!("../../../manifests/argocd/application.yaml");
        let mut application = documents(example).remove(0);
        edit(&mut application["spec"]);
        let url = format!("file://{}", self.dir.display());
        application["spec"]["source"]["repoURL"] = json!(url);
        self.cluster.apply(&application).await;
    }

    /// Has it look at Git now, as a webhook would, and waits until it has synced the newest commit.
    pub async fn sync(&self) {
        let head = self.head().await;
        let refresh =
            json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        self.cluster
            .patch("Application", APPLICATION, refresh)
            .await;
        self.wait("to be synced", |status| {
            let operation = &status["operationState"];
            operation["syncResult"]["revision"] == head && operation["phase"] == "Succeeded"
        })
        .await;
    }

    /// Waits until the Application matches Git and has this health, and returns its status.
    pub async fn wait_health(&self, health: &str) -> Value {
        let head = self.head().await;
        self.wait(&format!("to be {health}"), |status| {
            let synced = status["sync"]["revision"] == head;
            synced && status["sync"]["status"] == "Synced" && status["health"]["status"] == health
        })
        .await
    }

    async fn wait(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let check = |application: &Value| {
            self.processes.iter().for_each(Process::assert_running);
            test(&application["status"])
        };
        let application = self
            .cluster
            .wait_for("Application", APPLICATION, what, check);
        application.await["status"].take()
    }
}

/// What Argo CD needs in the cluster. Its CRDs are given no schema, which it does not need.
async fn configure(cluster: &Cluster) {
    for (kind, plural) in [
        ("Application", "applications"),
        ("AppProject", "appprojects"),
    ] {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.argoproj.io")},
            "spec": {
                "group": "argoproj.io",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": "v1alpha1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        });
        cluster.apply(&crd).await;
    }
    for object in documents(include_str!("settings.yaml")) {
        cluster.apply(&object).await;
    }
    let health = repository().join("manifests/argocd/health.yaml");
    let health = format!("--patch-file={}", health.display());
    let patch = ["patch", "configmap/argocd-cm", "-n", "argocd", &health];
    cluster.kubectl(&patch).await;
}
