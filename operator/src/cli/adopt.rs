//! `holdfast adopt helm`: the Installation that takes over a release of Helm's.

use anyhow::{Result, anyhow, ensure};
use holdfast_planner::model::object::json::Json;
use serde_json::{Value, json};

use super::{
    Connection, output,
    pack::{installation_name, namespace_name},
    session::in_plain_words,
};
use crate::source::{helm::record, yaml};

#[derive(clap::Subcommand)]
pub enum Adopt {
    /// Print the Installation that takes over a Helm release, with its chart, version and values
    Helm {
        /// The release
        #[arg(value_parser = installation_name)]
        release: String,
        /// The release's namespace
        #[arg(short, long, value_name = "NS", value_parser = namespace_name)]
        namespace: String,
        /// The chart's repository, which Helm does not record
        #[arg(long, value_name = "URL")]
        repository: String,
    },
}

impl Adopt {
    pub async fn run(self, connection: Connection) -> Result<()> {
        let Self::Helm {
            release,
            namespace,
            repository,
        } = self;
        let found = record::deployed(&connection.open().await?, &namespace, &release).await;
        let record = found.map_err(in_plain_words)?.ok_or_else(|| {
            anyhow!("there is no deployed release {release} in the namespace {namespace}; `helm list --all-namespaces` shows them. If Flux manages it, try the HelmRelease's namespace")
        })?;
        ensure!(
            record.namespace == namespace,
            "release {release} is installed in the namespace {0}, and only its record is in {namespace}; copy that Secret to {0}, and give --namespace {0}",
            record.namespace
        );
        // Helm's own commands take an OCI chart by its whole name.
        let whole = repository
            .strip_suffix(&format!("/{}", record.chart.name))
            .filter(|it| it.starts_with("oci://"));
        let mut helm = json!({
            "repository": whole.unwrap_or(&repository),
            "chart": record.chart.name,
            "version": record.published().version,
            "releaseName": release,
        });
        let (values, mut objects) = (Value::from(record.values), Vec::new());
        if has_a_null(&values) {
            // Without it, the chart's default would come back.
            let name =
                json!({"namespace": namespace, "name": format!("{release}-holdfast-values")});
            helm.set("/valuesFrom", json!([{"configMap": name}]));
            objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": name, "data": {"values.yaml": yaml::write(&values)}}));
        } else if values != json!({}) {
            helm.set("/values", values.clone());
        }
        if values != json!({}) {
            output::complain(
                "note",
                "the values are in the clear; move any that are secret to a Secret in valuesFrom",
            );
        }
        objects.push(json!({
            "apiVersion": "holdfast.dev/v1",
            "kind": "Installation",
            "metadata": {"name": release},
            "spec": {"namespace": namespace, "adopt": "Unowned", "sources": [{"helm": helm}]},
        }));
        output::print(&Vec::from_iter(objects.iter().map(yaml::write)).join("---\n"))
    }
}

/// Client-side `kubectl apply` drops those from an Installation.
pub fn has_a_null(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_a_null),
        Value::Array(items) => items.iter().any(has_a_null),
        _ => value.is_null(),
    }
}
