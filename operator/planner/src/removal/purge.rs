//! `Purge` deletes data, but only what is this Installation's alone (P6).

use std::{collections::BTreeSet, sync::Arc};

use super::dependents;
use crate::{
    Age, Fact, ListWatch, all,
    context::{
        Context,
        ownership::{self, Holder, Ownership},
    },
    kinds::stateful_set,
    model::{
        labels,
        object::{Kind, ObjectKey, json::Json},
        observed::Live,
    },
};

/// What of anyone else's would go with an object.
pub fn shared(ctx: &Context, live: &Live) -> Fact<Option<String>> {
    let foreign = match live.key.class() {
        Kind::Namespace => in_namespace(ctx, &live.key.name)?,
        Kind::CustomResourceDefinition => of_crd(ctx, live)?,
        Kind::PersistentVolume => claim_on(ctx, live)?,
        _ => None,
    };
    Ok(foreign.map(|key| format!("it holds {key}, which is not this Installation's")))
}

fn installation_of(live: &Live) -> Option<&str> {
    let labels = [labels::INSTALLATION, labels::GENERATED, labels::PULL_CHECK];
    labels.into_iter().find_map(|label| live.mark(label))
}

fn is_ours(ctx: &Context, live: &Live) -> bool {
    installation_of(live) == Some(ctx.name) || stateful_set::has_made(ctx, &live.key)
}

/// What Kubernetes puts in every namespace, or keeps for other objects, and so is nobody's.
fn is_incidental(live: &Live) -> bool {
    let key = &live.key;
    match key.class() {
        Kind::ServiceAccount => key.name == "default",
        Kind::ConfigMap => key.name == "kube-root-ca.crt",
        Kind::Pod => live.pod().is_some_and(|pod| pod.controller.is_some()),
        _ => !key.is_custom() && ["Endpoints", "Lease"].contains(&key.kind.as_str()),
    }
}

fn in_namespace(ctx: &Context, namespace: &str) -> Fact<Option<ObjectKey>> {
    let kinds = ctx.facts.namespaced_kinds()?.into_iter();
    let lists = all(kinds.filter(|kind| kind.kind != "Event").map(|kind| {
        let list = ListWatch {
            namespace: namespace.into(),
            ..ListWatch::labelled(kind, "")
        };
        ctx.facts.list(&list, Age::Fresh)
    }))?;
    let contents = || lists.iter().flat_map(|list| list.values());
    let uids: BTreeSet<_> = contents().map(|live| &live.uid).collect();
    let others =
        contents().filter(|live| !live.deleting && !is_ours(ctx, live) && !is_incidental(live));
    let foreign = all(others.map(|live| {
        // An owner in the namespace speaks for it, and one that is gone is taking it along.
        let outside = live
            .owners
            .iter()
            .filter(|owner| !uids.contains(&owner.uid));
        let outside = all(outside.map(|owner| dependents::owner(ctx, live, owner)))?;
        let is_foreign = |owner: &Arc<Live>| !owner.deleting && !is_ours(ctx, owner);
        let stays = live.owners.is_empty() || outside.iter().flatten().any(is_foreign);
        Ok(stays.then(|| live.key.clone()))
    }))?;
    Ok(foreign
        .into_iter()
        .flatten()
        .min_by_key(|key| !key.class().holds_data()))
}

/// A CRD's objects go with it, but for those of another Installation and those that own others' data.
fn of_crd(ctx: &Context, crd: &Live) -> Fact<Option<ObjectKey>> {
    let Some(kind) = crd.crd().and_then(|crd| crd.served.first()) else {
        return Ok(None);
    };
    let objects = ctx
        .facts
        .list(&ListWatch::labelled(kind.clone(), ""), Age::Fresh)?;
    let others = || {
        objects
            .values()
            .filter(|live| !live.deleting && !is_ours(ctx, live))
    };
    let is_anothers = |live: &&Arc<Live>| {
        matches!(
            ownership::of(ctx, &live.key, live.owner(), false),
            Ownership::Foreign(Holder::Installation(_))
        )
    };
    if let Some(live) = others().find(is_anothers) {
        return Ok(Some(live.key.clone()));
    }
    let uids: BTreeSet<_> = others().map(|live| live.uid.as_str()).collect();
    if uids.is_empty() {
        return Ok(None);
    }
    let data = dependents::list(ctx, &crd.key)?;
    let owned = dependents::among(ctx, &data, &|uid| uids.contains(uid))?;
    Ok(owned.into_iter().next().map(|dependent| dependent.data))
}

fn claim_on(ctx: &Context, volume: &Live) -> Fact<Option<ObjectKey>> {
    let (body, kind) = (ctx.body_of(volume)?, Kind::PersistentVolumeClaim);
    let key = kind.key(
        body.text("/spec/claimRef/namespace"),
        body.text("/spec/claimRef/name"),
    );
    if key.name.is_empty() {
        return Ok(None);
    }
    let claim = ctx.facts.object(&kind.v1(), &key, Age::Fresh)?;
    Ok(claim
        .filter(|claim| !claim.live.deleting && !is_ours(ctx, &claim.live))
        .map(|_| key))
}
