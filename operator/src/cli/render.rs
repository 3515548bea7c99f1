//! `holdfast render`: an Installation's objects, with no cluster and no rights.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use holdfast_planner::model::{object::json::Json, observed::Stored};

use super::{diff, files::Files, output};
use crate::{
    render,
    source::{self, Holders, helm::Release},
};

#[derive(clap::Args)]
pub struct Render {
    /// Files or folders with Installations and the ConfigMaps and Secrets that they name, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
    /// The folder that has one folder for each `bundle` source
    #[arg(long, value_name = "DIR", default_value = "/bundles")]
    bundle_dir: PathBuf,
}

impl Render {
    pub async fn run(self) -> Result<()> {
        let files = Files::read(&self.paths)?;
        let holders = Holders {
            api: None,
            given: files.holders,
        };
        let (settings, mut texts) = (
            source::Settings {
                bundle_dir: self.bundle_dir,
            },
            Vec::new(),
        );
        for installation in &files.installations {
            let name = installation.text("/metadata/name");
            let about =
                |problem: &dyn ToString| anyhow!("Installation {name}: {}", problem.to_string());
            let spec = Stored::read(installation).spec.map_err(|it| about(&it))?;
            let release = Release {
                name: name.into(),
                namespace: spec.namespace.clone(),
                ..Release::default()
            };
            let contents = source::read(&holders, &settings, &spec.sources, &release)
                .await
                .map_err(|it| about(&it))?;
            let rendered = render::render(
                &spec,
                contents.documents,
                &render::Context::without_a_cluster(),
            )
            .map_err(|it| about(&it))?;
            for warning in &rendered.warnings {
                output::complain("warning", about(warning));
            }
            texts.push(diff::stream(
                &rendered.revision.rendered_from(contents.renders),
            ));
        }
        output::print(&texts.join("---\n"))
    }
}
