//! What the operator costs with one add-on: requests, processor time and memory.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use holdfast_e2e::{Addon, ArgoCd, Cluster, Process};
use serde_json::{Value, json};

use super::{
    figures::{Samples, row},
    install,
};
use crate::tool::Tool;

const IDLE: Duration = Duration::from_mins(10);
const ROUNDS: usize = 3;
const FOREIGN: usize = 10_000;

/// The peak memory of a new operator that installs the add-on and removes it, several times over.
async fn peaks(cluster: &Cluster, addon: &Addon) -> Samples {
    let mut peaks = Samples::default();
    for _ in 0..ROUNDS {
        let (operator, _) = install(cluster, addon).await;
        let purge = json!({"spec": {"deletionPolicy": "Purge"}});
        cluster.patch("Installation", &addon.name, purge).await;
        cluster
            .kubectl(&["delete", "installation", &addon.name])
            .await;
        peaks.push(operator.peak_mib());
        super::retire(operator).await;
    }
    peaks
}

pub async fn idle(cluster: &Cluster, addon: &Addon) -> Result<()> {
    let (operator, release) = install(cluster, addon).await;
    // Argo CD is measured just after its sync, and so Holdfast at the larger of now and later.
    let installed = operator.proportional_mib();
    let (mark, cpu) = (cluster.mark().await, operator.cpu_seconds());
    tokio::time::sleep(IDLE).await;
    let percent = 100.0 * (operator.cpu_seconds() - cpu) / IDLE.as_secs_f64();
    let mut others = cluster.audit_since(mark).await;
    others.retain(|it| it.user == operator.user() && it.verb != "watch" && it.resource != "leases");
    let measured = format!(
        "{} requests but watches and the Lease; {percent:.3}% of a core",
        others.len()
    );
    let met = others.is_empty() && percent < 0.1;
    row(
        "Nothing changed, 10 minutes",
        measured,
        "none; under 0.1%",
        met,
    );

    let ours = operator.proportional_mib().max(installed);
    release.remove(Tool::Holdfast).await;
    drop(operator);
    let argo_cd = ArgoCd::start(cluster)
        .await
        .context("Argo CD needs redis-server and git")?;
    argo_cd
        .commit_file("add-on/all.yaml", &addon.new_manifests())
        .await;
    argo_cd
        .create_application(|spec| spec["source"]["path"] = json!("add-on"))
        .await;
    argo_cd.sync().await;
    let theirs: f64 = argo_cd
        .components()
        .iter()
        .map(Process::proportional_mib)
        .sum();
    let measured = format!(
        "{:.3} times Argo CD; {ours:.1} MiB against {theirs:.0} MiB",
        ours / theirs
    );
    row(
        "Memory with one add-on",
        measured,
        "at most 0.1",
        ours <= theirs / 10.0,
    );
    Ok(())
}

pub async fn among_others(cluster: &Cluster, addon: &Addon) {
    let alone = peaks(cluster, addon).await;
    let compare = async |work| {
        let crowded = peaks(cluster, addon).await;
        let ratio = crowded.over(&alone);
        let measured =
            format!("{ratio} times an empty cluster; {crowded:.1} MiB against {alone:.1} MiB");
        row(work, measured, "at most 1.1", ratio.median() <= 1.1);
    };
    // No scheduler has this name, so the pods cost the nodes nothing.
    let containers = json!([{"name": "main", "image": "none"}]);
    let pod = json!({"kind": "Pod", "spec": {"schedulerName": "none", "containers": containers}});
    let text = json!({"text": "x".repeat(1000)});
    let secret = json!({"kind": "Secret", "stringData": text});
    for object in [&pod, &secret, &json!({"kind": "ConfigMap", "data": text})] {
        crowd(cluster, "default", object).await;
    }
    compare("Peak memory among 10,000 each of foreign pods, Secrets and ConfigMaps").await;

    // These may use the add-on's objects, so the operator has to read them.
    crowd(cluster, &addon.namespace, &pod).await;
    compare("The same, with 10,000 more pods in the add-on's own namespace").await;
}

async fn crowd(cluster: &Cluster, namespace: &str, template: &Value) {
    let create = async |number| {
        let mut object = template.clone();
        object["apiVersion"] = json!("v1");
        object["metadata"] = json!({"namespace": namespace, "name": format!("foreign-{number}")});
        cluster.apply(&object).await;
    };
    stream::iter(0..FOREIGN)
        .for_each_concurrent(16, &create)
        .await;
}
