//! A revision: the objects of one release, as they are to be in this cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::{ChartRef, HookEvent, InstallationSpec};

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{
    digest::Digest,
    object::{Kind, Manifest, ObjectKey, hooks},
    secret_values::SecretValues,
};

#[derive(Clone, Debug)]
pub struct Revision {
    /// Covers the objects, the hooks, the ignored fields and what charts were rendered from. The same digest means no upgrade.
    pub digest: Digest,
    pub objects: BTreeMap<ObjectKey, Manifest>,
    /// Helm's hooks, which are run at their events and are never repaired.
    pub hooks: Vec<Manifest>,
    /// JSON pointers to the fields that are set on create and then left alone.
    pub ignored: BTreeMap<ObjectKey, BTreeSet<String>>,
    /// The pod template annotation that restarts a workload whose config was edited in place. It
    /// depends on the revisions before this one, so it is outside the digest.
    pub config_marks: BTreeMap<ObjectKey, String>,
    /// The Deployments that have `Recreate` from rendering, and not from their authors.
    pub recreate_by_default: BTreeSet<ObjectKey>,
    /// Those of them that are written without it, as a PodDisruptionBudget covers them. That depends on
    /// the cluster, so it is outside the digest.
    pub budgeted: BTreeSet<ObjectKey>,
    /// What others had added and this revision takes over or removes. It is outside the digest too.
    pub displaced: BTreeMap<ObjectKey, Vec<Displaced>>,
    pub renders: Vec<Render>,
}

/// What Helm has made of a chart, before any customization. It is kept, as a second render would give
/// new random values.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Render {
    pub chart: ChartRef,
    /// A digest of the chart's place and of `release`.
    pub inputs: String,
    /// A digest of the values, and of the release's name and namespace.
    pub release: String,
    /// The values from Secrets that the chart has put into objects of other kinds.
    #[serde(default, skip_serializing_if = "SecretValues::is_empty")]
    pub exposed: SecretValues,
    /// The digest of the chart's archive.
    pub archive: String,
    /// Whether it is the manifest of a release that Helm has installed.
    pub is_helms_own: bool,
    /// A gzipped stream of objects.
    pub objects: Arc<ByteString>,
}

/// Leaves the objects out, as they may be Secrets.
impl std::fmt::Debug for Render {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} from {}", self.chart, self.inputs)
    }
}

/// Fields of one manager's, as they were before a revision.
#[derive(Clone, Serialize, Deserialize)]
pub struct Displaced {
    pub manager: String,
    /// Each with its path in `managedFields`.
    pub values: Vec<(Value, Vec<String>)>,
}

/// Leaves the values out, as they may be a Secret's.
impl std::fmt::Debug for Displaced {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} fields of {}", self.values.len(), self.manager)
    }
}

impl Revision {
    pub fn new(
        manifests: impl IntoIterator<Item = Manifest>,
        ignored: BTreeMap<ObjectKey, BTreeSet<String>>,
    ) -> Self {
        let (hooks, objects): (Vec<_>, Vec<_>) =
            (manifests.into_iter()).partition(|manifest| hooks::is_hook(manifest.body()));
        let objects: BTreeMap<_, _> = objects.into_iter().map(|o| (o.key.clone(), o)).collect();
        let mut all: Vec<_> = objects.values().chain(&hooks).collect();
        all.sort_by_key(|manifest| &manifest.key);
        let parts = Vec::from_iter(all.iter().map(|it| (it.digest, ignored.get(&it.key))));
        Self {
            digest: Digest::of(&parts),
            objects,
            hooks,
            ignored,
            config_marks: BTreeMap::new(),
            recreate_by_default: BTreeSet::new(),
            budgeted: BTreeSet::new(),
            displaced: BTreeMap::new(),
            renders: Vec::new(),
        }
    }

    /// Other values are another revision, even if they change no object, so that their render is stored.
    pub fn rendered_from(mut self, renders: Vec<Render>) -> Self {
        if !renders.is_empty() {
            let inputs = Vec::from_iter(renders.iter().map(|it| &it.inputs));
            self.digest = Digest::of(&(self.digest, inputs));
        }
        Self { renders, ..self }
    }

    /// Has it hold its manifests as bytes until they are next read.
    pub fn compact(self: &mut Arc<Self>) {
        if self.manifests().any(Manifest::can_be_compacted) {
            let objects = Arc::make_mut(self).objects.values_mut();
            objects
                .filter(|it| it.can_be_compacted())
                .for_each(|it| *it = it.compacted());
        }
    }

    /// What its objects show that must not be printed, Secrets aside.
    pub fn secret_values(&self) -> SecretValues {
        self.renders.iter().map(|it| it.exposed.clone()).collect()
    }

    /// In Helm's order: by weight, by name, and then what a pod needs before the pod.
    pub fn hooks_for(&self, event: HookEvent) -> Vec<&Manifest> {
        const KINDS: [Kind; 8] = [
            Kind::NetworkPolicy,
            Kind::ServiceAccount,
            Kind::Secret,
            Kind::ConfigMap,
            Kind::ClusterRole,
            Kind::ClusterRoleBinding,
            Kind::Role,
            Kind::RoleBinding,
        ];
        let mut hooks = Vec::from_iter(self.hooks.iter().filter(|it| match event {
            HookEvent::Test => hooks::is_test(it.body()),
            _ => hooks::events(it.body()).contains(&event),
        }));
        hooks.sort_by_key(|hook| {
            let kind = hook.key.class();
            let rank = KINDS
                .iter()
                .position(|it| *it == kind)
                .unwrap_or(KINDS.len());
            (
                hooks::weight(hook.body()),
                &hook.key.name,
                rank,
                kind.pod_spec().is_some(),
            )
        });
        hooks
    }

    /// The objects, and the hooks that have an event to run at.
    pub fn written(&self) -> impl Iterator<Item = &Manifest> + Clone {
        let hooks = self
            .hooks
            .iter()
            .filter(|it| !hooks::events(it.body()).is_empty());
        self.manifests().chain(hooks)
    }

    /// Whether it has hooks for this event, or for the one that follows it.
    pub fn has_hooks(&self, event: HookEvent) -> bool {
        [Some(event), hooks::after(event)]
            .into_iter()
            .flatten()
            .any(|it| !self.hooks_for(it).is_empty())
    }

    /// Names the hooks that no install or upgrade runs.
    pub fn warning(&self, spec: &InstallationSpec) -> Option<String> {
        let runs_tests = hooks::are_tests_asked_for(spec);
        let named = self
            .hooks
            .iter()
            .filter(|it| !(runs_tests && hooks::is_test(it.body())))
            .filter_map(|hook| {
                let when = match hooks::events(hook.body()).is_empty() {
                    true => "never runs",
                    false => "runs only then",
                };
                Some(format!(
                    "{} ({}; {when})",
                    hook.key,
                    hooks::never_installed(hook.body())?
                ))
            });
        let named = Vec::from_iter(named).join(", ");
        (!named.is_empty())
            .then(|| format!("these hooks are not installed with the add-on: {named}"))
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> + Clone {
        self.objects.values()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Manifest> + Clone {
        self.manifests().filter(|o| o.key.class().is_workload())
    }

    pub fn daemon_sets(&self) -> impl Iterator<Item = &Manifest> + Clone {
        self.manifests()
            .filter(|o| o.key.class() == Kind::DaemonSet)
    }
}
