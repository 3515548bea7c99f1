//! A manifest that drops `replicas` for an autoscaler does not scale its workload down.

use serde_json::Value;

use crate::{
    Fact, Unknown, all,
    context::Context,
    model::{
        desired::Desired,
        object::{Kind, Manifest, ObjectKey, json::Json, references},
        observed::Live,
        revision::Revision,
    },
};

pub const REPLICAS: &str = "/spec/replicas";

/// The count to go on stating while the field is ours. Left out, it would fall back to one. It becomes
/// the autoscaler's when that first changes it.
pub fn replicas(
    ctx: &Context,
    next: Option<&Revision>,
    manifest: &Manifest,
    live: &Live,
) -> Fact<Option<(String, Option<Value>)>> {
    let count = dropped(manifest.body(), live);
    let stays = count.is_some() && is_scaled(ctx, next, &manifest.key)?;
    Ok(stays.then(|| (REPLICAS.into(), count.map(Value::from))))
}

/// The count that an apply of `body` would lower.
fn dropped(body: &Value, live: &Live) -> Option<usize> {
    let is_dropped = live.key.class().has_replicas() && body.at(REPLICAS).is_null();
    let is_ours = || live.owned_fields().pointer("/f:spec/f:replicas").is_some();
    live.workload()
        .map(|it| it.desired)
        .filter(|it| is_dropped && *it > 1 && is_ours())
}

/// A warning, if it is written with no count and no autoscaler.
pub fn falls_to_one(desired: &Desired, live: &Live) -> Option<String> {
    let count = dropped(&desired.stated(), live)?;
    Some(format!(
        "{} goes from {count} replicas to one, as it states none and has no autoscaler",
        live.key
    ))
}

/// By an object of the add-on's, or by anyone's HorizontalPodAutoscaler.
fn is_scaled(ctx: &Context, next: Option<&Revision>, workload: &ObjectKey) -> Fact<bool> {
    if (next.iter().flat_map(|it| it.manifests())).any(|it| scales(it, workload)) {
        return Ok(true);
    }
    let others = match ctx.list_served(Kind::HorizontalPodAutoscaler, &workload.namespace) {
        // There may be one.
        Err(Unknown::Failed(_)) => return Ok(true),
        listed => listed?,
    };
    let others = all(others.values().map(|it| ctx.body_of(it)))?;
    Ok(others.iter().any(|it| targets(it, workload)))
}

/// An autoscaler that runs as a pod is told of its workload in kubectl's form, `deployment/NAME`.
fn scales(manifest: &Manifest, workload: &ObjectKey) -> bool {
    let target = format!("{}/{}", workload.kind, workload.name);
    let mut arguments = (manifest
        .pod_spec()
        .into_iter()
        .flat_map(references::containers))
    .flat_map(|it| it.items("/command").iter().chain(it.items("/args")));
    arguments.any(|it| {
        it.text("")
            .rsplit('=')
            .next()
            .is_some_and(|it| it.eq_ignore_ascii_case(&target))
    }) || manifest.key.namespace == workload.namespace && targets(manifest.body(), workload)
}

/// As a HorizontalPodAutoscaler does, and the custom resources that follow it. Some imply the kind.
fn targets(autoscaler: &Value, workload: &ObjectKey) -> bool {
    let target = autoscaler.at("/spec/scaleTargetRef");
    target["name"] == workload.name && ["", &workload.kind].contains(&target.text("/kind"))
}
