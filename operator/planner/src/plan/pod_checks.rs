//! Tries the pods of an upgrade's changed workloads before any old pod stops (P3).
//!
//! The dry run of a Deployment says nothing of Pod Security, a LimitRange or a quota, which only
//! judge pods, nor of a Secret that is missing.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Age, Blocker, Context, Fact, Write, all, conditions, generated, quota, time::later};
use crate::model::{
    object::{Kind, Manifest, ObjectKey, json::Json, references},
    observed::Refusal,
    revision::Revision,
};

/// Admission learns of a new class or a namespace's new label by a watch.
const SETTLING: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub struct Report {
    pub findings: Vec<(ObjectKey, String)>,
    pub warnings: Vec<String>,
    /// Whether some pod can only be tried once the revision's other objects are there.
    pub later: bool,
}

fn changed<'a>(ctx: &Context, base: &Revision, next: &'a Revision) -> Vec<&'a Manifest> {
    let template = |workload: &Manifest| workload.body().at("/spec/template").clone();
    let replicas = |workload: &Manifest| workload.body().at("/spec/replicas").as_u64();
    let makes_pods = |new: &&Manifest| {
        let is_same =
            |old: &Manifest| template(old) == template(new) && replicas(old) >= replicas(new);
        // One that has no node or no replica makes none.
        let is_idle = replicas(new) == Some(0)
            || new.key.class() == Kind::DaemonSet
                && ctx.live(&new.key).is_some_and(|live| {
                    live.workload()
                        .is_some_and(|it| it.observed && it.desired == 0)
                });
        !is_idle
            && (!base.objects.get(&new.key).is_some_and(is_same)
                || base.config_marks.get(&new.key) != next.config_marks.get(&new.key))
    };
    next.workloads().filter(makes_pods).collect()
}

/// What the revision changes of all that admission looks at for a workload's pods.
fn brought(base: &Revision, next: &Revision, workload: &Manifest) -> Vec<ObjectKey> {
    let (namespace, spec) = (
        &workload.key.namespace,
        workload.pod_spec().unwrap_or(&Value::Null),
    );
    let used = references::used_by_pod(namespace, spec);
    let matters = |key: &&ObjectKey| match key.class() {
        Kind::ServiceAccount => used.contains(key) && !base.objects.contains_key(key),
        Kind::PriorityClass | Kind::RuntimeClass => used.contains(key),
        Kind::Namespace => key.name == *namespace,
        Kind::LimitRange | Kind::ResourceQuota => key.namespace == *namespace,
        kind => kind.is_admission() && kind != Kind::APIService,
    };
    let keys: BTreeSet<_> = base
        .objects
        .keys()
        .chain(next.objects.keys())
        .filter(matters)
        .collect();
    let mut brought = Vec::from_iter(
        keys.into_iter()
            .filter(|key| base.objects.get(key) != next.objects.get(key))
            .cloned(),
    );
    if !base.objects.keys().any(|key| key.namespace == *namespace) {
        brought.push(Kind::Namespace.key("", namespace));
    }
    brought
}

pub fn check(ctx: &Context, base: &Revision, next: &Revision) -> Fact<Report> {
    let workloads = changed(ctx, base, next);
    let reports = all(workloads.iter().map(|workload| {
        let brought = brought(base, next, workload);
        // Which account a pod has makes no difference to the limits that it has to keep.
        let trial = match brought.as_slice() {
            [] => Some((*workload).clone()),
            [account] if account.class() == Kind::ServiceAccount => Some(workload.edited(|body| {
                body.unset("/spec/template/spec/serviceAccount");
                body.unset("/spec/template/spec/serviceAccountName");
            })),
            _ => None,
        };
        let mut report = Report {
            later: !brought.is_empty(),
            ..Report::default()
        };
        let missing = missing(ctx, base, next, workload, &mut report);
        if let Some(trial) = trial {
            admit(ctx, next, &trial, &mut report)?;
        }
        missing.map(|()| report)
    }));
    let over_quota = quota::findings(ctx, base, next, &workloads)?;
    let mut total = Report {
        findings: over_quota,
        ..Report::default()
    };
    for report in reports? {
        total.findings.extend(report.findings);
        total.warnings.extend(report.warnings);
        total.later |= report.later;
    }
    Ok(total)
}

