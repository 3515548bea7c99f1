//! The data that the garbage collector would delete with an object (P6).

use std::sync::Arc;

use serde_json::{Value, json};

use super::Verdict;
use crate::{
    model::{
        labels,
        object::{Kind, ObjectKey, json::Json},
        observed::{Live, Objects, OwnerReference},
    },
    plan::{Age, Context, Fact, ListWatch, Write, all},
};

/// Ownership is seldom more than three deep, and may go in a circle.
const DEPTH: usize = 6;

pub struct Dependent {
    pub data: ObjectKey,
    /// The object that names the doomed one as its owner: the data itself, or one of its owners.
    link: Arc<Live>,
}

/// Where the data can be that an object owns.
pub fn feeds(key: &ObjectKey) -> Vec<ListWatch> {
    let mut feeds = vec![
        ListWatch::within(Kind::PersistentVolumeClaim, &key.namespace, ""),
        ListWatch::within(Kind::Secret, &key.namespace, labels::GENERATED),
    ];
    match key.class() {
        _ if !key.namespace.is_empty() => {}
        _ if key.is_custom() => feeds.extend(
            [
                Kind::PersistentVolume,
                Kind::Namespace,
                Kind::CustomResourceDefinition,
            ]
            .map(ListWatch::all),
        ),
        Kind::CustomResourceDefinition => feeds.push(ListWatch::all(Kind::PersistentVolume)),
        // To look through the whole cluster for each role or class would cost more than any upgrade.
        _ => feeds.clear(),
    }
    feeds
}

pub fn list(ctx: &Context, key: &ObjectKey) -> Fact<Vec<Objects>> {
    all(feeds(key)
        .iter()
        .map(|feed| ctx.facts.list(feed, Age::Fresh)))
}

/// The objects among `data` that are owned, at any depth, by one whose UID is `doomed`.
pub fn among(
    ctx: &Context,
    data: &[Objects],
    doomed: &dyn Fn(&str) -> bool,
) -> Fact<Vec<Dependent>> {
    let data = data.iter().flat_map(|objects| objects.values());
    let found = all(data.filter(|live| !live.deleting).map(|live| {
        let link = link(ctx, live, doomed, DEPTH)?;
        Ok(link.map(|link| Dependent {
            data: live.key.clone(),
            link,
        }))
    }))?;
    Ok(found.into_iter().flatten().collect())
}

fn link(
    ctx: &Context,
    live: &Arc<Live>,
    doomed: &dyn Fn(&str) -> bool,
    depth: usize,
) -> Fact<Option<Arc<Live>>> {
    if live.owners.iter().any(|owner| doomed(&owner.uid)) {
        return Ok(Some(live.clone()));
    }
    // A pod's own claim is an ephemeral volume.
    for reference in live
        .owners
        .iter()
        .filter(|owner| depth > 0 && owner.kind != "Pod")
    {
        if let Some(owner) = owner(ctx, live, reference)?
            && let Some(link) = link(ctx, &owner, doomed, depth - 1)?
        {
            return Ok(Some(link));
        }
    }
    Ok(None)
}

pub fn owner(ctx: &Context, of: &Live, reference: &OwnerReference) -> Fact<Option<Arc<Live>>> {
    let OwnerReference {
        api_version,
        kind,
        name,
        uid,
    } = reference;
    let served = holdfast_crds::KindRef {
        api_version: api_version.clone(),
        kind: kind.clone(),
    };
    let Some(resource) = ctx.facts.served(&served)? else {
        return Ok(None);
    };
    let namespace = if resource.namespaced {
        &of.key.namespace
    } else {
        ""
    };
    let key = ObjectKey::new(api_version, kind, namespace, name);
    let owner = ctx.facts.object(&served, &key, Age::UNTIL_RETRY)?;
    Ok(owner
        .map(|whole| whole.live)
        .filter(|live| live.uid == *uid))
}

fn owning(dependents: &[Dependent]) -> Option<String> {
    Some(format!("it owns {}", dependents.first()?.data))
}

/// A custom resource stays with its data, as its controller would take back what is cut loose.
pub fn kept_as(ctx: &Context, live: &Live) -> Fact<Option<String>> {
    if !live.key.is_custom() {
        return Ok(None);
    }
    let watched = all(feeds(&live.key).iter().map(|feed| ctx.facts.watch(feed)))?;
    Ok(owning(&among(ctx, &watched, &|uid| uid == live.uid)?))
}

/// What has to be done before an object can go and leave its data behind.
pub fn release(ctx: &Context, live: &Live) -> Fact<Verdict> {
    if let Some(set) = live
        .workload()
        .filter(|_| live.key.class() == Kind::StatefulSet)
    {
        // Its controller keeps making it the owner of its claims for as long as the policy says so.
        if set.deletes_claims || set.scales_claims {
            let policy = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
            let patch = json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}});
            return Ok(Verdict::After(vec![Write::merge(live, patch)]));
        }
        if !set.observed {
            return Ok(Verdict::After(Vec::new()));
        }
    }
    let dependents = among(ctx, &list(ctx, &live.key)?, &|uid| uid == live.uid)?;
    match owning(&dependents) {
        None => return Ok(Verdict::Go),
        Some(why) if live.key.is_custom() => return Ok(Verdict::Keep(why)),
        Some(_) => {}
    }
    let writes = all(dependents.iter().map(|Dependent { link, .. }| {
        let body = ctx.body_of(link)?;
        let owners = body.items("/metadata/ownerReferences").iter();
        let others = Value::from_iter(owners.filter(|it| it.text("/uid") != live.uid).cloned());
        Ok(Write::merge(
            link,
            json!({"metadata": {"ownerReferences": others}}),
        ))
    }))?;
    Ok(Verdict::After(writes))
}
