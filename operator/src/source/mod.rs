//! Turns `spec.sources` into objects.
//!
//! Each kind of source yields named files. From there on all are alike: the files are checked against
//! the source's digest, unpacked and parsed, within one budget for the whole Installation.

mod archive;
mod budget;
mod bundle;
mod document;
mod file;
pub mod helm;
mod keys;
mod oci;
mod pull_secret;
mod reader;
mod stream;
mod token;
pub mod web;
pub mod yaml;

use std::{collections::BTreeSet, path::PathBuf};

use holdfast_crds::Source;
use holdfast_planner::model::{
    digest::Digest,
    object::{Kind, ObjectKey},
    revision::Render,
};

pub use budget::{MAX_BYTES, MAX_DEPTH};
pub use bundle::{read_path, read_standard_input};
pub use document::{Document, Origin, check_metadata};
pub use file::{File, Part};
pub use keys::Holders;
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
    /// A render has outgrown its limits, and would do so again.
    #[error("{0}")]
    Excessive(String),
}

#[derive(Default)]
pub struct Contents {
    /// In order.
    pub documents: Vec<Document>,
    /// The names of the empty files.
    pub empty: BTreeSet<String>,
    pub renders: Vec<Render>,
    /// If a source can change with no watch to tell, a digest of all the others.
    pub pinned: Option<Digest>,
}

impl SourceError {
    /// The same, said of a place.
    fn at(self, place: &str) -> Self {
        match self {
            Self::Unavailable(problem) => Self::Unavailable(format!("{place}: {problem}")),
            problem => Self::invalid(place, problem),
        }
    }

    fn invalid(place: impl std::fmt::Display, problem: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{place}: {problem}"))
    }
}

pub async fn read(
    holders: &Holders,
    settings: &Settings,
    sources: &[Source],
    release: &helm::Release,
) -> Result<Contents, SourceError> {
    let (mut reader, mut renders) = (Reader::default(), Vec::new());
    let can_move = |it: &Source| it.digest.is_none() && (it.oci.is_some() || it.url.is_some());
    let mut pinned = sources.iter().any(can_move).then(Vec::new);
    for (index, source) in sources.iter().enumerate() {
        let place = describe(index, source);
        let files = match &source.helm {
            Some(chart) => {
                let render = helm::render(
                    holders,
                    settings,
                    chart,
                    source.digest.as_deref(),
                    release,
                    &place,
                )
                .await?;
                let objects = render.objects.0.clone();
                renders.push(render);
                vec![File::new(&place, "", objects)]
            }
            None => fetch(holders, settings, source, &place).await?,
        };
        if let Some(pinned) = pinned.as_mut().filter(|_| !can_move(source)) {
            pinned.push(file::digest(&files));
        }
        reader = blocking(move || reader.add_source(&place, files).map(|()| reader)).await?;
    }
    let empty = std::mem::take(&mut reader.empty);
    Ok(Contents {
        documents: reader.finish()?,
        empty,
        renders,
        pinned: pinned.as_ref().map(Digest::of),
    })
}

/// The ConfigMaps and Secrets whose change means reading again.
pub fn watched(sources: &[Source]) -> Vec<ObjectKey> {
    let named = sources.iter().flat_map(|source| {
        let (chart, pull_secret) = (
            source.helm.iter(),
            source.oci.as_ref().map(|oci| &oci.pull_secret),
        );
        let values = chart
            .clone()
            .flat_map(|it| &it.values_from)
            .map(|it| (&it.config_map, &it.secret));
        (chart
            .map(|it| (&it.config_map, &it.pull_secret))
            .chain(values))
        .chain([
            (&source.config_map, &source.secret),
            (&None, pull_secret.unwrap_or(&None)),
        ])
        .flat_map(|(config_map, secret)| [(Kind::ConfigMap, config_map), (Kind::Secret, secret)])
    });
    named
        .filter_map(|(kind, name)| {
            name.as_ref()
                .map(|name| kind.key(&name.namespace, &name.name))
        })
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
    holders: &Holders,
    settings: &Settings,
    source: &Source,
    place: &str,
) -> Result<Vec<File>, SourceError> {
    let pinned = source.digest.as_deref();
    let files = if let Some(text) = &source.inline {
        vec![File::new(place, "", text.clone().into())]
    } else if let Some(name) = &source.config_map {
        holders.read(Kind::ConfigMap, name, place).await?
    } else if let Some(name) = &source.secret {
        holders.read(Kind::Secret, name, place).await?
    } else if let Some(bundle) = &source.bundle {
        let (root, name) = (settings.bundle_dir.clone(), bundle.name.clone());
        let place = place.to_owned();
        blocking(move || bundle::read(&root, &name, &place)).await?
    } else if let Some(artifact) = &source.oci {
        return oci::pull(holders, artifact, pinned, place).await;
    } else if let Some(url) = &source.url {
        let bytes = web::get(
            web::parse(&url.address, place)?,
            &Default::default(),
            MAX_BYTES,
            place,
        )
        .await?;
        vec![File::new(place, "", bytes)]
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
    } else if let Some(url) = &source.url {
        format!("url {}", url.address.split('?').next().unwrap_or_default())
    } else if let Some(helm) = &source.helm {
        let names = [
            helm.chart.as_ref(),
            helm.version.as_ref(),
            helm.bundle.as_ref().map(|it| &it.name),
            helm.config_map.as_ref().map(|it| &it.name),
        ];
        format!(
            "chart {}",
            Vec::from_iter(names.into_iter().flatten().cloned()).join(" ")
        )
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
