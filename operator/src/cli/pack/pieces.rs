//! Cuts manifests into compressed pieces, and puts each in a ConfigMap or a Secret of its own.

use std::io::{self, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use holdfast_planner::model::{digest::Digest, labels};
use serde_json::{Value, json};

use super::{ROOM, stream};
use crate::source::Part;

/// What fits in `ROOM` as base64.
const PIECE: usize = ROOM / 4 * 3;
const KEY: &str = "manifests.yaml.gz";

pub struct Piece {
    key: String,
    bytes: Vec<u8>,
}

/// Pieces hold whole objects, so that `gunzip` can read each, unless one object is too large.
pub fn cut(objects: &[Value]) -> io::Result<Vec<Piece>> {
    if objects.is_empty() {
        return Ok(Vec::new());
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(stream(objects).as_bytes())?;
    let bytes = encoder.finish()?;
    let count = bytes.len().div_ceil(PIECE);
    if count == 1 {
        let key = KEY.into();
        return Ok(vec![Piece { key, bytes }]);
    }
    if objects.len() > 1 {
        let (first, second) = objects.split_at(objects.len() / 2);
        return Ok(cut(first)?.into_iter().chain(cut(second)?).collect());
    }
    let piece = |(bytes, number): (&[u8], usize)| {
        let (file, of) = (KEY.into(), count);
        let key = Part { file, number, of }.to_string();
        let bytes = bytes.into();
        Piece { key, bytes }
    };
    Ok(bytes.chunks(PIECE).zip(1..).map(piece).collect())
}

#[derive(Clone, Copy)]
pub enum Holder {
    ConfigMap,
    Secret,
}

impl Holder {
    /// It is named by its content, so an upgrade takes effect only when the Installation changes,
    /// and the operator never reads half of one release and half of another.
    pub fn hold(self, piece: &Piece, installation: &str, namespace: &str) -> Value {
        let (kind, field) = match self {
            Self::ConfigMap => ("ConfigMap", "binaryData"),
            Self::Secret => ("Secret", "data"),
        };
        let data = json!({&piece.key: BASE64_STANDARD.encode(&piece.bytes)});
        json!({
            "apiVersion": "v1",
            "kind": kind,
            "metadata": {
                "name": format!("{installation}-{}", Digest::of(&data).short()),
                "namespace": namespace,
                "labels": {labels::PACKED_FOR: installation},
            },
            "immutable": true,
            field: data,
        })
    }

    /// The entry of `spec.sources` that reads `object`.
    pub fn source(self, object: &Value) -> Value {
        let field = match self {
            Self::ConfigMap => "configMap",
            Self::Secret => "secret",
        };
        let metadata = &object["metadata"];
        json!({field: {"namespace": metadata["namespace"], "name": metadata["name"]}})
    }
}
