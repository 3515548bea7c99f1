//! Secrets that are made once. They are in no revision, so no upgrade or rollback can reach them.

use std::sync::Arc;

use holdfast_crds::{Adopt, GeneratedSecret, InstallationSpec, SecretRecord};
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{
    Age, Blocker, Context, Fact, ListWatch, Write, context::Outcome, facts::all, inventory::Holder,
    time::later,
};
use crate::model::{
    labels,
    object::{Kind, Manifest, ObjectKey, references},
    observed::{Live, Objects},
    revision::Revision,
};

const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn secrets(spec: &InstallationSpec) -> impl Iterator<Item = (ObjectKey, &GeneratedSecret)> {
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

enum Standing {
    Absent,
    Ours(Arc<Live>),
    /// It is to be used as it is, once it has our label.
    Found(Arc<Live>),
    Foreign(Holder),
}

fn is_recorded(ctx: &Context, key: &ObjectKey) -> bool {
    let mut records = ctx.status.generated_secrets.iter();
    records.any(|record| record.namespace == key.namespace && record.name == key.name)
}

fn standing(ctx: &Context, key: &ObjectKey) -> Fact<Standing> {
    let live = match existing(ctx)?.get(key) {
        Some(live) => Some(live.clone()),
        None => ctx
            .facts
            .object(&Kind::Secret.v1(), key, Age::Fresh)?
            .map(|whole| whole.live),
    };
    let Some(live) = live else {
        return Ok(Standing::Absent);
    };
    let label = live.mark(labels::GENERATED);
    Ok(match ctx.holder(label.or(live.owner())) {
        _ if label == Some(ctx.name) => Standing::Ours(live),
        _ if live.owner() == Some(ctx.name) => Standing::Found(live),
        Holder::Nobody if is_recorded(ctx, key) || ctx.spec.adopt == Adopt::Unowned => {
            Standing::Found(live)
        }
        holder => Standing::Foreign(holder),
    })
}

pub fn objections(ctx: &Context) -> Fact<Vec<String>> {
    let objections = all(secrets(ctx.spec).map(|(key, _)| {
        Ok(match standing(ctx, &key)? {
            Standing::Foreign(holder) => Some(holder.objection(&key)),
            _ => None,
        })
    }))?;
    Ok(objections.into_iter().flatten().collect())
}

pub fn sync(ctx: &mut Context, open: bool) -> Fact<Outcome> {
    // The record of an entry that was removed stays for a Purge, but its expiry is no longer watched.
    for record in &mut ctx.status.generated_secrets {
        let key = Kind::Secret.key(&record.namespace, &record.name);
        if !secrets(ctx.spec).any(|(wanted, _)| wanted == key) {
            record.expires = None;
        }
    }
    let outcomes = all(secrets(ctx.spec).map(|(key, secret)| {
        Ok(match standing(ctx, &key)? {
            Standing::Ours(live) => note(ctx, &live, secret),
            Standing::Found(live) => {
                let labels = json!({labels::GENERATED: ctx.name, labels::INSTALLATION: null});
                ctx.attempt(Write::merge(&live, json!({"metadata": {"labels": labels}})))
            }
            Standing::Foreign(holder) => ctx.block(Blocker::NotOwned(vec![holder.objection(&key)])),
            Standing::Absent if is_recorded(ctx, &key) && !ctx.is_retry_of("SecretLost") => {
                ctx.block(Blocker::SecretLost(key))
            }
            // Rendering is what checks an entry.
            Standing::Absent if !open || ctx.world.wanted.is_err() => Outcome::Deferred,
            Standing::Absent => {
                let records = &mut ctx.status.generated_secrets;
                records
                    .retain(|record| record.namespace != key.namespace || record.name != key.name);
                ctx.attempt(Write::generate(&key, secret))
            }
        })
    }))?;
    Ok(outcomes.into_iter().fold(Outcome::Settled, Outcome::max))
}

/// A restored Installation has no record of its Secrets, but a workload of its own that uses one tells
/// that it was made. `running` is what those workloads were written from.
pub fn recall(ctx: &mut Context, running: &Revision) {
    for (secret, _) in secrets(ctx.spec) {
        let uses = |workload: &Manifest| {
            let spec = workload.pod_spec().unwrap_or(&Value::Null);
            ctx.live(&workload.key).is_some()
                && references::used_by_pod(&workload.key.namespace, spec).contains(&secret)
        };
        if !is_recorded(ctx, &secret) && running.workloads().any(uses) {
            ctx.status.generated_secrets.push(record(&secret));
        }
    }
}

/// What a spec would do about each of its Secrets that is not there to be used.
pub fn outlook(ctx: &Context) -> Fact<(Vec<ObjectKey>, Vec<String>)> {
    let (mut to_make, mut refusals) = (Vec::new(), Vec::new());
    for (key, _) in secrets(ctx.spec) {
        match standing(ctx, &key)? {
            Standing::Absent if is_recorded(ctx, &key) && !ctx.is_retry_of("SecretLost") => {
                refusals.push(Blocker::SecretLost(key).to_string())
            }
            Standing::Absent => to_make.push(key),
            Standing::Foreign(holder) => refusals.push(holder.objection(&key)),
            Standing::Ours(_) | Standing::Found(_) => {}
        }
    }
    Ok((to_make, refusals))
}

fn record(key: &ObjectKey) -> SecretRecord {
    let mut record = SecretRecord::default();
    (record.namespace, record.name) = (key.namespace.clone(), key.name.clone());
    record
}

fn note(ctx: &mut Context, live: &Live, secret: &GeneratedSecret) -> Outcome {
    let key = &live.key;
    let expires = live
        .mark(labels::EXPIRES)
        .and_then(|time| time.parse().ok());
    let mut record = record(key);
    record.expires = expires.map(Time);
    let records = &mut ctx.status.generated_secrets;
    match records
        .iter_mut()
        .find(|r| (&r.namespace, &r.name) == (&key.namespace, &key.name))
    {
        Some(known) => *known = record,
        None => records.push(record),
    }

    match expires.map(|expires| (expires, later(expires, -NOTICE))) {
        Some((_, notice)) if ctx.now < notice => ctx.wake_at(notice),
        Some((expires, _)) => ctx
            .warnings
            .push(format!("the certificates in {key} expire at {expires}")),
        None => {}
    }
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
        ctx.warnings.extend(lacking.map(warning));
    }
    Outcome::Settled
}
