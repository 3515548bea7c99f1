//! An object of a revision.

use std::{
    fmt,
    io::Read,
    sync::{Arc, OnceLock},
};

use flate2::{
    Compression,
    bufread::{DeflateDecoder, DeflateEncoder},
};
use holdfast_crds::KindRef;
use serde_json::Value;

use super::{Kind, ObjectKey, json::Json};
use crate::model::digest::Digest;

/// An object as it should be. It is cheap to clone.
#[derive(Clone)]
pub struct Manifest {
    pub key: ObjectKey,
    pub digest: Digest,
    body: Arc<Body>,
}

enum Body {
    Parsed(Value),
    /// It is parsed when it is first read.
    Compact(Compact, OnceLock<Value>),
}

#[derive(Clone)]
enum Compact {
    Json(Arc<[u8]>),
    /// For CRDs, which are most of a large chart, and shrink to a tenth.
    Deflated(Arc<[u8]>),
}

impl Compact {
    fn of(kind: Kind, body: &Value) -> Self {
        let json = body.to_string().into_bytes();
        if kind != Kind::CustomResourceDefinition {
            return Self::Json(json.into());
        }
        Self::Deflated(read_all(DeflateEncoder::new(&json[..], Compression::fast())).into())
    }

    fn parse(&self) -> Value {
        let parsed = match self {
            Self::Json(json) => serde_json::from_slice(json),
            Self::Deflated(bytes) => {
                serde_json::from_slice(&read_all(DeflateDecoder::new(&bytes[..])))
            }
        };
        parsed.expect("it was written as JSON")
    }
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader
        .read_to_end(&mut bytes)
        .expect("it is in memory, and is our own");
    bytes
}

impl Manifest {
    pub fn new(body: Value) -> Self {
        Self {
            key: ObjectKey::of(&body),
            digest: Digest::of(&body),
            body: Arc::new(Body::Parsed(body)),
        }
    }

    pub fn body(&self) -> &Value {
        match &*self.body {
            Body::Parsed(body) => body,
            Body::Compact(compact, parsed) => parsed.get_or_init(|| compact.parse()),
        }
    }

    /// A tree takes several times the memory of its text, but for a ConfigMap or a Secret, which is mostly text anyway.
    pub(crate) fn can_be_compacted(&self) -> bool {
        match &*self.body {
            Body::Parsed(_) => !self.key.class().is_config(),
            Body::Compact(_, parsed) => parsed.get().is_some(),
        }
    }

    pub(crate) fn compacted(&self) -> Self {
        let compact = match &*self.body {
            Body::Parsed(body) => Compact::of(self.key.class(), body),
            Body::Compact(compact, _) => compact.clone(),
        };
        Self {
            body: Arc::new(Body::Compact(compact, OnceLock::new())),
            ..self.clone()
        }
    }

    pub fn kind_ref(&self) -> KindRef {
        KindRef {
            api_version: self.body().text("/apiVersion").into(),
            kind: self.key.kind.clone(),
        }
    }

    /// A copy with a change made to it.
    pub fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut body = self.body().clone();
        edit(&mut body);
        Self::new(body)
    }

    /// The pod spec of a workload, a CronJob or a Pod.
    pub fn pod_spec(&self) -> Option<&Value> {
        self.body().pointer(self.key.class().pod_spec()?)
    }
}

/// Leaves the body out, as it may be a Secret's.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.key, self.digest.short())
    }
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_compacted_manifest_reads_as_before() {
        for (version, kind) in [
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
            ("apps/v1", "Deployment"),
        ] {
            let body =
                json!({"apiVersion": version, "kind": kind, "spec": {"a": ["é", 1.5, null]}});
            let compacted = Manifest::new(body.clone()).compacted();
            assert!(!compacted.can_be_compacted());
            assert_eq!(
                (compacted.body(), compacted.digest),
                (&body, Digest::of(&body))
            );
            assert!(compacted.can_be_compacted());
            assert_eq!(compacted.compacted().body(), &body);
        }
    }
}
