//! Puts the nodes of a DaemonSet through their checks, once their pods are replaced.

use std::collections::BTreeSet;

use super::progress::Progress;
use crate::{
    Blocker, Fact, all,
    checks::node::{self, Subject, Updated},
    context::{Context, Step, Update},
    health::{PodState, Read, WorkloadPods},
    model::{object::Manifest, revision::Revision},
};

/// A node that has not passed is not healthy, whatever its pod is.
pub fn after(
    ctx: &Context,
    goal: &Revision,
    daemon_set: &Manifest,
    seen: &WorkloadPods,
    progress: &mut Progress,
    read: Read,
) -> Fact<Step> {
    if !ctx.allows().verifies || !progress.changing {
        return Ok(Step::none());
    }
    let in_hand =
        BTreeSet::from_iter(node::records(ctx, &daemon_set.key).map(|it| it.name.as_str()));
    let untouched = BTreeSet::from_iter(progress.old.iter().map(|it| it.summary.node.as_str()));
    let steps = all(progress.new.iter().map(|new| {
        let name = new.pod.summary.node.as_str();
        // An old pod that runs on beside the new one would pass for it.
        let is_due = new.is_available
            && (new.canary || in_hand.contains(name))
            && !progress.surging.contains(name);
        let Some(up_since) = new.pod.summary.up_since.filter(|_| is_due) else {
            return Ok(Step::none());
        };
        let subject = Subject {
            goal,
            daemon_set,
            pod: new.pod,
        };
        let soak_ends = new.soaks_until.filter(|_| new.canary && ctx.soaks());
        node::after(
            ctx,
            &Updated {
                subject,
                up_since,
                soak_ends,
                untouched: &untouched,
                read,
            },
            new.canary,
        )
    }))?;
    let mut total = Step::none();
    for (new, mut step) in progress.new.iter_mut().zip(steps) {
        new.check = Blocker::foremost(&std::mem::take(&mut step.blockers)).cloned();
        if new.check.is_some() {
            (new.state, new.is_available) = (PodState::Checking, false);
        }
        total += step;
    }
    let has_left = |name: &str| {
        seen.node(name)
            .is_none_or(|it| it.node().is_some_and(|it| it.leaving))
    };
    let left = node::records(ctx, &daemon_set.key).filter(|it| has_left(&it.name));
    Ok(total.and(Step::from_iter(
        left.map(|it| Update::NodeEnded(it.pod.clone())),
    )))
}
