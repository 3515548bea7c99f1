//! Development tasks: `cargo xtask --help`.

mod bench;
mod bumps;
mod cargo;
mod codegen;
mod compare;
mod demo;
mod image;
#[cfg(test)]
mod imports;
mod mutants;
mod picture;
mod test;
mod tool;

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use clap::Parser;

/// Development tasks for Holdfast.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install, upgrade and repair a sample add-on on a throwaway cluster.
    Demo {
        /// Leave the cluster running until Ctrl-C, for the tutorial.
        #[arg(long)]
        keep: bool,
    },
    /// Run every test of the workspace.
    Test {
        /// Run the long form of the scenarios.
        #[arg(long)]
        soak: bool,
        /// Name filters and options for the test binaries.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Measure time, requests and memory beside kubectl, Helm, Flux and Argo CD. Needs HOLDFAST_CORPUS.
    Bench {
        /// Which measurements to make [default: all].
        groups: Vec<bench::Group>,
    },
    /// Put Holdfast, Helm and kubectl through the same accidents, on real kubelets. Needs root.
    Compare {
        /// Only these. By default, all.
        accidents: Vec<compare::Accident>,
    },
    /// Upgrade Trident to and fro by bumps of its operator's image. Needs root and HOLDFAST_PROGRAMS.
    Bumps {
        /// Whose image is bumped.
        #[arg(default_values = ["holdfast", "trident-operator"])]
        operators: Vec<bumps::Operator>,
        /// How many bumps for each.
        #[arg(long, default_value_t = 100)]
        count: usize,
        /// Among how many clusters they are shared, side by side.
        #[arg(long, default_value = "1")]
        clusters: NonZeroUsize,
    },
    /// Take each protection out of a copy of the operator, and show which tests notice.
    Mutants,
    /// Write the generated files.
    Codegen {
        /// Write nothing, and fail if one is out of date.
        #[arg(long)]
        check: bool,
    },
    /// Draw docs/rollback.svg from a real rollback on a throwaway cluster.
    Picture,
    /// Write the operator's image as an archive, with no container engine.
    Image {
        /// The image's name and tag.
        #[arg(long, default_value = concat!("holdfast:", env!("CARGO_PKG_VERSION")))]
        tag: String,
        /// Where to write it [default: holdfast-image.tar beside the release binary].
        #[arg(long, short)]
        output: Option<PathBuf>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo { keep } => demo::run(keep),
        Task::Test { soak, args } => test::run(soak, &args),
        Task::Bench { groups } => bench::run(&groups),
        Task::Compare { accidents } => compare::run(&accidents),
        Task::Bumps {
            operators,
            count,
            clusters,
        } => bumps::run(&operators, count, clusters.get()),
        Task::Mutants => mutants::run(),
        Task::Codegen { check } => codegen::run(check),
        Task::Picture => picture::run(),
        Task::Image { tag, output } => image::run(tag, output),
    }
}
