//! A named run of bytes: a file, a key of a ConfigMap or Secret, or inline text.

use std::{fmt, path::Path};

use holdfast_planner::model::digest::Digest;

pub const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub struct File {
    /// How messages refer to it.
    pub place: String,
    /// Its key, or its path within its source.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl File {
    pub fn new(place: impl Into<String>, name: impl Into<String>, bytes: Vec<u8>) -> Self {
        let (place, name) = (place.into(), name.into());
        Self { place, name, bytes }
    }
}

/// What `sha256sum FILE` prints for one file, and `sha256sum FILES | sha256sum` for several.
pub fn digest(files: &[File]) -> Digest {
    if let [only] = files {
        return Digest::of_bytes(&only.bytes);
    }
    let line = |file: &File| {
        let sum = hex::encode(Digest::of_bytes(&file.bytes).0);
        format!("{sum}  {}\n", file.name)
    };
    Digest::of_bytes(files.iter().map(line).collect::<String>())
}

/// Whether a file found in a folder or an archive is meant to be read.
pub fn is_manifest(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    [".yaml", ".yml", ".json"].iter().any(|e| name.ends_with(e))
}

pub fn is_kustomization(name: &str) -> bool {
    let name = Path::new(name).file_name().and_then(|name| name.to_str());
    matches!(name, Some("kustomization.yaml" | "kustomization.yml"))
}

/// One piece of a file that is too large for one key. It displays as that piece's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub file: String,
    /// From 1.
    pub number: usize,
    pub of: usize,
}

impl Part {
    pub fn parse(key: &str) -> Option<Self> {
        let (file, numbers) = key.rsplit_once(".part-")?;
        let (number, of) = numbers.split_once("-of-")?;
        Some(Self {
            file: file.into(),
            number: number.parse().ok()?,
            of: of.parse().ok()?,
        })
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.part-{:03}-of-{:03}", self.file, self.number, self.of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_what_sha256sum_prints() {
        let files = ["a", "b"].map(|text| File::new("", format!("{text}.yaml"), text.into()));
        assert_eq!(
            digest(&files[..1]).to_string(),
            "sha256:ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"
        );
        assert_eq!(
            digest(&files).to_string(),
            "sha256:b1e8932d7c95399ef5a2ceeb88ec6a152531947be01f503d19f214b7093aa6e1"
        );
    }
}
