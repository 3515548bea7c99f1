//! `PodNetwork`: a fresh pod gets a sandbox on the node.
//!
//! The pod has the agent's image, which the node has, and a command that does not exist. The kubelet only
//! gets as far as that command once the sandbox has its network.

use holdfast_crds::{BuiltInCheck::PodNetwork, NodeRecord};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    failing_at,
    helper::{self, Helper},
    name_of,
    node::{Before, Subject, Updated},
    not_passed,
};
use crate::{
    Fact,
    context::{Context, Step, Update},
    health::pods,
    kinds::pod,
    model::{
        blocker::CheckState,
        object::{Kind, Manifest, ObjectKey, json::Json, references},
        observed::{NodeState, Pull},
        time::later,
        warning,
    },
};

/// An agent that has just started may not have written its configuration yet.
const SETTLING: SignedDuration = SignedDuration::from_secs(10);

/// When a pod is tried. A canary has a second one at the end of a long soak.
#[derive(Clone, Copy, serde::Serialize)]
enum Round {
    First,
    AfterSoak,
}

pub fn is_agent(daemon_set: &Manifest) -> bool {
    daemon_set.pod_spec().is_some_and(|spec| {
        ["/cni/net.d", "/cni/bin"]
            .iter()
            .any(|it| references::mounts_from_host(spec, it))
    })
}

fn key(ctx: &Context, subject: &Subject, round: Round) -> ObjectKey {
    let run = helper::run_of(ctx, (&subject.pod.live.uid, round));
    helper::key(Kind::Pod, &subject.daemon_set.key.namespace, &run)
}

fn probe(ctx: &Context, subject: &Subject, round: Round, daemon_set: &Manifest) -> Fact<Helper> {
    let agent = daemon_set.pod_spec().unwrap_or(&Value::Null);
    let mut spec =
        pod::running_nothing([(agent.text("/containers/0/image"), &json!("IfNotPresent"))]);
    spec.set("/nodeName", subject.node());
    spec.set("/tolerations", json!([{"operator": "Exists"}]));
    helper::ensure(ctx, helper::manifest(ctx, &key(ctx, subject, round), spec))
}

fn unverified(subject: &Subject, why: &str) -> Step {
    Update::Warn(warning::from_check(format_args!(
        "{} is unverified for {}: {why}",
        name_of(PodNetwork),
        subject.daemon_set.key
    )))
    .into()
}

const NO_ROOM: &str = "a node has turned its pod down";

pub fn before(ctx: &Context, subject: &Subject, record: &mut NodeRecord) -> Fact<Before> {
    let is_up = subject.pod.node.is_some_and(|it| it.state == NodeState::Up);
    if !is_up || !subject.proven(ctx, |_, it| is_agent(it)) {
        return Ok(Before::Recorded(Step::none()));
    }
    let waiting = |step: Step| {
        let what = format!(
            "trying whether a pod gets a sandbox on node {} before its update",
            subject.node()
        );
        Before::Waiting(step.and(not_passed(&name_of(PodNetwork), CheckState::Pending, what)))
    };
    let live = match subject.proven(ctx, |_, it| probe(ctx, subject, Round::First, it))? {
        Helper::Made(live) => live,
        Helper::Coming(step) => return Ok(waiting(step)),
        Helper::Refused(_, why) => {
            return Ok(Before::Recorded(unverified(
                subject,
                &why.replace(&key(ctx, subject, Round::First).name, "holdfast-check"),
            )));
        }
    };
    let due = later(live.created, subject.start_limit(ctx) / 4);
    let step = match live.pod().map(|it| &it.pull) {
        Some(Pull::Pending) if ctx.now < due => return Ok(waiting(Step::wake_at(due))),
        Some(Pull::Pulled | Pull::Failed(_)) => {
            record.network = true;
            Step::none()
        }
        Some(Pull::Pending) => {
            unverified(subject, "a node gave no sandbox before its update either")
        }
        _ => unverified(subject, NO_ROOM),
    };
    Ok(Before::Recorded(step.and(helper::delete(ctx, &live))))
}

pub fn after(ctx: &Context, node: &Updated, record: &NodeRecord) -> Fact<Step> {
    let (name, subject) = (name_of(PodNetwork), &node.subject);
    let settled = later(node.up_since, SETTLING);
    let (round, from) = match node.soak_ends {
        _ if !record.network => return Ok(Step::none()),
        Some(end) if end <= ctx.now && later(settled, SETTLING) < end => (Round::AfterSoak, end),
        Some(end) => (Round::First, end.min(settled)),
        None => (Round::First, ctx.now),
    };
    if ctx.now < from {
        return Ok(Step::wake_at(from));
    }
    let what = format!(
        "{} is Ready, and a new pod gets no sandbox on that node",
        subject.pod.describe()
    );
    let live = match probe(ctx, subject, round, subject.daemon_set)? {
        Helper::Made(live) => live,
        Helper::Coming(step) => return Ok(step.and(not_passed(&name, CheckState::Pending, what))),
        Helper::Refused(step, why) => {
            return Ok(step.and(not_passed(&name, CheckState::Unavailable, why)));
        }
    };
    let deadline = node
        .deadline(ctx)
        .max(later(live.created, subject.start_limit(ctx) / 2));
    Ok(match live.pod().map(|it| &it.pull) {
        Some(Pull::Pulled | Pull::Failed(_)) => Step::none(),
        Some(Pull::Pending) if ctx.now < deadline => failing_at(ctx, deadline, &name, what),
        Some(Pull::Pending) => {
            let cause = pods::last_warning(&pods::events(ctx, &live)?).map(|it| format!(": {it}"));
            not_passed(&name, CheckState::Failed, what + &cause.unwrap_or_default())
        }
        _ => unverified(subject, NO_ROOM),
    })
}

pub fn clean_up(ctx: &Context, subject: &Subject, record: &NodeRecord) -> Fact<Step> {
    if !record.network {
        return Ok(Step::none());
    }
    let existing = helper::existing(ctx, Kind::Pod)?;
    let probes = [Round::First, Round::AfterSoak]
        .into_iter()
        .filter_map(|round| existing.get(&key(ctx, subject, round)));
    Ok(probes.map(|live| helper::delete(ctx, live)).collect())
}
