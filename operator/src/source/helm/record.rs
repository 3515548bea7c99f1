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
    /// Those that its user has given.
    pub values: Map<String, Value>,
    manifests: Vec<String>,
}

#[derive(Deserialize)]
struct Stored {
    chart: Chart,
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
    /// With the hooks, and without `crds/`.
    pub(super) fn objects(&self) -> Result<Vec<Value>, SourceError> {
        output::objects(
            &self.manifests.join("\n---\n"),
            "Helm's record of the release",
        )
    }
}
