//! The health of a Deployment or a StatefulSet, which Kubernetes rolls by itself.

use super::stateful_set;
use crate::{
    Blocker, Write,
    context::Context,
    health::{Health, PodState, WorkloadPod, WorkloadPods, before, pods},
    model::{
        object::Kind,
        observed::{Live, Workload},
    },
};

pub fn judge(ctx: &Context, live: &Live, workload: &Workload, seen: &WorkloadPods) -> Health {
    let key = &live.key;
    let own = seen.made_by(live);
    let mut health = Health::of(&own);
    let (new, old): (Vec<&WorkloadPod>, Vec<_>) = own.iter().partition(|pod| pod.updated);

    // With no readiness probe, only time tells a healthy controller from one that is about to crash.
    let soaks = |pod: &WorkloadPod| ctx.allows().verifies && ctx.is_on_trial(pod.live.created);
    let states: Vec<_> = (new.into_iter().filter(|pod| !pod.live.deleting))
        .map(|pod| (pod, pod.state(ctx, workload, soaks(pod))))
        .collect();
    states
        .iter()
        .for_each(|(pod, state)| health.note_state(pod, *state));
    let count =
        |test: fn(&PodState) -> bool| states.iter().filter(|(_, state)| test(state)).count();
    let healthy = count(|state| *state == PodState::Healthy);
    let serving = (states.iter())
        .filter(|(pod, _)| pod.state(ctx, workload, false) == PodState::Healthy)
        .count();
    health.progress = serving + healthy;
    health.wake_at(states.iter().filter_map(|(_, state)| state.timer()).min());
    health.wake_at(
        states
            .iter()
            .filter_map(|(m, _)| m.state(ctx, workload, false).timer())
            .min(),
    );

    let lingering = old.iter().find(|pod| !pod.is_down());
    let excused = before::excused(ctx, key).len();
    health.serving = serving + excused >= workload.desired && lingering.is_none();
    health.done = healthy + excused >= workload.desired && lingering.is_none();
    if health.done {
        return health;
    }

    let with = |wanted: fn(&PodState) -> bool| {
        let (pod, state) = states.iter().find(|(_, state)| wanted(state))?;
        Some(pod.blocker(ctx, key, *state))
    };
    let stranded = old
        .iter()
        .find(|pod| pod.is_down() && serving < workload.desired);
    let blocker = with(|state| *state == PodState::Crashing)
        .or_else(|| {
            Some(Blocker::waiting(
                key,
                pods::waits_for(&stranded?.describe(), true),
            ))
        })
        .or_else(|| with(|state| *state == PodState::Starting))
        .or_else(|| Some(Blocker::waiting(key, workload.complaint.clone()?)))
        .or_else(|| {
            let pod = lingering?;
            Some(match workload.manual && !pod.live.deleting {
                true => Blocker::LeftToOwner {
                    key: key.clone(),
                    what: format!("{} is old", pod.describe()),
                },
                false => Blocker::waiting(key, pods::waits_for(&pod.describe(), false)),
            })
        })
        .or_else(|| with(|state| state.timer().is_some()))
        .unwrap_or_else(|| {
            Blocker::waiting(key, format!("{healthy} of {} pods run", workload.desired))
        });
    health.serving |= blocker.awaits_person();
    health.blockers.push(blocker);

    if !ctx.allows().advances {
        return health;
    }
    if key.class() == Kind::StatefulSet {
        health
            .writes
            .extend(stateful_set::unstick(ctx, workload, &old));
    }
    let stale = next_with_stale_config(&own, workload.desired.saturating_sub(excused));
    health
        .writes
        .extend(stale.map(|pod| Write::delete(pod.live)));
    health
}

/// Their controller sees nothing wrong with these pods. One that serves goes while all others do.
fn next_with_stale_config<'a>(
    own: &'a [WorkloadPod<'a>],
    desired: usize,
) -> Option<&'a WorkloadPod<'a>> {
    let is_up = |pod: &&WorkloadPod| !pod.live.deleting && pod.summary.up_since.is_some();
    let stale = own
        .iter()
        .filter(|it| it.stale_config && !it.live.deleting && !it.is_down());
    let next = stale.min_by_key(is_up)?;
    (!is_up(&next) || own.iter().filter(is_up).count() >= desired).then_some(next)
}
