//! Where each node of a DaemonSet stands.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use kube_core::{Selector, SelectorExt};
use serde_json::Value;

use super::{batch::Budget, template};
use crate::{
    Blocker,
    context::Context,
    health::{PodState, WorkloadPod, WorkloadPods, before, placement, start_limit},
    model::{
        labels,
        object::Manifest,
        observed::{Live, Node, NodeState, Workload},
    },
};

pub struct Progress<'a> {
    pub total: usize,
    /// Pods of the goal on nodes that are up, oldest first.
    pub new: Vec<NewPod<'a>>,
    /// Old pods on nodes that are up.
    pub old: Vec<&'a WorkloadPod<'a>>,
    /// Pods that are stopping on nodes that are up.
    pub leaving: Vec<&'a WorkloadPod<'a>>,
    /// Nodes that should have a pod and have none.
    pub missing: usize,
    /// Excused nodes that had a pod before the rollout and have none. They are not among those.
    pub missing_excused: usize,
    /// The `missing` nodes, if as many of those that it is for have no pod, and so it is known which they are.
    pub vacant: Option<Vec<(&'a str, &'a Node)>>,
    /// While canaries are chosen, the nodes with an old pod that the goal is no longer for.
    pub deselected: BTreeSet<&'a str>,
    /// The nodes that have joined since the rollout began, and when.
    pub joined: BTreeMap<&'a str, Timestamp>,
    /// Old pods on nodes that are down, are being removed, or have a taint that lets no new pod on.
    pub skipped: Vec<&'a WorkloadPod<'a>>,
    /// Pods of the goal on nodes that are down or are being removed.
    pub lost: Vec<&'a WorkloadPod<'a>>,
    /// Old pods that run on beside their successors.
    pub aside: Vec<WorkloadPod<'a>>,
    /// Their nodes.
    pub surging: HashSet<&'a str>,
    /// How many canaries there are to be. None outside an upgrade.
    pub canary_count: usize,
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

pub struct NewPod<'a> {
    pub pod: &'a WorkloadPod<'a>,
    pub state: PodState,
    /// Whether it would be healthy if it did not have to soak as a canary.
    pub is_available: bool,
    pub canary: bool,
    /// The check that its node has not passed.
    pub check: Option<Blocker>,
    /// When its soak ends, if it has one.
    pub soaks_until: Option<Timestamp>,
}

pub fn set_aside<'a>(seen: &'a WorkloadPods, daemon_set: &Live) -> Vec<WorkloadPod<'a>> {
    let is_aside = |live: &&Arc<Live>| {
        live.pod()
            .is_some_and(|it| it.set_aside_from.as_ref() == Some(&daemon_set.uid))
    };
    seen.pods
        .values()
        .filter(is_aside)
        .filter_map(|live| seen.get(live))
        .collect()
}

fn selects(selector: &Selector, pod: &WorkloadPod) -> bool {
    pod.node.is_some_and(|node| selector.matches(&node.labels))
}

