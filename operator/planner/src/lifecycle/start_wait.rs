//! How long an upgrade waits for new pods, once it has stopped old ones for them (P9).
//!
//! A failure that is definite ends the wait after a moment. Any other has the start limit.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{
    Blocker, Fact,
    context::{Context, Step, Update},
    daemonset::coverage,
    health::{Read, WorkloadPod, WorkloadPods, before, placement, pods, start_limit},
    kinds::pod,
    model::{
        object::{Kind, Manifest},
        observed::{Event, Live, Workload},
        revision::Revision,
        time::{duration, later},
    },
};

/// A quota takes a moment to free what an old pod used, and an autoscaler to notice a new one.
const GRACE: SignedDuration = SignedDuration::from_secs(10);
/// Pods are missing for an instant at each step of a rollout. No watch tells of a pod's Events.
const PAUSE: SignedDuration = SignedDuration::from_secs(3);
/// The reasons of the Events by which the cluster autoscaler and Karpenter promise a node.
const SCALE_UP: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

/// In the order in which they matter.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Wait {
    Over(String),
    Until(Timestamp),
}

/// Fails the upgrade if a changed workload has been waited for long enough.
pub fn enforce(ctx: &Context, goal: &Revision) -> Fact<Step> {
    // The time-out has the last word, and names what was waited for.
    if ctx
        .progressed()
        .is_some_and(|at| ctx.now >= later(at, duration(ctx.spec.upgrade.timeout)))
    {
        return Ok(Step::none());
    }
    let (mut step, mut is_any_short) = (Step::none(), false);
    for manifest in goal.workloads() {
        let key = &manifest.key;
        let is_rolled = key.class() != Kind::Job && ctx.is_changing(goal, key);
        let Some(live) = ctx.live_at(goal, manifest).filter(|_| is_rolled) else {
            continue;
        };
        let Some(workload) = live.workload().filter(|it| !it.looks_healthy) else {
            continue;
        };
        let rollout = Rolled {
            manifest,
            live: &live,
            workload,
        };
        let (mut wait, is_short) = rollout.wait(
            ctx,
            WorkloadPods::read(ctx, &live, workload, Read::Watched)?,
        )?;

        if matches!(wait, Some(Wait::Over(_))) {
            (wait, _) =
                rollout.wait(ctx, WorkloadPods::read(ctx, &live, workload, Read::Afresh)?)?;
        }
        is_any_short |= is_short;
        match wait {
            Some(Wait::Over(what)) => step = Step::blocked(Blocker::failed(key, what)).and(step),
            Some(Wait::Until(time)) => step += Step::wake_at(time),
            None => {}
        }
    }

    let quiet = later(ctx.progressed().unwrap_or(ctx.stamp().0), PAUSE);
    let is_noted = (ctx.status.rollout.as_ref()).is_some_and(|it| it.pods_missing.is_some());
    Ok(step.and(match is_any_short {
        false => Update::PodsMissing(None).into(),
        true if ctx.now < quiet => Step::wake_at(quiet),
        true if is_noted => Step::none(),
        true => Step::wake_at(later(ctx.now, PAUSE)).and(Update::PodsMissing(Some(ctx.stamp()))),
    }))
}

/// A workload that has been written, and whose pods are not all there yet.
struct Rolled<'a> {
    manifest: &'a Manifest,
    live: &'a Live,
    workload: &'a Workload,
}