/// Tries the pods that needed the revision's own objects, which are now there.
pub fn after_expand(ctx: &Context, goal: &Revision) -> Fact<Option<Blocker>> {
    let Some(base) = ctx.current() else {
        return Ok(None);
    };
    let mut report = Report::default();
    for workload in changed(ctx, &base, goal) {
        let brought = brought(&base, goal, workload);
        // A rule that the revision drops is still in force.
        let lifts_a_rule = brought
            .iter()
            .any(|key| key.class().is_admission() && !goal.objects.contains_key(key));
        if !brought.is_empty() && !lifts_a_rule {
            admit(ctx, goal, workload, &mut report)?;
        }
    }
    let progressed = ctx
        .status
        .rollout
        .as_ref()
        .and_then(|it| it.progressed.as_ref());
    let is_settled = progressed.is_some_and(|at| ctx.now >= later(at.0, SETTLING));
    Ok(match report.findings.first() {
        None => None,
        Some((key, what)) if !is_settled => Some(Blocker::waiting(key, what)),
        Some(_) => Some(Blocker::Preflight(
            report
                .findings
                .iter()
                .map(|(key, what)| format!("{key}: {what}"))
                .collect(),
        )),
    })
}

fn admit(ctx: &Context, next: &Revision, workload: &Manifest, report: &mut Report) -> Fact<()> {
    let Some(refusal) = dry_run(ctx, workload)? else {
        return Ok(());
    };
    let (key, message) = (&workload.key, &refusal.message);
    let account = Kind::ServiceAccount.key(
        &key.namespace,
        workload.pod_spec().map_or("", references::account),
    );
    // The old pods have yet to give their quota back, so that is reckoned apart.
    let passes = message.contains("exceeded quota") || message.contains("status unknown for quota");
    let may_come = message.contains("error looking up service account")
        && (account.name == "default" || could_make(next, workload, &account));
    if passes || may_come {
        return Ok(());
    }
    match refusal.cause.is_definite() && !refusal.is_unauthorized() {
        true => report
            .findings
            .push((key.clone(), format!("its pods would be refused: {message}"))),
        false => report
            .warnings
            .push(conditions::from_preflight(format_args!(
                "could not try a pod of {key}: {message}"
            ))),
    }
    Ok(())
}

/// What the apiserver has against a pod like those of this workload.
pub fn dry_run(ctx: &Context, workload: &Manifest) -> Fact<Option<Refusal>> {
    let (key, body) = (&workload.key, workload.body());
    let mut pod = body.at("/spec/template").clone();
    let maker = if key.class() == Kind::Deployment {
        "ReplicaSet"
    } else {
        &key.kind
    };
    // A policy may well refuse a pod that has no controller.
    let owner = json!({
        "apiVersion": body["apiVersion"], "kind": maker, "name": key.name,
        "uid": "00000000-0000-0000-0000-000000000000", "controller": true,
    });
    let stem = key.name[..key.name.floor_char_boundary(50)].trim_end_matches(['-', '.']);
    pod.set("/apiVersion", "v1");
    pod.set("/kind", "Pod");
    pod.set("/metadata/name", format!("{stem}-dry-run"));
    pod.set("/metadata/namespace", key.namespace.as_str());
    pod.set("/metadata/ownerReferences", json!([owner]));
    for claim in body.items("/spec/volumeClaimTemplates") {
        let name = claim.at("/metadata/name");
        let others = pod
            .items("/spec/volumes")
            .iter()
            .filter(|it| it["name"] != *name)
            .cloned();
        let volumes = Value::from_iter(
            others.chain([json!({"name": name, "persistentVolumeClaim": {"claimName": name}})]),
        );
        pod.set("/spec/volumes", volumes);
    }
    Ok(ctx.facts.dry_run(&Write::helper(Manifest::new(pod)))?.err())
}

