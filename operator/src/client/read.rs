//! Listing and getting objects, with no more of each than its summary takes.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_crds::KindRef;
use holdfast_planner::{
    FullObject, ListWatch,
    model::{
        labels,
        object::{Kind, ObjectKey, group_of, json::Json},
        observed::Live,
    },
};
use serde_json::Value;

use super::{Api, ApiError, Discovery, Request, found};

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

/// A request for a list's objects, which accepts `metadata` if that is enough for their kind.
pub async fn select(
    discovery: &Discovery,
    list_watch: &ListWatch,
    metadata: &'static str,
) -> Result<Request, ApiError> {
    let mut request = Request::get(
        discovery
            .collection(&list_watch.kind, &list_watch.namespace)
            .await?,
    );
    // The status of an add-on's own custom resources tells of their health.
    let is_own_resource = list_watch.labels == labels::INSTALLATION
        && ObjectKey::new(&list_watch.kind.api_version, &list_watch.kind.kind, "", "").is_custom();
    if !Live::needs_body(class(&list_watch.kind)) && !is_own_resource {
        request = request.accept(metadata);
    }
    if !list_watch.name.is_empty() {
        request = request.query(
            "fieldSelector",
            &format!("metadata.name={}", list_watch.name),
        );
    }
    if !list_watch.node.is_empty() {
        request = request.query(
            "fieldSelector",
            &format!("spec.nodeName={}", list_watch.node),
        );
    }
    if !list_watch.regarding.is_empty() {
        request = request.query(
            "fieldSelector",
            &format!("involvedObject.uid={}", list_watch.regarding),
        );
    }
    Ok(request.query("labelSelector", &list_watch.labels))
}

/// A consistent list. It comes in pages, each of which is summarised before the next is read.
pub async fn list(
    api: &Api,
    discovery: &Discovery,
    list_watch: &ListWatch,
) -> Result<Listing, ApiError> {
    let page_size = match class(&list_watch.kind) {
        Kind::CustomResourceDefinition => "10",
        Kind::Installation => "50",
        _ => "250",
    };
    let request = select(discovery, list_watch, METADATA_LIST)
        .await?
        .query("limit", page_size);
    pages(api, list_watch, request).await
}

/// From the apiserver's cache, in one piece.
pub async fn list_cached(
    api: &Api,
    discovery: &Discovery,
    list_watch: &ListWatch,
) -> Result<Listing, ApiError> {
    let request = select(discovery, list_watch, METADATA_LIST).await?;
    pages(api, list_watch, request.query("resourceVersion", "0")).await
}

async fn pages(api: &Api, list_watch: &ListWatch, request: Request) -> Result<Listing, ApiError> {
    let (mut objects, mut next) = (BTreeMap::new(), String::new());
    loop {
        let page = api.json(request.clone().query("continue", &next)).await?;
        let items = page
            .items("/items")
            .iter()
            .map(|item| Live::read(&list_watch.kind, item));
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
) -> Result<Option<FullObject>, ApiError> {
    let body = async {
        api.json(Request::get(discovery.path(kind, key).await?))
            .await
    };
    Ok(found(body.await)?.map(|body: Value| FullObject {
        live: Arc::new(Live::read(kind, &body)),
        body: Arc::new(body),
    }))
}
