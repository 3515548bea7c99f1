//! How long an upgrade waits for new pods, once it has stopped old ones for them (P9).
//!
//! A failure that is definite ends the wait after a moment. Any other has the start limit.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    Age, Blocker, Context, Fact, ListWatch, before,
    member::WorkloadPod,
    placement, pod_checks,
    survey::WorkloadPods,
    time::{duration, later},
};
use crate::model::{
    object::{Kind, Manifest, references},
    observed::{Event, Live, Summary, Workload},
    revision::Revision,
};

/// A quota takes a moment to free what an old pod used, and an autoscaler to notice a new one.
const GRACE: SignedDuration = SignedDuration::from_secs(10);
/// Pods are missing for an instant at each step of a rollout. No watch tells of a pod's Events.
const PAUSE: SignedDuration = SignedDuration::from_secs(3);
/// The longest that a rollback waits for one node, unless its pods are known to need longer.
const HUNG: SignedDuration = SignedDuration::from_mins(1);
/// The reasons of the Events by which the cluster autoscaler and Karpenter promise a node.
const SCALE_UP: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

pub fn of(ctx: &Context, workload: &Manifest) -> SignedDuration {
    at_least(ctx, workload, duration(ctx.spec.upgrade.timeout) / 5)
}

/// After this, a rollback takes a node for hung, and goes on without it.
pub fn of_rollback(ctx: &Context, workload: &Manifest) -> SignedDuration {
    at_least(
        ctx,
        workload,
        HUNG.min(duration(ctx.spec.upgrade.timeout) / 5),
    )
}

fn at_least(ctx: &Context, workload: &Manifest, least: SignedDuration) -> SignedDuration {
    if let Some(stated) = ctx.spec.upgrade.start_limit {
        return duration(stated);
    }
    let took = before::of(ctx, &workload.key).map_or(0, |record| record.start_seconds);
    let containers = workload
        .pod_spec()
        .into_iter()
        .flat_map(references::containers);
    let probes = containers.map(allowed_by_probes).max().unwrap_or(0);
    least.max(SignedDuration::from_secs(
        probes.max(took.saturating_mul(3)),
    ))
}

/// The seconds that a container may take to start before its own probes give up on it.
fn allowed_by_probes(container: &Value) -> i64 {
    let span = |probe: &str, tries: &str, by_default: i64| {
        let setting = |name, default: i64| {
            container[probe][name]
                .as_i64()
                .filter(|it| *it > 0)
                .unwrap_or(default)
        };
        let probing = setting("periodSeconds", 10).saturating_mul(setting(tries, by_default));
        container.get(probe).map_or(0, |_| {
            probing.saturating_add(setting("initialDelaySeconds", 0))
        })
    };
    let running = span("readinessProbe", "successThreshold", 1).max(span(
        "livenessProbe",
        "failureThreshold",
        3,
    ));
    span("startupProbe", "failureThreshold", 3).saturating_add(running)
}

/// In the order in which they matter.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Wait {
    Over(String),
    Until(Timestamp),
}

/// Fails the upgrade if a changed workload has been waited for long enough.
pub fn enforce(ctx: &mut Context, goal: &Revision) -> Fact<()> {
    let progressed = ctx
        .status
        .rollout
        .as_ref()
        .and_then(|it| it.progressed.as_ref());
    // The time-out has the last word, and names what was waited for.
    if progressed.is_some_and(|at| ctx.now >= later(at.0, duration(ctx.spec.upgrade.timeout))) {
        return Ok(());
    }
    let mut is_any_short = false;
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
        let (mut wait, is_short) = rollout.wait(ctx, WorkloadPods::take(ctx, &live, workload)?)?;
        // That nothing has happened is also what a watch that is behind would say.
        if matches!(wait, Some(Wait::Over(_))) {
            (wait, _) = rollout.wait(ctx, WorkloadPods::take_afresh(ctx, &live, workload)?)?;
        }
        is_any_short |= is_short;
        match wait {
            Some(Wait::Over(what)) => ctx.blockers.insert(
                0,
                Blocker::Failed {
                    key: key.clone(),
                    what,
                },
            ),
            Some(Wait::Until(time)) => ctx.wake_at(time),
            None => {}
        }
    }

    let now = ctx.stamp();
    let Some(rollout) = &mut ctx.status.rollout else {
        return Ok(());
    };
    let quiet = later(rollout.progressed.as_ref().unwrap_or(&now).0, PAUSE);
    if !is_any_short {
        rollout.pods_missing = None;
    } else if ctx.now < quiet {
        ctx.wake_at(quiet);
    } else if rollout.pods_missing.is_none() {
        rollout.pods_missing = Some(now);
        ctx.wake_at(later(ctx.now, PAUSE));
    }
    Ok(())
}

/// A workload that has been written, and whose pods are not all there yet.
struct Rolled<'a> {
    manifest: &'a Manifest,
    live: &'a Live,
    workload: &'a Workload,
}

