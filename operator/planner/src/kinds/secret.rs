//! Secrets that are made once. They are in no revision, so no upgrade or rollback can reach them.

use std::sync::Arc;

use holdfast_crds::{GeneratedSecret, InstallationSpec, SecretRecord};
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use crate::{
    Age, Blocker, Fact, ListWatch, Reason, Write, all,
    context::{
        Context, Outcome, Step, Update, field_conflict, former_owner,
        ownership::{self, Holder, Ownership},
    },
    model::{
        labels,
        object::{Kind, ObjectKey, references},
        observed::{Live, Objects},
        revision::Revision,
        time::later,
    },
};

const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn generated(spec: &InstallationSpec) -> impl Iterator<Item = (ObjectKey, &GeneratedSecret)> {
    spec.generated_secrets.iter().map(|secret| {
        let namespace = secret.namespace.as_ref().unwrap_or(&spec.namespace);
        (Kind::Secret.key(namespace, &secret.name), secret)
    })
}

/// The generated Secrets of every Installation.
pub fn existing(ctx: &Context) -> Fact<Objects> {
    match ctx.spec.generated_secrets.is_empty() && ctx.status.generated_secrets.is_empty() {
        true => Ok(Objects::default()),
        false => ctx
            .facts
            .watch(&ListWatch::labelled(Kind::Secret.v1(), labels::GENERATED)),
    }
}

enum SecretState {
    /// It has yet to be made.
    Absent,
    /// It was made, and is gone or has been replaced by another controller's.
    Lost(Blocker),
    Ours(Arc<Live>),
    /// It is to be used as it is, once it has our label.
    Found(Arc<Live>),
    Foreign(Holder),
}

fn is_recorded(ctx: &Context, key: &ObjectKey) -> bool {
    let mut records = ctx.status.generated_secrets.iter();
    records.any(|record| record.namespace == key.namespace && record.name == key.name)
}

fn state(ctx: &Context, key: &ObjectKey) -> Fact<SecretState> {
    let live = match existing(ctx)?.get(key) {
        Some(live) => Some(live.clone()),
        None => ctx
            .facts
            .object(&Kind::Secret.v1(), key, Age::Fresh)?
            .map(|it| it.live),
    };
    let is_lost = is_recorded(ctx, key) && !ctx.is_retry_of(Reason::SecretLost);
    let Some(live) = live else {
        return Ok(if is_lost {
            SecretState::Lost(Blocker::SecretLost(key.clone()))
        } else {
            SecretState::Absent
        });
    };
    let made_for = live.mark(labels::GENERATED);
    if let Some(owner) = live
        .owners
        .first()
        .filter(|_| is_lost && made_for.is_none() && live.owner().is_none())
    {
        let (key, owner) = (key.clone(), format!("{} {}", owner.kind, owner.name));
        return Ok(SecretState::Lost(Blocker::SecretReplaced { key, owner }));
    }
    let label = made_for
        .filter(|_| live.owner() != Some(ctx.name))
        .or(live.owner());
    Ok(
        match ownership::of(ctx, key, label, is_recorded(ctx, key)) {
            Ownership::Ours if made_for == Some(ctx.name) => SecretState::Ours(live),
            Ownership::Foreign(holder) => SecretState::Foreign(holder),
            _ => SecretState::Found(live),
        },
    )
}

pub fn objections(ctx: &Context) -> Fact<Vec<String>> {
    let objections = all(generated(ctx.spec).map(|(key, _)| {
        Ok(match state(ctx, &key)? {
            SecretState::Foreign(holder) => Some(holder.objection(&key)),
            _ => None,
        })
    }))?;
    Ok(objections.into_iter().flatten().collect())
}

