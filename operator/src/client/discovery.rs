//! Which kinds the cluster serves, and at which paths.
//!
//! Each API version is asked for by itself, when it is needed, so a broken aggregated API troubles
//! only those who use it.

use std::collections::{BTreeMap, HashMap};

use holdfast_crds::KindRef;
use holdfast_planner::{
    Resource,
    model::object::{ObjectKey, group_of},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use kube::core::Status;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Api, ApiError, Request, escape, found};

pub struct Discovery {
    api: Api,
    versions: Mutex<HashMap<String, HashMap<String, Resource>>>,
}

fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        let versions = Mutex::default();
        Self { api, versions }
    }

    /// What was last heard. A kind that is missing may have come since.
    pub fn known(&self, kind: &KindRef) -> Option<Resource> {
        self.versions
            .lock()
            .get(&kind.api_version)?
            .get(&kind.kind)
            .cloned()
    }

    pub fn forget(&self, api_version: &str) {
        self.versions.lock().remove(api_version);
    }

    pub async fn refresh(&self, api_version: &str) -> Result<(), ApiError> {
        let list = found(
            self.api
                .send::<APIResourceList>(Request::get(root(api_version)))
                .await,
        )?;
        let resources = list.into_iter().flat_map(|list| list.body.resources);
        let kinds = resources
            .filter(|resource| !resource.name.contains('/'))
            .map(|resource| {
                let (plural, namespaced) = (resource.name, resource.namespaced);
                (resource.kind, Resource { plural, namespaced })
            });
        self.versions
            .lock()
            .insert(api_version.into(), kinds.collect());
        Ok(())
    }

    /// Each kind that the namespace controller would delete, at its group's preferred version.
    pub async fn namespaced_kinds(&self) -> Result<Vec<KindRef>, ApiError> {
        let groups = self
            .api
            .send::<APIGroupList>(Request::get("/apis"))
            .await?
            .body
            .groups;
        let versions = groups.into_iter().flat_map(|group| {
            let versions = group.preferred_version.into_iter().chain(group.versions);
            versions.map(|version| version.group_version)
        });
        let mut kinds = BTreeMap::new();
        for api_version in versions.chain(["v1".into()]).collect::<Vec<_>>() {
            let list = self
                .api
                .send::<APIResourceList>(Request::get(root(&api_version)))
                .await;
            // An aggregated API that is down keeps the namespace controller waiting too.
            let list = match list {
                Err(error) if matches!(error.code(), Some(404 | 503)) => continue,
                list => list?.body,
            };
            for resource in list.resources {
                let allows = |verb: &str| resource.verbs.iter().any(|it| it == verb);
                if resource.namespaced && allows("list") && allows("delete") {
                    let id = (group_of(&api_version).to_string(), resource.kind.clone());
                    let (api_version, kind) = (api_version.clone(), resource.kind);
                    kinds.entry(id).or_insert(KindRef { api_version, kind });
                }
            }
        }
        Ok(kinds.into_values().collect())
    }

    /// The path of a kind's objects in one namespace, or in all if that is empty.
    pub async fn collection(&self, kind: &KindRef, namespace: &str) -> Result<String, ApiError> {
        if self.known(kind).is_none() {
            self.refresh(&kind.api_version).await?;
        }
        let resource = self.known(kind).ok_or_else(|| {
            let message = format!(
                "the cluster does not serve {} in {}",
                kind.kind, kind.api_version
            );
            ApiError::Status(Status::failure(&message, "NotFound").with_code(404).boxed())
        })?;
        let (root, plural) = (root(&kind.api_version), escape(&resource.plural));
        Ok(match namespace {
            "" => format!("{root}/{plural}"),
            _ => format!("{root}/namespaces/{}/{plural}", escape(namespace)),
        })
    }

    pub async fn path(&self, kind: &KindRef, key: &ObjectKey) -> Result<String, ApiError> {
        Ok(format!(
            "{}/{}",
            self.collection(kind, &key.namespace).await?,
            escape(&key.name)
        ))
    }

    /// The OpenAPI document of an API version, if the cluster has one.
    pub async fn schema(&self, api_version: &str) -> Result<Option<Value>, ApiError> {
        found(
            self.api
                .json(Request::get(format!("/openapi/v3{}", root(api_version))))
                .await,
        )
    }
}
