//! What an Installation asks for: its sources, read and rendered.
//!
//! That is done in the background, and only when something that it depends on has changed, so a slow
//! registry or a large source delays no repair.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use holdfast_crds::{Adopt, InstallationSpec, KindRef, RevisionRef};
use holdfast_planner::{
    Blocker, Fact, Facts, ListWatch, SourceNotes, Unknown, Wanted,
    model::{
        labels,
        object::{ObjectKey, group_of, json::Json},
        observed::{Live, Stored},
        revision::Render,
    },
};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{Context, Observer};
use crate::{
    blocking::blocking,
    client::ApiError,
    cluster::Cluster,
    render,
    source::{self, Contents, Holders, SourceError, helm::Release},
    writer::Store,
};

/// Most sources are read within this, which spares the status a word about it.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Input {
    pub wanted: Wanted,
    pub notes: SourceNotes,
    /// Whether the scope of some kind had to be guessed.
    provisional: bool,
}

impl From<Blocker> for Input {
    fn from(blocker: Blocker) -> Self {
        Self {
            wanted: Err(blocker),
            notes: SourceNotes::default(),
            provisional: true,
        }
    }
}

/// What a reading of the sources is for.
pub struct Reading<'a> {
    pub installation: &'a Live,
    pub stored: &'a Stored,
    /// The ConfigMaps and Secrets that a command was given.
    pub given: Arc<BTreeMap<ObjectKey, Value>>,
    /// The last reading's, which may not be stored yet.
    pub renders: Vec<Render>,
    /// Those of the stored revisions that need not be read for them.
    pub at_hand: BTreeMap<RevisionRef, Vec<Render>>,
}

pub async fn load(
    cluster: &Cluster,
    settings: &source::Settings,
    spec: &InstallationSpec,
    reading: Reading<'_>,
) -> Input {
    let api = Some(cluster.api.acting_as(spec.service_account.as_ref()));
    let holders = Holders {
        api,
        given: reading.given.clone(),
    };
    let contents = async {
        let release = release(cluster, spec, reading)
            .await
            .map_err(|it| SourceError::Unavailable(it.to_string()))?;
        source::read(&holders, settings, &spec.sources, &release).await
    };
    let rendered = match contents.await {
        Ok(contents) => render(cluster, spec, contents).await,
        Err(SourceError::Invalid(why)) => Err(Blocker::InvalidSource(why)),
        Err(SourceError::Unavailable(why)) => Err(Blocker::SourceUnavailable(why)),
        Err(SourceError::DigestMismatch(why)) => Err(Blocker::DigestMismatch(why)),
        Err(SourceError::Excessive(why)) => Ok(Input {
            provisional: false,
            ..Blocker::InvalidSource(why).into()
        }),
    };
    rendered.unwrap_or_else(Input::from)
}

/// A chart is not rendered again for the target or the current revision, but for a retry while Ready.
async fn release(
    cluster: &Cluster,
    spec: &InstallationSpec,
    reading: Reading<'_>,
) -> Result<Release, ApiError> {
    let Reading {
        installation,
        stored,
        renders,
        mut at_hand,
        ..
    } = reading;
    let (status, store) = (&stored.status, Store::of(cluster));
    let mut release = Release {
        name: installation.key.name.clone(),
        namespace: spec.namespace.clone(),
        is_upgrade: status.current.is_some(),
        adopts: spec.adopt == Adopt::Unowned,
        known: Vec::new(),
    };
    if spec.sources.iter().all(|it| it.helm.is_none())
        || installation.asks_for_retry() && stored.is_ready()
    {
        return Ok(release);
    }
    for at in BTreeSet::from_iter(status.target.iter().chain(&status.current))
        .into_iter()
        .rev()
    {
        release.known.extend(match at_hand.remove(at) {
            Some(renders) => renders,
            None => store
                .load(&installation.uid, at)
                .await?
                .map(|it| it.renders)
                .unwrap_or_default(),
        });
    }
    // The status may have been lost.
    if status.revisions.is_empty() {
        release.known.extend(
            store
                .load_all(&installation.uid)
                .await?
                .iter()
                .flat_map(|it| it.renders.clone()),
        );
    }
    release.known.extend(renders);
    Ok(release)
}

