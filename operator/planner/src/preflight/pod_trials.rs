//! Tries the pods of an upgrade's workloads before any old pod stops (P3).

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::Value;

use super::{quota, required};
use crate::{
    Blocker, Fact, ListWatch, all,
    context::{Context, Step},
    daemonset::coverage,
    health::placement,
    kinds::{namespace, pod},
    model::{
        object::{Kind, Manifest, ObjectKey, json::Json, references},
        observed::Strategy,
        revision::Revision,
        time::later,
        warning,
    },
};

/// Admission learns of a new rule by a watch, so until then a pod that passes shows nothing.
const TAKING_EFFECT: SignedDuration = SignedDuration::from_secs(3);
/// Nor does one that is refused, for longer: it may lack a class or an account that is on its way.
const SETTLING: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub struct PodReport {
    pub findings: Vec<(ObjectKey, String)>,
    pub warnings: Vec<String>,
    /// Whether some pod can only be tried once the revision's other objects are there.
    pub later: bool,
}

/// The workloads that get new pods, and those whose pods the revision's own rules may refuse.
fn affected<'a>(ctx: &Context, base: &Revision, next: &'a Revision) -> Vec<&'a Manifest> {
    let is_affected = |new: &&Manifest| {
        // One that has no node or no replica makes no pod.
        let is_idle = replicas(new) == Some(0) || coverage::has_no_node(ctx, &new.key);
        let has_new_rules = || {
            new.key.class() != Kind::Job
                && brought(base, next, new)
                    .iter()
                    .any(|key| is_rule(key) && next.objects.contains_key(key))
        };
        !is_idle && (gets_new_pods(base, next, new) || has_new_rules())
    };
    next.workloads().filter(is_affected).collect()
}

fn replicas(workload: &Manifest) -> Option<u64> {
    workload.body().at("/spec/replicas").as_u64()
}

fn gets_new_pods(base: &Revision, next: &Revision, new: &Manifest) -> bool {
    let is_same = |old: &Manifest| {
        old.body().at("/spec/template") == new.body().at("/spec/template")
            && replicas(old) >= replicas(new)
    };
    !base.objects.get(&new.key).is_some_and(is_same)
        || base.config_marks.get(&new.key) != next.config_marks.get(&new.key)
}

/// Whether it judges pods from Expand on. A Namespace does so by its Pod Security labels.
fn is_rule(key: &ObjectKey) -> bool {
    key.class() == Kind::Namespace
        || key.class().is_admission() && !key.class().is_webhook_or_api_service()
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
    let workloads = affected(ctx, base, next);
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
        let missing = match gets_new_pods(base, next, workload) {
            true => missing(ctx, base, next, workload, &mut report).and_then(|()| {
                let stranded = cordoned_out(ctx, next, workload)?;
                report
                    .findings
                    .extend(stranded.map(|what| (workload.key.clone(), what)));
                Ok(())
            }),
            false => Ok(()),
        };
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
pub fn after_expand(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let Some(base) = ctx.current() else {
        return Ok(Step::none());
    };
    let mut report = PodReport::default();
    for workload in affected(ctx, &base, goal) {
        let brought = brought(&base, goal, workload);
        // A rule that the revision drops is still in force.
        if brought.is_empty()
            || brought
                .iter()
                .any(|key| key.class().is_admission() && !goal.objects.contains_key(key))
        {
            continue;
        }
        for key in brought
            .iter()
            .filter(|key| is_rule(key) && goal.objects.contains_key(key))
        {
            let written = match ctx.live(key) {
                None if key.class() == Kind::Namespace => {
                    namespace::live(ctx, key)?.map(|it| it.modified)
                }
                live => live.and_then(|it| it.applied),
            };
            let due = written.map(|it| later(it, TAKING_EFFECT));
            if let Some(due) = due.filter(|due| ctx.now < *due) {
                return Ok(
                    Step::blocked(Blocker::waiting(key, "it has just been written"))
                        .and(Step::wake_at(due)),
                );
            }
        }
        try_pod(ctx, goal, workload, &mut report)?;
    }
    let is_settled = ctx
        .progressed()
        .is_some_and(|at| ctx.now >= later(at, SETTLING));
    let findings = report
        .findings
        .iter()
        .map(|(key, what)| format!("{key}: {what}"));
    Ok(match report.findings.first() {
        None => Step::none(),
        Some((key, what)) if !is_settled => Step::blocked(Blocker::waiting(key, what)).retrying(),
        Some(_) => Step::blocked(Blocker::Preflight(findings.collect())),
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

/// Says so if a workload stops its pods before it makes new ones, and those would have no node.
fn cordoned_out(ctx: &Context, next: &Revision, workload: &Manifest) -> Fact<Option<String>> {
    let spec = workload.pod_spec().unwrap_or(&Value::Null);
    let stops_first = workload.key.class() == Kind::StatefulSet
        || Strategy::of(ctx.desired(next, workload).manifest.body()) == Strategy::Recreate;
    let serves = ctx.live(&workload.key).is_some_and(|live| {
        live.workload()
            .is_some_and(|it| it.looks_healthy && it.desired > 0)
    });
    if !(stops_first && serves && placement::is_confined(spec)) {
        return Ok(None);
    }
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let fitting = Vec::from_iter(nodes.values().filter(|it| placement::could_take(it, spec)));
    let are_cordoned = fitting
        .iter()
        .all(|it| it.node().is_some_and(|it| it.cordoned));
    Ok(fitting.first().filter(|_| are_cordoned).map(|node| {
        format!("its pods would stop and not come back, as every node that fits them is cordoned, such as {}", node.key.name)
    }))
}
