//! `cargo xtask bench`: the release build beside kubectl, Helm, Flux and Argo CD.
//! docs/benchmarks.md has the method.

mod cgroup;
mod charts;
mod figures;
mod footprint;
mod handover;
mod kustomizations;
mod limits;
mod revisions;
mod rollout;
mod scale;
mod speed;
mod values;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use futures::future::try_join_all;
use holdfast_e2e::{Addon, Cluster, Corpus, Operator, RateLimits, Signal};

use crate::{
    cargo,
    tool::{self, Release, Tool},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Group {
    /// First installs and one change, beside kubectl and Helm.
    Speed,
    /// One value of a chart, beside Flux and Helm.
    Values,
    /// Deleted and edited objects.
    Repair,
    /// Ten idle minutes, and memory beside Argo CD.
    Idle,
    /// Memory and requests at rest with 20 of the charts in `HOLDFAST_CHARTS`, beside Flux.
    Charts,
    /// Memory among 30,000 objects of others.
    Foreign,
    /// 100 and 1,000 Installations.
    Many,
    /// 1,000 Installations beside 1,000 of Flux's Kustomizations.
    Kustomizations,
    /// Memory through ten revisions of 30 MiB.
    Revisions,
    /// 500 and 5,000 objects in one Installation.
    Large,
    /// One past each limit.
    Limits,
    /// A rollout to 50 and to 500 nodes, beside a RollingUpdate.
    Fleet,
    /// The same, with the rate limits of Kubernetes' controllers lifted.
    FleetLifted,
    /// The planner alone, with 500 and 5,000 nodes.
    Planner,
    /// A standby takes over from a leader that is stopped or killed.
    Handover,
}

#[tokio::main]
pub async fn run(groups: &[Group]) -> Result<()> {
    let corpus = Corpus::open().context("set HOLDFAST_CORPUS to a folder of add-ons")?;
    let (calico, argo_cd) = (corpus.addon("calico"), corpus.addon("argo-cd"));
    holdfast_e2e::use_binary(cargo::holdfast("release")?);

    println!("| Work | Measured: median (least to most) | Target | |\n|---|---|---|---|");
    let measure = async |group: &Group| {
        let small = || cluster(3, RateLimits::Lifted);
        match group {
            Group::Speed => speed::beside_others(&small().await, calico, argo_cd).await,
            Group::Values => values::one_changed().await?,
            Group::Repair => speed::repairs(&small().await, calico).await,
            Group::Idle => footprint::idle(&small().await, calico).await?,
            Group::Charts => charts::at_rest().await?,
            Group::Foreign => footprint::among_others(&small().await, calico).await,
            Group::Many => scale::many(&small().await).await,
            Group::Kustomizations => kustomizations::thousand().await?,
            Group::Revisions => revisions::ten(&small().await).await?,
            Group::Large => scale::large(&small().await).await,
            Group::Limits => limits::one_past_each(&small().await).await,
            Group::Handover => handover::measure(&small().await).await,
            Group::Fleet => rollout::roll(RateLimits::Stock).await,
            Group::FleetLifted => rollout::roll(RateLimits::Lifted).await,
            Group::Planner => planner()?,
        }
        anyhow::Ok(())
    };
    let chosen = Group::value_variants()
        .iter()
        .filter(|it| groups.is_empty() || groups.contains(it));
    // These take no times, and mostly wait, so they run side by side.
    let (untimed, timed): (Vec<_>, Vec<_>) =
        chosen.partition(|it| matches!(it, Group::Idle | Group::Charts | Group::Foreign));
    for group in timed {
        measure(group).await?;
    }
    try_join_all(untimed.into_iter().map(measure))
        .await
        .map(drop)
}

fn planner() -> Result<()> {
    let output = cargo::command()
        .args([
            "bench",
            "--quiet",
            "--locked",
            "--package=holdfast-planner",
            "--bench=nodes",
        ])
        .output()?;
    let rows = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the planner's benchmark has failed: {rows}"
    );
    print!("{rows}");
    Ok(())
}

/// Each group has its own, as what one leaves behind would weigh on the next.
async fn cluster(nodes: usize, limits: RateLimits) -> Cluster {
    let cluster = Cluster::builder().nodes(nodes).rate_limits(limits);
    let cluster = cluster.start().await;
    tool::authorize_user(&cluster).await;
    cluster
}

/// Starts an operator, and has it install the add-on.
async fn install<'a>(cluster: &'a Cluster, addon: &'a Addon) -> (Operator, Release<'a>) {
    let operator = cluster.start_operator().await;
    let release = Release::new(
        cluster,
        &addon.name,
        &addon.namespace,
        &addon.new_manifests(),
    );
    release.submit(Tool::Holdfast).await.success().await;
    cluster.wait_ready(&addon.name).await;
    (operator, release)
}

/// Stops an operator so that it gives up the Lease, and the next one need not wait for that.
async fn retire(operator: Operator) {
    operator.signal(Signal::TERM);
    operator.wait_exit().await;
}
