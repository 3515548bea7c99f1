//! `cargo xtask bumps`: Trident is upgraded by a bump of its operator's image, again and again, under Holdfast and
//! under trident-operator. docs/accidents.md has the method.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::join_all;
use holdfast_e2e::{
    Cluster, OPERATOR_NAMESPACE, Trident, TridentRelease, condition,
    json::{with, yaml},
};
use serde_json::json;

use crate::cargo;

const NODES: usize = 2;
const LOOK: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Operator {
    Holdfast,
    TridentOperator,
}

#[derive(Default)]
struct Bump {
    has_failed: bool,
    took: Duration,
    without_controller: Duration,
    nodes_without_plugin: usize,
}

#[tokio::main]
pub async fn run(operators: &[Operator], count: usize, clusters: usize) -> Result<()> {
    let programs = Trident::programs().context("there is no Trident to bump")?;
    holdfast_e2e::use_binary(cargo::holdfast("release")?);
    // One at a time, as loading the images would starve the others.
    let mut started = Vec::new();
    for _ in 0..operators.len() * clusters {
        started.push(
            Cluster::start_real(NODES)
                .await
                .context("it takes real kubelets")?,
        );
    }
    let mut all = Vec::new();
    for (index, cluster) in started.iter().enumerate() {
        let (operator, trident) = (
            operators[index / clusters],
            Trident::prepare(cluster, &programs).await,
        );
        let images = load(cluster, &trident, operator).await;
        all.push(series(
            cluster,
            trident,
            operator,
            images,
            (index % clusters..count).step_by(clusters).count(),
        ));
    }
    let results = join_all(all).await;

    println!(
        "| Operator | Bumps | Failed | Longest without a controller | Most nodes without a plugin | Median bump |\n|---|---|---|---|---|---|"
    );
    for (operator, bumps) in operators.iter().zip(results.chunks(clusters)) {
        let mut bumps = Vec::from_iter(bumps.iter().flatten());
        bumps.sort_by_key(|it| it.took);
        println!(
            "| {operator:?} | {} | {} | {:.0?} | {} of {NODES} | {:.0?} |",
            bumps.len(),
            bumps.iter().filter(|it| it.has_failed).count(),
            bumps
                .iter()
                .map(|it| it.without_controller)
                .max()
                .unwrap_or_default(),
            bumps
                .iter()
                .map(|it| it.nodes_without_plugin)
                .max()
                .unwrap_or_default(),
            bumps.get(bumps.len() / 2).context("no bump was made")?.took,
        );
    }
    Ok(())
}

/// The operator's image for each release.
async fn load(cluster: &Cluster, trident: &Trident<'_>, operator: Operator) -> Vec<String> {
    let mut images = Vec::new();
    for release in [&trident.old, &trident.new] {
        images.push(match operator {
            Operator::Holdfast => {
                cluster
                    .load_operator_image(
                        &release.version,
                        &[("trident", &yaml(&release.manifests()))],
                    )
                    .await
            }
            Operator::TridentOperator => {
                trident.load_operator(release).await;
                release.operator_image()
            }
        });
    }
    images
}

/// Installs the old release, and goes to and fro.
async fn series(
    cluster: &Cluster,
    trident: Trident<'_>,
    operator: Operator,
    images: Vec<String>,
    count: usize,
) -> Vec<Bump> {
    match operator {
        Operator::Holdfast => {
            cluster.deploy_operator(&images[0]).await;
            cluster
                .apply(&with(
                    Trident::installation(),
                    "/spec/sources",
                    json!([{"bundle": {"name": "trident"}}]),
                ))
                .await;
        }
        Operator::TridentOperator => trident.deploy_operator(&trident.old).await,
    }
    trident.wait_running(&trident.old).await;
    trident.add_backend().await;
    trident.provision("first").await;

    let mut bumps = Vec::new();
    for (number, release) in (1..=count).zip([&trident.new, &trident.old].into_iter().cycle()) {
        match operator {
            Operator::Holdfast => {
                let image = format!("holdfast={}", images[number % 2]);
                cluster
                    .kubectl(&[
                        "set",
                        "image",
                        "deployment/holdfast",
                        &image,
                        "--namespace",
                        OPERATOR_NAMESPACE,
                    ])
                    .await;
            }
            // Its releases need different rights, so it gets all of its manifests.
            Operator::TridentOperator => trident.deploy_operator(release).await,
        }
        let bump = follow(
            cluster,
            &trident,
            operator,
            release,
            &format!("bump-{number}"),
        )
        .await;
        eprintln!(
            "{operator:?}, bump {number} to {}: {:.0?}, {:.1?} without a controller, {} nodes without a plugin, failed: {}",
            release.version,
            bump.took,
            bump.without_controller,
            bump.nodes_without_plugin,
            bump.has_failed
        );
        bumps.push(bump);
    }
    bumps
}

/// Until the release runs, its operator says so, and its controller has provisioned a claim.
async fn follow(
    cluster: &Cluster,
    trident: &Trident<'_>,
    operator: Operator,
    release: &TridentRelease,
    claim: &str,
) -> Bump {
    let (mut bump, began) = (Bump::default(), Instant::now());
    let mut last_served = began;
    let serving = async |selector| {
        cluster
            .list("Pod", selector)
            .await
            .iter()
            .filter(|it| Trident::serves(it))
            .count()
    };
    let is_done = async || match operator {
        Operator::Holdfast => {
            condition(&cluster.get("Installation", "trident").await, "Ready")["status"] == "True"
        }
        Operator::TridentOperator => {
            cluster.get("TridentOrchestrator", "trident").await["status"]["status"] == "Installed"
        }
    };
    loop {
        tokio::time::sleep(LOOK).await;
        if serving(Trident::CONTROLLER).await > 0 {
            last_served = Instant::now();
        }
        let plugins = serving(Trident::PLUGINS).await;
        bump.without_controller = bump.without_controller.max(last_served.elapsed());
        bump.nodes_without_plugin = bump.nodes_without_plugin.max(NODES.saturating_sub(plugins));
        bump.took = began.elapsed();
        bump.has_failed = bump.took > Trident::PATIENCE;
        let may_be_done = plugins == NODES && is_done().await;
        if bump.has_failed
            || may_be_done
                && trident.runs(release).await.is_ok()
                && trident.claim(claim).await.is_ok()
        {
            return bump;
        }
    }
}
