//! What a rollout's progress means: what is wrong, what forbids going on, and the counts for the status.

use std::collections::BTreeSet;

use holdfast_crds::DaemonSetProgress;
use jiff::Timestamp;

use super::progress::{NewPod, Progress};
use crate::{
    Blocker,
    context::{Context, Step},
    health::{PodState, WorkloadPod, start_limit},
    model::{blocker::DrainState, object::ObjectKey, time::later},
};

const NAMED: usize = 10;
const NAMED_DRAINS: usize = 3;

impl<'a> Progress<'a> {
    /// The nodes that went down after this upgrade reached them. One that was being drained or
    /// removed was on its way out anyway.
    fn down_since_update(&self, ctx: &Context) -> impl Iterator<Item = &&'a WorkloadPod<'a>> {
        let upgrading = ctx.allows().has_canaries && self.changing;
        self.lost.iter().filter(move |pod| {
            upgrading
                && ctx.is_fresh(pod.live.created)
                && pod.summary.started.is_some()
                && pod.node.is_some_and(|node| {
                    !node.cordoned && !node.leaving && node.since >= pod.live.created
                })
        })
    }

    /// One node that goes silent may be on its way out too, and only pauses the rollout.
    fn node_loss(&self, ctx: &Context, key: &ObjectKey) -> Option<Blocker> {
        let mut silent = self.down_since_update(ctx);
        let what = format!(
            "{}: the node went down after its update",
            silent.next()?.describe()
        );
        Some(match silent.next() {
            Some(second) => Blocker::Failed {
                key: key.clone(),
                what: format!("{what}, and so did node {}", second.summary.node),
            },
            None => Blocker::waiting(key, what),
        })
    }

    /// The worst thing about the nodes that have been reached.
    pub fn trouble(&self, ctx: &Context, key: &ObjectKey) -> Option<Blocker> {
        let node_loss = self.node_loss(ctx, key);
        if node_loss.as_ref().is_some_and(Blocker::is_failure) {
            return node_loss;
        }
        let unhealthy = self.new.iter().filter(|new| new.state != PodState::Healthy);
        let is_joining = |new: &NewPod| {
            ctx.allows().prunes
                && new.state != PodState::Crashing
                && joins_until(ctx, new) > Some(ctx.now)
        };
        let worst = unhealthy.min_by_key(|new| match new.state {
            PodState::Crashing => 0,
            _ if new.check.as_ref().is_some_and(Blocker::is_failure) => 0,
            _ if is_joining(new) => 5,
            PodState::Starting if new.pod.summary.trouble.is_some() => 1,
            PodState::Starting => 2,
            PodState::Checking => 3,
            _ => 4,
        });
        if let Some(new) = worst {
            return Some(
                match new
                    .check
                    .clone()
                    .unwrap_or_else(|| new.pod.blocker(ctx, key, new.state))
                {
                    Blocker::Waiting { key, what } if is_joining(new) => {
                        Blocker::Joining { key, what }
                    }
                    blocker => blocker,
                },
            );
        }
        let lost = self
            .lost
            .iter()
            .find(|it| !self.excused.contains(&it.summary.node));
        let what = match (self.stopping().next(), lost) {
            _ if node_loss.is_some() => return node_loss,
            _ if self.missing > 0 => {
                format!("{} of {} nodes have no pod", self.missing, self.total)
            }
            (Some(pod), _) => format!("{} has not stopped yet", pod.describe()),
            (_, Some(pod)) if self.new.is_empty() => {
                format!("{}: its node is down", pod.describe())
            }
            _ => return None,
        };
        Some(Blocker::waiting(key, what))
    }

