//! `cargo xtask compare`: the same accidents with Holdfast, Helm and kubectl, on three real kubelets.
//! docs/accidents.md has the method.

mod accidents;
mod installer;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use holdfast_e2e::Cluster;

use crate::{
    cargo,
    tool::{self, Tool},
};
pub use accidents::Accident;
use installer::Installer;

const NODES: usize = 3;

#[tokio::main]
pub async fn run(accidents: &[Accident]) -> Result<()> {
    holdfast_e2e::use_binary(cargo::holdfast("release")?);
    let build = cargo::command()
        .args(["build", "--locked", "--bin=sample-agent"])
        .status()?;
    ensure!(build.success(), "the sample's program does not build");
    let cluster = Cluster::start_real(NODES).await;
    let cluster = cluster.context("real kubelets need root and containerd")?;
    tool::authorize_user(&cluster).await;
    cluster.kubectl(&["create", "namespace", "sample"]).await;

    println!("| Accident | Holdfast | Helm | kubectl |\n|---|---|---|---|");
    for accident in Accident::value_variants()
        .iter()
        .filter(|it| accidents.is_empty() || accidents.contains(it))
    {
        let mut cells = vec![accident.title().to_string()];
        for tool in [Tool::Holdfast, Tool::Helm, Tool::Kubectl] {
            let mut installer = Installer::new(&cluster, tool).await;
            cells.push(accident.befall(&mut installer).await);
            installer.clean_up().await;
        }
        println!("| {} |", cells.join(" | "));
    }
    Ok(())
}
