//! One real add-on on a cluster: how it is handed to the operator, and how the result is checked.

use std::{collections::BTreeSet, fs, path::PathBuf, time::Duration};

use holdfast_e2e::{
    Addon, Cluster, Invocation, condition, documents, eventually, eventually_within, is_current,
};
use serde_json::{Value, json};

use super::{
    kubectl::{DRY_RUN, compare},
    release::{Release, Releases, images},
};
use crate::support::*;

pub const BROKEN_IMAGE: &str = "holdfast.invalid/broken:1";
/// A release may ask for a long `minReadySeconds`, or have megabytes of CRDs.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Trial<'a> {
    releases: &'a Releases<'a>,
    cluster: &'a Cluster,
    /// Its context has the add-on's namespace, as `--namespace` would refuse objects that name another.
    kubeconfig: PathBuf,
    /// Whether every pod in the cluster counts as the add-on's.
    alone: bool,
}

impl<'a> Trial<'a> {
    pub async fn alone(cluster: &'a Cluster, releases: &'a Releases<'a>) -> Self {
        let addon = releases.addon;
        addon.apply_prerequisites(cluster).await;
        let admin = fs::read(cluster.kubeconfig()).unwrap();
        let kubeconfig = cluster.write_file(&format!("contexts/{}", addon.name), admin);
        let trial = Self {
            releases,
            cluster,
            kubeconfig,
            alone: true,
        };
        let set = format!(
            "config set-context --current --namespace={}",
            addon.namespace
        );
        trial.kubectl(&set).await.success().await;
        trial
    }

    pub async fn beside_others(cluster: &'a Cluster, releases: &'a Releases<'a>) -> Self {
        Self {
            alone: false,
            ..Self::alone(cluster, releases).await
        }
    }

    async fn kubectl(&self, command: &str) -> Invocation {
        let kubectl = self.cluster.program("kubectl").await;
        kubectl
            .env("KUBECONFIG", &self.kubeconfig)
            .args(command.split(' '))
    }

    pub async fn pack_and_apply(&self, release: &Release, spec: Value) {
        let Addon {
            name, namespace, ..
        } = self.releases.addon;
        let pack = self
            .cluster
            .holdfast(&["pack", name, "--namespace", namespace, "-f"]);
        let mut objects = documents(&pack.args([&release.path]).success().await);
        for object in objects.iter_mut().filter(|it| it["kind"] == "Installation") {
            *object = with_spec(object.take(), spec.clone());
        }
        let apply = self.kubectl("apply --filename=-").await;
        apply.stdin(yaml(&objects)).success().await;
    }

    /// Waits until one of these conditions is true, and returns it.
    pub async fn wait(&self, kinds: &[&str]) -> Value {
        let name = &self.releases.addon.name;
        eventually_within(PATIENCE, &format!("{name} to be {kinds:?}"), async || {
            let it = self.cluster.get("Installation", name).await;
            let mut conditions = kinds.iter().map(|kind| condition(&it, kind));
            let found = conditions.find(|found| is_current(&it) && found["status"] == "True");
            found
                .cloned()
                .ok_or_else(|| it["status"]["conditions"].to_string())
        })
        .await
    }

    /// A real upgrade may be refused only for a changed selector. Returns the `upgrade` settings
    /// that the refusal asks for.
    pub fn follow_advice(&self, stalled: &Value) -> Value {
        eprintln!(
            "{} was refused: {}",
            self.releases.addon.name, stalled["message"]
        );
        assert_eq!(stalled["reason"], "PreflightFailed", "{stalled}");
        assert_says(
            text(&stalled["message"]),
            &["spec.selector", "upgrade.replace: Always"],
        );
        json!({"replace": "Always"})
    }

