//! The pods and Jobs that checks make. They belong to the Installation, and go when their rollout ends.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Fact, ListWatch, Write,
    context::{Context, Step, Update},
    model::{
        digest::Digest,
        labels,
        object::{Kind, Manifest, ObjectKey, repeats},
        observed::{Cause, Live, Objects},
    },
};

const PREFIX: &str = "holdfast-check-";

pub enum Helper {
    Made(Arc<Live>),
    Coming(Step),
    /// The step tries again.
    Refused(Step, String),
}

/// Names one run of a check in this rollout. A retry runs it again.
pub fn run_of(ctx: &Context, subject: impl Serialize) -> String {
    let installation = ctx.world.installation;
    Digest::of(&(
        &installation.uid,
        &ctx.status.target,
        installation.mark(labels::RETRY),
        subject,
    ))
    .short()
}

pub fn key(kind: Kind, namespace: &str, run: &str) -> ObjectKey {
    kind.key(namespace, &format!("{PREFIX}{run}"))
}

pub fn manifest(ctx: &Context, key: &ObjectKey, spec: Value) -> Manifest {
    let metadata = json!({
        "name": key.name, "namespace": key.namespace, "labels": {labels::CHECK: ctx.name},
        "ownerReferences": [ctx.world.installation.as_owner(false)],
    });
    let mut body = json!({"apiVersion": key.class().v1().api_version, "kind": key.kind, "metadata": metadata, "spec": spec});
    repeats::resolve(&mut body);
    Manifest::new(body)
}

pub fn existing(ctx: &Context, kind: Kind) -> Fact<Objects> {
    ctx.facts.watch(&ListWatch::labelled(
        kind.v1(),
        &format!("{}={}", labels::CHECK, ctx.name),
    ))
}

pub fn ensure(ctx: &Context, manifest: Manifest) -> Fact<Helper> {
    let kind = manifest.key.class();
    if let Some(live) = existing(ctx, kind)?.get(&manifest.key) {
        return Ok(Helper::Made(live.clone()));
    }
    let create = Write::helper(manifest);
    let refusal = ctx.facts.refused(&create).map(|it| it.refusal);
    let step = ctx
        .attempt(create)
        .best_effort()
        .and(Update::CheckKind(kind, true));
    Ok(match refusal.filter(|it| it.cause != Cause::Conflict) {
        Some(refusal) => Helper::Refused(step, refusal.message),
        None => Helper::Coming(step),
    })
}

pub fn delete(ctx: &Context, live: &Live) -> Step {
    ctx.attempt_all((!live.deleting).then(|| Write::delete(live)))
        .best_effort()
}

/// The kinds of which there may be any. A create that got no answer may still arrive.
pub fn kinds(ctx: &Context) -> Vec<Kind> {
    let may_exist = |kind: &Kind| {
        let name = kind.v1().kind;
        ctx.status.ledger.checks.kinds.contains(&name)
            || ctx
                .status
                .tombstones
                .iter()
                .any(|it| it.kind == name && it.name.starts_with(PREFIX))
    };
    [Kind::Job, Kind::Pod]
        .into_iter()
        .filter(may_exist)
        .collect()
}

/// Deletes those that are not of the rollout under way.
pub fn clean_up(ctx: &Context) -> Fact<Step> {
    let is_checking =
        ctx.status.rollout.is_some() && !ctx.allows().undoes && !ctx.world.installation.deleting;
    Step::all(kinds(ctx).into_iter().map(|kind| {
        let existing = existing(ctx, kind)?;
        let over = existing
            .values()
            .filter(|live| !(is_checking && ctx.is_fresh(live.created)));
        let step = Step::from_iter(over.map(|live| delete(ctx, live)));
        let is_clean = !is_checking && existing.values().all(|live| live.deleting);
        Ok(step.and(Step::from_iter(
            is_clean.then_some(Update::CheckKind(kind, false)),
        )))
    }))
}
