//! Development tasks: `cargo xtask --help`.

mod bench;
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

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

/// Development tasks for Holdfast.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install, upgrade and repair a sample add-on on a throwaway cluster.
    Demo {
        /// Leave the cluster running until Ctrl-C, and print its KUBECONFIG.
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
    /// Measure time, requests and memory beside kubectl, Helm and Argo CD. Needs HOLDFAST_CORPUS.
    Bench {
        /// Which measurements to make [default: all].
        groups: Vec<bench::Group>,
    },
    /// Put Holdfast, Helm and kubectl through the same accidents, on real kubelets. Needs root.
    Compare {
        /// Only these. By default, all.
        accidents: Vec<compare::Accident>,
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
        Task::Mutants => mutants::run(),
        Task::Codegen { check } => codegen::run(check),
        Task::Picture => picture::run(),
        Task::Image { tag, output } => image::run(tag, output),
    }
}
