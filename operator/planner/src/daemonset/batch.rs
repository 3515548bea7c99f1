//! Which old pods of a DaemonSet go next.

use holdfast_crds::{Amount, Drain};
use serde::Deserialize;

use super::{drain, progress::Progress, window};
use crate::{
    context::Context,
    health::{PodState, WorkloadPod, before},
    model::object::{Kind, Manifest, ObjectKey, json::Json},
};

pub struct Budget {
    /// How many nodes are updated at a time.
    pub size: usize,
    /// Whether a node's new pod starts before its old one stops.
    pub surge: bool,
}

fn stated(manifest: &Manifest, field: &str) -> Option<Amount> {
    let rolling = manifest.body().at("/spec/updateStrategy/rollingUpdate");
    Amount::deserialize(rolling.at(field))
        .ok()
        .filter(|amount| amount.of(1) > 0)
}

/// Whether it is a DaemonSet whose new pods start beside the old ones.
pub fn surges(manifest: &Manifest) -> bool {
    manifest.key.class() == Kind::DaemonSet && stated(manifest, "/maxSurge").is_some()
}

impl Budget {
    pub fn of(ctx: &Context, manifest: &Manifest, nodes: usize) -> Self {
        let stated = |field| stated(manifest, field);
        let surge = stated("/maxSurge");
        let amount = ctx
            .spec
            .upgrade
            .nodes
            .batch
            .or(surge)
            .or(stated("/maxUnavailable"));
        Self {
            size: amount.map_or(1, |amount| amount.of(nodes)).max(1),
            surge: surge.is_some(),
        }
    }
}

#[derive(Default)]
pub struct NextPods<'a> {
    /// These serve nobody, so they cost no budget, and a fix is not stuck behind the fault it fixes.
    pub broken: Vec<&'a WorkloadPod<'a>>,
    /// The others that may be taken now, in order, and for how many of them there is room.
    pub line: Vec<&'a WorkloadPod<'a>>,
    pub room: usize,
}

pub fn next<'a>(
    ctx: &Context,
    key: &ObjectKey,
    progress: &Progress<'a>,
    budget: &Budget,
    keeps_to_canaries: bool,
) -> NextPods<'a> {
    let (broken, mut old): (Vec<&WorkloadPod>, Vec<_>) = progress
        .old
        .iter()
        .partition(|old| is_unneeded(ctx, key, progress, old));
    if !broken.is_empty() {
        return NextPods {
            broken,
            ..NextPods::default()
        };
    }
    let zone = |pod: &WorkloadPod<'a>| window::zone(ctx, pod.node);
    let reached = progress.canaries().count() + progress.in_flight();
    let takes_canaries = progress.canaries().count() < progress.canary_count;
    let (record, waits) = (
        ctx.status.ledger.checks.canaries.get(&key.path()),
        ctx.spec.upgrade.nodes.drain == Drain::Wait,
    );
    old.sort_by_cached_key(|pod| {
        // A node that has just joined has nothing to lose, and so would show nothing as a canary.
        let is_in_hand = pod.node.is_some_and(|it| drain::is_held(ctx, it))
            || takes_canaries && record.is_some_and(|it| it.nodes.contains(&pod.summary.node));
        let is_young =
            takes_canaries && ctx.is_fresh(pod.live.created) && pod.summary.up_since.is_none();
        (
            !is_in_hand,
            is_young || takes_canaries && progress.deselected.contains(pod.summary.node.as_str()),
            zone(pod),
            pod.summary.up_since.is_some(),
            &pod.summary.node,
        )
    });
    let room = if takes_canaries {
        old.retain(|pod| progress.is_candidate(pod));
        room_for_canaries(progress, budget, reached)
    } else if keeps_to_canaries || !progress.canaries_are_healthy() {
        return NextPods::default();
    } else {
        let first_zone = old.first().map(|pod| zone(pod));
        old.retain(|pod| waits || Some(zone(pod)) == first_zone);
        window::room(ctx, progress, budget.size)
    };
    NextPods {
        broken,
        line: old,
        room,
    }
}

/// Nobody depends on a pod that is broken, nor on one whose predecessor still runs beside it.
pub fn is_unneeded(ctx: &Context, key: &ObjectKey, progress: &Progress, old: &WorkloadPod) -> bool {
    was_broken(ctx, key, old) || progress.surging.contains(old.summary.node.as_str())
}

/// A pod that has only stopped being Ready since the upgrade began may be its victim, or be having a
/// bad moment. It goes early, but within the budget.
fn was_broken(ctx: &Context, key: &ObjectKey, old: &WorkloadPod) -> bool {
    // Times are whole seconds. Within the first one, only the note from before the upgrade can tell.
    let is_noted = || {
        before::of(ctx, key).is_some_and(|it| it.unhealthy.contains(&old.summary.node))
            || ctx.is_on_trial(old.live.created)
    };
    let is_from_before = ctx.started().is_none_or(|started| {
        let turned = old.summary.turned;
        old.live.created < started
            && (turned < Some(started) || turned == Some(started) && is_noted())
    });
    // Its users may not have noticed, as when only a sidecar crashes, and then they are drained like any others.
    let is_spared = ctx.spec.upgrade.nodes.drain != Drain::Never && old.summary.may_serve;
    old.summary.up_since.is_none()
        && !is_spared
        && (!ctx.allows().verifies || is_from_before || old.summary.crash_looping)
}

/// Canaries go a batch at a time and then soak together. The first batch is filled up even while
/// some of it starts, as a crash or a conflict may have cut it short.
fn room_for_canaries(progress: &Progress, budget: &Budget, reached: usize) -> usize {
    let troubled =
        |state, pod: &WorkloadPod| state != PodState::Healthy && pod.summary.trouble.is_some();
    if progress.new.iter().any(|new| troubled(new.state, new.pod)) {
        return 0;
    }
    let starting = progress.new.iter().filter(|new| !new.is_available).count();
    let room = match starting + progress.in_flight() {
        0 => budget.size,
        busy => budget.size.saturating_sub(reached.max(busy)),
    };
    room.min(progress.canary_count.saturating_sub(reached))
}
