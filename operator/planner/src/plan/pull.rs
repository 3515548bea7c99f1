//! Checks that a revision's new images pull, before a running pod is stopped for them (P3).
//!
//! For each workload, a short-lived pod is placed as its pods are, with a command that does not exist,
//! so that none of the image's code runs.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_crds::PullCheck;
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{
    Blocker, Context, Fact, ListWatch, Write, conditions, context::Outcome, history::Mode,
    pod_checks, time::later,
};
use crate::model::{
    digest::Digest,
    labels,
    object::{Kind, Manifest, json::Json, references},
    observed::{Cause, NodeState, Pull},
    revision::Revision,
    text::one_line,
};

/// After this, the check cannot be made, perhaps as the CNI is down, and the upgrade goes on.
const PATIENCE: SignedDuration = SignedDuration::from_secs(60);
const PLACEMENT: [&str; 6] = [
    "/nodeSelector",
    "/affinity/nodeAffinity",
    "/tolerations",
    "/imagePullSecrets",
    "/hostNetwork",
    "/runtimeClassName",
];

/// A pod to run, by namespace and spec.
pub type Subject = (String, Value);

pub enum Verdict {
    Passed,
    /// It could not be made. This is the warning.
    Skipped(String),
    Running,
    Failed(String),
}

/// The checks that can be made now, and those that need something that Expand will write.
pub fn subjects(base: Option<&Revision>, revision: &Revision) -> (Vec<Subject>, Vec<Subject>) {
    let (mut early, mut late) = (Vec::new(), Vec::new());
    let Some(base) = base else {
        return (early, late);
    };
    let is_new = |key: &_| {
        revision
            .objects
            .get(key)
            .is_some_and(|new| base.objects.get(key) != Some(new))
    };
    for workload in revision.workloads() {
        let namespace = &workload.key.namespace;
        let Some(spec) = workload.pod_spec() else {
            continue;
        };
        let Some(mut probe) = probe(base, spec) else {
            continue;
        };

        let account = Kind::ServiceAccount.key(namespace, references::account(spec));
        let of_account = revision
            .objects
            .get(&account)
            .map_or(&[][..], |a| a.body().items("/imagePullSecrets"));
        let mut secrets = (spec.items("/imagePullSecrets").iter().chain(of_account))
            .map(|secret| Kind::Secret.key(namespace, secret.text("/name")));
        // An account that is new and brings no credentials makes no difference to a pull.
        if !(is_new(&account) && of_account.is_empty()) {
            probe.set("/serviceAccountName", account.name.as_str());
        }
        let waits = secrets.any(|secret| is_new(&secret))
            || is_new(&account) && !of_account.is_empty()
            || is_new(&Kind::RuntimeClass.key("", spec.text("/runtimeClassName")))
            || !base.objects.keys().any(|key| key.namespace == *namespace);
        let list = if waits { &mut late } else { &mut early };
        list.push((namespace.clone(), probe));
    }
    (early, late)
}