impl Rolled<'_> {
    /// Also says whether its controller is not making pods that it should.
    fn wait(&self, ctx: &Context, seen: Option<WorkloadPods>) -> Fact<(Option<Wait>, bool)> {
        let Some(seen) = seen else {
            return Ok((None, false));
        };
        let own = seen.made_by(self.live);
        let kind = self.live.key.class();
        let is_up = |pod: &&WorkloadPod| !pod.live.deleting && pod.summary.up_since.is_some();
        let (ready, before) = (
            own.iter().filter(is_up).count(),
            before::of(ctx, &self.live.key),
        );
        let was_ready = before.map_or(0, |record| usize::try_from(record.ready).unwrap_or(0));
        let serves_less = ready < was_ready.min(self.workload.desired);
        let surging = seen.surging();
        let replaces_a_stopped_pod = |pod: &WorkloadPod| match kind.has_replicas() {
            true => serves_less,
            false => {
                !surging.contains(pod.summary.node.as_str())
                    && before.is_some_and(|before| coverage::was_served(ctx, &seen, pod, before))
            }
        };

        let mut waits = Vec::new();
        for pod in own
            .iter()
            .filter(|it| it.updated && !it.live.deleting && !it.is_going())
        {
            if pod.summary.up_since.is_none() && ctx.is_on_trial(pod.live.created) {
                waits.extend(self.for_a_node(ctx, pod, &seen)?);
                if replaces_a_stopped_pod(pod) {
                    waits.push(self.for_a_start(ctx, pod)?);
                }
            }
        }
        let stops = own.iter().any(|it| it.live.deleting && !it.is_down());
        let takes_turns = kind == Kind::StatefulSet && ready < own.len();
        let present = own.iter().filter(|it| !it.live.deleting).count();
        let is_short = !stops
            && !takes_turns
            && (present < self.workload.desired || self.workload.complaint.is_some());
        if is_short {
            waits.extend(self.for_missing_pods(ctx, serves_less)?);
        }
        Ok((waits.into_iter().min(), is_short))
    }

    fn for_a_node(
        &self,
        ctx: &Context,
        pod: &WorkloadPod,
        seen: &WorkloadPods,
    ) -> Fact<Option<Wait>> {
        let spec = self.manifest.pod_spec().unwrap_or(&Value::Null);
        let node = &pod.summary.node;
        let mut nodes = seen
            .nodes
            .values()
            .filter(|it| node.is_empty() || it.key.name == *node);
        if !pod.summary.unschedulable || nodes.any(|node| placement::could_take(node, spec)) {
            return Ok(None);
        }
        let due = later(pod.live.created, GRACE);
        if ctx.now < due {
            return Ok(Some(Wait::Until(due)));
        }
        let is_promised = pods::events(ctx, pod.live)?
            .iter()
            .any(|(_, it)| SCALE_UP.contains(&it.reason.as_str()));
        let cause = pod.summary.trouble.as_deref().unwrap_or_default();
        Ok((!is_promised)
            .then(|| Wait::Over(format!("no node can take {}: {cause}", pod.describe()))))
    }

    fn for_a_start(&self, ctx: &Context, pod: &WorkloadPod) -> Fact<Wait> {
        let (summary, limit) = (pod.summary, start_limit::of(ctx, self.manifest));

        // No pod can start while its node is down.
        let returned = pod.node.map(|node| node.since).filter(|it| *it <= ctx.now);
        let since = summary
            .advanced
            .into_iter()
            .chain(summary.turned.filter(|_| summary.relapsed))
            .chain(returned)
            .chain(ctx.started());
        // These times are only known to the second, and the wait must not come out short.
        let due = later(
            since.fold(pod.live.created, Timestamp::max),
            limit + SignedDuration::from_secs(1),
        );
        if ctx.now < due {
            return Ok(Wait::Until(due));
        }
        let events = pods::events(ctx, pod.live)?;
        let with = |reason: &'static str| events.iter().filter(move |(_, it)| it.reason == reason);
        let count = |reason| with(reason).map(|(_, it)| it.count).sum::<usize>();
        let pulled = with("Pulled").map(|(at, _)| later(*at, limit)).max();
        if summary.creating && count("Pulling") > count("Pulled") - already_present(&events) {
            return Ok(Wait::Until(later(ctx.now, PAUSE)));
        }
        if let Some(due) = pulled.filter(|due| summary.creating && ctx.now < *due) {
            return Ok(Wait::Until(due));
        }
        let cause = summary
            .trouble
            .clone()
            .or(summary.init.clone().filter(|_| !summary.creating))
            .or(pods::last_warning(&events))
            .or(summary.init.clone())
            .unwrap_or("it is not ready".into());
        Ok(Wait::Over(format!(
            "{} has not started within the start limit of {limit:#}: {cause}",
            pod.describe()
        )))
    }

    fn for_missing_pods(&self, ctx: &Context, has_stopped: bool) -> Fact<Option<Wait>> {
        let Some(since) = ctx
            .status
            .rollout
            .as_ref()
            .and_then(|it| it.pods_missing.as_ref())
        else {
            return Ok(None);
        };
        let limit = start_limit::of(ctx, self.manifest);
        let (judged, due) = (later(since.0, GRACE), later(since.0, limit));
        let due = Some(due).filter(|_| has_stopped);
        if due.is_none_or(|due| ctx.now < due) && ctx.now < judged {
            return Ok(Some(Wait::Until(due.map_or(judged, |due| due.min(judged)))));
        }
        // Only a Deployment's controller says why it has no pods.
        let complaint = self.workload.complaint.clone();
        let (cause, is_definite) = match pod::dry_run(ctx, self.manifest)? {
            Some(refusal) if refusal.is_unauthorized() => {
                let is_definite = complaint
                    .as_ref()
                    .is_some_and(|it| it.contains("is forbidden"));
                (complaint, is_definite)
            }
            Some(refusal) => (Some(refusal.message), refusal.cause.is_definite()),
            None => (complaint, false),
        };
        let cause = cause.unwrap_or("its controller makes none".into());
        Ok(match due {
            _ if is_definite => Some(Wait::Over(format!("its pods are refused: {cause}"))),
            Some(due) if ctx.now < due => Some(Wait::Until(due)),
            Some(_) => Some(Wait::Over(format!(
                "pods are missing after the start limit of {limit:#}: {cause}"
            ))),
            None => None,
        })
    }
}

/// The kubelet says `Pulled` also of an image that it did not have to pull.
fn already_present(events: &[(Timestamp, Event)]) -> usize {
    let unpulled = events
        .iter()
        .filter(|(_, it)| it.reason == "Pulled" && it.message.contains("already present"));
    unpulled.map(|(_, it)| it.count).sum()
}
