//! A manifest that drops `replicas` for an autoscaler does not scale its workload down.

use serde_json::Value;

use crate::{
    Fact, Unknown, all,
    context::Context,
    model::{
        object::{Kind, Manifest, ObjectKey, json::Json, references},
        observed::Live,
    },
};

pub const REPLICAS: &str = "/spec/replicas";

/// The count to go on stating while the field is ours. Left out, it would fall back to one. It becomes
/// the autoscaler's when that first changes it.
pub fn replicas(
    ctx: &Context,
    manifest: &Manifest,
    live: &Live,
) -> Fact<Option<(String, Option<Value>)>> {
    let count = live.workload().map_or(0, |it| it.desired);
    let is_dropped = manifest.key.class().has_replicas()
        && manifest.body().at(REPLICAS).is_null()
        && count > 1
        && live.owned_fields().pointer("/f:spec/f:replicas").is_some();
    let stays = is_dropped && is_scaled(ctx, &manifest.key)?;
    Ok(stays.then(|| (REPLICAS.into(), Some(count.into()))))
}

/// By an object of the add-on's, or by anyone's HorizontalPodAutoscaler.
fn is_scaled(ctx: &Context, workload: &ObjectKey) -> Fact<bool> {
    let goal = ctx.goal();
    if (goal.iter().flat_map(|it| it.manifests())).any(|it| scales(it, workload)) {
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
