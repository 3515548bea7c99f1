//! Where each node of a DaemonSet stands.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kube_core::{Selector, SelectorExt};

use super::batch::Budget;
use crate::{
    model::{
        object::Manifest,
        observed::{Live, Node, NodeState, Workload},
    },
    plan::{
        Context, before,
        history::Mode,
        member::{State, WorkloadPod},
        placement, start_limit,
        survey::WorkloadPods,
    },
};

pub struct Progress<'a> {
    pub total: usize,
    /// Pods of the goal on nodes that are up, oldest first.
    pub new: Vec<New<'a>>,
    /// Old pods on nodes that are up.
    pub old: Vec<&'a WorkloadPod<'a>>,
    /// Pods that are stopping on nodes that are up.
    pub leaving: Vec<&'a WorkloadPod<'a>>,
    /// Nodes that should have a pod and have none.
    pub missing: usize,
    /// Those nodes, if no other lacks a pod too, and so it is known which they are.
    pub vacant: Option<Vec<(&'a str, &'a Node)>>,
    /// The nodes that have joined since the rollout began, and when.
    pub joined: BTreeMap<&'a str, Timestamp>,
    /// Old pods on nodes that are down, are being removed, or have a taint that lets no new pod on.
    pub skipped: Vec<&'a WorkloadPod<'a>>,
    /// Pods of the goal on nodes that are down or are being removed.
    pub lost: Vec<&'a WorkloadPod<'a>>,
    /// Old pods that run on beside their successors.
    pub aside: Vec<WorkloadPod<'a>>,
    /// How many canaries there are to be. None outside an upgrade.
    pub wave: usize,
    /// When a pod's state next changes without any event.
    pub timer: Option<Timestamp>,
    /// The nodes that canaries come from, if not from all.
    candidates: Option<Selector>,
    /// Whether `canarySelector` is of no use, as it is invalid or matches no node in the cluster.
    pub selects_nothing: bool,
    /// Whether the revision changes this DaemonSet.
    pub changing: bool,
    /// The nodes that were unhealthy before the rollout, and that it does not wait for.
    pub excused: Vec<String>,
    /// In a rollback, how long a node may be without a healthy pod before the others go on.
    pub patience: SignedDuration,
}

pub struct New<'a> {
    pub member: &'a WorkloadPod<'a>,
    pub state: State,
    /// Whether it would be healthy if it did not have to soak as a canary.
    pub is_available: bool,
    pub canary: bool,
    /// When its soak ends, if it has one.
    soaks_until: Option<Timestamp>,
}

pub fn set_aside<'a>(survey: &'a WorkloadPods, agent: &Live) -> Vec<WorkloadPod<'a>> {
    let members = survey.pods.values().filter_map(|live| survey.member(live));
    members
        .filter(|member| member.pod.set_aside_from.as_ref() == Some(&agent.uid))
        .collect()
}

fn selects(selector: &Selector, member: &WorkloadPod) -> bool {
    member
        .node
        .is_some_and(|node| selector.matches(&node.labels))
}

