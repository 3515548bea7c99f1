//! `cargo xtask demo`: the sample add-on is installed, upgraded, repaired and rolled back on a
//! throwaway cluster. A chart follows.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdfast_e2e::{Behaviour, Cluster, Sample, programs, repository};
use serde_json::{Value, json};

use crate::cargo;

#[tokio::main]
pub async fn run(keep: bool) -> Result<()> {
    cargo::build_holdfast("dev")?;
    for program in programs::CONTROL_PLANE {
        programs::fetch(program)?;
    }

    heading("Starting a real control plane, three simulated nodes and the operator");
    let cluster = Cluster::builder().nodes(3).start().await;
    let _operator = cluster
        .operator()
        .bundle_dir(&repository().join("e2e"))
        .start()
        .await;

    install(&cluster).await;
    upgrade(&cluster).await?;
    repair(&cluster).await;
    roll_back(&cluster).await?;
    never_register(&cluster).await?;
    install_chart(&cluster).await;

    if keep {
        heading(
            "The cluster runs until you press Ctrl-C. For docs/tutorial.md, run this in another terminal:",
        );
        println!("source {}", cluster.shell_setup().display());
        tokio::signal::ctrl_c().await?;
    }
    Ok(())
}

async fn install(cluster: &Cluster) {
    heading("Installing the sample add-on");
    println!("$ holdfast pack sample -f e2e/sample | kubectl apply -f -");
    let pack = cluster
        .holdfast(&["pack", "sample", "-f"])
        .args([repository().join("e2e/sample")]);
    let apply = cluster
        .program("kubectl")
        .await
        .args(["apply", "-f", "-"])
        .stdin(pack.success().await);
    print!("{}", apply.success().await);
    cluster.wait_ready("sample").await;
    show_add_on(cluster).await;
}

async fn upgrade(cluster: &Cluster) -> Result<()> {
    heading("Upgrading it to v2, one node at a time");
    let account = cluster.uid("ServiceAccount", "sample/sample-node").await;
    bump(cluster, "v2").await;
    cluster.wait_ready("sample").await;
    show_add_on(cluster).await;
    ensure!(
        cluster.uid("ServiceAccount", "sample/sample-node").await == account,
        "the ServiceAccount was replaced"
    );
    println!(
        "The DaemonSet's ServiceAccount kept its UID, {account}, so no pod's token was voided."
    );
    Ok(())
}

async fn repair(cluster: &Cluster) {
    heading("Deleting one of its objects");
    let deleted = cluster.uid("ClusterRoleBinding", "sample-node").await;
    show(
        cluster,
        &[
            "delete",
            "clusterrolebinding",
            "sample-node",
            "--wait=false",
        ],
    )
    .await;
    let start = Instant::now();
    cluster
        .wait_for("ClusterRoleBinding", "sample-node", "to be back", |it| {
            it["metadata"]["uid"] != *deleted
        })
        .await;
    println!("Holdfast put it back within {:.1?}.", start.elapsed());
    show(cluster, &["get", "clusterrolebinding", "sample-node"]).await;
    cluster.wait_ready("sample").await;
}

async fn roll_back(cluster: &Cluster) -> Result<()> {
    heading("Releasing v3, which looks healthy and crashes after three seconds");
    let crashes = Behaviour::CrashesAfter(Duration::from_secs(3));
    let image = format!("{}:v3", Sample::IMAGE);
    cluster.simulated().set_image(&image, crashes);
    stopped(cluster, bump(cluster, "v3")).await
}

async fn never_register(cluster: &Cluster) -> Result<()> {
    heading(
        "Releasing a node plugin with one wrong setting: it is Ready, and never registers with the kubelet",
    );
    let mistake = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/env/2/value", "value": "/registraton"}]);
    let spec = json!({
        "images": [{"name": Sample::IMAGE, "newTag": "v2"}],
        "patches": [{"target": {"kind": "DaemonSet"}, "patch": mistake.to_string()}],
        "upgrade": {"startLimit": "10s"},
    });
    stopped(cluster, edit(cluster, spec)).await?;
    edit(cluster, json!({"patches": null, "upgrade": null})).await;
    cluster.wait_ready("sample").await;
    show(cluster, &["events", "--for=installation/sample"]).await;
    Ok(())
}

async fn stopped(cluster: &Cluster, release: impl Future<Output = ()>) -> Result<()> {
    let before = node_pod_uids(cluster).await;
    release.await;
    cluster
        .installation("sample")
        .wait_reason("Stalled", "RolledBack")
        .await;
    show_add_on(cluster).await;
    let after = node_pod_uids(cluster).await;
    let reached = before.iter().filter(|uid| !after.contains(uid)).count();
    ensure!(reached <= 1, "the bad release reached {reached} nodes");
    println!("It reached {reached} of {} nodes.", before.len());
    Ok(())
}

async fn install_chart(cluster: &Cluster) {
    heading("Installing a Helm chart, with its hooks");
    let spec = json!({"namespace": "chart", "sources": [{"helm": {"bundle": {"name": "chart"}, "values": {"greeting": "hi"}}}]});
    let installation = json!({"apiVersion": "holdfast.dev/v1", "kind": "Installation", "metadata": {"name": "chart"}, "spec": spec});
    println!("$ kubectl apply -f - <<< '{installation}'");
    cluster.apply(&installation).await;
    cluster.wait_ready("chart").await;
    show(
        cluster,
        &["get", "daemonsets,jobs,gadgets", "--namespace=chart"],
    )
    .await;
}

async fn node_pod_uids(cluster: &Cluster) -> Vec<Value> {
    let pods = cluster
        .list("Pod", "app.kubernetes.io/name=sample-node")
        .await;
    pods.iter()
        .map(|pod| pod["metadata"]["uid"].clone())
        .collect()
}

async fn bump(cluster: &Cluster, tag: &str) {
    edit(
        cluster,
        json!({"images": [{"name": Sample::IMAGE, "newTag": tag}]}),
    )
    .await;
}

async fn edit(cluster: &Cluster, spec: Value) {
    let patch = json!({"spec": spec}).to_string();
    show(
        cluster,
        &[
            "patch",
            "installation",
            "sample",
            "--type=merge",
            "-p",
            &patch,
        ],
    )
    .await;
}

async fn show_add_on(cluster: &Cluster) {
    show(cluster, &["get", "installations"]).await;
    let columns =
        "custom-columns=POD:.metadata.name,NODE:.spec.nodeName,IMAGE:.spec.containers[0].image";
    print!(
        "{}",
        cluster
            .kubectl(&["get", "pods", "-n", Sample::NAMESPACE, "-o", columns])
            .await
    );
}

async fn show(cluster: &Cluster, args: &[&str]) {
    let quoted = args.iter().map(|arg| {
        if arg.contains('{') {
            format!("'{arg}'")
        } else {
            arg.to_string()
        }
    });
    println!("$ kubectl {}", quoted.collect::<Vec<_>>().join(" "));
    print!("{}", cluster.kubectl(args).await);
}

fn heading(text: &str) {
    println!("\n== {text}");
}