    /// Why an upgrade may not touch any more nodes.
    pub fn obstacle(&self, ctx: &Context, key: &ObjectKey) -> Option<Blocker> {
        let allowed = ctx.spec.upgrade.nodes.max_unreachable.of(self.total);
        let is_unreachable =
            |it: &&WorkloadPod| it.is_down() && !it.node.is_some_and(|node| node.leaving);
        let down = Vec::from_iter(self.skipped.iter().copied().filter(is_unreachable));
        let what = if !ctx.allows().verifies {
            return None;
        } else if let Some(node_loss) = self.node_loss(ctx, key) {
            return Some(node_loss);
        } else if down.len() > allowed {
            format!(
                "{} of {} nodes are down ({}), and upgrade.nodes.maxUnreachable allows {allowed}",
                down.len(),
                self.total,
                names(down.iter().copied()).join(", ")
            )
        } else if self.selects_nothing && self.new.is_empty() && !self.old.is_empty() {
            "upgrade.nodes.canarySelector matches no node".into()
        } else {
            return None;
        };
        Some(Blocker::waiting(key, what))
    }

    /// `None` if nothing is being rolled, and the DaemonSet is only short of a healthy pod.
    pub fn report(&self, ctx: &Context, key: &ObjectKey) -> Option<DaemonSetProgress> {
        if ctx.allows().prunes && self.old.is_empty() && self.skipped.is_empty() {
            return None;
        }
        let with = |test: fn(PodState) -> bool| {
            self.new
                .iter()
                .filter(move |new| test(new.state))
                .map(|new| new.pod)
        };
        let soaking = || {
            with(|s| {
                matches!(
                    s,
                    PodState::Starting | PodState::Soaking(_) | PodState::Checking
                )
            })
            .chain(self.leaving.iter().copied())
        };
        let failed =
            || with(|s| s == PodState::Crashing).chain(self.down_since_update(ctx).copied());
        let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);

        let mut report = DaemonSetProgress::default();
        (report.namespace, report.name) = (key.namespace.clone(), key.name.clone());
        let unharmed = self.lost.len() - self.down_since_update(ctx).count();
        report.updated = count(with(|s| s == PodState::Healthy).count() + unharmed);
        report.soaking = count(soaking().count() + self.missing);
        report.waiting = count(self.old.len());
        report.skipped = count(self.skipped.len());
        report.failed = count(failed().count());
        report.soaking_nodes = names(soaking());
        report.skipped_nodes = names(self.skipped.iter().copied());
        report.failed_nodes = names(failed());
        Some(report)
    }
}

/// Takes the blockers out of the step of the nodes that wait, and returns the one to name. A node that cannot be
/// drained is named in a note for as long as others go first.
pub fn held_up(waiting: &mut Step, progress: &Progress) -> Option<Blocker> {
    let mut blockers = std::mem::take(&mut waiting.blockers);
    blockers.sort_by_key(|it| (it.awaits_person(), it.drain_state()));
    let stuck = Vec::from_iter(
        blockers
            .iter()
            .filter(|it| it.drain_state() == Some(DrainState::Blocked)),
    );
    waiting.retry |= !stuck.is_empty();
    waiting
        .notes
        .extend(stuck.iter().take(NAMED_DRAINS).map(ToString::to_string));
    Some(match blockers.into_iter().next()? {
        Blocker::Drain {
            key,
            what,
            state: state @ DrainState::LeftToOthers,
        } => Blocker::Drain {
            key,
            what: format!(
                "{} of {} nodes still have an old pod; {what}",
                progress.old.len(),
                progress.total
            ),
            state,
        },
        blocker => blocker,
    })
}

/// Until when the node of a pod that has never been Ready counts as joining.
pub fn joins_until(ctx: &Context, new: &NewPod) -> Option<Timestamp> {
    let node = new
        .pod
        .node
        .filter(|_| new.state == PodState::Starting && !new.pod.summary.relapsed)?;
    Some(later(node.since, start_limit::least(ctx)))
}

fn names<'a>(own: impl Iterator<Item = &'a WorkloadPod<'a>>) -> Vec<String> {
    let names: BTreeSet<_> = own.map(|pod| &pod.summary.node).collect();
    names.into_iter().take(NAMED).cloned().collect()
}