impl<'a> Progress<'a> {
    pub fn take(
        ctx: &Context,
        manifest: &Manifest,
        agent: &Live,
        workload: &Workload,
        survey: &'a WorkloadPods,
        members: &'a [WorkloadPod<'a>],
        budget: &Budget,
    ) -> Self {
        let is_irreplaceable = |member: &WorkloadPod| {
            let taint = manifest
                .pod_spec()
                .zip(member.node)
                .and_then(|(spec, node)| placement::untolerated(spec, node));
            taint.is_some() && !member.updated && ctx.mode() != Mode::Back
        };
        let excused = before::excused(ctx, &agent.key).to_vec();
        let (down, up): (Vec<_>, Vec<_>) = members
            .iter()
            .partition(|member| member.is_going() || is_irreplaceable(member));
        // The pod of a node that has been deleted is about to be collected.
        let down = down.into_iter().filter(|member| member.node.is_some());
        let (lost, skipped): (Vec<_>, Vec<_>) = down.partition(|member| member.updated);
        let (leaving, staying): (Vec<&WorkloadPod>, Vec<_>) =
            up.iter().partition(|member| member.live.deleting);
        let (mut new, old): (Vec<&WorkloadPod>, Vec<_>) =
            staying.into_iter().partition(|member| member.updated);
        new.sort_by_key(|member| {
            (
                member.live.created,
                member.pod.up_since.is_none(),
                member.pod.up_since,
            )
        });

        // Of the DaemonSet's counters, these two do not move when a pod is deleted, so it does not
        // matter that they come by another watch than the pods. They may be late for a node that joins.
        let served: BTreeSet<_> = up
            .iter()
            .chain(&lost)
            .chain(&skipped)
            .map(|m| &m.pod.node)
            .collect();
        let missing = (workload.desired + workload.misscheduled).saturating_sub(served.len());
        let missing =
            missing.saturating_sub(excused.iter().filter(|node| !served.contains(node)).count());
        let podless = (survey.nodes.values())
            .filter(|live| missing > 0 && !served.contains(&live.key.name))
            .filter_map(|live| Some((live.key.name.as_str(), live.node()?)));
        let vacant = Some(Vec::from_iter(podless)).filter(|nodes| nodes.len() == missing);
        let joined = (survey
            .nodes
            .values()
            .filter(|live| ctx.is_fresh(live.created)))
        .map(|live| (live.key.name.as_str(), live.created))
        .collect();

        let nodes = &ctx.spec.upgrade.nodes;
        let selector = nodes.canary_selector.clone().map(Selector::try_from);
        let in_cluster = |selector: &Selector| {
            (survey.nodes.values().filter_map(|live| live.node()))
                .any(|node| selector.matches(&node.labels))
        };
        let selects_nothing = selector
            .as_ref()
            .is_some_and(|s| !s.as_ref().is_ok_and(in_cluster));
        // A DaemonSet that has no node among the chosen, such as one for GPUs, takes its own.
        let aside = set_aside(survey, agent);
        let candidates = (selector.and_then(Result::ok)).filter(|selector| {
            up.iter()
                .copied()
                .chain(&aside)
                .any(|member| selects(selector, member))
        });

        let mut census = Self {
            total: served.len() + missing,
            new: Vec::new(),
            old,
            leaving,
            missing,
            vacant,
            joined,
            skipped,
            lost,
            aside,
            wave: 0,
            timer: None,
            candidates,
            selects_nothing,
            changing: ctx
                .goal()
                .is_some_and(|goal| ctx.is_changing(&goal, &agent.key)),
            excused,
            patience: start_limit::of_rollback(ctx, manifest),
        };
        if matches!(ctx.mode(), Mode::Forward | Mode::Halted) {
            let available = up
                .iter()
                .filter(|member| census.is_candidate(member))
                .count()
                + missing;
            let unstated = if census.candidates.is_some() {
                available
            } else {
                budget.size
            };
            let wave = nodes
                .canary
                .map_or(unstated, |canary| canary.of(census.total).max(1));
            census.wave = wave.min(available);
        }
        let mut canaries = 0;
        for member in new {
            let canary = canaries < census.wave && census.is_candidate(member);
            canaries += usize::from(canary);
            let on_trial = ctx.is_on_trial(member.live.created) || !census.old.is_empty();
            let state = |soaks| match took_the_network_down(ctx, member) {
                _ if census.excused.contains(&member.pod.node) => State::Healthy,
                true => State::Starting,
                false => member.state(ctx, workload, soaks),
            };
            let (plain, state) = (state(false), state(canary && on_trial));
            census.timer = census
                .timer
                .into_iter()
                .chain(plain.timer())
                .chain(state.timer())
                .min();
            census.new.push(New {
                member,
                state,
                is_available: plain == State::Healthy,
                canary,
                soaks_until: (member.healthy_from(ctx, workload, canary && on_trial))
                    .filter(|_| canary || member.pod.restarts > 0),
            });
        }
        census
    }

    pub fn is_candidate(&self, member: &WorkloadPod) -> bool {
        self.candidates
            .as_ref()
            .is_none_or(|selector| selects(selector, member))
    }

    /// Nodes that are between two pods.
    pub fn in_flight(&self) -> usize {
        self.leaving.len() + self.missing
    }

    /// Pods that are on their way out, on nodes that are up.
    pub fn stopping(&self) -> impl Iterator<Item = &WorkloadPod<'a>> {
        let aside = self.aside.iter().filter(|old| !old.is_down());
        self.leaving.iter().copied().chain(aside)
    }

    pub fn canaries(&self) -> impl Iterator<Item = &New<'a>> {
        self.new.iter().filter(|new| new.canary)
    }

    pub fn canaries_are_healthy(&self) -> bool {
        self.canaries()
            .filter(|new| new.state == State::Healthy)
            .count()
            >= self.wave
    }

    /// Whether a pod counts as having soaked, with nothing to show that the watch was alive until then.
    /// A pod that was made later shows that, as events come in order.
    pub fn has_unwitnessed_soak(&self, ctx: &Context) -> bool {
        let newest = self.new.last().map(|new| new.member.live.created);
        let healthy = self.new.iter().filter(|new| new.state == State::Healthy);
        ctx.soaks()
            && healthy
                .filter_map(|new| new.soaks_until)
                .any(|end| newest < Some(end))
    }

    pub fn progress(&self) -> usize {
        let steps = |new: &New| match new.state {
            State::Healthy => 3,
            State::Soaking(_) => 2,
            _ => 1,
        };
        self.new.iter().map(steps).sum::<usize>() + self.leaving.len()
    }
}

/// A CNI agent can run, with no probe to say otherwise, on a node that it has left with no network.
fn took_the_network_down(ctx: &Context, member: &WorkloadPod) -> bool {
    let lost = |node: &Node| node.state == NodeState::NoNetwork && node.since > member.live.created;
    ctx.mode() == Mode::Forward
        && ctx.is_fresh(member.live.created)
        && member.node.is_some_and(lost)
}