async fn render(
    cluster: &Cluster,
    spec: &InstallationSpec,
    contents: Contents,
) -> Result<Input, Blocker> {
    let Contents {
        documents,
        empty: empty_files,
        renders,
        pinned,
    } = contents;
    let unavailable = |error: &dyn ToString| Blocker::SourceUnavailable(error.to_string());
    let discovery = &cluster.discovery;
    let kinds = documents.iter().map(|document| KindRef {
        api_version: document.value.text("/apiVersion").into(),
        kind: document.value.text("/kind").into(),
    });
    let kinds: BTreeSet<_> = kinds.collect();
    let unknown = kinds.iter().filter(|kind| discovery.known(kind).is_none());
    let unknown: BTreeSet<_> = unknown.map(|kind| kind.api_version.as_str()).collect();
    for result in join_all(
        unknown
            .into_iter()
            .map(|version| discovery.refresh(version)),
    )
    .await
    {
        // An API that is down by itself is for the plan to name.
        if let Some(error) = result.err().filter(|error| error.code() != Some(503)) {
            return Err(unavailable(&error));
        }
    }

    let mut context = render::Context::default();
    context.namespaced.extend(kinds.iter().filter_map(|kind| {
        Some((
            (group_of(&kind.api_version).into(), kind.kind.clone()),
            discovery.known(kind)?.namespaced,
        ))
    }));
    for version in render::schemas_needed(spec, &documents) {
        let schema = discovery
            .schema(&version)
            .await
            .map_err(|error| unavailable(&error))?;
        context
            .schemas
            .extend(schema.map(|schema| (version, schema)));
    }
    let provisional = kinds.iter().any(|kind| discovery.known(kind).is_none());
    let spec = spec.clone();
    let rendered = blocking(move || render::render(&spec, documents, &context)).await;
    let rendered = rendered
        .map_err(|error| unavailable(&error))?
        .map_err(Blocker::InvalidSource)?;
    Ok(Input {
        wanted: Ok(Arc::new(rendered.revision.rendered_from(renders))),
        notes: SourceNotes {
            warnings: rendered.warnings,
            empty_files,
            pinned,
        },
        provisional,
    })
}

/// All that an [`Input`] depends on, and that a watch tells of.
#[derive(Clone, PartialEq)]
pub struct Basis {
    generation: i64,
    retry: Option<String>,
    /// The resourceVersions of the ConfigMaps and Secrets, or why they cannot be watched.
    versions: Result<Vec<Option<String>>, Blocker>,
}

impl Basis {
    pub fn of(installation: &Live, stored: &Stored, facts: &dyn Facts) -> Option<Self> {
        let watched = stored
            .spec
            .iter()
            .flat_map(|spec| source::watched(&spec.sources));
        let versions = watched.map(|key| {
            Ok(facts
                .watch(&ListWatch::single(&key))?
                .get(&key)
                .map(|l| l.version.clone()))
        });
        let versions: Fact<Vec<_>> = holdfast_planner::all(versions);
        Some(Self {
            generation: stored.generation,
            retry: installation.mark(labels::RETRY).map(Into::into),
            versions: match versions {
                Ok(versions) => Ok(versions),
                Err(Unknown::Failed(blocker)) => Err(*blocker),
                Err(Unknown::Pending) => return None,
            },
        })
    }
}

/// Keeps an Installation's [`Input`] current.
pub struct Loader {
    pub input: Input,
    basis: Option<Basis>,
    loading: Option<(oneshot::Receiver<Input>, AbortOnDropHandle<()>)>,
    stale: bool,
    renders: Vec<Render>,
}

impl Loader {
    pub fn new() -> Self {
        Self {
            input: Blocker::Reading.into(),
            basis: None,
            loading: None,
            stale: false,
            renders: Vec::new(),
        }
    }

    /// Has the sources read again if the last reading may turn out otherwise. Until then it stands.
    pub fn retry(&mut self) {
        self.stale |= self.input.provisional && self.loading.is_none();
    }

    /// Returns whether the basis is a new one. The observer is notified when a reading ends.
    pub async fn refresh(
        &mut self,
        context: &Arc<Context>,
        installation: &Live,
        basis: Basis,
        observer: &Observer,
    ) -> bool {
        let changed = self.basis.as_ref() != Some(&basis);
        if changed {
            self.loading = None;
            self.input = basis
                .versions
                .clone()
                .err()
                .unwrap_or(Blocker::Reading)
                .into();
        }
        if (changed || std::mem::take(&mut self.stale)) && basis.versions.is_ok() {
            let (context, installation, wake) = (
                context.clone(),
                installation.clone(),
                observer.changed.clone(),
            );
            let at_hand = observer.renders();
            let ((done, input), renders) = (oneshot::channel(), self.renders.clone());
            let task = tokio::spawn(async move {
                if let Some(stored) = installation.installation()
                    && let Ok(spec) = &stored.spec
                {
                    let reading = Reading {
                        installation: &installation,
                        stored,
                        given: Arc::default(),
                        renders,
                        at_hand,
                    };
                    drop(done.send(load(&context.cluster, &context.settings, spec, reading).await));
                    wake.notify_one();
                }
            });
            self.loading = Some((input, AbortOnDropHandle::new(task)));
        }
        self.basis = Some(basis);

        if let Some((input, _)) = &mut self.loading {
            let patience = if changed { PATIENCE } else { Duration::ZERO };
            if let Ok(input) = tokio::time::timeout(patience, input).await {
                self.input = input.unwrap_or_else(|_| {
                    Blocker::SourceUnavailable("reading has failed".into()).into()
                });
                self.loading = None;
                if let Ok(wanted) = &self.input.wanted {
                    self.renders.clone_from(&wanted.renders);
                }
            }
        }
        changed
    }
}
