//! The objects that Helm has rendered.

use std::{io::Write, sync::Arc};

use flate2::{Compression, write::GzEncoder};
use holdfast_planner::model::object::{
    Kind, ObjectKey, hooks,
    json::{self, Json},
};
use k8s_openapi::ByteString;
use serde_json::Value;

use crate::source::{
    MAX_BYTES, SourceError,
    budget::Limit,
    document::{self, Origin},
    file,
    yaml::{self, Dialect},
};

/// An annotation that lasts from the render to the revision: pointers to the fields that a chart sets only
/// in an install, as it leaves them to its controllers afterwards.
pub const INSTALL_ONLY: &str = "/metadata/annotations/holdfast.dev~1install-only";
const FILE_NAME: &str = "/metadata/annotations/postrenderer.helm.sh~1postrender-filename";

pub struct Output {
    /// From the `crds/` folders of the chart and of its subcharts.
    pub crds: Vec<Value>,
    pub templated: Vec<Value>,
}

impl Output {
    /// `kept` is what the post-renderer has got, if there was one.
    pub fn read(printed: &str, kept: &str, place: &str) -> Result<Self, SourceError> {
        if printed.len() + kept.len() > MAX_BYTES {
            return Err(SourceError::Excessive(format!("{place}: {}", Limit::Bytes)));
        }
        let (mut crds, mut templated) = (Vec::<Value>::new(), objects(kept, place)?);
        for (name, text) in printed
            .split("---\n# Source: ")
            .filter_map(|it| it.split_once('\n'))
        {
            let read = || objects(text, &format!("{place}, file {name}"));
            if name.contains("/templates/") || !name.contains("/crds/") {
                templated.extend(read()?);
            } else if !file::is_kustomization(name) {
                // As in Helm, the first of two charts that have the same CRD wins.
                let mut objects = read()?;
                objects.retain(|new| {
                    crds.iter()
                        .all(|it| ObjectKey::of(it) != ObjectKey::of(new))
                });
                crds.extend(objects);
            }
        }
        Ok(Self { crds, templated })
    }
}

/// A template that has rendered to a comment or to `{}` gives none.
pub fn objects(text: &str, place: &str) -> Result<Vec<Value>, SourceError> {
    let (mut documents, mut budget) = (Vec::new(), Default::default());
    for mut value in yaml::values(&format!("---\n{text}"), Dialect::Kubectl)
        .map_err(|it| SourceError::invalid(place, it))?
    {
        let file = value
            .unset(FILE_NAME)
            .map(|it| format!(", file {}", it.text("")));
        if value
            .as_object()
            .is_none_or(|it| it.keys().any(|field| field != "metadata"))
        {
            let origin = Origin::whole(format!("{place}{}", file.unwrap_or_default()));
            document::collect(origin, value, &mut budget, &mut documents)?;
        }
    }
    Ok(documents.into_iter().map(|it| it.value).collect())
}

pub fn mark_install_only(installed: &mut [Value], upgraded: &[Value]) {
    // The keys of config are data, and nobody else would set them.
    let has_fields = |it: &&mut Value| {
        !hooks::is_hook(it) && !matches!(ObjectKey::of(it).class(), Kind::Secret | Kind::ConfigMap)
    };
    for object in installed.iter_mut().filter(has_fields) {
        let later = upgraded
            .iter()
            .find(|it| ObjectKey::of(it) == ObjectKey::of(object) && !hooks::is_hook(it));
        let omitted = later.map(|it| omitted("", object, it)).unwrap_or_default();
        if !omitted.is_empty() {
            object.set(INSTALL_ONLY, omitted.join("\n"));
        }
    }
}

fn omitted(at: &str, first: &Value, later: &Value) -> Vec<String> {
    match (first, later) {
        (Value::Null, _) => Vec::new(),
        (Value::Object(fields), Value::Object(_)) => (fields.iter())
            .flat_map(|(name, it)| omitted(&json::child(at, name), it, &later[name]))
            .collect(),
        (Value::Array(first), Value::Array(later)) if first.len() == later.len() => (0..first
            .len())
            .flat_map(|it| omitted(&format!("{at}/{it}"), &first[it], &later[it]))
            .collect(),
        (_, Value::Null) if at != "/metadata/labels" && at != "/metadata/annotations" => {
            vec![at.into()]
        }
        _ => Vec::new(),
    }
}

/// A gzipped stream of JSON, an object on each line.
pub fn stored(objects: Vec<Value>) -> Arc<ByteString> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    let written = objects
        .into_iter()
        .try_for_each(|it| gzip.write_all(format!("{it}\n").as_bytes()));
    Arc::new(ByteString(
        written
            .and_then(|()| gzip.finish())
            .expect("memory takes what is written"),
    ))
}
