//! A CSI driver's node plugin and controller stay for as long as its volumes exist (P2).

use std::collections::BTreeSet;

use holdfast_crds::Needed;

use super::uses;
use crate::{
    Fact, ListWatch,
    context::Context,
    health::pods,
    kinds::csi_driver::{own_drivers, parts, stated_parts},
    model::{
        object::{
            Kind, Manifest, ObjectKey,
            csi::{self, Part},
        },
        observed::Summary,
        revision::Revision,
    },
};

/// Whether `next` has nothing in the place of what a workload of `old` does for volumes. A workload
/// that did the same before, such as the plugin for Windows, takes nobody's place.
fn lacks_successor(old: &Revision, workload: &Manifest, next: Option<&Revision>) -> bool {
    let (plugin, controller): (Vec<_>, Vec<_>) =
        (parts(old, workload).into_iter()).partition(|part| *part == Part::NodePlugin);
    let succeeds = |next: &Revision, new: &Manifest, part: &Part| {
        let before = old
            .objects
            .get(&new.key)
            .filter(|it| it.key != workload.key);
        // Without its CSIDriver, a plugin that was only known by that is still the same plugin.
        let stays = new.key == workload.key
            && parts(old, new).contains(part)
            && !stated_parts(workload).contains(part);
        (stays || parts(next, new).contains(part))
            && before.is_none_or(|it| !parts(old, it).contains(part))
    };
    let has_successor =
        |part| next.is_some_and(|next| next.workloads().any(|new| succeeds(next, new, part)));
    [&plugin, &controller]
        .iter()
        .any(|role| !role.is_empty() && !role.iter().any(has_successor))
}

/// The drivers that a workload names, or else all those of its revision.
fn drivers(ctx: &Context, revision: &Revision, workload: &Manifest) -> Fact<BTreeSet<ObjectKey>> {
    let own = own_drivers(revision);
    let volumes = ctx.facts.watch(&ListWatch::all(Kind::PersistentVolume))?;
    let mut named = own.clone();
    for volume in volumes.values() {
        if let Summary::Link { uses, .. } = &volume.summary {
            named.extend(
                uses.iter()
                    .filter(|key| key.class() == Kind::CSIDriver)
                    .cloned(),
            );
        }
    }
    named.retain(|driver| csi::names_driver(workload.body(), &driver.name));
    Ok(if named.is_empty() { own } else { named })
}

/// A volume, or a pod with one, that would lose a workload of `old` if `next` took that revision's place.
fn abandoned(
    ctx: &Context,
    old: &Revision,
    workload: &Manifest,
    next: Option<&Revision>,
) -> Fact<Option<String>> {
    let runs = match ctx.live(&workload.key) {
        Some(live) => (live.workload()).is_some_and(|it| it.desired > 0 || !it.observed),
        // Someone has deleted it, and it is about to be repaired.
        None => ctx.status.current.is_some(),
    };
    if !runs || workload.key.class() == Kind::Job || !lacks_successor(old, workload, next) {
        return Ok(None);
    }
    for driver in drivers(ctx, old, workload)? {
        if let Some(user) =
            uses::user_among(ctx, &driver, |it| uses::workload_of(ctx, it).is_none())?
        {
            return Ok(Some(pods::describe(&user)));
        }
    }
    Ok(None)
}

/// What keeps a workload that `next` drops, or that an uninstall would remove.
pub fn holder(ctx: &Context, key: &ObjectKey, next: Option<&Revision>) -> Fact<Option<String>> {
    let mut revisions = ctx.needed(Needed::Schemas).map(|(_, revision)| revision);
    match revisions.find_map(|old| Some((old, old.objects.get(key)?))) {
        Some((old, workload)) => abandoned(ctx, old, workload, next),
        None => Ok(None),
    }
}

/// Why a new revision is refused, if it is.
pub fn findings(ctx: &Context, running: &Revision, next: &Revision) -> Fact<Vec<String>> {
    let mut findings = Vec::new();
    for workload in running.workloads() {
        findings.extend(abandoned(ctx, running, workload, Some(next))?.map(|user| {
            format!(
                "{} is part of the CSI driver of {user}, and the release has nothing in its place; \
                 put it back, or delete the driver's volumes first",
                workload.key
            )
        }));
    }
    Ok(findings)
}
