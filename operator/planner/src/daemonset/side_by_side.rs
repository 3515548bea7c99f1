//! A release's DaemonSets go past their canaries together (P3). One's failure takes the others back too, so until
//! then the whole release stays on the canaries' nodes.

use super::{added, pod_rollout, template, turn};
use crate::{
    Fact, all,
    context::{Context, Step},
    health::{Health, Read},
    model::{
        object::{Kind, Manifest},
        revision::Revision,
    },
};

/// `healths` has each workload of the goal, judged by itself. While a DaemonSet's canaries are not healthy, the
/// others are judged again, and keep to theirs.
pub fn keep_together(
    ctx: &Context,
    goal: &Revision,
    read: Read,
    healths: &mut [Health],
) -> Fact<()> {
    let is_on_trial = |it: &Manifest| {
        let desired = ctx.desired(goal, it);
        added::is_on_trial(ctx, goal, &desired) || template::proven(ctx, &desired).is_some()
    };
    let (healthy, behind): (Vec<_>, Vec<_>) = (goal.workloads().zip(healths))
        .filter(|(it, _)| it.key.class() == Kind::DaemonSet && is_on_trial(it))
        .partition(|(_, health)| health.has_healthy_canaries);
    if healthy.is_empty() {
        return Ok(());
    }
    // One that waits for a controller holds up nobody, as that controller may need another's new pods.
    let holds = |it: &Manifest| {
        Ok(ctx.live_at(goal, it).is_some() || turn::may_follow(ctx, goal, &it.key)?)
    };
    if all(behind.iter().map(|(it, _)| holds(it)))?.contains(&true) {
        for (daemon_set, health) in healthy {
            *health = pod_rollout::judge_with(ctx, goal, daemon_set, read, true)?;
            health.step += Step::note(format!(
                "{} goes no further until the other DaemonSets' canaries are healthy",
                daemon_set.key
            ));
        }
    }
    Ok(())
}