/// `open` is whether the rollout has come as far as the config.
pub fn sync(ctx: &Context, open: bool) -> Fact<Step> {
    // The record of an entry that was removed stays for a Purge, but its expiry is no longer watched.
    let recorded = ctx
        .status
        .generated_secrets
        .iter()
        .map(|it| Kind::Secret.key(&it.namespace, &it.name));
    let removed = recorded.filter(|key| !generated(ctx.spec).any(|(wanted, _)| wanted == *key));
    let removed: Step = removed
        .map(|key| Update::GeneratedSecret(record(&key)))
        .collect();

    let wanted = Step::all(generated(ctx.spec).map(|(key, secret)| {
        Ok(match state(ctx, &key)? {
            SecretState::Ours(live) => {
                let conflict =
                    || field_conflict::report(ctx, &key, Some(&live)).counting_as(Outcome::Settled);
                note(ctx, &live, secret)
                    .and(former_owner::keep_released(ctx, &live)?.unwrap_or_else(conflict))
            }
            SecretState::Found(live) => {
                let labels = json!({labels::GENERATED: ctx.name, labels::INSTALLATION: null});
                let mut patch = json!({"metadata": {"labels": labels}});
                former_owner::release(ctx, &live, &Value::Null, &mut patch)?;
                ctx.attempt(Write::merge(&live, patch))
            }
            SecretState::Foreign(holder) => {
                Step::blocked(Blocker::NotOwned(vec![holder.objection(&key)]))
            }
            SecretState::Lost(blocker) => Step::blocked(blocker),
            // Rendering is what checks an entry.
            SecretState::Absent if !open || ctx.world.wanted.is_err() => Step::deferred(),
            SecretState::Absent => ctx
                .attempt(Write::generate(&key, secret))
                .and(Update::ForgetSecret(key)),
        })
    }))?;
    Ok(removed.and(wanted))
}

/// A restored Installation has no record of its Secrets, but a workload of its own that uses one tells
/// that it was made. `running` is what those workloads were written from.
pub fn recall(ctx: &Context, running: &Revision) -> Step {
    let is_used = |secret: &ObjectKey| {
        running.workloads().any(|workload| {
            let spec = workload.pod_spec().unwrap_or(&Value::Null);
            ctx.live(&workload.key).is_some()
                && references::used_by_pod(&workload.key.namespace, spec).contains(secret)
        })
    };
    let made = generated(ctx.spec).filter(|(key, _)| !is_recorded(ctx, key) && is_used(key));
    made.map(|(key, _)| Update::GeneratedSecret(record(&key)))
        .collect()
}

/// What a spec would do about each of its Secrets that is not there to be used.
pub fn outlook(ctx: &Context) -> Fact<(Vec<ObjectKey>, Vec<String>)> {
    let (mut to_make, mut refusals) = (Vec::new(), Vec::new());
    for (key, _) in generated(ctx.spec) {
        match state(ctx, &key)? {
            SecretState::Lost(blocker) => refusals.push(blocker.to_string()),
            SecretState::Absent => to_make.push(key),
            SecretState::Foreign(holder) => refusals.push(holder.objection(&key)),
            SecretState::Ours(_) | SecretState::Found(_) => {}
        }
    }
    Ok((to_make, refusals))
}

fn record(key: &ObjectKey) -> SecretRecord {
    let mut record = SecretRecord::default();
    (record.namespace, record.name) = (key.namespace.clone(), key.name.clone());
    record
}

fn note(ctx: &Context, live: &Live, secret: &GeneratedSecret) -> Step {
    let key = &live.key;
    let expires = live
        .mark(labels::EXPIRES)
        .and_then(|time| time.parse().ok());
    let mut record = record(key);
    record.expires = expires.map(Time);
    let mut step = match expires.map(|expires| (expires, later(expires, -NOTICE))) {
        Some((_, notice)) if ctx.now < notice => Step::wake_at(notice),
        Some((expires, _)) => {
            Step::warning(format!("the certificates in {key} expire at {expires}"))
        }
        None => Step::none(),
    };
    let written: Value = live
        .fields
        .as_deref()
        .and_then(|f| serde_json::from_str(f).ok())
        .unwrap_or_default();
    if let Some(data) = written.get("f:data") {
        let lacking = secret
            .keys()
            .filter(|name| data.get(format!("f:{name}")).is_none());
        let warning = |name| {
            format!("{key} has no generated key {name}, and is never changed once it is made")
        };
        step.warnings.extend(lacking.map(warning));
    }
    step.and(Update::GeneratedSecret(record))
}
