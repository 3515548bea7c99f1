//! The `helm` source. Helm renders, once for each chart and values, and Holdfast does all else.

mod archive;
mod child;
mod gateway;
mod index;
mod message;
mod output;
pub mod record;
mod values;

use holdfast_crds::Helm;
use holdfast_planner::model::{
    digest::Digest,
    object::{Kind, ObjectKey},
    revision::Render,
};
use serde_json::Value;

use super::{Holders, Settings, SourceError, blocking, check_digest};
use archive::Archive;
use child::Job;
pub use child::{KEEP, keep};
pub use output::INSTALL_ONLY;

/// What a chart is rendered for.
#[derive(Default)]
pub struct Release {
    /// The Installation's name.
    pub name: String,
    pub namespace: String,
    pub is_upgrade: bool,
    /// Whether a release of Helm's own may be taken over.
    pub adopts: bool,
    /// Renders that are used again if they fit.
    pub known: Vec<Render>,
}

pub(super) async fn render(
    holders: &Holders,
    settings: &Settings,
    helm: &Helm,
    pinned: Option<&str>,
    release: &Release,
    place: &str,
) -> Result<Render, SourceError> {
    let values = values::read(holders, helm, place).await?;
    let local = Archive::local(holders, settings, helm, place).await?;
    let (name, namespace) = (
        helm.release_name.as_ref().unwrap_or(&release.name),
        &release.namespace,
    );
    let chart = (
        helm.repository.as_ref().map(|it| it.trim_end_matches('/')),
        &helm.chart,
        &helm.version,
        local.as_ref().map(|it| &it.digest),
    );
    let of_release = Digest::of(&(&values.merged, name, namespace)).to_string();
    let inputs = Digest::of(&(chart, &of_release)).to_string();
    let fits =
        |it: &&Render| it.inputs == inputs && pinned.is_none_or(|pinned| it.archive == pinned);
    if let Some(known) = release.known.iter().find(fits) {
        return Ok(known.clone());
    }

    let archive = match local {
        Some(archive) => archive,
        None => Archive::download(holders, helm, place).await?,
    };
    check_digest(place, pinned, || archive.digest.clone())?;
    // The same chart from a mirror keeps its random values.
    let has_moved = |it: &&Render| it.archive == archive.digest && it.release == of_release;
    if let Some(known) = release.known.iter().find(has_moved) {
        return Ok(Render {
            inputs,
            ..known.clone()
        });
    }
    let deployed = match holders
        .api
        .as_ref()
        .filter(|_| release.adopts && !release.is_upgrade)
    {
        Some(api) => record::deployed(api, namespace, name)
            .await
            .map_err(|it| it.at(place))?,
        None => None,
    };
    let job = Job {
        archive: &archive,
        values: &values,
        name,
        namespace,
        is_upgrade: release.is_upgrade || deployed.is_some(),
        api: holders.api.as_ref(),
        future_crds: Vec::new(),
        place,
    };
    let same = deployed.filter(|it| {
        [&it.chart, &it.published()].contains(&&archive.chart) && it.values == values.merged
    });
    let is_helms_own = same.is_some();
    let objects = match same {
        // The record lacks the CRDs of subcharts.
        Some(record) => [
            job.run().await?.crds,
            record.objects().map_err(|it| it.at(place))?,
        ]
        .concat(),
        None => objects(job).await?,
    };
    let shown = objects
        .iter()
        .filter(|it| values.are_secret && ObjectKey::of(it).class() != Kind::Secret);
    Ok(Render {
        chart: archive.chart.clone(),
        inputs,
        release: of_release,
        exposed: shown
            .map(|it| values.secret.found_in(&it.to_string()))
            .collect(),
        archive: archive.digest.clone(),
        is_helms_own,
        objects: blocking(move || Ok(output::stored(objects))).await?,
    })
}

async fn objects(mut job: Job<'_>) -> Result<Vec<Value>, SourceError> {
    let mut output = job.run().await?;
    // Helm installs `crds/` before it renders, and charts ask whether those kinds are served.
    if job.api.is_some() && !job.is_upgrade && !output.crds.is_empty() {
        job.future_crds = output.crds;
        output = job.run().await?;
    }
    if !job.is_upgrade && job.archive.tells_installs_from_upgrades {
        job.is_upgrade = true;
        // A chart may refuse to upgrade what was never installed.
        if let Ok(upgrade) = job.run().await {
            output::mark_install_only(&mut output.templated, &upgrade.templated);
        }
    }
    Ok([output.crds, output.templated].concat())
}