/// The Secrets, ConfigMaps, claims and keys that a workload's pods cannot start without, and that are
/// neither in the cluster nor to come from `revision`.
fn lacking(ctx: &Context, revision: &Revision, workload: &Manifest) -> Fact<Vec<String>> {
    let spec = workload.pod_spec().unwrap_or(&Value::Null);
    let has = |object: &Value, key: &str| {
        key.is_empty()
            || ["data", "binaryData"]
                .iter()
                .any(|it| object[it].get(key).is_some())
    };
    let lacks = all(references::required_by_pod(&workload.key.namespace, spec)
        .iter()
        .map(|(object, key)| {
            let manifest = revision.objects.get(object);
            let is_to_come = manifest.is_some_and(|it| has(it.body(), key))
                || generated::secrets(ctx.spec).any(|(generated, _)| generated == *object)
                || could_make(revision, workload, object);
            if is_to_come {
                return Ok(None);
            }
            let live = ctx
                .facts
                .object(&object.class().v1(), object, Age::UNTIL_RETRY)?;
            // A key that we wrote goes when the manifest drops it.
            let is_dropped = |live: &super::FullObject| {
                manifest.is_some()
                    && live
                        .live
                        .fields
                        .as_ref()
                        .is_some_and(|it| it.contains(&format!("\"f:{key}\"")))
            };
            Ok(match live {
                None if manifest.is_none() => Some(object.to_string()),
                Some(live) if has(&live.body, key) && !is_dropped(&live) => None,
                _ => Some(format!("the key {key} of {object}")),
            })
        }))?;
    Ok(Vec::from_iter(BTreeSet::from_iter(
        lacks.into_iter().flatten(),
    )))
}

fn missing(
    ctx: &Context,
    base: &Revision,
    next: &Revision,
    workload: &Manifest,
    report: &mut Report,
) -> Fact<()> {
    let (key, lacks) = (&workload.key, lacking(ctx, next, workload)?);
    if lacks.is_empty() {
        return Ok(());
    }
    let what = format!(
        "its pods cannot start without {}, which does not exist",
        lacks.join(" or ")
    );
    // Where the running release does without such an object, it reaches its pods in some other way.
    let before = all(base.workloads().map(|old| lacking(ctx, base, old)))?;
    match before.iter().all(Vec::is_empty) {
        true => report.findings.push((key.clone(), what)),
        false => report
            .warnings
            .push(conditions::from_preflight(format_args!("{key}: {what}"))),
    }
    Ok(())
}

/// Whether something in the revision may create an object once it is installed: a Job, a custom
/// resource, a Service that asks for a certificate, or another workload that has the right to.
fn could_make(revision: &Revision, user: &Manifest, object: &ObjectKey) -> bool {
    let resource = format!("{}s", object.kind.to_lowercase());
    let allows = |rule: &Value, list, wanted: &str| {
        rule.items(list).iter().any(|it| it == wanted || it == "*")
    };
    let may_create = |role: &Manifest| {
        let mut rules = role.body().items("/rules").iter();
        rules.any(|rule| allows(rule, "/resources", &resource) && allows(rule, "/verbs", "create"))
    };
    let has_another = revision.workloads().any(|it| it.key != user.key);
    revision
        .manifests()
        .filter(|it| it.key != user.key)
        .any(|it| match it.key.class() {
            Kind::Job | Kind::CronJob => true,
            Kind::Service => it
                .body()
                .strings("/metadata/annotations")
                .values()
                .any(|it| *it == object.name),
            kind if kind.is_role() => has_another && may_create(it),
            _ => it.key.is_custom(),
        })
}
