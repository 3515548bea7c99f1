//! The keys of a ConfigMap or a Secret.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_crds::NamespacedName;
use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::Value;

use super::{File, SourceError};
use crate::client::{Api, Request, escape};

/// Where the ConfigMaps and Secrets that a spec names are found.
#[derive(Clone, Default)]
pub struct Holders {
    /// `None` for a command that has no cluster.
    pub api: Option<Api>,
    /// Those that a command was given. They win, as the cluster may have them as they were before.
    pub given: Arc<BTreeMap<ObjectKey, Value>>,
}

impl Holders {
    pub(super) async fn read(
        &self,
        kind: Kind,
        name: &NamespacedName,
        place: &str,
    ) -> Result<Vec<File>, SourceError> {
        match (
            self.given.get(&kind.key(&name.namespace, &name.name)),
            &self.api,
        ) {
            (Some(object), _) => key_files(kind, object, place),
            (None, Some(api)) => get(api, kind, name, place).await,
            (None, None) => Err(SourceError::invalid(
                place,
                "is not in the input; give it with another -f",
            )),
        }
    }
}

async fn get(
    api: &Api,
    kind: Kind,
    name: &NamespacedName,
    place: &str,
) -> Result<Vec<File>, SourceError> {
    let resource = match kind {
        Kind::Secret => "secrets",
        _ => "configmaps",
    };
    let missing = format!("{} not found", kind.key(&name.namespace, &name.name));
    let (namespace, name) = (escape(&name.namespace), escape(&name.name));
    let request = Request::get(format!("/api/v1/namespaces/{namespace}/{resource}/{name}"));
    let object = api.json(request).await.map_err(|e| match e.code() {
        Some(404) => SourceError::invalid(place, missing),
        Some(400 | 403) => SourceError::invalid(place, e),
        _ => SourceError::Unavailable(format!("{place}: {e}")),
    })?;
    key_files(kind, &object, place)
}

/// Every key as the apiserver would store it, sorted by name.
pub fn key_files(kind: Kind, object: &Value, place: &str) -> Result<Vec<File>, SourceError> {
    let (encoded, plain) = match kind {
        Kind::Secret => ("/data", "/stringData"),
        _ => ("/binaryData", "/data"),
    };
    let mut keys = BTreeMap::new();
    for (key, text) in object.strings(encoded) {
        let garbled = |_| SourceError::invalid(place, format!("key {key} is not base64"));
        let bytes = BASE64_STANDARD
            .decode(text.replace(['\r', '\n'], ""))
            .map_err(garbled)?;
        keys.insert(key, bytes);
    }
    let plain = object.strings(plain).into_iter();
    keys.extend(plain.map(|(key, text)| (key, text.into_bytes())));
    let file = |(key, bytes)| File::new(format!("{place}, key {key}"), key, bytes);
    Ok(keys.into_iter().map(file).collect())
}
