//! Each tool at its safest settings, as a careful pipeline would run it.

use std::time::Duration;

use holdfast_e2e::{
    Cluster, Invocation, Operator, Sample, condition, eventually_within, is_current,
};

use crate::tool::{Release, Tool};

pub struct Installer<'a> {
    pub cluster: &'a Cluster,
    pub tool: Tool,
    /// Three replicas, for Holdfast.
    operators: Vec<Operator>,
}

impl<'a> Installer<'a> {
    pub async fn new(cluster: &'a Cluster, tool: Tool) -> Self {
        let mut this = Self {
            cluster,
            tool,
            operators: Vec::new(),
        };
        this.start_operators().await;
        this
    }

    async fn start_operators(&mut self) {
        self.operators.clear();
        for _ in (0..3).filter(|_| self.tool == Tool::Holdfast) {
            self.operators.push(self.cluster.start_operator().await);
        }
    }

    pub fn release(&self, sample: &Sample) -> Release<'a> {
        Release::new(self.cluster, "sample", Sample::NAMESPACE, &sample.yaml())
    }

    async fn command(&self, release: &Release<'_>) -> Invocation {
        let command = release.submit(self.tool).await;
        match self.tool {
            Tool::Helm => command.args(["--wait", "--rollback-on-failure", "--timeout=50s"]),
            _ => command,
        }
    }

    /// Returns the tool's complaint, if it says that it has failed.
    pub async fn deploy(&self, release: &Release<'_>) -> Result<(), String> {
        run(self.command(release).await).await?;
        match self.tool {
            Tool::Helm => Ok(()),
            Tool::Kubectl => finish_with_kubectl(release).await,
            Tool::Holdfast => {
                let outcome = async || {
                    let it = self.cluster.get("Installation", release.name).await;
                    let holds = |kind| condition(&it, kind)["status"] == "True";
                    match (is_current(&it), holds("Ready"), holds("Stalled")) {
                        (true, true, _) => Ok(Ok(())),
                        (true, _, true) => Ok(Err(condition(&it, "Stalled")["reason"]
                            .as_str()
                            .unwrap_or_default()
                            .into())),
                        _ => Err(it["status"]["conditions"].to_string()),
                    }
                };
                eventually_within(Duration::from_secs(300), "Holdfast's outcome", outcome).await
            }
        }
    }

    /// Begins to deploy, and ends the tool with SIGKILL once `moment` has come.
    pub async fn kill_during(&mut self, release: &Release<'_>, moment: impl Future) {
        let command = self.cluster.spawn("killed", self.command(release).await);
        moment.await;
        command.kill();
        self.start_operators().await;
    }

    pub async fn clean_up(self) {
        let release = self.release(&super::accidents::first());
        release.remove(self.tool).await;
        let rest = [
            "delete",
            "serviceaccounts,configmaps,secrets",
            "--all",
            "--namespace=sample",
        ];
        self.cluster.kubectl(&rest).await;
    }
}

/// Waits for the rollout, and only then prunes. A rollout that fails is undone.
async fn finish_with_kubectl(release: &Release<'_>) -> Result<(), String> {
    let kubectl = async |args: &[&str]| run(release.program("kubectl", args).await).await;
    let daemon_set = "daemonset/sample-node";
    if let Err(complaint) = kubectl(&["rollout", "status", daemon_set, "--timeout=50s"]).await {
        kubectl(&["rollout", "undo", daemon_set]).await?;
        return Err(complaint);
    }
    let prune = release
        .submit(Tool::Kubectl)
        .await
        .env("KUBECTL_APPLYSET", "true");
    run(prune.args(["--prune", "--applyset=sample", "--namespace=sample"])).await
}

async fn run(command: Invocation) -> Result<(), String> {
    let output = command.output().await;
    let complaint = output.stderr.lines().last().unwrap_or_default();
    (output.code == Some(0))
        .then_some(())
        .ok_or(complaint.into())
}
