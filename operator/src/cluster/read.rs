//! Listing and getting objects, with no more of each than its summary takes.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_crds::KindRef;
use serde_json::Value;

use super::{
    Discovery,
    api::{Api, ApiError, Request, found},
};
use crate::{
    object::{Kind, ObjectKey, group_of, json::Json},
    observed::Live,
    plan::{Feed, Whole},
};

/// An API that cannot leave the bodies out sends them.
pub const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub struct Listing {
    pub objects: BTreeMap<ObjectKey, Arc<Live>>,
    pub version: String,
}

pub fn class(kind: &KindRef) -> Kind {
    Kind::of(group_of(&kind.api_version), &kind.kind)
}

/// A request for a feed's objects, which accepts `metadata` if that is enough for their kind.
pub async fn select(
    discovery: &Discovery,
    feed: &Feed,
    metadata: &'static str,
) -> Result<Request, ApiError> {
    let mut request = Request::get(discovery.collection(&feed.kind, &feed.namespace).await?);
    if !Live::needs_body(class(&feed.kind)) {
        request = request.accept(metadata);
    }
    if !feed.name.is_empty() {
        request = request.query("fieldSelector", &format!("metadata.name={}", feed.name));
    }
    if !feed.regarding.is_empty() {
        request = request.query(
            "fieldSelector",
            &format!("involvedObject.uid={}", feed.regarding),
        );
    }
    Ok(request.query("labelSelector", &feed.labels))
}

/// In pages, each of which is summarised before the next is read.
pub async fn list(api: &Api, discovery: &Discovery, feed: &Feed) -> Result<Listing, ApiError> {
    let page_size = match class(&feed.kind) {
        Kind::CustomResourceDefinition => "10",
        Kind::Installation => "50",
        _ => "250",
    };
    let request = select(discovery, feed, METADATA_LIST)
        .await?
        .query("limit", page_size);
    let (mut objects, mut next) = (BTreeMap::new(), String::new());
    loop {
        let page = api.json(request.clone().query("continue", &next)).await?;
        let items = page
            .items("/items")
            .iter()
            .map(|item| Live::read(&feed.kind, item));
        objects.extend(items.map(|live| (live.key.clone(), Arc::new(live))));
        next = page.text("/metadata/continue").into();
        if next.is_empty() {
            let version = page.text("/metadata/resourceVersion").into();
            return Ok(Listing { objects, version });
        }
    }
}

pub async fn get(
    api: &Api,
    discovery: &Discovery,
    kind: &KindRef,
    key: &ObjectKey,
) -> Result<Option<Whole>, ApiError> {
    let body = async {
        api.json(Request::get(discovery.path(kind, key).await?))
            .await
    };
    Ok(found(body.await)?.map(|body: Value| Whole {
        live: Arc::new(Live::read(kind, &body)),
        body: Arc::new(body),
    }))
}
