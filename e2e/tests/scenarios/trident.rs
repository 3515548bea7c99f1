//! NetApp Trident itself, by the steps of docs/guides/trident.md.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_e2e::{
    Cluster, Installation, Trident, TridentRelease, condition, eventually_within, is_current,
};
use serde_json::{Value, json};

use crate::support::*;

const NODES: usize = 2;

/// Like `Installation::reason`, with time for Trident's probes.
async fn reason(cluster: &Cluster, reason: &str) -> String {
    eventually_within(Trident::PATIENCE, reason, async || {
        let it = cluster.get("Installation", "trident").await;
        let ready = condition(&it, "Ready");
        (is_current(&it) && ready["reason"] == reason)
            .then(|| text(&ready["message"]).into())
            .ok_or(ready.to_string())
    })
    .await
}

async fn roll_out(cluster: &Cluster, trident: &Trident<'_>, release: &TridentRelease) {
    cluster.kubectl_apply(&trident.packed(release).await).await;
    reason(cluster, "Installed").await;
    trident.runs(release).await.unwrap();
}

/// The UID and the data of the two Secrets.
async fn keys(cluster: &Cluster) -> Vec<Value> {
    let mut keys = Vec::new();
    for name in ["trident/trident-csi", "trident/trident-encryption-keys"] {
        let secret = cluster.get("Secret", name).await;
        keys.push(json!([secret["metadata"]["uid"], secret["data"]]));
    }
    keys
}

async fn pods(cluster: &Cluster) -> BTreeSet<String> {
    let (controller, plugins) = (
        cluster.pod_uids(Trident::CONTROLLER).await,
        cluster.pod_uids(Trident::PLUGINS).await,
    );
    &controller | &plugins
}

/// The most nodes that have had no Ready plugin at once.
fn most_unserved(history: &History) -> usize {
    let mut plugins = BTreeMap::new();
    let unserved = history.select(|it| {
        (it.object["metadata"]["labels"]["app"] == "node.csi.trident.netapp.io").then_some(())?;
        plugins.insert(key(&it.object), it.exists && Trident::serves(&it.object));
        (plugins.len() >= NODES).then(|| NODES - plugins.values().filter(|it| **it).count())
    });
    unserved.into_iter().max().unwrap()
}

/// No controller is left to release Trident's own records, so Holdfast has to.
async fn purge(installation: &Installation<&Cluster>) {
    installation
        .set_spec(json!({"deletionPolicy": "Purge", "upgrade": {"timeout": "20s"}}))
        .await;
    installation.delete("Installation", "trident").await;
    installation.reason("InUse").await;
    installation.wait_pods_ready(Trident::CONTROLLER, 1).await;
    installation
        .kubectl(&["delete", "pvc", "--all", "--namespace=default"])
        .await;
    eventually_within(Trident::PATIENCE, "the uninstall", async || {
        let left = installation.try_get("Installation", "trident").await;
        left.map_or(Ok(()), |it| Err(condition(&it, "Ready").to_string()))
    })
    .await;
    assert!(
        !installation
            .exists("CustomResourceDefinition", "tridentnodes.trident.netapp.io")
            .await
    );
    assert!(installation.list("PersistentVolume", "").await.is_empty());
    assert!(pods(installation).await.is_empty());
    let events = installation.list("Event", "").await;
    assert!(events.iter().any(|it| it["type"] == "Warning"
        && text(&it["message"]).contains("the finalizer trident.netapp.io")));
}

#[tokio::test]
async fn p3_trident_is_installed_upgraded_node_by_node_rolled_back_and_purged() {
    let Some(programs) = Trident::programs() else {
        return;
    };
    let Some(cluster) = Cluster::start_real(NODES).await else {
        return;
    };
    let (trident, _operator) = (
        Trident::prepare(&cluster, &programs).await,
        cluster.start_operator().await,
    );
    roll_out(&cluster, &trident, &trident.old).await;
    trident.add_backend().await;
    trident.provision("first").await;

    let (before, history) = (keys(&cluster).await, History::record(&cluster, "Pod").await);
    roll_out(&cluster, &trident, &trident.new).await;
    trident.provision("second").await;

    // Its registrar now gives the kubelet a socket that does not exist.
    let (installation, good) = (cluster.installation("trident"), pods(&cluster).await);
    let mistake = json!([{"op": "replace", "path": "/spec/template/spec/containers/1/env/1/value", "value": "/var/lib/kubelet/plugins/typo/csi.sock"}]);
    installation
        .set_spec(
            json!({"patches": [{"target": {"kind": "DaemonSet"}, "patch": mistake.to_string()}]}),
        )
        .await;
    assert_says(
        &reason(&cluster, "RolledBack").await,
        &["trident-node-linux", "node-1"],
    );
    trident.wait_running(&trident.new).await;
    assert_eq!(good.difference(&pods(&cluster).await).count(), 1);
    assert_eq!((most_unserved(&history), keys(&cluster).await), (1, before));

    purge(&installation).await;
}

#[tokio::test]
async fn p7_trident_is_taken_over_from_its_operator_with_its_pods_and_keys() {
    let Some(programs) = Trident::programs() else {
        return;
    };
    let Some(cluster) = Cluster::start_real(NODES).await else {
        return;
    };
    let (trident, _operator) = (
        Trident::prepare(&cluster, &programs).await,
        cluster.start_operator().await,
    );
    trident.load_operator(&trident.old).await;
    trident.deploy_operator(&trident.old).await;
    trident.wait_running(&trident.old).await;
    cluster
        .wait_for("TridentOrchestrator", "trident", "to be done", |it| {
            it["status"]["status"] == "Installed"
        })
        .await;
    trident.add_backend().await;
    trident.provision("first").await;
    let before = (pods(&cluster).await, keys(&cluster).await);

    cluster
        .kubectl(&[
            "scale",
            "deployment/trident-operator",
            "--namespace=trident",
            "--replicas=0",
        ])
        .await;
    cluster
        .wait_pods_ready("app=operator.trident.netapp.io", 0)
        .await;
    let alike = "sed -i 's/http_request_timeout=1m30s/http_request_timeout=90s/' setup/*.yaml";
    assert!(read("docs/guides/trident.md").contains(alike));
    let shell = cluster
        .command("sh")
        .current_dir(trident.old.setup.join(".."));
    shell.args(["-c", alike]).success().await;
    let plan = cluster
        .holdfast(&["plan", "--no-diff", "-f", "-"])
        .stdin(trident.packed(&trident.old).await)
        .output()
        .await;
    assert_says(
        &plan.stdout,
        &["no pod restarts", "belong to TridentOrchestrator trident"],
    );
    roll_out(&cluster, &trident, &trident.old).await;

    // The guide orphans, which is safer still.
    cluster
        .kubectl(&[
            "delete",
            "tridentorchestrator",
            "trident",
            "--cascade=foreground",
        ])
        .await;
    trident.provision("second").await;
    assert_eq!((pods(&cluster).await, keys(&cluster).await), before);

    roll_out(&cluster, &trident, &trident.new).await;
    trident.provision("third").await;
    assert_eq!(keys(&cluster).await, before.1);
    purge(&cluster.installation("trident")).await;
}