    /// Rolls out the new release with a crash in the workload that is rolled last, until it has been
    /// rolled back. Returns the `upgrade` settings that the preflight asked for.
    pub async fn fail_upgrade(&self) -> Value {
        let (cluster, new) = (self.cluster, &self.releases.new);
        let victim = new.workloads().max_by_key(|it| it["kind"] == "DaemonSet");
        let victim = victim.expect("an add-on has a workload");
        let image = "/spec/template/spec/containers/0/image";
        let patches = json!([{
            "target": {"kind": victim["kind"], "name": victim["metadata"]["name"]},
            "patch": json!([{"op": "replace", "path": image, "value": BROKEN_IMAGE}]).to_string(),
        }]);
        let mark = cluster.mark().await;
        self.pack_and_apply(new, json!({"patches": patches})).await;
        let mut stalled = self.wait(&["Stalled"]).await;

        let mut upgrade = json!({});
        if stalled["reason"] == "PreflightFailed" {
            upgrade = self.follow_advice(&stalled);
            let installation = cluster.installation(&self.releases.addon.name);
            installation.assert_untouched(mark).await;
            let spec = json!({"patches": patches, "upgrade": upgrade});
            self.pack_and_apply(new, spec).await;
            stalled = self.wait(&["Stalled"]).await;
        }
        assert_eq!(stalled["reason"], "RolledBack", "{stalled}");
        assert_says(
            text(&stalled["message"]),
            &[text(&victim["metadata"]["name"])],
        );
        upgrade
    }

    /// The pods of its workloads are all Ready, on exactly the images of this release.
    pub async fn assert_healthy(&self, release: &Release) {
        let wanted: BTreeSet<_> = (release.workloads())
            .flat_map(|workload| images(&workload["spec"]["template"]))
            .collect();
        let what = format!("the pods of {}", release.path.display());
        eventually(&what, async || {
            let mut pods = self.cluster.list("Pod", "").await;
            pods.retain(|pod| self.alone || self.releases.selects(pod));
            pods.retain(|pod| pod["status"]["phase"] != "Succeeded");
            let unready = |pod: &&Value| condition(pod, "Ready")["status"] != "True";
            let running: BTreeSet<_> = pods.iter().flat_map(images).collect();
            match pods.iter().find(unready) {
                Some(pod) => Err(format!("{} is not Ready", key(pod))),
                None if running == wanted => Ok(()),
                None => Err(format!("{running:?} instead of {wanted:?}")),
            }
        })
        .await;
    }

    /// Pods may use a copy of edited config, which counts as the original if it holds the same.
    async fn with_originals(&self, objects: Vec<Value>) -> Vec<Value> {
        let mut all = json!(objects).to_string();
        for copy in self
            .cluster
            .list("ConfigMap", "holdfast.dev/installation")
            .await
        {
            let name = text(&copy["metadata"]["name"]);
            if let Some((stem, _)) = name.rsplit_once("-holdfast-")
                && objects
                    .iter()
                    .any(|it| it["metadata"]["name"] == stem && it["data"] == copy["data"])
            {
                all = all.replace(name, stem);
            }
        }
        serde_json::from_str(&all).unwrap()
    }

    pub async fn assert_as_kubectl_makes(&self, release: &Release) {
        let run = async |command: &str| {
            // Indented, as `-ojson` has it, the largest CRDs are several times as long.
            let kubectl = self
                .kubectl(command)
                .await
                .args(["-ojsonpath={.items}", "--filename"]);
            let list = kubectl.args([&release.path]).success().await;
            serde_json::from_str::<Vec<Value>>(&list).unwrap()
        };
        let what = format!(
            "the objects that kubectl makes of {}",
            release.path.display()
        );
        eventually_within(PATIENCE, &what, async || {
            let (ours, theirs) = (run("get --ignore-not-found").await, run(DRY_RUN).await);
            assert!(!theirs.is_empty());
            let found = compare(release, &self.with_originals(ours).await, &theirs);

            found.is_empty().then_some(()).ok_or(found.join("\n"))
        })
        .await;
    }
}
