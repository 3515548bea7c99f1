//! Revisions, stored in the operator's namespace.
//!
//! Format 1 is the gzip of a [`Contents`] as JSON, cut into immutable Secrets of type
//! `holdfast.dev/revision`. Each has the keys `format`, `chunks` (how many there are) and `chunk`.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{Read, Write},
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use holdfast_crds::{RevisionRecord, RevisionRef};
use holdfast_planner::{
    Blocker,
    model::{
        labels,
        object::{Kind, Manifest, json::Json},
        observed::{
            Live,
            revision_secrets::{self, stem},
        },
        revision::{Displaced, Render, Revision},
    },
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    blocking::blocking,
    client::{
        Api, ApiError, Request, escape, found,
        read::{METADATA, METADATA_LIST},
    },
    cluster::Cluster,
};

const FORMAT: &str = "1";
/// A Secret holds 1 MiB.
const CHUNK: usize = 900 * 1024;
/// Well over what the largest Installation takes, with a baseline's defaults.
const LARGEST: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Contents<V> {
    objects: Vec<Entry<V>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    renders: Vec<Render>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry<V> {
    manifest: V,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ignored: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    config_mark: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    budgeted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    displaced: Option<Vec<Displaced>>,
}

fn encode(revision: &Revision) -> Vec<u8> {
    let entries = revision
        .manifests()
        .chain(&revision.hooks)
        .map(|manifest| Entry {
            manifest: manifest.body(),
            ignored: revision.ignored.get(&manifest.key).cloned(),
            config_mark: revision.config_marks.get(&manifest.key).cloned(),
            budgeted: revision.budgeted.contains(&manifest.key),
            displaced: revision.displaced.get(&manifest.key).cloned(),
        });
    let json = serde_json::to_vec(&Contents {
        objects: entries.collect(),
        renders: revision.renders.clone(),
    })
    .expect("JSON serializes");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&json)
        .and_then(|()| gzip.finish())
        .expect("memory takes what is written")
}

/// `None` if it is damaged, or its digest does not begin with `digest`. The parser's own message is dropped, as it may quote a Secret.
fn decode(bytes: &[u8], digest: &str) -> Option<Revision> {
    let mut json = Vec::new();
    GzDecoder::new(bytes)
        .take(LARGEST)
        .read_to_end(&mut json)
        .ok()?;
    let contents: Contents<Value> = serde_json::from_slice(&json).ok()?;
    let (mut manifests, mut ignored, mut marks) = (Vec::new(), Vec::new(), Vec::new());
    let (mut budgeted, mut displaced) = (BTreeSet::new(), BTreeMap::new());
    for entry in contents.objects {
        let manifest = Manifest::new(entry.manifest);
        budgeted.extend(entry.budgeted.then(|| manifest.key.clone()));
        ignored.extend(entry.ignored.map(|paths| (manifest.key.clone(), paths)));
        marks.extend(entry.config_mark.map(|mark| (manifest.key.clone(), mark)));
        displaced.extend(entry.displaced.map(|it| (manifest.key.clone(), it)));
        manifests.push(manifest);
    }
    let mut revision =
        Revision::new(manifests, ignored.into_iter().collect()).rendered_from(contents.renders);
    revision.config_marks = marks.into_iter().collect();
    (revision.budgeted, revision.displaced) = (budgeted, displaced);
    revision
        .digest
        .to_string()
        .starts_with(digest)
        .then_some(revision)
}

pub struct Store {
    api: Api,
    secrets: String,
}

impl Store {
    pub fn of(cluster: &Cluster) -> Self {
        let (api, namespace) = (cluster.api.clone(), &cluster.namespace);
        let secrets = format!("/api/v1/namespaces/{}/secrets", escape(namespace));
        Self { api, secrets }
    }

    /// The Secrets belong to the Installation, and are collected with it.
    pub(super) async fn save(
        &self,
        owner: &Live,
        at: &RevisionRef,
        revision: Arc<Revision>,
    ) -> Result<Vec<Live>, ApiError> {
        let bytes = blocking(move || encode(&revision))
            .await
            .map_err(ApiError::no_answer)?;
        let count = bytes.chunks(CHUNK).len().to_string();
        let mut saved = Vec::new();
        for (index, chunk) in bytes.chunks(CHUNK).enumerate() {
            let secret = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "type": "holdfast.dev/revision",
                "immutable": true,
                "metadata": {
                    "name": format!("{}{index}", stem(&owner.uid, at.number, &at.digest)),
                    "labels": {labels::REVISION_OF: owner.uid, labels::REVISION: at.number.to_string(), labels::CHUNKS: count},
                    "ownerReferences": [owner.as_owner(false)],
                },
                "data": {
                    "format": ByteString(FORMAT.into()),
                    "chunks": ByteString(count.clone().into()),
                    "chunk": ByteString(chunk.into()),
                },
            });
            let request = Request::post(self.secrets.clone(), &secret).accept(METADATA);
            match self.api.json(request).await {
                Ok(secret) => saved.push(Live::read(&Kind::Secret.v1(), &secret)),
                Err(error) if error.code() == Some(409) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(saved)
    }

    /// The Secrets of an Installation's revisions, as metadata.
    async fn list(&self, uid: &str) -> Result<Vec<Live>, ApiError> {
        let request = Request::get(self.secrets.clone())
            .accept(METADATA_LIST)
            .query("labelSelector", &format!("{}={uid}", labels::REVISION_OF));
        let list = self.api.json(request).await?;
        let secrets = list.items("/items").iter();
        Ok(secrets
            .map(|it| Live::read(&Kind::Secret.v1(), it))
            .collect())
    }

