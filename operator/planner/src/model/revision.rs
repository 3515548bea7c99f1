//! A revision: the objects of one release, as they are to be in this cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{
    digest::Digest,
    object::{Manifest, ObjectKey, hooks},
};

#[derive(Clone, Debug)]
pub struct Revision {
    /// Covers the objects, the hooks and the ignored fields. The same digest means no upgrade.
    pub digest: Digest,
    pub objects: BTreeMap<ObjectKey, Manifest>,
    /// A chart's delete, rollback and test hooks, which are stored and never installed.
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
        let (hooks, objects): (Vec<_>, Vec<_>) = (manifests.into_iter())
            .partition(|manifest| hooks::never_installed(manifest.body()).is_some());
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
        }
    }

    /// Names the hooks, if there are any.
    pub fn warning(&self) -> Option<String> {
        let named = self.hooks.iter().filter_map(|hook| {
            Some(format!(
                "{} ({})",
                hook.key,
                hooks::never_installed(hook.body())?
            ))
        });
        let named = Vec::from_iter(named).join(", ");
        (!named.is_empty()).then(|| format!("these hooks are not installed: {named}"))
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> + Clone {
        self.objects.values()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Manifest> + Clone {
        self.manifests().filter(|o| o.key.class().is_workload())
    }
}
