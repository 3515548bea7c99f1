//! Which old pods of a DaemonSet go next.

use holdfast_crds::Amount;
use serde::Deserialize;

use super::{census::Progress, window};
use crate::{
    model::{
        object::{Manifest, json::Json},
        observed::Workload,
    },
    plan::{
        Context,
        history::Mode,
        member::{State, WorkloadPod},
    },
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

pub fn surges(manifest: &Manifest) -> bool {
    stated(manifest, "/maxSurge").is_some()
}

impl Budget {
    pub fn of(ctx: &Context, manifest: &Manifest, workload: &Workload) -> Self {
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
            size: amount
                .map_or(1, |amount| amount.of(workload.desired))
                .max(1),
            surge: surge.is_some(),
        }
    }
}

#[derive(Default)]
pub struct Next<'a> {
    /// These serve nobody, so they cost no budget, and a fix is not stuck behind the fault it fixes.
    pub broken: Vec<&'a WorkloadPod<'a>>,
    pub batch: Vec<&'a WorkloadPod<'a>>,
}

pub fn next<'a>(
    ctx: &Context,
    census: &Progress<'a>,
    budget: &Budget,
    unpromoted: bool,
) -> Next<'a> {
    // A pod whose predecessor still runs beside it has nobody depending on it either.
    let covered = |old: &WorkloadPod| {
        census
            .aside
            .iter()
            .any(|aside| aside.pod.node == old.pod.node)
    };
    let (broken, mut old): (Vec<&WorkloadPod>, Vec<_>) = census
        .old
        .iter()
        .partition(|old| was_broken(ctx, old) || covered(old));
    if !broken.is_empty() {
        return Next {
            broken,
            ..Next::default()
        };
    }
    let zone = |member: &WorkloadPod<'a>| window::zone(ctx, member.node);
    old.sort_by_key(|member| {
        (
            zone(member),
            member.pod.up_since.is_some(),
            &member.pod.node,
        )
    });

    let reached = census.canaries().count() + census.in_flight();
    let room = if reached < census.wave {
        old.retain(|member| census.is_candidate(member));
        room_for_canaries(census, budget, reached)
    } else if unpromoted || !census.canaries_are_healthy() {
        0
    } else {
        window::room(ctx, census, budget.size)
    };

    let first_zone = old.first().map(|member| zone(member));
    if reached >= census.wave {
        old.retain(|member| Some(zone(member)) == first_zone);
    }
    old.truncate(room);
    Next { broken, batch: old }
}

/// A pod that has only stopped being Ready since the upgrade began may be its victim, or be having a
/// bad moment. It goes early, but within the budget.
fn was_broken(ctx: &Context, old: &WorkloadPod) -> bool {
    let started = ctx
        .status
        .rollout
        .as_ref()
        .and_then(|rollout| rollout.started.as_ref());
    let before = started.is_none_or(|started| old.pod.turned <= Some(started.0));
    old.pod.up_since.is_none() && (ctx.mode() != Mode::Forward || before || old.pod.crash_looping)
}

/// Canaries go a batch at a time and then soak together. The first batch is filled up even while
/// some of it starts, as a crash or a conflict may have cut it short.
fn room_for_canaries(census: &Progress, budget: &Budget, reached: usize) -> usize {
    let troubled =
        |state, member: &WorkloadPod| state != State::Healthy && member.pod.trouble.is_some();
    if census.new.iter().any(|new| troubled(new.state, new.member)) {
        return 0;
    }
    let starting = census.new.iter().filter(|new| !new.is_available).count();
    let room = match starting + census.in_flight() {
        0 => budget.size,
        busy => budget.size.saturating_sub(reached.max(busy)),
    };
    room.min(census.wave - reached)
}
