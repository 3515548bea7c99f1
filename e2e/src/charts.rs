//! Real charts, two releases of each, from the folder that `HOLDFAST_CHARTS` names.
//!
//! It has one folder for each chart, with `old.tgz`, `new.tgz` and `values.yaml`.

use std::{env, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{Cluster, documents};

pub struct Chart {
    pub name: String,
    dir: PathBuf,
}

impl Chart {
    /// All of them by name, or those that `HOLDFAST_ADDONS` lists.
    pub fn all() -> Option<Vec<Self>> {
        let root = env::var_os("HOLDFAST_CHARTS")?;
        let chosen = env::var("HOLDFAST_ADDONS").ok();
        let mut charts = Vec::new();
        for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
            let (name, dir) = (entry.file_name().into_string().unwrap(), entry.path());
            let is_chosen = |names: &String| names.split(',').any(|it| it == name);
            if dir.is_dir() && chosen.as_ref().is_none_or(is_chosen) {
                charts.push(Self { name, dir });
            }
        }
        charts.sort_by(|a, b| a.name.cmp(&b.name));
        assert!(!charts.is_empty(), "HOLDFAST_CHARTS has no such chart");
        Some(charts)
    }

    pub fn archive(&self, release: &str) -> PathBuf {
        self.dir.join(format!("{release}.tgz"))
    }

    pub fn values(&self) -> PathBuf {
        self.dir.join("values.yaml")
    }

    /// Puts a release among the cluster's `bundles`, and returns the source that reads it.
    pub fn bundle(&self, cluster: &Cluster, release: &str) -> Value {
        let name = format!("{}-{release}", self.name);
        let archive = fs::read(self.archive(release)).unwrap();
        cluster.write_file(&format!("bundles/{name}/chart.tgz"), archive);
        let values = documents(&fs::read_to_string(self.values()).unwrap()).pop();
        json!({"helm": {"bundle": {"name": name}, "values": values}})
    }
}
