//! Tries the pods of an upgrade's changed workloads before any old pod stops (P3).

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::Value;

use super::{quota, required};
use crate::{
    Blocker, Fact, all,
    context::Context,
    daemonset::coverage,
    kinds::pod,
    model::{
        object::{Kind, Manifest, ObjectKey, json::Json, references},
        revision::Revision,
        time::later,
        warning,
    },
};

/// Admission learns of a new class or a namespace's new label by a watch.
const SETTLING: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub struct PodReport {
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
        let is_idle = replicas(new) == Some(0) || coverage::has_no_node(ctx, &new.key);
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

pub fn check(ctx: &Context, base: &Revision, next: &Revision) -> Fact<PodReport> {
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
        let mut report = PodReport {
            later: !brought.is_empty(),
            ..PodReport::default()
        };
        let missing = missing(ctx, base, next, workload, &mut report);
        if let Some(trial) = trial {
            try_pod(ctx, next, &trial, &mut report)?;
        }
        missing.map(|()| report)
    }));
    let over_quota = quota::findings(ctx, base, next, &workloads)?;
    let mut total = PodReport {
        findings: over_quota,
        ..PodReport::default()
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
    let mut report = PodReport::default();
    for workload in changed(ctx, &base, goal) {
        let brought = brought(&base, goal, workload);
        // A rule that the revision drops is still in force.
        let lifts_a_rule = brought
            .iter()
            .any(|key| key.class().is_admission() && !goal.objects.contains_key(key));
        if !brought.is_empty() && !lifts_a_rule {
            try_pod(ctx, goal, workload, &mut report)?;
        }
    }
    let is_settled = ctx
        .progressed()
        .is_some_and(|at| ctx.now >= later(at, SETTLING));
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

fn try_pod(
    ctx: &Context,
    next: &Revision,
    workload: &Manifest,
    report: &mut PodReport,
) -> Fact<()> {
    let Some(refusal) = pod::dry_run(ctx, workload)? else {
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
        && (account.name == "default" || required::could_make(next, workload, &account));
    if passes || may_come {
        return Ok(());
    }
    match refusal.cause.is_definite() && !refusal.is_unauthorized() {
        true => report
            .findings
            .push((key.clone(), format!("its pods would be refused: {message}"))),
        false => report.warnings.push(warning::from_preflight(format_args!(
            "could not try a pod of {key}: {message}"
        ))),
    }
    Ok(())
}

fn missing(
    ctx: &Context,
    base: &Revision,
    next: &Revision,
    workload: &Manifest,
    report: &mut PodReport,
) -> Fact<()> {
    let (key, lacks) = (&workload.key, required::lacking(ctx, next, workload)?);
    if lacks.is_empty() {
        return Ok(());
    }
    let what = format!(
        "its pods cannot start without {}, which does not exist",
        lacks.join(" or ")
    );
    // Where the running release does without such an object, it reaches its pods in some other way.
    let before = all(base
        .workloads()
        .map(|old| required::lacking(ctx, base, old)))?;
    match before.iter().all(Vec::is_empty) {
        true => report.findings.push((key.clone(), what)),
        false => report
            .warnings
            .push(warning::from_preflight(format_args!("{key}: {what}"))),
    }
    Ok(())
}
