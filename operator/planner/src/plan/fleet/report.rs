//! What a census means: what is wrong, what forbids going on, and the counts for the status.

use std::collections::BTreeSet;

use holdfast_crds::DaemonSetProgress;

use super::census::Progress;
use crate::{
    model::object::ObjectKey,
    plan::{
        Blocker, Context,
        history::Mode,
        member::{State, WorkloadPod},
    },
};

const NAMED: usize = 10;

impl<'a> Progress<'a> {
    /// The nodes that went down after this upgrade reached them. One that was being drained or
    /// removed was on its way out anyway.
    fn casualties(&self, ctx: &Context) -> impl Iterator<Item = &&'a WorkloadPod<'a>> {
        let upgrading = matches!(ctx.mode(), Mode::Forward | Mode::Halted) && self.changing;
        self.lost.iter().filter(move |member| {
            upgrading
                && ctx.is_fresh(member.live.created)
                && member.pod.started.is_some()
                && member.node.is_some_and(|node| {
                    !node.cordoned && !node.leaving && node.since > member.live.created
                })
        })
    }

    /// One node that goes silent may be on its way out too, and only pauses the rollout.
    fn silence(&self, ctx: &Context, key: &ObjectKey) -> Option<Blocker> {
        let mut silent = self.casualties(ctx);
        let what = format!(
            "{}: the node went down after its update",
            silent.next()?.describe()
        );
        Some(match silent.next() {
            Some(second) => Blocker::Failed {
                key: key.clone(),
                what: format!("{what}, and so did node {}", second.pod.node),
            },
            None => Blocker::waiting(key, what),
        })
    }

    /// The worst thing about the nodes that have been reached.
    pub fn trouble(&self, ctx: &Context, key: &ObjectKey) -> Option<Blocker> {
        let silence = self.silence(ctx, key);
        if silence.as_ref().is_some_and(Blocker::is_failure) {
            return silence;
        }
        let unwell = self.new.iter().filter(|new| new.state != State::Healthy);
        let worst = unwell.min_by_key(|new| match new.state {
            State::Crashing => 0,
            State::Starting if new.member.pod.trouble.is_some() => 1,
            State::Starting => 2,
            _ => 3,
        });
        if let Some(new) = worst {
            return Some(new.member.blocker(ctx, key, new.state));
        }
        let lost = self
            .lost
            .iter()
            .find(|it| !self.excused.contains(&it.pod.node));
        let what = match (self.stopping().next(), lost) {
            _ if silence.is_some() => return silence,
            _ if self.missing > 0 => {
                format!("{} of {} nodes have no pod", self.missing, self.total)
            }
            (Some(member), _) => format!("{} has not stopped yet", member.describe()),
            (_, Some(member)) if self.new.is_empty() => {
                format!("{}: its node is down", member.describe())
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
        let what = if ctx.mode() != Mode::Forward {
            return None;
        } else if let Some(silence) = self.silence(ctx, key) {
            return Some(silence);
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
        if ctx.mode() == Mode::Steady && self.old.is_empty() && self.skipped.is_empty() {
            return None;
        }
        let with = |test: fn(State) -> bool| {
            self.new
                .iter()
                .filter(move |new| test(new.state))
                .map(|new| new.member)
        };
        let soaking = || {
            with(|s| matches!(s, State::Starting | State::Soaking(_)))
                .chain(self.leaving.iter().copied())
        };
        let failed = || with(|s| s == State::Crashing).chain(self.casualties(ctx).copied());
        let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);

        let mut report = DaemonSetProgress::default();
        (report.namespace, report.name) = (key.namespace.clone(), key.name.clone());
        let unharmed = self.lost.len() - self.casualties(ctx).count();
        report.updated = count(with(|s| s == State::Healthy).count() + unharmed);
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

fn names<'a>(members: impl Iterator<Item = &'a WorkloadPod<'a>>) -> Vec<String> {
    let names: BTreeSet<_> = members.map(|member| &member.pod.node).collect();
    names.into_iter().take(NAMED).cloned().collect()
}
