//! A Service keeps its selector until the new one has a healthy pod to send traffic to. One that is
//! headless cannot stop being so.

use jiff::Timestamp;

use crate::{
    Fact,
    context::Context,
    health::pods,
    model::{
        desired::Desired,
        object::{Kind, Manifest, json::Json, references},
        observed::{Cause, Live, Refusal},
        revision::Revision,
        time::{duration, later},
    },
};

/// Whether writing this Service now would leave it with no proven endpoint, though it has one.
pub fn awaits_its_pods(ctx: &Context, goal: &Revision, service: &Manifest) -> Fact<bool> {
    let selector = |service: &Manifest| service.body().strings("/spec/selector");
    // The pods behind such a Service may have to find each other in order to turn Ready.
    let is_for_peers = service.body().text("/spec/clusterIP") == "None"
        || service.body().at("/spec/publishNotReadyAddresses") == true;
    let gets_pods = goal.workloads().any(|it| {
        let is_idle = ctx.live_at(goal, it).is_some_and(|live| {
            live.workload()
                .is_some_and(|it| it.observed && it.desired == 0)
        });
        references::serves(it, service) && !is_idle
    });
    let before = ctx
        .as_last_written(&service.key)
        .map(|it| selector(&it.manifest));
    let Some(before) = before
        .filter(|it| gets_pods && !is_for_peers && !it.is_empty() && *it != selector(service))
    else {
        return Ok(false);
    };
    let has_a_ready_pod = |labels, since: Timestamp| -> Fact<bool> {
        let selector = kube_core::Selector::from_iter(labels).to_string();
        let pods = ctx
            .facts
            .watch(&pods::selected_by(&service.key, &selector))?;
        Ok(pods.values().any(|it| {
            !it.deleting
                && it
                    .pod()
                    .is_some_and(|it| it.up_since.is_some_and(|up| up <= since))
        }))
    };
    let soaked = match ctx.soaks() {
        true => later(ctx.now, -duration(ctx.spec.upgrade.nodes.soak)),
        false => Timestamp::MAX,
    };
    let (old, new) = (
        has_a_ready_pod(before, Timestamp::MAX),
        has_a_ready_pod(selector(service), soaked),
    );
    Ok(old? && !new?)
}

/// The apiserver takes an apply that drops `clusterIP: None`, and keeps the field. This is the refusal
/// that it gives for any other change of it.
pub fn stays_headless(ctx: &Context, desired: &Desired, live: &Live) -> Fact<Option<Refusal>> {
    let is_ours =
        || live.fields.is_none() || live.owned_fields().pointer("/f:spec/f:clusterIP").is_some();
    let wants_an_address = || {
        let spec = &desired.body()["spec"];
        spec.text("/clusterIP").is_empty()
            && spec["clusterIPs"].is_null()
            && spec["type"] != "ExternalName"
    };
    let is_dropped = live.key.class() == Kind::Service && is_ours() && wants_an_address();
    let stays = is_dropped && ctx.body_of(live)?.text("/spec/clusterIP") == "None";
    Ok(stays.then(|| Refusal {
        cause: Cause::Immutable,
        message: "spec.clusterIP is immutable".into(),
    }))
}
