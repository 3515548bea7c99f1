//! The three ways to put an add-on into a cluster, behind one interface.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
};

use holdfast_e2e::{AuditEvent, Cluster, Invocation, eventually};
use serde_json::{Value, json};

/// The user that runs the commands.
pub const USER: &str = "installer";
static PACKED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Holdfast,
    Kubectl,
    Helm,
}

/// One release of an add-on, as a file and as a chart that holds the file.
pub struct Release<'a> {
    cluster: &'a Cluster,
    pub name: &'a str,
    namespace: &'a str,
    chart: PathBuf,
    pub file: PathBuf,
}

pub async fn authorize_user(cluster: &Cluster) {
    let everything = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
        {"nonResourceURLs": ["*"], "verbs": ["*"]},
    ]);
    cluster.grant(USER, everything).await;
}

/// Whether a tool has changed one of the add-on's objects, rather than its own records.
pub fn writes_add_on(event: &AuditEvent) -> bool {
    (event.user == USER || event.user.starts_with("operator-"))
        && event.changed_add_on()
        && !event.name.starts_with("sh.helm.release.")
}

impl<'a> Release<'a> {
    pub fn new(cluster: &'a Cluster, name: &'a str, namespace: &'a str, manifests: &str) -> Self {
        let write = |file, content: &str| cluster.write_file(&format!("{name}/{file}"), content);
        write(
            "Chart.yaml",
            &format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"),
        );
        write("templates/all.yaml", r#"{{ .Files.Get "all.yaml" }}"#);
        let file = write("all.yaml", manifests);
        let chart = cluster.dir().join(name);
        Self {
            cluster,
            name,
            namespace,
            chart,
            file,
        }
    }

    /// kubectl's `--namespace` would refuse objects that name another, so the context has it.
    pub async fn program(&self, name: &str, args: &[&str]) -> Invocation {
        let config = self.chart.with_extension("kubeconfig");
        if !config.exists() {
            std::fs::copy(self.cluster.kubeconfig_for(USER), &config).expect("a kubeconfig");
            let kubectl = self
                .cluster
                .program("kubectl")
                .await
                .env("KUBECONFIG", &config);
            let set = [
                "config",
                "set-context",
                "--current",
                "--namespace",
                self.namespace,
            ];
            kubectl.args(set).success().await;
        }
        self.cluster
            .program(name)
            .await
            .env("KUBECONFIG", config)
            .args(args)
    }

    /// The command that submits it. For Holdfast, `holdfast pack` has run when this returns.
    pub async fn submit(&self, tool: Tool) -> Invocation {
        let apply = self.program("kubectl", &["apply", "--server-side", "--filename"]);
        match tool {
            Tool::Kubectl => apply.await.args([&self.file]),
            Tool::Helm => {
                let upgrade = self
                    .program("helm", &["upgrade", "--install", self.name])
                    .await;
                upgrade.args([&self.chart])
            }
            Tool::Holdfast => {
                let pack = ["pack", self.name, "--namespace", self.namespace, "-f"];
                let packed = self
                    .cluster
                    .holdfast(&pack)
                    .args([&self.file])
                    .success()
                    .await;
                // Several may be submitted at once.
                let file = format!("packed-{}.yaml", PACKED.fetch_add(1, Ordering::Relaxed));
                let packed = self.cluster.write_file(&file, packed);
                apply.await.args([packed])
            }
        }
    }

    /// Removes all that a tool has made, and its records.
    pub async fn remove(&self, tool: Tool) {
        match tool {
            Tool::Holdfast => {
                let delete = ["delete", "installation", self.name, "--ignore-not-found"];
                self.cluster.kubectl(&delete).await;
            }
            Tool::Helm => {
                let uninstall = ["uninstall", self.name, "--ignore-not-found"];
                self.program("helm", &uninstall).await.success().await;
            }
            Tool::Kubectl => {}
        }
        // kubectl's own wait looks at five objects a second.
        let delete = ["delete", "--ignore-not-found", "--wait=false", "--filename"];
        let delete = self.program("kubectl", &delete).await;
        delete.args([&self.file]).success().await;
        eventually("the CRDs to go", async || {
            let crds = self.cluster.list("CustomResourceDefinition", "").await;
            let is_going = |crd: &&Value| crd["metadata"]["deletionTimestamp"].is_string();
            let going = crds.iter().find(is_going);
            going.map_or(Ok(()), |crd| Err(crd["metadata"]["name"].to_string()))
        })
        .await;
        self.cluster.wait_pods_ready("", 0).await;
    }
}