    async fn delete(&self, name: &str, preconditions: Value) -> Result<(), ApiError> {
        let path = format!("{}/{}", self.secrets, escape(name));
        let request = Request::delete(path, &json!({"preconditions": preconditions}));
        found(self.api.json(request).await).map(drop)
    }

    /// Deletes the chunks of a revision that has lost some. They may not fit those of another encoding.
    pub(super) async fn discard(&self, uid: &str, at: &RevisionRef) -> Result<(), ApiError> {
        let (stem, left) = (stem(uid, at.number, &at.digest), self.list(uid).await?);
        if revision_secrets::is_whole(uid, at, &left) {
            return Ok(());
        }
        let is_chunk = |it: &Live| {
            it.key
                .name
                .strip_prefix(&stem)
                .is_some_and(|index| index.parse::<usize>().is_ok())
        };
        for secret in left.iter().filter(|it| is_chunk(it)) {
            self.delete(&secret.key.name, json!({"uid": secret.uid}))
                .await?;
        }
        // A first chunk that has lost its labels is in no list.
        self.delete(&format!("{stem}0"), json!({})).await
    }

    /// For an Installation whose status no longer lists its revisions. The newest comes first.
    pub async fn load_all(&self, uid: &str) -> Result<Vec<Arc<Revision>>, ApiError> {
        let secrets = self.list(uid).await?;
        let named: BTreeSet<_> = secrets
            .iter()
            .filter_map(revision_secrets::revision_of)
            .collect();
        let mut revisions = Vec::new();
        for at in named.iter().rev() {
            revisions.extend(self.load(uid, at).await?.ok().map(Arc::new));
        }
        Ok(revisions)
    }

    pub async fn load(
        &self,
        uid: &str,
        at: &RevisionRef,
    ) -> Result<Result<Revision, Blocker>, ApiError> {
        let number = at.number;
        let unreadable = |cause| Ok(Err(Blocker::RevisionUnreadable { number, cause }));
        let (mut bytes, mut index, mut count) = (Vec::new(), 0, 1);
        while index < count {
            let name = format!("{}{index}", stem(uid, number, &at.digest));
            let request = Request::get(format!("{}/{}", self.secrets, escape(&name)));
            let Some(secret) = found(self.api.send::<Secret>(request).await)? else {
                return unreadable(format!("Secret {name} is missing"));
            };
            let mut data = secret.body.data.unwrap_or_default();
            let mut take = |key| data.remove(key).unwrap_or_default().0;
            let mut text = |key| String::from_utf8_lossy(&take(key)).into_owned();
            match (text("format").as_str(), text("chunks").parse()) {
                (FORMAT, Ok(chunks)) => count = chunks,
                (FORMAT | "", _) => return unreadable(format!("Secret {name} is damaged")),
                (format, _) => {
                    return Ok(Err(Blocker::Unsupported(format!(
                        "format {format:.8} of revision {number}"
                    ))));
                }
            }
            bytes.extend(take("chunk"));
            index += 1;
        }
        let digest = at.digest.clone();
        match blocking(move || decode(&bytes, &digest))
            .await
            .map_err(ApiError::no_answer)?
        {
            Some(revision) => Ok(Ok(revision)),
            None => unreadable("its Secrets are damaged".into()),
        }
    }

    /// Deletes what `listed` leaves out. A number above the listed ones may be a newer leader's; one
    /// among them that is not listed never will be.
    pub(super) async fn collect(
        &self,
        uid: &str,
        listed: &[RevisionRecord],
    ) -> Result<(), ApiError> {
        let last = listed.last().map_or(0, |record| record.number);
        for secret in self.list(uid).await? {
            let name = &secret.key.name;
            let is_listed =
                |it: &RevisionRecord| name.starts_with(&stem(uid, it.number, &it.digest));
            if revision_secrets::revision_of(&secret).is_some_and(|at| at.number <= last)
                && !listed.iter().any(is_listed)
            {
                let seen = json!({"uid": secret.uid, "resourceVersion": secret.version});
                self.delete(name, seen).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 1 as it is stored in users' clusters. Every later release must open it, to this digest.
    const STORED: &str = r#"{"objects":[
        {"manifest":{"apiVersion":"v1","data":{"size":"1"},"kind":"ConfigMap","metadata":{"name":"c","namespace":"n"}}},
        {"manifest":{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"d","namespace":"n"},"spec":{"replicas":2}},
         "ignored":["/spec/replicas"],"configMark":"0123456789abcdef"}]}"#;
    const DIGEST: &str = "sha256:f05c8b88157c1e21a33edadfbe6afe1b7f86982b7041d44a1be29309b58d62b8";

    fn stored() -> Vec<u8> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(STORED.as_bytes()).unwrap();
        gzip.finish().unwrap()
    }

    #[test]
    fn format_1_opens_whole_and_is_written_back_the_same() {
        let first = decode(&stored(), DIGEST).unwrap();
        for revision in [decode(&encode(&first), DIGEST).unwrap(), first] {
            let key = holdfast_planner::model::object::Kind::Deployment.key("n", "d");
            assert_eq!(revision.objects.len(), 2);
            assert_eq!(revision.objects[&key].body().count("/spec/replicas"), 2);
            assert_eq!(revision.ignored[&key], ["/spec/replicas".into()].into());
            assert_eq!(revision.config_marks[&key], "0123456789abcdef");
        }
    }

    #[test]
    fn a_revision_that_is_cut_short_or_is_another_does_not_open() {
        let bytes = stored();
        assert!(decode(&bytes[..bytes.len() - 1], DIGEST).is_none());
        assert!(decode(&bytes, &DIGEST.replace(':', ":0")).is_none());
    }
}
