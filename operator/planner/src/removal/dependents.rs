//! The data that the garbage collector would delete with an object (P6).

use std::sync::Arc;

use serde_json::json;

use super::Verdict;
use crate::{
    Age, Fact, ListWatch, Write, all,
    context::{Context, former_owner},
    kinds::stateful_set,
    model::{
        labels,
        object::{Kind, ObjectKey},
        observed::{Live, Objects, OwnerReference},
    },
};

/// Ownership is seldom more than three deep, and may go in a circle.
const DEPTH: usize = 6;

pub struct Dependent {
    pub data: ObjectKey,
    /// The object that names the doomed one as its owner: the data itself, or one of its owners.
    link: Arc<Live>,
}

/// Where the data can be that an object owns.
pub fn lists(key: &ObjectKey) -> Vec<ListWatch> {
    let mut lists = vec![
        ListWatch::within(Kind::PersistentVolumeClaim, &key.namespace, ""),
        ListWatch::within(Kind::Secret, &key.namespace, labels::GENERATED),
    ];
    match key.class() {
        _ if !key.namespace.is_empty() => {}
        _ if key.is_custom() => lists.extend(
            [
                Kind::PersistentVolume,
                Kind::Namespace,
                Kind::CustomResourceDefinition,
            ]
            .map(ListWatch::all),
        ),
        Kind::CustomResourceDefinition => lists.push(ListWatch::all(Kind::PersistentVolume)),
        // To look through the whole cluster for each role or class would cost more than any upgrade.
        _ => lists.clear(),
    }
    lists
}

pub fn list(ctx: &Context, key: &ObjectKey) -> Fact<Vec<Objects>> {
    all(lists(key)
        .iter()
        .map(|list| ctx.facts.list(list, Age::Fresh)))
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
        .map(|object| object.live)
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
    let watched = all(lists(&live.key).iter().map(|list| ctx.facts.watch(list)))?;
    Ok(owning(&among(ctx, &watched, &|uid| uid == live.uid)?))
}

/// What has to be done before an object can go and leave its data behind.
pub fn release(ctx: &Context, live: &Live) -> Fact<Verdict> {
    if let Some(writes) = stateful_set::release_claims(live) {
        return Ok(Verdict::After(writes));
    }
    let dependents = among(ctx, &list(ctx, &live.key)?, &|uid| uid == live.uid)?;
    match owning(&dependents) {
        None => return Ok(Verdict::Go),
        Some(why) if live.key.is_custom() => return Ok(Verdict::Keep(why)),
        Some(_) => {}
    }
    let writes = all(dependents.iter().map(|Dependent { link, .. }| {
        let others = former_owner::without(ctx, link, &[&live.uid])?;
        Ok(Write::merge(
            link,
            json!({"metadata": {"ownerReferences": others}}),
        ))
    }))?;
    Ok(Verdict::After(writes))
}
