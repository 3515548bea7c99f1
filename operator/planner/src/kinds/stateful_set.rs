//! A StatefulSet's claims outlive it (P6), and its stuck pods are replaced.

use std::sync::Arc;

use holdfast_crds::Needed;
use serde_json::json;

use crate::{
    Fact, Write,
    context::Context,
    health::{WorkloadPod, pods},
    model::{
        desired::Desired,
        object::{Kind, ObjectKey, json::Json},
        observed::{Live, WHEN_SCALED, Workload},
    },
};

/// A StatefulSet whose replicas or ordinals Holdfast changes keeps the claims of the pods that go (P6).
/// Its own policy comes back once they have gone, and is then no longer applied to those claims.
pub fn retaining_claims(ctx: &Context, desired: Desired) -> Fact<Desired> {
    let body = desired.manifest.body();
    let live = ctx
        .live(&desired.manifest.key)
        .filter(|_| body.text(WHEN_SCALED) == "Delete");
    let Some((live, set)) = live
        .as_ref()
        .and_then(|live| Some((live, live.workload()?)))
    else {
        return Ok(desired);
    };
    let replicas = match body.at("/spec/replicas").as_u64() {
        _ if desired.ignored.contains("/spec/replicas") => set.desired,
        Some(replicas) => replicas as usize,
        None if desired.is_origin_of(live) => set.desired,
        None => 1,
    };
    let is_shrinking = !set.scales_claims && (!set.observed || set.total > set.desired);
    let mut retains = replicas < set.desired || is_shrinking;
    if !retains && (!set.scales_claims || !desired.is_origin_of(live)) {
        let first = body.count("/spec/ordinals/start");
        let goes = |pod: &Arc<Live>| {
            split_ordinal(&pod.key.name)
                .is_some_and(|(_, it)| !(first..first + replicas).contains(&it))
        };
        retains = pods::running(ctx, &desired.manifest)?.iter().any(goes);
    }
    Ok(match retains {
        true => desired.edited(|body| body.set(WHEN_SCALED, "Retain")),
        false => desired,
    })
}

/// The name of a pod or a claim without its ordinal, and the ordinal.
fn split_ordinal(name: &str) -> Option<(&str, usize)> {
    let (stem, ordinal) = name.rsplit_once('-')?;
    Some((stem, ordinal.parse().ok()?))
}

/// The writes that must have taken effect before it can be deleted and leave its claims, if any must.
/// Its controller keeps making it their owner for as long as the policy says so.
pub fn release_claims(live: &Live) -> Option<Vec<Write>> {
    let set = live
        .workload()
        .filter(|_| live.key.class() == Kind::StatefulSet)?;
    if set.deletes_claims || set.scales_claims {
        let policy = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
        let patch = json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}});
        return Some(vec![Write::merge(live, patch)]);
    }
    (!set.observed).then(Vec::new)
}

/// Whether one of the add-on's StatefulSets has made a claim, which is then named `TEMPLATE-SET-ORDINAL`.
pub fn has_made(ctx: &Context, key: &ObjectKey) -> bool {
    let stem = split_ordinal(&key.name);
    let Some((stem, _)) = stem.filter(|_| key.class() == Kind::PersistentVolumeClaim) else {
        return false;
    };
    let workloads = ctx
        .needed(Needed::Schemas)
        .flat_map(|(_, revision)| revision.workloads());
    workloads
        .filter(|set| set.key.namespace == key.namespace)
        .any(|set| {
            let mut templates = set.body().items("/spec/volumeClaimTemplates").iter();
            templates.any(|it| stem == format!("{}-{}", it.text("/metadata/name"), set.key.name))
        })
}

/// Deletes the old pods that its controller would wait for in vain.
pub fn unstick(ctx: &Context, workload: &Workload, old: &[&WorkloadPod]) -> Vec<Write> {
    let stuck = old.iter().filter(|old| is_stuck(ctx, workload, old));
    let ours_to_replace = stuck.filter(|old| !workload.manual || old.is_failed_leftover(ctx));
    ours_to_replace.map(|old| Write::delete(old.live)).collect()
}

/// A StatefulSet waits for a pod to be ready before it replaces it, even if the replacement is the fix.
fn is_stuck(ctx: &Context, workload: &Workload, old: &WorkloadPod) -> bool {
    let from_bad_revision = !ctx.allows().verifies
        || old.summary.template != workload.current_revision
        || old.summary.crash_looping;
    from_bad_revision
        && ctx.status.rollout.is_some()
        && old.summary.up_since.is_none()
        && old.summary.template != workload.update_revision
        && !old.live.deleting
        && !old.is_down()
        && (ctx.allows().undoes || !ctx.is_fresh(old.live.created))
}
