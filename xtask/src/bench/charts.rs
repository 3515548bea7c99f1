//! What the operator costs with many real charts in one cluster, and what Flux does in another.

use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_e2e::{
    Chart, Cluster, Flux, condition, documents, eventually_within, inline, is_current,
};
use serde_json::{Value, json};

use super::figures::row;

const WANTED: usize = 20;
const PATIENCE: Duration = Duration::from_mins(4);
/// For the last writes of Kubernetes' controllers, and the operator's answers to them.
const SETTLE: Duration = Duration::from_secs(15);
const IDLE: Duration = Duration::from_mins(10);

/// Simulated pods answer no webhook.
pub async fn cluster() -> Cluster {
    let cluster = Cluster::builder().nodes(2).without_webhooks().start().await;
    for node in ["node-1", "node-2"] {
        cluster
            .label_node(node, "topology.kubernetes.io/zone", node)
            .await;
    }
    cluster
}

/// For a chart that Flux has published. It waits for nothing, as no load balancer would get an address.
pub async fn helm_release(cluster: &Cluster, chart: &Chart, values: &Value) -> Value {
    let show = cluster
        .program("helm")
        .await
        .args(["show", "chart"])
        .args([chart.archive("new")]);
    let about = documents(&show.success().await).remove(0);
    let spec = json!({"chart": about["name"], "version": about["version"], "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
    let (name, install) = (
        &chart.name,
        json!({"createNamespace": true, "disableWait": true}),
    );
    let spec = json!({"chart": {"spec": spec}, "releaseName": name, "targetNamespace": name, "values": values, "install": install, "upgrade": {"disableWait": true}});
    Flux::object("HelmRelease", name, spec)
}

pub async fn at_rest() -> Result<()> {
    let charts = Chart::all().context("set HOLDFAST_CHARTS to a folder of charts")?;
    let programs = Flux::programs().context("there is no Flux to compare with")?;
    let (ours, theirs) = (cluster().await, cluster().await);
    let operator = ours
        .operator()
        .bundle_dir(&ours.dir().join("bundles"))
        .start()
        .await;
    let flux = Flux::start(&theirs, &programs).await;
    flux.publish(&Vec::from_iter(charts.iter().map(|it| it.archive("new"))))
        .await;
    let mut installed = 0;
    for chart in &charts {
        if installed < WANTED && install(&ours, chart).await {
            installed += 1;
            let values = chart.bundle(&ours, "new")["helm"]["values"].take();
            theirs
                .apply(&helm_release(&theirs, chart, &values).await)
                .await;
        }
    }
    let just_after = operator.resident_mib();
    tokio::time::sleep(SETTLE).await;
    let marks = (ours.mark().await, theirs.mark().await);
    tokio::time::sleep(IDLE).await;
    let requests = async |cluster: &Cluster, mark, user| {
        let audit = cluster.audit_since(mark).await;
        audit
            .iter()
            .filter(|it| it.user == user && it.verb != "watch" && it.resource != "leases")
            .count()
    };
    let requests = (
        requests(&ours, marks.0, operator.user()).await,
        requests(&theirs, marks.1, Flux::USER).await,
    );

    let releases = theirs.list("HelmRelease", "").await;
    let released = releases
        .iter()
        .filter(|it| condition(it, "Ready")["status"] == "True")
        .count();
    let (later, peak) = (operator.resident_mib(), operator.peak_mib());
    let fluxs = flux.source.resident_mib() + flux.helm.resident_mib();
    row(
        &format!("Resident memory with {installed} charts, of which Flux has installed {released}"),
        format!(
            "{:.2} times Flux; {later:.0} MiB against {fluxs:.0} MiB; {just_after:.0} MiB after the last install, and at most {peak:.0} MiB",
            later / fluxs
        ),
        "at most 0.25, and under 64 MiB",
        installed == WANTED && later <= fluxs / 4.0 && later.max(just_after) < 64.0,
    );
    row(
        "The same, with nothing changed for 10 minutes",
        format!(
            "{} requests but watches and the Lease; Flux {}",
            requests.0, requests.1
        ),
        "none",
        requests.0 == 0,
    );
    Ok(())
}

/// One that stalls is taken away again: two charts may ship the same object. So is one with an APIService, which
/// no simulated pod serves, so that it stalls after ten minutes.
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
    let (why, own) = (stalled.await, format!("holdfast.dev/installation={name}"));
    let (why, policy) = match why {
        Some(why) => (why, "Orphan"),
        None if cluster.list("APIService", &own).await.is_empty() => return true,
        None => ("it has an APIService".into(), "Delete"),
    };
    eprintln!("{name} is left out: {why}");
    cluster.installation(name).uninstall(policy).await;
    false
}
