//! Secrets that are made once. They are in no revision, so no upgrade or rollback can reach them.

use std::sync::Arc;

use holdfast_crds::{Adopt, GeneratedSecret, InstallationSpec, SecretRecord};
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{
    Age, Blocker, Fact, Feed, Pass, Write, facts::all, inventory::Holder, pass::Outcome,
    time::later,
};
use crate::{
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
pub fn existing(pass: &Pass) -> Fact<Objects> {
    match pass.spec.generated_secrets.is_empty() && pass.status.generated_secrets.is_empty() {
        true => Ok(Objects::default()),
        false => pass
            .facts
            .watch(&Feed::labelled(Kind::Secret.v1(), labels::GENERATED)),
    }
}

enum Standing {
    Absent,
    Ours(Arc<Live>),
    /// It is to be used as it is, once it has our label.
    Found(Arc<Live>),
    Foreign(Holder),
}

fn is_recorded(pass: &Pass, key: &ObjectKey) -> bool {
    let mut records = pass.status.generated_secrets.iter();
    records.any(|record| record.namespace == key.namespace && record.name == key.name)
}

fn standing(pass: &Pass, key: &ObjectKey) -> Fact<Standing> {
    let live = match existing(pass)?.get(key) {
        Some(live) => Some(live.clone()),
        None => pass
            .facts
            .object(&Kind::Secret.v1(), key, Age::Fresh)?
            .map(|whole| whole.live),
    };
    let Some(live) = live else {
        return Ok(Standing::Absent);
    };
    let label = live.mark(labels::GENERATED);
    Ok(match pass.holder(label.or(live.owner())) {
        _ if label == Some(pass.name) => Standing::Ours(live),
        _ if live.owner() == Some(pass.name) => Standing::Found(live),
        Holder::Nobody if is_recorded(pass, key) || pass.spec.adopt == Adopt::Unowned => {
            Standing::Found(live)
        }
        holder => Standing::Foreign(holder),
    })
}

pub fn objections(pass: &Pass) -> Fact<Vec<String>> {
    let objections = all(secrets(pass.spec).map(|(key, _)| {
        Ok(match standing(pass, &key)? {
            Standing::Foreign(holder) => Some(holder.objection(&key)),
            _ => None,
        })
    }))?;
    Ok(objections.into_iter().flatten().collect())
}

pub fn sync(pass: &mut Pass, open: bool) -> Fact<Outcome> {
    // The record of an entry that was removed stays for a Purge, but its expiry is no longer watched.
    for record in &mut pass.status.generated_secrets {
        let key = Kind::Secret.key(&record.namespace, &record.name);
        if !secrets(pass.spec).any(|(wanted, _)| wanted == key) {
            record.expires = None;
        }
    }
    let outcomes = all(secrets(pass.spec).map(|(key, secret)| {
        Ok(match standing(pass, &key)? {
            Standing::Ours(live) => note(pass, &live, secret),
            Standing::Found(live) => {
                let labels = json!({labels::GENERATED: pass.name, labels::INSTALLATION: null});
                pass.attempt(Write::merge(&live, json!({"metadata": {"labels": labels}})))
            }
            Standing::Foreign(holder) => {
                pass.block(Blocker::NotOwned(vec![holder.objection(&key)]))
            }
            Standing::Absent if is_recorded(pass, &key) && !pass.is_retry_of("SecretLost") => {
                pass.block(Blocker::SecretLost(key))
            }
            // Rendering is what checks an entry.
            Standing::Absent if !open || pass.world.wanted.is_err() => Outcome::Deferred,
            Standing::Absent => {
                let records = &mut pass.status.generated_secrets;
                records
                    .retain(|record| record.namespace != key.namespace || record.name != key.name);
                pass.attempt(Write::generate(&key, secret))
            }
        })
    }))?;
    Ok(outcomes.into_iter().fold(Outcome::Settled, Outcome::max))
}

/// A restored Installation has no record of its Secrets, but a workload of its own that uses one tells
/// that it was made. `running` is what those workloads were written from.
pub fn recall(pass: &mut Pass, running: &Revision) {
    for (secret, _) in secrets(pass.spec) {
        let uses = |workload: &Manifest| {
            let spec = workload.pod_spec().unwrap_or(&Value::Null);
            pass.live(&workload.key).is_some()
                && references::used_by_pod(&workload.key.namespace, spec).contains(&secret)
        };
        if !is_recorded(pass, &secret) && running.workloads().any(uses) {
            pass.status.generated_secrets.push(record(&secret));
        }
    }
}

/// What a spec would do about each of its Secrets that is not there to be used.
pub fn outlook(pass: &Pass) -> Fact<(Vec<ObjectKey>, Vec<String>)> {
    let (mut to_make, mut refusals) = (Vec::new(), Vec::new());
    for (key, _) in secrets(pass.spec) {
        match standing(pass, &key)? {
            Standing::Absent if is_recorded(pass, &key) && !pass.is_retry_of("SecretLost") => {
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

fn note(pass: &mut Pass, live: &Live, secret: &GeneratedSecret) -> Outcome {
    let key = &live.key;
    let expires = live
        .mark(labels::EXPIRES)
        .and_then(|time| time.parse().ok());
    let mut record = record(key);
    record.expires = expires.map(Time);
    let records = &mut pass.status.generated_secrets;
    match records
        .iter_mut()
        .find(|r| (&r.namespace, &r.name) == (&key.namespace, &key.name))
    {
        Some(known) => *known = record,
        None => records.push(record),
    }

    match expires.map(|expires| (expires, later(expires, -NOTICE))) {
        Some((_, notice)) if pass.now < notice => pass.wake_at(notice),
        Some((expires, _)) => pass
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
        pass.warnings.extend(lacking.map(warning));
    }
    Outcome::Settled
}