/// `None` if the workload has no image that is new.
fn probe(base: &Revision, spec: &Value) -> Option<Value> {
    let running = base
        .workloads()
        .filter_map(Manifest::pod_spec)
        .flat_map(references::containers);
    let running: BTreeSet<_> = running.map(|container| container.text("/image")).collect();
    let new: BTreeMap<_, _> = references::containers(spec)
        .map(|container| (container.text("/image"), container.at("/imagePullPolicy")))
        .filter(|(image, _)| !running.contains(image))
        .collect();
    let containers = new.iter().enumerate().map(|(index, (image, policy))| {
        json!({
            "name": format!("image-{index}"),
            "image": image,
            "imagePullPolicy": policy,
            "command": ["/holdfast-pull-check"],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    });
    let mut probe = json!({
        "containers": Value::from_iter(containers),
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
    });
    for pointer in PLACEMENT {
        if let Some(value) = spec.pointer(pointer) {
            probe.set(pointer, value.clone());
        }
    }
    (!new.is_empty()).then_some(probe)
}

/// The checks that had to wait for this revision's own objects.
pub fn after_expand(ctx: &mut Context, goal: &Revision) -> Fact<Outcome> {
    if ctx.mode() != Mode::Forward || ctx.status.rollout.as_ref().is_some_and(|r| r.pulled) {
        return Ok(Outcome::Settled);
    }
    let (_, late) = subjects(ctx.current().as_deref(), goal);
    if let Some(blocker) = pod_checks::after_expand(ctx, goal)? {
        ctx.retry = true;
        return Ok(ctx.block(blocker));
    }
    // There is one check at a time, and a newer revision's comes first.
    let verdict = if ctx.pull_pods.is_some() {
        Verdict::Running
    } else {
        check(ctx, &late)?
    };
    Ok(match (verdict, &mut ctx.status.rollout) {
        (Verdict::Running, _) => ctx.block(Blocker::CheckingImages),
        (Verdict::Failed(message), _) => ctx.block(Blocker::Preflight(vec![message])),
        (verdict, rollout) => {
            rollout.iter_mut().for_each(|rollout| rollout.pulled = true);
            if let Verdict::Skipped(warning) = verdict {
                ctx.status.warnings.push(warning);
            }
            ctx.pull_pods = None;
            Outcome::Settled
        }
    })
}

pub fn check(ctx: &mut Context, subjects: &[Subject]) -> Fact<Verdict> {
    if subjects.is_empty() {
        return Ok(Verdict::Passed);
    }
    let installation = ctx.world.installation;
    let subject = Digest::of(&(
        &installation.uid,
        subjects,
        installation.mark(labels::RETRY),
    ))
    .short();
    let ongoing = ctx
        .status
        .ledger
        .pull_check
        .clone()
        .filter(|check| check.subject == subject);
    let mut check = ongoing.unwrap_or_else(|| {
        let mut check = PullCheck::default();
        (check.subject, check.start) = (subject, Some(ctx.stamp()));
        check
    });
    ctx.pull_pods = Some(BTreeSet::new());
    match check.start.clone() {
        Some(start) if start.0 <= ctx.now => run(ctx, &mut check, subjects, &start)?,
        Some(start) => ctx.wake_at(start.0),
        None => {}
    }
    let verdict = match (&check.message, &check.start) {
        (Some(message), _) => Verdict::Failed(format!("{message}; it will be tried again")),
        (None, Some(_)) => Verdict::Running,
        (None, None) => check.skipped.as_ref().map_or(Verdict::Passed, |why| {
            Verdict::Skipped(conditions::from_preflight(format_args!(
                "could not check that the new images pull: {why}"
            )))
        }),
    };
    ctx.status.ledger.pull_check = Some(check);
    Ok(verdict)
}

fn run(ctx: &mut Context, check: &mut PullCheck, subjects: &[Subject], start: &Time) -> Fact<()> {
    let existing = ctx.facts.watch(&feed(ctx))?;
    let (mut failures, mut pending, mut pods, mut creates) =
        (Vec::new(), false, BTreeSet::new(), Vec::new());
    let mut skipped = None;
    for subject in subjects {
        let name = format!(
            "holdfast-pull-{}",
            Digest::of(&(&check.subject, check.failures, subject)).short()
        );
        let key = Kind::Pod.key(&subject.0, &name);
        let pod = existing.get(&key).and_then(|live| live.pod());
        match pod.map(|pod| &pod.pull) {
            Some(Pull::Failed(images)) => failures.extend(images.iter().cloned()),
            Some(Pull::Pending) => pending = true,
            Some(Pull::Pulled) => {}
            Some(Pull::Untried) => {
                let why = pod
                    .and_then(|pod| pod.trouble.as_deref())
                    .unwrap_or("its node turned it down");
                skipped = Some(format!("{key} did not run: {why}"));
            }
            None => {
                let create = Write::helper(helper_pod(ctx, &name, subject)?);
                let refused = ctx.facts.refused(&create);
                // A pod that admission will not have is a check that cannot be made.
                if refused
                    .as_ref()
                    .is_none_or(|r| r.refusal.cause == Cause::Later)
                {
                    pending = true;
                    ctx.retry |= refused.is_some();
                    creates.extend(refused.is_none_or(|r| r.due).then_some(create));
                } else {
                    skipped = refused.map(|it| it.refusal.message);
                }
            }
        }
        pods.insert(key);
    }

    // The time runs from the pods' creation, as the operator may have been away before it.
    let created = pods
        .iter()
        .filter_map(|key| Some(existing.get(key)?.created))
        .max();
    let untried = creates
        .iter()
        .any(|create| ctx.facts.refused(create).is_none());
    let deadline = later(created.unwrap_or(start.0), PATIENCE);
    if pending && (ctx.now < deadline || untried) {
        ctx.wake_at(deadline);
        ctx.writes.extend(creates);
        ctx.pull_pods = Some(pods);
    } else if failures.is_empty() {
        (check.start, check.message) = (None, None);
        let unanswered =
            pending.then(|| format!("the pod that tries them had no answer in {PATIENCE:#}"));
        check.skipped = skipped.or(unanswered).map(|why| one_line(&why, 400));
    } else {
        // The registry may only be down.
        let back_off = SignedDuration::from_secs(5 << check.failures.clamp(0, 6));
        let next = later(ctx.stamp().0, back_off);
        failures.sort();
        failures.dedup();
        check.failures = check.failures.saturating_add(1);
        (check.start, check.message) =
            (Some(Time(next)), Some(one_line(&failures.join("; "), 4096)));
        ctx.wake_at(next);
    }
    Ok(())
}

fn helper_pod(ctx: &Context, name: &str, (namespace, spec): &Subject) -> Fact<Manifest> {
    // An agent tolerates every taint, so the scheduler would as soon pick a node that is down.
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let down = nodes.values().filter(|live| {
        live.node()
            .is_some_and(|node| node.state == NodeState::Down)
    });
    let avoid: Vec<_> = down
        .map(|node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node.key.name]}))
        .collect();
    let mut spec = spec.clone();
    if !avoid.is_empty() {
        let mut terms = spec
            .at(references::NODE_TERMS)
            .as_array()
            .cloned()
            .unwrap_or(vec![json!({})]);
        for term in &mut terms {
            term.set(
                "/matchFields",
                [term.items("/matchFields"), &avoid].concat(),
            );
        }
        spec.set(references::NODE_TERMS, terms);
    }
    let metadata = json!({
        "name": name,
        "namespace": namespace,
        "labels": {labels::PULL_CHECK: ctx.name},
        "ownerReferences": [ctx.world.installation.as_owner(false)],
    });
    Ok(Manifest::new(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
    ))
}

fn feed(ctx: &Context) -> ListWatch {
    ListWatch::labelled(
        Kind::Pod.v1(),
        &format!("{}={}", labels::PULL_CHECK, ctx.name),
    )
}

/// Deletes the pods of checks that are over, and then the record of them.
pub fn tidy(ctx: &mut Context) -> Fact<()> {
    let may_come_late = ctx.status.tombstones.iter().any(|it| it.kind == "Pod");
    if ctx.status.ledger.pull_check.is_none() && !may_come_late || ctx.undecided {
        return Ok(());
    }
    let pods = ctx.facts.watch(&feed(ctx))?;
    let wanted = ctx.pull_pods.clone();
    let over = pods
        .values()
        .filter(|pod| !pod.deleting && !wanted.as_ref().is_some_and(|w| w.contains(&pod.key)));
    let over: Vec<_> = over.collect();
    if wanted.is_none() && over.is_empty() {
        ctx.status.ledger.pull_check = None;
    }
    for pod in over {
        ctx.quietly(|ctx| ctx.attempt(Write::delete(pod)));
    }
    Ok(())
}
