//! Until the canaries have passed, a DaemonSet's template is the proven one (P3). So a node that joins, a pod that
//! someone deletes, a halt and an orphaning all get the release that is known to work.
//!
//! The new template stands only while a canary's pod is being made. Under `OnDelete`, going to and fro restarts
//! nothing.

use holdfast_crds::{CanaryRecord, Needed};
use serde_json::Value;

use super::handover;
use crate::{
    context::Context,
    health::WorkloadPod,
    model::{
        desired::Desired,
        labels,
        object::{
            Kind,
            json::{self, Json},
            references,
        },
        observed::{Live, Strategy},
    },
};

/// Stands for a hash that has yet to be seen. No pod has it.
const NO_HASH: &str = "none";

pub fn record<'a>(ctx: &'a Context, desired: &Desired) -> Option<&'a CanaryRecord> {
    let record = ctx
        .status
        .ledger
        .checks
        .canaries
        .get(&desired.manifest.key.path());
    record.filter(|it| it.manifest == desired.origin())
}

/// Whether a node affinity keeps it to its canaries.
pub fn is_confined(daemon_set: &Live) -> bool {
    daemon_set.mark(labels::CONFINED).is_some()
}

/// The template of the last healthy revision, or of a later one that has added it, if this one differs and its canaries have not passed.
pub fn proven(ctx: &Context, desired: &Desired) -> Option<Value> {
    let manifest = &desired.manifest;
    let is_rolled = manifest.key.class() == Kind::DaemonSet
        && Strategy::of(manifest.body()) != Strategy::OnDelete;
    if !is_rolled || !ctx.allows().has_canaries || record(ctx, desired).is_some_and(|it| it.passed)
    {
        return None;
    }
    let (current, goal) = (ctx.current()?, ctx.goal()?);
    if ctx.live(&manifest.key).is_some_and(|it| is_confined(&it)) {
        return None;
    }
    let number = ctx.status.ledger.checks.proven_in.get(&manifest.key.path());
    let later = ctx
        .needed(Needed::Whole)
        .find(|(it, _)| Some(&it.number) == number);
    let revision = later.map_or(&current, |(_, it)| it);
    let mut template = ctx
        .desired(revision, handover::counterpart(revision, &goal, manifest)?)
        .template();
    for (key, value) in handover::selected_labels(manifest, manifest) {
        let pointer = json::label(&key);
        match value {
            Some(value) => template.set(&pointer, value),
            None => drop(template.unset(&pointer)),
        }
    }
    (template != desired.template()).then_some(template)
}

fn with_proven(ctx: &Context, desired: Desired, live: Option<&Live>, proven: Value) -> Desired {
    let recorded = record(ctx, &desired)
        .map(|it| it.hash.as_str())
        .filter(|it| !it.is_empty());
    let hash = recorded
        .or(live.and_then(|it| it.mark(labels::CANARY)))
        .unwrap_or(NO_HASH)
        .to_owned();
    let mut desired = desired
        .with_template(proven)
        .edited(|body| body.set(&json::label(labels::CANARY), hash));
    desired.rolling = true;
    desired
}

/// `OnDelete` does not keep a DaemonSet's controller from removing the pods of nodes that are no longer selected.
/// So the canaries try the new template in the old places.
fn for_canaries(mut desired: Desired, proven: &Value) -> Desired {
    let (mut template, selectors) = (
        desired.template(),
        [
            "/spec/nodeSelector".to_owned(),
            format!("/spec{}", references::NODE_TERMS),
        ],
    );
    desired.rolling = true;
    if selectors.iter().all(|it| template.at(it) == proven.at(it)) {
        return desired;
    }
    for field in ["/spec/nodeSelector", "/spec/affinity/nodeAffinity"] {
        template.unset(field);
        proven
            .pointer(field)
            .into_iter()
            .for_each(|it| template.set(field, it.clone()));
    }
    let mut tolerations = template.items("/spec/tolerations").to_vec();
    let dropped = proven
        .items("/spec/tolerations")
        .iter()
        .filter(|it| !tolerations.contains(it));
    tolerations.extend(Vec::from_iter(dropped.cloned()));
    if !tolerations.is_empty() {
        template.set("/spec/tolerations", tolerations);
    }
    desired.with_template(template)
}

/// A DaemonSet of the goal as it is to be written now, if its canaries have not passed.
pub fn on_trial(ctx: &Context, desired: &Desired, live: Option<&Live>) -> Option<Desired> {
    let proven = proven(ctx, desired)?;
    let own = live.filter(|it| desired.is_origin_of(it));
    // The first write is of the new template, which shows its hash.
    let is_creating = match record(ctx, desired) {
        Some(record) => record.creating,
        None => own.is_none_or(|it| it.mark(labels::CANARY).is_none()),
    };
    let is_stopped = !ctx.allows().advances || ctx.spec.suspend;
    Some(match is_creating && !is_stopped && live.is_some() {
        true => for_canaries(desired.clone(), &proven),
        false => with_proven(ctx, desired.clone(), own, proven),
    })
}

/// The same for one that stays at an earlier revision until its turn.
pub fn meanwhile(ctx: &Context, desired: &Desired, live: &Live) -> Option<Desired> {
    Some(with_proven(
        ctx,
        desired.clone(),
        Some(live),
        proven(ctx, desired)?,
    ))
}

/// Whether a pod of the new template is meant to be one.
pub fn is_invited(record: &CanaryRecord, pod: &WorkloadPod) -> bool {
    record.nodes.contains(&pod.summary.node)
        || record
            .since
            .as_ref()
            .is_some_and(|it| pod.live.created < it.0)
}
