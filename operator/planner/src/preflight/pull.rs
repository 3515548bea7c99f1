//! Checks that a revision's new images pull, before a running pod is stopped for them (P3).

use std::collections::BTreeSet;

use holdfast_crds::PullCheck;
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::pull_pod::{self, Subject};
use crate::{
    Fact, ListWatch, Write,
    context::{Context, Step, Update},
    model::{
        config_copies::ConfigMark,
        digest::Digest,
        labels,
        object::{Kind, ObjectKey, json::Json, references},
        observed::{Cause, Pull},
        revision::Revision,
        text::one_line,
        time::later,
        warning,
    },
};

/// After this, the check cannot be made, perhaps as the CNI is down, and the upgrade goes on.
const PATIENCE: SignedDuration = SignedDuration::from_secs(60);

pub enum PullResult {
    /// With a warning if the check could not be made.
    Passed {
        warning: Option<String>,
    },
    Running,
    Failed(String),
}

#[derive(Default)]
pub struct Subjects {
    pub early: Vec<Subject>,
    /// Those that need something that Expand will write.
    pub late: Vec<Subject>,
}

pub fn subjects(base: Option<&Revision>, revision: &Revision) -> Subjects {
    let Subjects {
        mut early,
        mut late,
    } = Subjects::default();
    let Some(base) = base else {
        return Subjects { early, late };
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
        let Some(mut probe) = pull_pod::spec(base, spec) else {
            continue;
        };

        ConfigMark::of(revision, &workload.key).redirect(&mut probe);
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
    Subjects { early, late }
}

/// The step keeps the check's record and pods, until it is given to [`end`].
pub fn check(ctx: &Context, subjects: &[Subject]) -> Fact<(PullResult, Step)> {
    if subjects.is_empty() {
        return Ok((PullResult::Passed { warning: None }, Step::none()));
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
    let check = ongoing.unwrap_or_else(|| {
        let mut check = PullCheck::default();
        (check.subject, check.start) = (subject, Some(ctx.stamp()));
        check
    });
    let (check, mut step) = match check.start.clone() {
        Some(start) if start.0 <= ctx.now => run(ctx, check, subjects, &start)?,
        Some(start) => (check, Step::wake_at(start.0)),
        None => (check, Step::none()),
    };
    let result = match (&check.message, &check.start) {
        (Some(message), _) => PullResult::Failed(format!("{message}; it will be tried again")),
        (None, Some(_)) => PullResult::Running,
        (None, None) => PullResult::Passed {
            warning: check.skipped.as_ref().map(|why| {
                warning::from_preflight(format_args!(
                    "could not check that the new images pull: {why}"
                ))
            }),
        },
    };
    step.pull_pods.get_or_insert_default();
    Ok((result, step.and(Update::PullCheck(Some(check)))))
}

/// The step of a check whose result is needed no more.
pub fn end(step: Step) -> Step {
    Step {
        pull_pods: None,
        ..step
    }
}

fn run(
    ctx: &Context,
    mut check: PullCheck,
    subjects: &[Subject],
    start: &Time,
) -> Fact<(PullCheck, Step)> {
    let existing = ctx.facts.watch(&helper_pods(ctx))?;
    let (mut failures, mut pending, mut pods, mut creates) =
        (Vec::new(), false, BTreeSet::new(), Vec::new());
    let (mut skipped, mut step) = (None, Step::none());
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
                let create = Write::helper(pull_pod::manifest(ctx, &name, subject)?);
                let refused = ctx.facts.refused(&create);
                // A pod that admission will not have is a check that cannot be made.
                if refused
                    .as_ref()
                    .is_none_or(|r| r.refusal.cause == Cause::Later)
                {
                    pending = true;
                    step.retry |= refused.is_some();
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
        (step.wake, step.writes, step.pull_pods) = (Some(deadline), creates, Some(pods));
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
        step.wake = Some(next);
    }
    Ok((check, step))
}

fn helper_pods(ctx: &Context) -> ListWatch {
    ListWatch::labelled(
        Kind::Pod.v1(),
        &format!("{}={}", labels::PULL_CHECK, ctx.name),
    )
}

/// Deletes the pods of checks that are over, and then the record of them.
pub fn clean_up(ctx: &Context, needed: Option<&BTreeSet<ObjectKey>>) -> Fact<Step> {
    let may_come_late = ctx.status.tombstones.iter().any(|it| it.kind == "Pod");
    if ctx.status.ledger.pull_check.is_none() && !may_come_late {
        return Ok(Step::none());
    }
    let pods = ctx.facts.watch(&helper_pods(ctx))?;
    let over = pods
        .values()
        .filter(|pod| !pod.deleting && !needed.is_some_and(|it| it.contains(&pod.key)));
    let deletes = Vec::from_iter(over.map(|pod| Write::delete(pod)));
    Ok(match needed.is_none() && deletes.is_empty() {
        true => Update::PullCheck(None).into(),
        false => ctx.attempt_all(deletes).best_effort(),
    })
}
