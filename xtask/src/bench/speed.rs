//! How soon objects are written, by the audit log's clock.

use std::time::Instant;

use holdfast_e2e::{Addon, AuditEvent, Cluster, Mark, eventually};
use jiff::Timestamp;
use serde_json::json;

use super::figures::{Samples, row};
use crate::tool::{self, Release, Tool, writes_add_on};

const ROUNDS: usize = 5;
const TOOLS: [Tool; 3] = [Tool::Holdfast, Tool::Kubectl, Tool::Helm];

#[derive(Default)]
struct Work {
    /// Until the last write of the objects that are timed.
    seconds: Samples,
    /// Before the command can be run, which for Holdfast is `holdfast pack`.
    preparing: Samples,
    requests: Samples,
}

impl Work {
    /// Times run from the start of the command.
    async fn measure(
        &mut self,
        cluster: &Cluster,
        release: &Release<'_>,
        tool: Tool,
        is_timed: fn(&AuditEvent) -> bool,
    ) {
        let before = cluster.try_get("Installation", release.name).await;
        let preparing = Instant::now();
        let command = release.submit(tool).await;
        self.preparing.push(preparing.elapsed().as_secs_f64());
        let (mark, began) = (cluster.mark().await, Timestamp::now());
        command.success().await;
        if tool == Tool::Holdfast {
            let revision = before
                .map(|it| it["status"]["current"].clone())
                .unwrap_or_default();
            let is_new = |it: &serde_json::Value| it["status"]["current"] != revision;
            cluster
                .wait_for(
                    "Installation",
                    release.name,
                    "to have a new revision",
                    is_new,
                )
                .await;
            cluster.wait_ready(release.name).await;
        }
        let mut audit = cluster.audit_since(mark).await;
        let last = audit.iter().rfind(|it| writes_add_on(it) && is_timed(it));
        let took = last.expect("a write").answered.duration_since(began);
        self.seconds.push(took.as_secs_f64());
        audit.retain(|it| it.user == tool::USER || it.user.starts_with("operator-"));
        audit.retain(|it| it.resource != "leases");
        self.requests.push(audit.len() as f64);
    }
}

pub async fn beside_others(cluster: &Cluster, calico: &Addon, argo_cd: &Addon) {
    let _operator = cluster.start_operator().await;
    cluster
        .kubectl(&["create", "namespace", &argo_cd.namespace])
        .await;
    let mut changes: [Work; 3] = Default::default();
    for addon in [calico, argo_cd] {
        let (mut installs, manifests) = (<[Work; 3]>::default(), addon.new_manifests());
        let release =
            |manifests: &str| Release::new(cluster, &addon.name, &addon.namespace, manifests);
        // The first round fills the tools' caches, and is not counted.
        for round in 0..=ROUNDS {
            if round == 1 {
                installs = Default::default();
            }
            for (index, tool) in TOOLS.into_iter().enumerate() {
                let first = release(&manifests);
                first.program("kubectl", &["version"]).await.success().await;
                installs[index]
                    .measure(cluster, &first, tool, |_| true)
                    .await;
                if addon.name == calico.name && round > 0 {
                    cluster.wait_pods_ready("", 4).await;
                    let changed = release(&with_one_change(&manifests));
                    changes[index]
                        .measure(cluster, &changed, tool, |it| it.resource == "configmaps")
                        .await;
                }
                first.remove(tool).await;
            }
        }
        let pack = installs[0].preparing.median();
        let [ours, kubectl, helm] = installs.map(|work| work.seconds);
        let faster = if kubectl.median() < helm.median() {
            &kubectl
        } else {
            &helm
        };
        let ratio = ours.over(faster);
        let measured = format!(
            "{ratio} times the faster; {ours} s, kubectl {kubectl} s, Helm {helm} s; `pack` beforehand {pack:.2} s"
        );
        let work = format!("First install of {}", addon.name);
        row(&work, measured, "at most 1", ratio.median() <= 1.0);
    }

    let [ours, kubectl, helm] = changes;
    let ratio = ours.seconds.over(&kubectl.seconds);
    let measured = format!(
        "{ratio} times kubectl; {} s, kubectl {} s, Helm {} s",
        ours.seconds, kubectl.seconds, helm.seconds
    );
    row(
        "One changed object in calico: time",
        measured,
        "at most 0.5",
        ratio.median() <= 0.5,
    );
    let measured = format!(
        "{:.0}; kubectl {:.0}, Helm {:.0}",
        ours.requests, kubectl.requests, helm.requests
    );
    row(
        "The same: requests",
        measured,
        "at most 15",
        ours.requests.median() <= 15.0,
    );
}

/// Gives the first ConfigMap a field that makes no pod restart.
fn with_one_change(manifests: &str) -> String {
    let kind = "\nkind: ConfigMap\n";
    manifests.replacen(kind, &format!("{kind}immutable: false\n"), 1)
}

/// Each object is damaged too seldom for the operator to take it for a field conflict.
pub async fn repairs(cluster: &Cluster, addon: &Addon) {
    let _installed = super::install(cluster, addon).await;

    let mut times = Samples::default();
    let other_account = json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}});
    for (kind, edit) in [
        ("ClusterRole", Some(json!({"rules": []}))),
        ("ClusterRoleBinding", Some(json!({"subjects": []}))),
        ("ConfigMap", Some(json!({"data": null}))),
        ("Deployment", Some(json!({"spec": {"replicas": 0}}))),
        ("DaemonSet", Some(other_account)),
        ("ServiceAccount", None),
        ("CustomResourceDefinition", None),
    ] {
        let objects = cluster.list(kind, "holdfast.dev/installation").await;
        for object in objects.iter().take(3) {
            let [namespace, name] = ["namespace", "name"].map(|it| object["metadata"][it].as_str());
            let key = Vec::from_iter(namespace.into_iter().chain(name)).join("/");
            for edit in [None, edit.as_ref()].repeat(2) {
                let mark = cluster.mark().await;
                match edit {
                    None => cluster.delete(kind, &key).await,
                    Some(edit) => drop(cluster.patch(kind, &key, edit.clone()).await),
                }
                times
                    .push(milliseconds_to_repair(cluster, mark, kind, name.expect("a name")).await);
                cluster.wait_pods_ready("", 4).await;
                cluster.wait_ready(&addon.name).await;
            }
        }
    }
    let met = times.median() <= 100.0 && times.most() <= 1000.0;
    let target = "100 ms at the median, 1 s at worst";
    row(
        "A deleted or edited object",
        format!("repaired in {times:.0} ms"),
        target,
        met,
    );
}

async fn milliseconds_to_repair(cluster: &Cluster, mark: Mark, kind: &str, name: &str) -> f64 {
    let resource = format!("{}s", kind.to_lowercase());
    eventually("the repair", async || {
        let mut audit = cluster.audit_since(mark).await;
        audit.retain(|it| it.resource == resource && it.name == name && it.is_write());
        let (repairs, damage): (Vec<AuditEvent>, Vec<_>) =
            audit.into_iter().partition(writes_add_on);
        let (repair, damage) = repairs.first().zip(damage.first()).ok_or("none yet")?;
        Ok(repair
            .answered
            .duration_since(damage.received)
            .as_millis_f64())
    })
    .await
}
