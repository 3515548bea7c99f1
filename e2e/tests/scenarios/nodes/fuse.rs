//! A FUSE mount dies with its node plugin, on real kubelets.

use holdfast_e2e::{Cluster, Sample, eventually};
use kube::api::{Api, LogParams};
use serde_json::json;

use crate::support::*;

const WRITERS: [(&str, &str); 3] = [("one", "node-1"), ("two", "node-2"), ("three", "node-3")];

/// What the writers that run now have logged.
async fn logged(cluster: &Cluster) -> Vec<String> {
    let api = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(cluster.client(), "default");
    let mut logs = Vec::new();
    for pod in cluster.wait_pods_ready("writer", WRITERS.len()).await {
        logs.push(
            api.logs(text(&pod["metadata"]["name"]), &LogParams::default())
                .await
                .unwrap(),
        );
    }
    logs
}

#[tokio::test]
async fn p2_a_writer_sees_no_error_through_a_drained_upgrade_and_rollback_and_sees_them_under_helm()
{
    let Some(site) = Site::real(3, &Sample::version("v1")).await else {
        return;
    };
    for (name, node) in WRITERS {
        site.start_writer(name, node, true).await;
    }
    // A writer exits with 1 if any of its writes has failed, so the pods that are evicted are judged too.
    let writers = History::record(&site, "Pod").await;
    let release = |tag| Sample::version("v1").node_version(tag);
    let drain = || json!({"upgrade": {"nodes": {"drain": "Users"}}});
    let mark = site.mark().await;
    site.release_with(&release("v2"), drain()).await;
    site.ready().await;
    site.wait_node_pods(&["v2"; 3]).await;
    holdfast(&site, "rollback sample").await;
    site.reason("RolledBack").await;
    site.wait_node_pods(&["v1"; 3]).await;

    let evictions = site
        .writes(mark)
        .await
        .into_iter()
        .filter(|it| it.subresource == "eviction")
        .count();
    let exits = writers.select(|it| {
        let pod = Some(&it.object)
            .filter(|pod| !it.exists && pod["metadata"]["labels"]["writer"].is_string())?;
        Some(pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].clone())
    });
    assert!(
        evictions >= 2 * WRITERS.len() && exits.len() == evictions,
        "{evictions} {exits:?}"
    );
    assert!(
        exits.iter().filter(|it| **it == 0).count() >= WRITERS.len()
            && exits.iter().all(|it| *it != 1),
        "{exits:?}"
    );
    eventually("each writer to write", async || {
        let logs = logged(&site).await;
        assert!(logs.iter().all(|it| !it.contains("failed")), "{logs:?}");
        holds(logs.iter().all(|it| it.contains("wrote")), logs)
    })
    .await;
    assert!(
        site.list("Node", "")
            .await
            .iter()
            .all(|it| it["spec"]["unschedulable"].is_null())
    );

    site.uninstall("Orphan").await;
    let chart = site.write_file(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: sample, version: 1.0.0}",
    );
    site.write_file("chart/templates/all.yaml", release("v2").yaml());
    let helm = site.program("helm").await.args([
        "upgrade",
        "--install",
        "sample",
        "--take-ownership",
        "--force-conflicts",
        "--wait",
    ]);
    helm.args([chart.parent().unwrap()]).success().await;
    eventually("each writer to fail", async || {
        let logs = logged(&site).await;
        holds(logs.iter().all(|it| it.contains("not connected")), logs)
    })
    .await;
}
