//! Whether a namespace's quotas have room for an upgrade's pods, once the old ones have gone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    Fact, all,
    context::Context,
    health::pods,
    model::{
        object::{
            Kind, Manifest, ObjectKey,
            json::Json,
            quantity::{self, quantity},
        },
        revision::Revision,
    },
};

/// Less than a thousandth of a core.
const ROUNDING: f64 = 1e-6;

/// What one pod takes of a resource that a quota names.
fn usage(spec: &Value, resource: &str) -> f64 {
    match resource.split_once('.') {
        _ if ["pods", "count/pods"].contains(&resource) => 1.0,
        Some((bound @ ("requests" | "limits"), resource)) => {
            quantity::of_pod(spec, bound, resource)
        }
        _ => quantity::of_pod(spec, "requests", resource),
    }
}

/// Only a quota that is sure to count a pod refuses it here. Any other does so in the rollout.
fn counts(quota: &Value, spec: &Value) -> bool {
    let class = spec.text("/priorityClassName");
    let matches = |scope: &Value| {
        let is_listed = scope.items("/values").iter().any(|it| it == class);
        scope["scopeName"] == "PriorityClass" && scope["operator"] == "In" && is_listed
    };
    quota.items("/spec/scopes").is_empty()
        && quota
            .items("/spec/scopeSelector/matchExpressions")
            .iter()
            .all(matches)
}

fn replicas(ctx: &Context, workload: &Manifest) -> usize {
    let running = ctx
        .live(&workload.key)
        .and_then(|live| Some(live.workload()?.desired));
    let stated = workload
        .body()
        .at("/spec/replicas")
        .as_u64()
        .map(|it| it as usize);
    stated
        .or(running)
        .unwrap_or(usize::from(workload.key.class().has_replicas()))
}

/// The spec of a workload's running pods, with what admission has added to it, and how many there are.
fn running(ctx: &Context, workload: &Manifest) -> Fact<(Value, usize)> {
    let pods = pods::running(ctx, workload)?;
    let body = pods.first().map(|pod| ctx.body_of(pod)).transpose()?;
    Ok((
        body.map(|it| it["spec"].clone()).unwrap_or_default(),
        pods.len(),
    ))
}

/// `changed` has the workloads of `next` whose pods must fit.
pub fn findings(
    ctx: &Context,
    base: &Revision,
    next: &Revision,
    changed: &[&Manifest],
) -> Fact<Vec<(ObjectKey, String)>> {
    let changed = Vec::from_iter(changed.iter().filter(|it| it.key.class() != Kind::Job));
    let namespaces: BTreeSet<_> = changed.iter().map(|it| &it.key.namespace).collect();
    let quotas = all(namespaces
        .iter()
        .map(|it| ctx.list_served(Kind::ResourceQuota, it)))?;
    let mut findings = Vec::new();
    let existing: BTreeMap<_, _> = quotas.iter().flat_map(|quotas| quotas.iter()).collect();
    let brought = next
        .objects
        .keys()
        .filter(|key| key.class() == Kind::ResourceQuota && namespaces.contains(&key.namespace));
    for key in BTreeSet::from_iter(existing.keys().copied().chain(brought)) {
        if base.objects.contains_key(key) && !next.objects.contains_key(key) {
            continue;
        }
        let goes = |old: &&Manifest| {
            old.key.namespace == key.namespace
                && (!next.objects.contains_key(&old.key)
                    || changed.iter().any(|it| it.key == old.key))
        };
        let (quota, old) = (
            existing
                .get(key)
                .map_or(Ok(Arc::default()), |live| ctx.body_of(live)),
            all(base.workloads().filter(goes).map(|it| running(ctx, it))),
        );
        let (quota, old) = (quota?, old?);
        let new = changed
            .iter()
            .filter(|it| it.key.namespace == key.namespace);
        let new =
            Vec::from_iter(new.filter_map(|it| Some((it.pod_spec()?.clone(), replicas(ctx, it)))));
        let to_be = next.objects.get(key).map_or(&*quota, Manifest::body);
        for (resource, hard) in to_be.at("/spec/hard").as_object().into_iter().flatten() {
            let total = |pods: &[(Value, usize)]| -> f64 {
                let counted = pods.iter().filter(|(spec, _)| counts(to_be, spec));
                counted
                    .map(|(spec, count)| usage(spec, resource) * *count as f64)
                    .sum()
            };
            let (used, needed) = (quantity(&quota["status"]["used"][resource]), total(&new));
            let others = (used - total(&old)).max(0.0);
            if needed > 0.0 && others + needed > quantity(hard) + ROUNDING {
                let hard = hard.as_str().map_or(hard.to_string(), Into::into);
                findings.push((key.clone(), format!(
                    "the new pods would exceed the quota, even with the old ones gone: they need {needed} of \
                     {resource}, others use {others}, and {hard} is allowed"
                )));
            }
        }
    }
    Ok(findings)
}