impl Rolled<'_> {
    /// Also says whether its controller is not making pods that it should.
    fn wait(&self, ctx: &Context, survey: Option<WorkloadPods>) -> Fact<(Option<Wait>, bool)> {
        let Some(survey) = survey else {
            return Ok((None, false));
        };
        let members = survey.members(self.live);
        let kind = self.live.key.class();
        let is_up = |member: &&WorkloadPod| !member.live.deleting && member.pod.up_since.is_some();
        let (ready, before) = (
            members.iter().filter(is_up).count(),
            before::of(ctx, &self.live.key),
        );
        let was_ready = before.map_or(0, |record| usize::try_from(record.ready).unwrap_or(0));
        let beside = |member: &WorkloadPod| {
            let mut pods = survey.pods.values().filter_map(|it| it.pod());
            pods.any(|it| it.set_aside_from.is_some() && it.node == member.pod.node)
        };
        let has_stopped = |member: Option<&WorkloadPod>| match (kind, member) {
            (Kind::DaemonSet, Some(member)) => {
                let node = survey.nodes.get(&Kind::Node.key("", &member.pod.node));
                before.is_some_and(|record| !record.unhealthy.contains(&member.pod.node))
                    && node.is_some_and(|node| !ctx.is_fresh(node.created))
                    && !beside(member)
            }
            _ => ready < was_ready.min(self.workload.desired),
        };

        let mut waits = Vec::new();
        for member in members
            .iter()
            .filter(|it| it.updated && !it.live.deleting && !it.is_going())
        {
            if member.pod.up_since.is_none() && ctx.is_on_trial(member.live.created) {
                waits.extend(self.for_a_node(ctx, member, &survey)?);
                if has_stopped(Some(member)) {
                    waits.push(self.for_a_start(ctx, member)?);
                }
            }
        }
        let stops = members.iter().any(|it| it.live.deleting && !it.is_down());
        let takes_turns = kind == Kind::StatefulSet && ready < members.len();
        let present = members.iter().filter(|it| !it.live.deleting).count();
        let is_short = !stops
            && !takes_turns
            && (present < self.workload.desired || self.workload.complaint.is_some());
        if is_short {
            waits.extend(self.for_missing_pods(ctx, has_stopped(None))?);
        }
        Ok((waits.into_iter().min(), is_short))
    }

    fn for_a_node(
        &self,
        ctx: &Context,
        member: &WorkloadPod,
        survey: &WorkloadPods,
    ) -> Fact<Option<Wait>> {
        let spec = self.manifest.pod_spec().unwrap_or(&Value::Null);
        let node = &member.pod.node;
        let mut nodes = survey
            .nodes
            .values()
            .filter(|it| node.is_empty() || it.key.name == *node);
        if !member.pod.unschedulable || nodes.any(|node| placement::could_take(node, spec)) {
            return Ok(None);
        }
        let due = later(member.live.created, GRACE);
        if ctx.now < due {
            return Ok(Some(Wait::Until(due)));
        }
        let is_promised = events(ctx, member)?
            .iter()
            .any(|(_, it)| SCALE_UP.contains(&it.reason.as_str()));
        let cause = member.pod.trouble.as_deref().unwrap_or_default();
        Ok((!is_promised)
            .then(|| Wait::Over(format!("no node can take {}: {cause}", member.describe()))))
    }

    fn for_a_start(&self, ctx: &Context, member: &WorkloadPod) -> Fact<Wait> {
        let (pod, limit) = (member.pod, of(ctx, self.manifest));
        let began = ctx
            .status
            .rollout
            .as_ref()
            .and_then(|it| Some(it.started.as_ref()?.0));
        let since = pod
            .advanced
            .into_iter()
            .chain(pod.turned.filter(|_| pod.relapsed))
            .chain(began);
        // These times are only known to the second, and the wait must not come out short.
        let due = later(
            since.fold(member.live.created, Timestamp::max),
            limit + SignedDuration::from_secs(1),
        );
        if ctx.now < due {
            return Ok(Wait::Until(due));
        }
        let events = events(ctx, member)?;
        let with = |reason: &'static str| events.iter().filter(move |(_, it)| it.reason == reason);
        let count = |reason| with(reason).map(|(_, it)| it.count).sum::<usize>();
        let pulled = with("Pulled").map(|(at, _)| later(*at, limit)).max();
        if pod.creating && count("Pulling") > count("Pulled") - already_present(&events) {
            return Ok(Wait::Until(later(ctx.now, PAUSE)));
        }
        if let Some(due) = pulled.filter(|due| pod.creating && ctx.now < *due) {
            return Ok(Wait::Until(due));
        }
        let warning = events
            .iter()
            .filter(|(_, it)| it.is_warning)
            .max_by_key(|(at, _)| *at);
        let warning = warning.map(|(_, it)| format!("{}: {}", it.reason, it.message));
        let cause = pod
            .trouble
            .clone()
            .or(warning)
            .or(pod.init.clone())
            .unwrap_or("it is not ready".into());
        Ok(Wait::Over(format!(
            "{} has not started within the start limit of {limit:#}: {cause}",
            member.describe()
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
        let limit = of(ctx, self.manifest);
        let (judged, due) = (later(since.0, GRACE), later(since.0, limit));
        let due = Some(due).filter(|_| has_stopped);
        if due.is_none_or(|due| ctx.now < due) && ctx.now < judged {
            return Ok(Some(Wait::Until(due.map_or(judged, |due| due.min(judged)))));
        }
        // Only a Deployment's controller says why it has no pods.
        let complaint = self.workload.complaint.clone();
        let (cause, is_definite) = match pod_checks::dry_run(ctx, self.manifest)? {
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

/// A pod's Events, each with the time at which the apiserver last heard of it.
fn events(ctx: &Context, member: &WorkloadPod) -> Fact<Vec<(Timestamp, Event)>> {
    let events = ctx
        .facts
        .list(&ListWatch::events(member.live), Age::Fresh)?;
    let events = events.values().filter_map(|live| match &live.summary {
        Summary::Event(event) => Some((live.modified, event.clone())),
        _ => None,
    });
    Ok(events.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_has_as_long_as_its_probes_give_it() {
        for (container, seconds) in [
            (json!({}), 0),
            (json!({"readinessProbe": {"initialDelaySeconds": 200}}), 210),
            (
                json!({"startupProbe": {"failureThreshold": 60, "periodSeconds": 5}, "livenessProbe": {}}),
                330,
            ),
        ] {
            assert_eq!(allowed_by_probes(&container), seconds, "{container}");
        }
    }
}
