//! Turns `spec.sources` into objects.
//!
//! Each kind of source yields named files. From there on all are alike: the files are checked against
//! the source's digest, unpacked and parsed, within one budget for the whole Installation.

mod archive;
mod budget;
mod bundle;
mod document;
mod file;
mod keys;
mod oci;
mod pull_secret;
mod reader;
mod stream;
mod token;
pub mod yaml;

use std::{collections::BTreeSet, path::PathBuf};

use holdfast_crds::Source;
use holdfast_planner::model::object::{Kind, ObjectKey};

use crate::client::Api;

pub use budget::{MAX_BYTES, MAX_DEPTH};
pub use bundle::{read_path, read_standard_input};
pub use document::{Document, Origin, check_metadata};
pub use file::{File, Part};
pub use keys::key_files;
pub use reader::Reader;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder that holds the bundles.
    pub bundle_dir: PathBuf,
}

/// No message quotes a value from a manifest, as it may be a Secret's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    /// The source is missing, forbidden, broken or too large.
    #[error("{0}")]
    Invalid(String),
    /// The apiserver or the registry did not answer. Another try may do.
    #[error("{0}")]
    Unavailable(String),
    /// The content is not what `digest` pins.
    #[error("{0}")]
    DigestMismatch(String),
}

impl SourceError {
    fn invalid(place: impl std::fmt::Display, problem: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{place}: {problem}"))
    }
}

/// Every object in `sources`, in order, and the names of their empty files.
pub async fn read(
    api: &Api,
    settings: &Settings,
    sources: &[Source],
) -> Result<(Vec<Document>, BTreeSet<String>), SourceError> {
    let mut reader = Reader::default();
    for (index, source) in sources.iter().enumerate() {
        let place = describe(index, source);
        let files = fetch(api, settings, source, &place).await?;
        reader = blocking(move || reader.add_source(&place, files).map(|()| reader)).await?;
    }
    let empty = std::mem::take(&mut reader.empty);
    Ok((reader.finish()?, empty))
}

/// The ConfigMaps and Secrets whose change means reading again.
pub fn watched(sources: &[Source]) -> Vec<ObjectKey> {
    let named = sources.iter().flat_map(|source| {
        let pull_secret = source.oci.as_ref().and_then(|oci| oci.pull_secret.as_ref());
        [
            (Kind::ConfigMap, source.config_map.as_ref()),
            (Kind::Secret, source.secret.as_ref()),
            (Kind::Secret, pull_secret),
        ]
    });
    named
        .filter_map(|(kind, name)| name.map(|name| kind.key(&name.namespace, &name.name)))
        .collect()
}

/// The objects in one file, which is gzip if its name ends in `.gz`.
pub fn documents(name: &str, bytes: &[u8]) -> Result<Vec<Document>, SourceError> {
    let mut reader = Reader::default();
    reader.add_source(name, vec![File::new(name, name, bytes.into())])?;
    reader.finish()
}

/// The files of one source, once they are known to be the ones that it pins.
async fn fetch(
    api: &Api,
    settings: &Settings,
    source: &Source,
    place: &str,
) -> Result<Vec<File>, SourceError> {
    let pinned = source.digest.as_deref();
    let files = if let Some(text) = &source.inline {
        vec![File::new(place, "", text.clone().into())]
    } else if let Some(name) = &source.config_map {
        keys::read(api, Kind::ConfigMap, name, place).await?
    } else if let Some(name) = &source.secret {
        keys::read(api, Kind::Secret, name, place).await?
    } else if let Some(bundle) = &source.bundle {
        let (root, name) = (settings.bundle_dir.clone(), bundle.name.clone());
        let place = place.to_owned();
        blocking(move || bundle::read(&root, &name, &place)).await?
    } else if let Some(artifact) = &source.oci {
        return oci::pull(api, artifact, pinned, place).await;
    } else {
        let problem = "is of no kind that this operator knows";
        return Err(SourceError::invalid(place, problem));
    };
    check_digest(place, pinned, || file::digest(&files).to_string())?;
    Ok(files)
}

fn check_digest(
    place: &str,
    pinned: Option<&str>,
    found: impl FnOnce() -> String,
) -> Result<(), SourceError> {
    match pinned.map(|pinned| (pinned, found())) {
        Some((pinned, found)) if pinned != found => Err(SourceError::DigestMismatch(format!(
            "{place}: its digest is {found}, not the pinned {pinned}"
        ))),
        _ => Ok(()),
    }
}

fn describe(index: usize, source: &Source) -> String {
    let what = if let Some(name) = &source.config_map {
        format!("ConfigMap {}/{}", name.namespace, name.name)
    } else if let Some(name) = &source.secret {
        format!("Secret {}/{}", name.namespace, name.name)
    } else if let Some(bundle) = &source.bundle {
        format!("bundle {}", bundle.name)
    } else if let Some(oci) = &source.oci {
        format!("oci {}", oci.image)
    } else {
        "inline".into()
    };
    format!("sources[{index}] ({what})")
}

/// Keeps parsing off the threads that renew the Lease and serve other Installations.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SourceError> + Send + 'static,
) -> Result<T, SourceError> {
    let cut_short = |_| SourceError::Unavailable("reading the sources was cut short".into());
    crate::blocking::blocking(work).await.map_err(cut_short)?
}

#[cfg(test)]
mod tests;