impl<'a> Progress<'a> {
    pub fn of(
        ctx: &Context,
        manifest: &Manifest,
        daemon_set: &Live,
        workload: &Workload,
        seen: &'a WorkloadPods,
        own: &'a [WorkloadPod<'a>],
        budget: &Budget,
    ) -> Self {
        let is_irreplaceable = |pod: &WorkloadPod| {
            let taint = manifest
                .pod_spec()
                .zip(pod.node)
                .and_then(|(spec, node)| placement::untolerated(spec, node));
            taint.is_some() && !pod.updated && !ctx.allows().undoes
        };
        let excused = before::excused(ctx, &daemon_set.key).to_vec();
        let (down, up): (Vec<_>, Vec<_>) = own
            .iter()
            .partition(|pod| pod.is_going() || is_irreplaceable(pod));
        // The pod of a node that has been deleted is about to be collected.
        let down = down.into_iter().filter(|pod| pod.node.is_some());
        let (lost, skipped): (Vec<_>, Vec<_>) = down.partition(|pod| pod.updated);
        let (leaving, staying): (Vec<&WorkloadPod>, Vec<_>) =
            up.iter().partition(|pod| pod.live.deleting);
        let (mut new, old): (Vec<&WorkloadPod>, Vec<_>) =
            staying.into_iter().partition(|pod| pod.updated);
        new.sort_by_key(|pod| {
            (
                pod.live.created,
                pod.summary.up_since.is_none(),
                pod.summary.up_since,
            )
        });

        // Of the DaemonSet's counters, these two do not move when a pod is deleted, so it does not
        // matter that they come by another watch than the pods. They may be late for a node that joins.
        let served: HashSet<_> = up
            .iter()
            .chain(&lost)
            .chain(&skipped)
            .map(|m| &m.summary.node)
            .collect();
        let missing = (workload.desired + workload.misscheduled).saturating_sub(served.len());
        let unserved = || excused.iter().filter(|node| !served.contains(node));
        let missing_excused = missing.min(unserved().filter(|node| !node.is_empty()).count());
        let missing = missing.saturating_sub(unserved().count());
        let spec = manifest.pod_spec().unwrap_or(&Value::Null);
        let is_selected = placement::selector_of(spec);
        let podless = (seen.nodes.values())
            .filter(|live| missing > 0 && !served.contains(&live.key.name))
            .filter(|live| is_selected(live))
            .filter_map(|live| Some((live.key.name.as_str(), live.node()?)))
            .filter(|(_, node)| placement::untolerated(spec, node).is_none());
        let mut vacant = Vec::from_iter(podless);
        // Most DaemonSets are not wanted on a node that is down.
        if vacant.len() > missing {
            vacant.retain(|(_, node)| node.state != NodeState::Down);
        }
        let vacant = Some(vacant).filter(|nodes| nodes.len() == missing);
        let deselected = match daemon_set.mark(labels::CANARY).is_some() || new.is_empty() {
            true => {
                let selected = seen.nodes.values().filter(|it| is_selected(it));
                let selected = HashSet::<_>::from_iter(selected.map(|it| it.key.name.as_str()));
                old.iter()
                    .map(|it| it.summary.node.as_str())
                    .filter(|it| !selected.contains(it))
                    .collect()
            }
            false => BTreeSet::new(),
        };
        let joined = (seen
            .nodes
            .values()
            .filter(|live| ctx.is_fresh(live.created)))
        .map(|live| (live.key.name.as_str(), live.created))
        .collect();

        let nodes = &ctx.spec.upgrade.nodes;
        let selector = nodes.canary_selector.clone().map(Selector::try_from);
        let in_cluster = |selector: &Selector| {
            (seen.nodes.values().filter_map(|live| live.node()))
                .any(|node| selector.matches(&node.labels))
        };
        let selects_nothing = selector
            .as_ref()
            .is_some_and(|s| !s.as_ref().is_ok_and(in_cluster));
        // A DaemonSet that has no node among the chosen, such as one for GPUs, takes its own.
        let aside = set_aside(seen, daemon_set);
        let candidates = (selector.and_then(Result::ok)).filter(|selector| {
            up.iter()
                .copied()
                .chain(&aside)
                .any(|pod| selects(selector, pod))
        });

        let mut progress = Self {
            total: served.len() + missing,
            new: Vec::new(),
            old,
            leaving,
            missing,
            missing_excused,
            vacant,
            deselected,
            joined,
            skipped,
            lost,
            surging: aside.iter().map(|it| it.summary.node.as_str()).collect(),
            aside,
            canary_count: 0,
            timer: None,
            candidates,
            selects_nothing,
            changing: ctx
                .goal()
                .is_some_and(|goal| ctx.is_changing(&goal, &daemon_set.key)),
            excused,
            patience: start_limit::of_rollback(ctx, manifest),
        };
        if ctx.allows().has_canaries {
            let available = up.iter().filter(|pod| progress.is_candidate(pod)).count() + missing;
            let unstated = if progress.candidates.is_some() {
                available
            } else {
                budget.size
            };
            let canary_count = nodes
                .canary
                .map_or(unstated, |canary| canary.of(progress.total).max(1));
            progress.canary_count = match template::is_confined(daemon_set) {
                true => available,
                false => canary_count.min(available),
            };
        }
        let record = ctx
            .goal()
            .and_then(|goal| template::record(ctx, &ctx.desired(&goal, manifest)));
        let mut canaries = 0;
        for pod in new {
            let is_invited = record.is_none_or(|it| it.passed || template::is_invited(it, pod));
            let canary =
                canaries < progress.canary_count && progress.is_candidate(pod) && is_invited;
            canaries += usize::from(canary);
            let on_trial = ctx.is_on_trial(pod.live.created) || !progress.old.is_empty();
            let state = |soaks| match took_the_network_down(ctx, pod) {
                _ if progress.excused.contains(&pod.summary.node) => PodState::Healthy,
                true => PodState::Starting,
                false => pod.state(ctx, workload, soaks),
            };
            let (plain, state) = (state(false), state(canary && on_trial));
            progress.timer = progress
                .timer
                .into_iter()
                .chain(plain.timer())
                .chain(state.timer())
                .min();
            progress.new.push(NewPod {
                pod,
                state,
                is_available: plain == PodState::Healthy,
                canary,
                check: None,
                soaks_until: (pod.healthy_from(ctx, workload, canary && on_trial))
                    .filter(|_| canary || pod.summary.restarts > 0),
            });
        }
        progress
    }

    pub fn is_candidate(&self, pod: &WorkloadPod) -> bool {
        self.candidates
            .as_ref()
            .is_none_or(|selector| selects(selector, pod))
    }

    /// Of the nodes that are being drained, those whose old pod has gone and whose new one is not healthy yet.
    pub fn unfinished_nodes(&self, ctx: &Context, seen: &WorkloadPods) -> Vec<String> {
        let held = seen
            .nodes
            .values()
            .filter(|it| it.mark(labels::DRAINING) == Some(ctx.name));
        let held = Vec::from_iter(held.map(|it| it.key.name.as_str()));
        if held.is_empty() {
            return Vec::new();
        }
        let stopping = HashSet::<_>::from_iter(self.stopping().map(|it| it.summary.node.as_str()));
        let others = self.old.iter().chain(&self.skipped).chain(&self.lost);
        let (others, new) = (
            HashSet::<_>::from_iter(others.map(|it| it.summary.node.as_str())),
            self.new_by_node(),
        );
        let is_unfinished = |name: &&str| match new.get(name) {
            _ if stopping.contains(name) => true,
            Some(new) => {
                new.state != PodState::Healthy
                    || new.pod.summary.up_since.is_none() && new.pod.summary.trouble.is_none()
            }
            None => self.missing + self.missing_excused > 0 && !others.contains(name),
        };
        held.into_iter()
            .filter(is_unfinished)
            .map(String::from)
            .collect()
    }

    /// The oldest new pod of each node.
    pub fn new_by_node(&self) -> HashMap<&str, &NewPod<'a>> {
        self.new
            .iter()
            .rev()
            .map(|it| (it.pod.summary.node.as_str(), it))
            .collect()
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

    pub fn canaries(&self) -> impl Iterator<Item = &NewPod<'a>> {
        self.new.iter().filter(|new| new.canary)
    }

    pub fn canaries_are_healthy(&self) -> bool {
        self.canaries()
            .filter(|new| new.state == PodState::Healthy)
            .count()
            >= self.canary_count
    }

    /// Whether a pod counts as having soaked, with nothing to show that the watch was alive until then.
    /// A pod that was made later shows that, as events come in order.
    pub fn has_unwitnessed_soak(&self, ctx: &Context) -> bool {
        let newest = self.new.last().map(|new| new.pod.live.created);
        let healthy = self.new.iter().filter(|new| new.state == PodState::Healthy);
        ctx.soaks()
            && healthy
                .filter_map(|new| new.soaks_until)
                .any(|end| newest < Some(end))
    }

    pub fn steps_taken(&self) -> usize {
        let steps = |new: &NewPod| match new.state {
            PodState::Healthy => 3,
            PodState::Soaking(_) | PodState::Checking => 2,
            _ => 1,
        };
        self.new.iter().map(steps).sum::<usize>() + self.leaving.len()
    }
}

/// A CNI agent can run, with no probe to say otherwise, on a node that it has left with no network.
fn took_the_network_down(ctx: &Context, pod: &WorkloadPod) -> bool {
    let lost = |node: &Node| node.state == NodeState::NoNetwork && node.since > pod.live.created;
    ctx.allows().verifies && ctx.is_fresh(pod.live.created) && pod.node.is_some_and(lost)
}
