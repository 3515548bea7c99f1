//! The record that Helm keeps of a release, in a Secret.

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use holdfast_crds::ChartRef;
use holdfast_planner::model::object::json::Json;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::output;
use crate::{
    client::{Api, Request, escape},
    source::{SourceError, budget::Budget},
};

pub struct Record {
    pub chart: ChartRef,
    /// Where the release is installed. Flux may keep its record elsewhere.
    pub namespace: String,
    /// Those that its user has given.
    pub values: Map<String, Value>,
    manifests: Vec<String>,
}

#[derive(Deserialize)]
struct Stored {
    chart: Chart,
    #[serde(default)]
    namespace: String,
    config: Option<Map<String, Value>>,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<Hook>>,
}

#[derive(Deserialize)]
struct Chart {
    metadata: ChartRef,
}

#[derive(Deserialize)]
struct Hook {
    manifest: String,
}

/// The revision of a release that last succeeded.
pub async fn deployed(
    api: &Api,
    namespace: &str,
    name: &str,
) -> Result<Option<Record>, SourceError> {
    let request = Request::get(format!("/api/v1/namespaces/{}/secrets", escape(namespace)));
    let list = api
        .json(request.query("labelSelector", "owner=helm,status=deployed"))
        .await
        .map_err(|error| match error.is_refusal() {
            true => SourceError::Invalid(format!("cannot look for Helm's release: {error}")),
            false => SourceError::Unavailable(error.to_string()),
        })?;
    let own = list
        .items("/items")
        .iter()
        .filter(|it| it.text("/metadata/labels/name") == name);
    let Some(secret) = own.max_by_key(|it| it.text("/metadata/labels/version").parse::<u64>().ok())
    else {
        return Ok(None);
    };
    let damaged = || {
        SourceError::Invalid(format!(
            "Helm's record in Secret {namespace}/{} is damaged",
            secret.text("/metadata/name")
        ))
    };
    let stored = decode(secret.text("/data/release")).ok_or_else(damaged)?;
    let hooks = stored.hooks.into_iter().flatten().map(|it| it.manifest);
    Ok(Some(Record {
        chart: stored.chart.metadata,
        namespace: stored.namespace,
        values: stored.config.unwrap_or_default(),
        manifests: [stored.manifest].into_iter().chain(hooks).collect(),
    }))
}

/// Helm encodes it once, and the apiserver once more.
fn decode(text: &str) -> Option<Stored> {
    let gzip = BASE64_STANDARD
        .decode(BASE64_STANDARD.decode(text).ok()?)
        .ok()?;
    serde_json::from_slice(
        &Budget::default()
            .read(GzDecoder::new(gzip.as_slice()))
            .ok()?,
    )
    .ok()
}

impl Record {
    /// The chart as its repository has it. Flux adds twelve digits of an OCI artifact's digest to the version.
    pub fn published(&self) -> ChartRef {
        let is_digest = |it: &str| it.len() == 12 && it.bytes().all(|it| it.is_ascii_hexdigit());
        let mut chart = self.chart.clone();
        if let Some((version, _)) = self
            .chart
            .version
            .rsplit_once('+')
            .filter(|(_, it)| is_digest(it))
        {
            chart.version = version.into();
        }
        chart
    }

    /// With the hooks, and without `crds/`.
    pub(super) fn objects(&self) -> Result<Vec<Value>, SourceError> {
        output::objects(
            &self.manifests.join("\n---\n"),
            "Helm's record of the release",
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_fluxs_digest_is_taken_off_a_version() {
        for (recorded, published) in [
            ("1.2.3+0123456789ab", "1.2.3"),
            ("1.2.3+up4.5", "1.2.3+up4.5"),
        ] {
            let record = Record {
                chart: serde_json::from_value(json!({"name": "csi", "version": recorded})).unwrap(),
                namespace: String::new(),
                values: Map::new(),
                manifests: Vec::new(),
            };
            assert_eq!(record.published().version, published);
        }
    }
}
