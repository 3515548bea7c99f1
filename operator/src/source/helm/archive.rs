//! A chart's archive: from a repository, a bundle or a ConfigMap.

use std::{
    collections::VecDeque,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use holdfast_crds::{ChartRef, Helm};
use holdfast_planner::model::{
    digest::Digest,
    object::{Kind, json::Json},
};
use parking_lot::Mutex;

use super::index;
use crate::source::{
    File, Holders, MAX_BYTES, Settings, SourceError, blocking,
    bundle::{self, CHART},
    file, oci,
    pull_secret::{self, Login},
    web,
    yaml::{self, Dialect},
};

const LARGEST_INDEX: usize = 64 << 20;
/// Helm's own limit.
const LARGEST_UNPACKED: u64 = 100 << 20;
const CACHED_BYTES: usize = 4 << 20;

/// The last downloads, newest first, so that an edit of values seldom needs the repository.
static CACHE: Mutex<VecDeque<(Digest, Arc<Archive>)>> = Mutex::new(VecDeque::new());

pub struct Archive {
    pub bytes: Vec<u8>,
    pub digest: String,
    pub chart: ChartRef,
    /// Whether a template may render otherwise in an upgrade.
    pub tells_installs_from_upgrades: bool,
}

impl Archive {
    /// `None` for a chart in a repository.
    pub async fn local(
        holders: &Holders,
        settings: &Settings,
        helm: &Helm,
        place: &str,
    ) -> Result<Option<Arc<Self>>, SourceError> {
        let files = match (&helm.config_map, &helm.bundle) {
            (Some(name), _) => holders.read(Kind::ConfigMap, name, place).await?,
            (_, Some(bundle)) => {
                let (folder, place) = (
                    bundle::folder(&settings.bundle_dir, &bundle.name, place)?,
                    place.to_owned(),
                );
                blocking(move || {
                    bundle::read_folder(&folder, |_| true, |name| format!("{place}, file {name}"))
                })
                .await?
            }
            _ => return Ok(None),
        };
        let place = place.to_owned();
        blocking(move || {
            if files.iter().any(|it| it.name == CHART) {
                let packed = pack(&files).map_err(|it| SourceError::invalid(&place, it))?;
                return Self::read(packed, file::digest(&files), &place).map(Some);
            }
            match <[File; 1]>::try_from(Vec::from_iter(
                files.into_iter().filter(|it| it.name.ends_with(".tgz")),
            )) {
                Ok([File { bytes, .. }]) => Self::of(bytes, &place).map(Some),
                Err(_) => Err(SourceError::invalid(
                    &place,
                    "needs either a Chart.yaml, or just one file or key that ends in .tgz",
                )),
            }
        })
        .await
    }

    pub async fn download(
        holders: &Holders,
        helm: &Helm,
        place: &str,
    ) -> Result<Arc<Self>, SourceError> {
        let (Some(repository), Some(chart), Some(version)) =
            (&helm.repository, &helm.chart, &helm.version)
        else {
            return Err(SourceError::invalid(
                place,
                "needs a repository, a chart and a version, or a bundle or a configMap",
            ));
        };
        let (repository, secret) = (repository.trim_end_matches('/'), helm.pull_secret.as_ref());
        // It is read before the cache is, so that nobody gets a chart with another's credentials.
        let login =
            pull_secret::read(holders, secret, &format!("{repository}/{chart}"), place).await?;
        let id = Digest::of(&(repository, chart, version, secret));
        if let Some((_, archive)) = CACHE.lock().iter().find(|(known, _)| *known == id) {
            return Ok(archive.clone());
        }
        let bytes = if repository.starts_with("oci://") {
            let image = format!("{repository}/{chart}:{}", version.replace('+', "_"));
            let mut layers = oci::layers(holders, &image, secret, None, place)
                .await?
                .into_iter();
            let layer = layers.find(|(_, bytes)| bytes.starts_with(file::GZIP_MAGIC));
            layer
                .ok_or_else(|| SourceError::invalid(place, "is an artifact with no chart"))?
                .1
        } else {
            over_http(repository, chart, version, login, place).await?
        };
        let place = place.to_owned();
        let archive = blocking(move || Self::of(bytes, &place)).await?;
        let (mut cache, mut total) = (CACHE.lock(), 0);
        cache.push_front((id, archive.clone()));
        cache.retain(|(_, it)| {
            total += it.bytes.len();
            total <= CACHED_BYTES
        });
        Ok(archive)
    }

    fn of(bytes: Vec<u8>, place: &str) -> Result<Arc<Self>, SourceError> {
        let digest = Digest::of_bytes(&bytes);
        Self::read(bytes, digest, place)
    }

    fn read(bytes: Vec<u8>, digest: Digest, place: &str) -> Result<Arc<Self>, SourceError> {
        let (described, tells) = scan(&bytes)
            .map_err(|_| SourceError::invalid(place, "is not a chart's .tgz of at most 100 MiB"))?;
        let described = yaml::values(&described, Dialect::Kubectl)
            .map_err(|it| SourceError::invalid(format!("{place}, {CHART}"), it))?;
        let described = described
            .first()
            .ok_or_else(|| SourceError::invalid(place, "has no Chart.yaml"))?;
        let mut chart = ChartRef::default();
        (chart.name, chart.version) = (
            described.text("/name").into(),
            described.text("/version").into(),
        );
        Ok(Arc::new(Self {
            bytes,
            digest: digest.to_string(),
            chart,
            tells_installs_from_upgrades: tells,
        }))
    }
}

async fn over_http(
    repository: &str,
    chart: &str,
    version: &str,
    mut login: Login,
    place: &str,
) -> Result<Vec<u8>, SourceError> {
    let (address, of_index) = (
        web::parse(&format!("{repository}/index.yaml"), place)?,
        format!("{place}, {repository}/index.yaml"),
    );
    let listed = web::get(address.clone(), &login, LARGEST_INDEX, &of_index).await?;
    let (chart, version) = (chart.to_owned(), version.to_owned());
    let entry = blocking(move || {
        index::find(&listed, &chart, &version).map_err(|it| SourceError::invalid(of_index, it))
    })
    .await?;
    let url = address
        .join(&entry.url)
        .map_err(|it| SourceError::invalid(place, it))?;
    if url.origin() != address.origin() {
        login.credentials = Default::default();
    }
    let bytes = web::get(url, &login, MAX_BYTES, place).await?;
    match entry.digest.is_empty()
        || Digest::of_bytes(&bytes)
            .to_string()
            .ends_with(&entry.digest)
    {
        true => Ok(bytes),
        false => Err(SourceError::invalid(
            place,
            "its archive is not the one that the repository's index lists",
        )),
    }
}

/// The text of its Chart.yaml, and whether a template or a packed subchart may ask for the sort of release.
fn scan(archive: &[u8]) -> io::Result<(String, bool)> {
    let (mut described, mut tells) = (String::new(), false);
    for entry in tar::Archive::new(MultiGzDecoder::new(archive).take(LARGEST_UNPACKED)).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        (&mut entry)
            .take(MAX_BYTES as u64)
            .read_to_end(&mut bytes)?;
        let (path, text) = (entry.path()?, encoding_rs::UTF_8.decode(&bytes).0);
        tells |= text.contains("IsUpgrade")
            || text.contains("IsInstall")
            || path.extension().is_some_and(|it| it == "tgz");
        if Vec::from_iter(path.iter().skip(1)) == [CHART] {
            described = text.into();
        }
    }
    Ok((described, tells))
}

fn pack(files: &[File]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for file in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(
            &mut header,
            Path::new("chart").join(&file.name),
            file.bytes.as_slice(),
        )?;
    }
    archive.into_inner()?.finish()
}
