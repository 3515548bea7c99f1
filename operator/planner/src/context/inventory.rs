//! The objects that carry an Installation's label.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use holdfast_crds::{HookEvent, KindRef};

use super::Context;
use crate::{
    Blocker, Fact, ListWatch, Unknown, all,
    model::{
        labels,
        object::{Kind, Manifest, ObjectKey, group_of, hooks},
        observed::{Live, Objects},
        revision::Revision,
    },
    target_of,
};

type GroupKind = (String, String);

#[derive(Default)]
pub struct Inventory {
    pub ours: BTreeMap<ObjectKey, Arc<Live>>,
    /// The objects of every Installation, or why they cannot be seen. Kinds that the cluster does
    /// not serve have no entry.
    kinds: BTreeMap<GroupKind, Result<Objects, Blocker>>,
}

impl Inventory {
    fn kind(&self, key: &ObjectKey) -> Option<&Result<Objects, Blocker>> {
        self.kinds.get(&(key.group.clone(), key.kind.clone()))
    }

    /// The object, if any Installation labels it.
    pub fn labelled(&self, key: &ObjectKey) -> Result<Option<Arc<Live>>, Blocker> {
        match self.kind(key) {
            Some(Ok(objects)) => Ok(objects.get(key).cloned()),
            Some(Err(blocker)) => Err(blocker.clone()),
            None => Ok(None),
        }
    }

    /// Why some of our objects may be missing from `ours`.
    pub fn faults(&self) -> impl Iterator<Item = &Blocker> {
        self.kinds.values().filter_map(|kind| kind.as_ref().err())
    }
}

/// Looks at every kind that we have had objects of, or are about to.
pub fn read<'a>(ctx: &Context<'a>) -> Fact<Context<'a>> {
    let mut kinds: BTreeSet<_> = ctx.status.ledger.kinds.iter().cloned().collect();
    kinds.insert(Kind::Namespace.v1());
    kinds.extend(
        ctx.status
            .tombstones
            .iter()
            .map(|create| target_of(create).0),
    );
    if let (Ok(wanted), false) = (ctx.world.wanted, ctx.world.installation.deleting) {
        kinds.extend(wanted.written().map(|manifest| manifest.kind_ref()));
    }
    let tested = ctx.goal().into_iter().chain(ctx.world.wanted.clone());
    for revision in tested.filter(|_| hooks::are_tests_asked_for(ctx.spec)) {
        kinds.extend(
            revision
                .hooks_for(HookEvent::Test)
                .into_iter()
                .map(Manifest::kind_ref),
        );
    }
    let mut versions: BTreeMap<GroupKind, Vec<KindRef>> = BTreeMap::new();
    for kind in kinds {
        let id = (group_of(&kind.api_version).into(), kind.kind.clone());
        versions.entry(id).or_default().push(kind);
    }

    let seen = all(versions
        .into_iter()
        .map(|(id, versions)| match watch(ctx, versions) {
            Ok(objects) => Ok(objects.map(|objects| (id, Ok(objects)))),
            Err(Unknown::Failed(blocker)) => Ok(Some((id, Err(*blocker)))),
            Err(pending) => Err(pending),
        }))?;
    let kinds: BTreeMap<_, _> = seen.into_iter().flatten().collect();
    let ours = (kinds.values().flatten())
        .flat_map(|objects| objects.iter())
        .filter(|(_, live)| live.owner() == Some(ctx.name))
        .map(|(key, live)| (key.clone(), live.clone()))
        .collect();
    let inventory = Rc::new(Inventory { ours, kinds });
    Ok(Context {
        inventory,
        ..ctx.clone()
    })
}

/// One served version shows all the objects of a kind.
fn watch(ctx: &Context, versions: Vec<KindRef>) -> Fact<Option<Objects>> {
    for kind in versions {
        if ctx.facts.served(&kind)?.is_some() {
            return (ctx
                .facts
                .watch(&ListWatch::labelled(kind, labels::INSTALLATION)))
            .map(Some);
        }
    }
    Ok(None)
}

impl Context<'_> {
    /// The objects that carry our label.
    pub fn ours(&self) -> impl Iterator<Item = &Arc<Live>> {
        self.inventory.ours.values()
    }

    pub fn live(&self, key: &ObjectKey) -> Option<Arc<Live>> {
        self.inventory.ours.get(key).cloned()
    }

    /// The object, if it was last written from this manifest of `revision`.
    pub fn live_at(&self, revision: &Revision, manifest: &Manifest) -> Option<Arc<Live>> {
        let live = self.live(&manifest.key)?;
        self.desired(revision, manifest)
            .is_origin_of(&live)
            .then_some(live)
    }

    /// The objects that we wrote and that are not in `keep`. A label alone is not enough, as
    /// Endpoints, for one, inherit theirs.
    pub fn prune_candidates(&self, keep: impl Fn(&ObjectKey) -> bool) -> Vec<Arc<Live>> {
        self.dropped_by(self.goal().as_deref(), keep)
    }

    /// The same for a revision that need not be the goal yet.
    pub fn dropped_by(
        &self,
        next: Option<&Revision>,
        keep: impl Fn(&ObjectKey) -> bool,
    ) -> Vec<Arc<Live>> {
        let goal = next.filter(|_| !self.world.installation.deleting);
        // What a hook has left goes by its own policy. An older operator has installed hooks as objects.
        let is_hook = |live: &Live| {
            let mut hooks = goal
                .iter()
                .flat_map(|it| &it.hooks)
                .filter(|it| it.key == live.key);
            hooks.any(|it| live.mark(labels::HOOK).is_some() || hooks::installs(it.body()))
        };
        let candidates = self.ours().filter(|live| {
            live.fields.is_some()
                && live.mark(labels::GENERATED).is_none()
                && !keep(&live.key)
                && !is_hook(live)
        });
        candidates.cloned().collect()
    }
}
