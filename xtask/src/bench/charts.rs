//! What the operator costs with many real charts in one cluster.

use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_e2e::{Chart, Cluster, condition, eventually_within, inline, is_current};
use serde_json::json;

use super::figures::row;

const WANTED: usize = 20;
const PATIENCE: Duration = Duration::from_mins(4);
/// For the last writes of Kubernetes' controllers, and the operator's answers to them.
const SETTLE: Duration = Duration::from_secs(15);
const IDLE: Duration = Duration::from_mins(2);

pub async fn at_rest() -> Result<()> {
    let charts = Chart::all().context("set HOLDFAST_CHARTS to a folder of charts")?;
    // Simulated pods answer no webhook.
    let cluster = Cluster::builder().nodes(2).without_webhooks().start().await;
    for node in ["node-1", "node-2"] {
        cluster
            .label_node(node, "topology.kubernetes.io/zone", node)
            .await;
    }
    let bundles = cluster.dir().join("bundles");
    let operator = cluster.operator().bundle_dir(&bundles).start().await;
    let mut installed = 0;
    for chart in &charts {
        if installed < WANTED && install(&cluster, chart).await {
            installed += 1;
        }
    }
    let just_after = operator.resident_mib();
    tokio::time::sleep(SETTLE).await;
    let mark = cluster.mark().await;
    tokio::time::sleep(IDLE).await;
    let mut requests = cluster.audit_since(mark).await;
    requests
        .retain(|it| it.user == operator.user() && it.verb != "watch" && it.resource != "leases");

    let (later, peak) = (operator.resident_mib(), operator.peak_mib());
    row(
        &format!("Resident memory with {installed} charts"),
        format!(
            "{just_after:.0} MiB after the last install, {later:.0} MiB at rest; at most {peak:.0} MiB"
        ),
        "under 64 MiB with 20",
        installed == WANTED && later.max(just_after) < 64.0,
    );
    row(
        "The same, with nothing changed for 2 minutes",
        format!("{} requests but watches and the Lease", requests.len()),
        "none",
        requests.is_empty(),
    );
    Ok(())
}

/// One that stalls is taken away again: two charts may ship the same object.
async fn install(cluster: &Cluster, chart: &Chart) -> bool {
    let name = &chart.name;
    let spec = json!({"namespace": name, "sources": [chart.bundle(cluster, "new")]});
    cluster.apply(&inline(name, "", spec)).await;
    let what = format!("{name} to be Ready");
    let stalled = eventually_within(PATIENCE, &what, async || {
        let it = cluster.get("Installation", name).await;
        let is = |kind| is_current(&it) && condition(&it, kind)["status"] == "True";
        let message = condition(&it, "Ready")["message"].to_string();
        match (is("Ready"), is("Stalled")) {
            (true, _) => Ok(None),
            (_, true) => Ok(Some(message)),
            _ => Err(message),
        }
    });
    let Some(why) = stalled.await else {
        return true;
    };
    eprintln!("{name} is left out: {why}");
    cluster.installation(name).uninstall("Orphan").await;
    false
}
