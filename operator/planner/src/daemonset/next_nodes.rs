//! Takes the nodes that are next in line through all that comes before their pod stops: the window, the drain,
//! and the record of what they can do.

use std::collections::BTreeSet;

use holdfast_crds::Drain;

use super::{
    batch::NextPods,
    drain::{self, Turn},
};
use crate::{
    Blocker, Fact, all,
    checks::node::{self, Before, Subject},
    context::{Context, Step},
    health::{WorkloadPod, WorkloadPods},
    model::{object::Manifest, revision::Revision},
};

#[derive(Default)]
pub struct Begun<'a> {
    /// The old pods that may stop now.
    pub stopping: Vec<&'a WorkloadPod<'a>>,
    /// What goes with their deletes.
    pub records: Step,
    /// What the other nodes need done, and why they wait.
    pub waiting: Step,
    /// The nodes with an old pod that stay cordoned.
    pub holding: BTreeSet<String>,
}

pub struct Line<'a> {
    pub goal: &'a Revision,
    pub daemon_set: &'a Manifest,
    pub seen: &'a WorkloadPods,
    /// The size of the batch.
    pub budget: usize,
}

impl<'a> Line<'a> {
    fn subject(&self, pod: &'a WorkloadPod<'a>) -> Subject<'a> {
        Subject {
            goal: self.goal,
            daemon_set: self.daemon_set,
            pod,
        }
    }

    pub fn begin(&self, ctx: &Context, mut next: NextPods<'a>) -> Fact<Begun<'a>> {
        let mut begun = Begun::default();
        let is_held = |pod: &WorkloadPod| pod.node.is_some_and(|it| drain::is_held(ctx, it));
        let is_upgrade =
            !ctx.allows().undoes && ctx.status.current.is_some() && ctx.status.failure.is_none();
        let is_due = |pod: &WorkloadPod| {
            ctx.spec.upgrade.nodes.drain != Drain::Wait
                || pod.summary.up_since.is_none()
                || pod.node.is_some_and(|it| it.cordoned)
        };
        let is_waiting =
            !next.broken.is_empty() || next.line.iter().any(|it| !is_held(it) && is_due(it));
        if let Some(window) = ctx.next_window().filter(|_| is_upgrade && is_waiting) {
            begun.waiting.wake = window.opens();
            begun.waiting.blockers.push(Blocker::OutsideWindow(window));
            next.broken.clear();
            next.line.retain(|it| is_held(it));
        }
        let (are_broken, room) = (
            !next.broken.is_empty(),
            if ctx.allows().verifies {
                node::room(ctx).max(1)
            } else {
                usize::MAX
            },
        );
        begun.holding = next
            .line
            .iter()
            .filter(|it| is_held(it))
            .map(|it| it.summary.node.clone())
            .collect();
        let clear = match are_broken {
            true => next.broken.into_iter().take(room).collect(),
            false => self.drain(ctx, &next.line, next.room.min(room), &mut begun)?,
        };
        let answers = all(clear.iter().map(|pod| match ctx.allows().verifies {
            true => node::before(ctx, &self.subject(pod), are_broken),
            false => Ok(Before::Recorded(Step::none())),
        }))?;
        for (pod, answer) in clear.into_iter().zip(answers) {
            match answer {
                Before::Recorded(step) => {
                    begun.stopping.push(pod);
                    begun.records += step;
                }
                Before::Waiting(step) => {
                    begun.waiting = step.and(std::mem::take(&mut begun.waiting))
                }
            }
        }
        Ok(begun)
    }

    /// Fills the room, passing over the nodes that cannot be drained. Returns the pods whose nodes are clear.
    fn drain(
        &self,
        ctx: &Context,
        line: &[&'a WorkloadPod<'a>],
        mut room: usize,
        begun: &mut Begun,
    ) -> Fact<Vec<&'a WorkloadPod<'a>>> {
        // Nobody expects to have to drain nodes for a first install to end.
        let is_new_install =
            ctx.status.current.is_none() && ctx.spec.upgrade.nodes.drain == Drain::Wait;

        if line
            .first()
            .is_none_or(|it| is_new_install || drain::mode(ctx, &self.subject(it)) == Drain::Never)
        {
            begun.holding.clear();
            return Ok(line.iter().take(room).copied().collect());
        }
        let mut free = self
            .budget
            .saturating_sub(drain::taken(ctx, &self.seen.nodes));
        let (mut clear, mut rest, mut ahead) = (Vec::new(), line, room);
        // Each look at the cluster plans afresh, so it takes in more nodes the more have been passed over.
        while room > 0 && !rest.is_empty() {
            let chunk = rest.split_off(..ahead.min(rest.len())).unwrap_or_default();
            let turn = |pod: &'a WorkloadPod<'a>, has_room| match self.seen.node(&pod.summary.node)
            {
                Some(node) => drain::turn(ctx, &self.subject(pod), node, has_room),
                None => Ok(Turn::Clear),
            };
            all(chunk.iter().map(|pod| turn(pod, free > 0)))?;
            for pod in chunk {
                if room == 0 {
                    break;
                }
                match turn(pod, free > 0)? {
                    Turn::Clear => {
                        clear.push(*pod);
                        room -= 1;
                    }
                    Turn::Begun(step) => {
                        let is_new = begun.holding.insert(pod.summary.node.clone());
                        (room, free) = (room - 1, free.saturating_sub(is_new.into()));
                        begun.waiting += step;
                    }
                    Turn::Passed(step) => begun.waiting += step,
                }
            }
            ahead *= 2;
        }
        Ok(clear)
    }
}
