//! How many more nodes may be begun while others are still being updated.
//!
//! A node without a healthy pod takes a place in the batch, and so does each node that has overtaken
//! it. A node that may not be overtaken takes the whole batch.
//!
//! So a pod that hangs stops the rollout within one batch, and yet nobody waits for a whole batch to end.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::progress::{NewPod, Progress};
use crate::{
    context::Context,
    health::{PodState, WorkloadPod},
    model::{observed::Node, time::later},
};

/// A node's zone and name, which put the nodes in order.
type Place<'a> = (Option<&'a str>, &'a str);

/// Which of the updated nodes have overtaken a node that has no healthy pod.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Overtaking<'a> {
    /// None may.
    Forbidden,
    /// Those from this place on.
    From(Place<'a>),
    /// Those whose pod was made since then.
    Since(Timestamp),
    /// None counts as having done so.
    Free,
}

pub fn zone<'a>(ctx: &Context, node: Option<&'a Node>) -> Option<&'a str> {
    let key = ctx.spec.upgrade.nodes.topology_key.as_ref()?;
    node?.labels.get(key).map(String::as_str)
}

pub fn room<'a>(ctx: &Context, progress: &'a Progress<'a>, size: usize) -> usize {
    let place = |pod: &WorkloadPod<'a>| (zone(ctx, pod.node), pod.summary.node.as_str());
    let Some(turn) = progress.old.iter().map(|old| place(old)).min() else {
        return 0;
    };
    if ctx.allows().undoes {
        return room_at(turn, size, &busy_in_rollback(ctx, progress, size), []);
    }
    // A node that has no pod may hang too, as when its kubelet turns the new one down.
    let Some(vacant) = &progress.vacant else {
        return 0;
    };
    let (healthy, starting): (Vec<_>, Vec<_>) = progress
        .new
        .iter()
        .partition(|new| new.state == PodState::Healthy);
    let between_pods = (vacant
        .iter()
        .map(|&(name, node)| (zone(ctx, Some(node)), name)))
    .chain(progress.stopping().map(place));
    let mut busy: BTreeMap<_, _> = between_pods.map(|place| (place, false)).collect();
    for new in starting {
        *busy.entry(place(new.pod)).or_default() |= is_unhealthy(new);
    }

    let done = (healthy.iter().filter(|new| !new.canary))
        .map(|new| (place(new.pod), new.pod.live.created))
        .filter(|(place, _)| !busy.contains_key(place));
    let overtakings = busy
        .iter()
        .map(|(&place, &is_unhealthy)| match is_unhealthy {
            true => Overtaking::Forbidden,
            false => in_line(place, turn, progress.joined.get(place.1).copied()),
        });
    room_at(turn, size, &Vec::from_iter(overtakings), done)
}

/// For a node whose pod is only stopping or starting. `turn` is the first node that has an old pod.
fn in_line<'a>(place: Place<'a>, turn: Place, joined: Option<Timestamp>) -> Overtaking<'a> {
    match joined {
        // Some node may always be joining, so one that does stands in line by time.
        Some(joined) => Overtaking::Since(joined),
        // If it was begun out of turn and hung, the batch would slide all the way up to it. And one
        // zone ends before the next begins.
        None if place > turn || place.0 != turn.0 => Overtaking::Forbidden,
        None => Overtaking::From(place),
    }
}

/// The rule itself. Each node that is `done` comes with the time when its pod was made.
fn room_at<'a>(
    turn: Place<'a>,
    size: usize,
    busy: &[Overtaking<'a>],
    done: impl IntoIterator<Item = (Place<'a>, Timestamp)>,
) -> usize {
    let (mut first, mut since) = (turn, Timestamp::MAX);
    for overtaking in busy {
        match *overtaking {
            Overtaking::Forbidden => return 0,
            Overtaking::From(place) => first = first.min(place),
            Overtaking::Since(time) => since = since.min(time),
            Overtaking::Free => {}
        }
    }
    let overtakers = done
        .into_iter()
        .filter(|(place, made)| (first..turn).contains(place) || *made >= since);
    let room = size.saturating_sub(busy.len() + overtakers.count());
    // Each step costs a status write, so a large batch waits until a tenth of it is free.
    if room < size / 10 { 0 } else { room }
}

/// The node that failed the upgrade may hang still, and must not keep the others on that release. So
/// hung nodes are left out, up to one batch of them: more would mean that the old release hangs too.
fn busy_in_rollback(ctx: &Context, progress: &Progress, size: usize) -> Vec<Overtaking<'static>> {
    let (hung, busy): (Vec<_>, Vec<_>) =
        (awaited(ctx, progress).into_iter()).partition(|it| it.until <= ctx.now);
    let busy = busy.iter().map(|node| match node.is_unhealthy {
        true => Overtaking::Forbidden,
        false => Overtaking::Free,
    });
    busy.chain(hung.iter().skip(size).map(|_| Overtaking::Free))
        .collect()
}

/// A node that a rollback waits for.
struct Awaited {
    /// When it counts as hung.
    until: Timestamp,
    is_unhealthy: bool,
}

/// A rollback does not wait for pods that were unhealthy before it began, nor for a node on which the
/// old release crashes too.
fn awaited(ctx: &Context, progress: &Progress) -> Vec<Awaited> {
    let mut nodes = BTreeMap::new();
    let mut add = |node: &str, since, is_unhealthy| {
        nodes.insert(
            node.to_owned(),
            Awaited {
                until: later(since, progress.patience),
                is_unhealthy,
            },
        );
    };
    for pod in progress.stopping() {
        add(
            &pod.summary.node,
            pod.live.deleted.unwrap_or(ctx.now),
            false,
        );
    }
    for new in progress
        .new
        .iter()
        .filter(|new| !matches!(new.state, PodState::Healthy | PodState::Crashing))
    {
        let WorkloadPod {
            live, summary: pod, ..
        } = new.pod;
        let is_starting = !is_unhealthy(new) && ctx.now < later(live.created, progress.patience);
        if ctx.is_fresh(live.created) || is_starting {
            add(
                &pod.node,
                new.state.timer().unwrap_or(live.created),
                is_unhealthy(new),
            );
        }
    }
    let until = later(ctx.progressed().unwrap_or(ctx.now), progress.patience);
    let podless = (0..progress.missing).map(|_| Awaited {
        until,
        is_unhealthy: false,
    });
    let awaited = nodes.into_values().chain(podless);
    awaited.chain(restarting_excused(ctx, progress)).collect()
}

/// A node that was unhealthy before the upgrade may have recovered since. So it takes a place while
/// the rollback restarts its pod, and none once that pod shows trouble or hangs.
fn restarting_excused(ctx: &Context, progress: &Progress) -> impl Iterator<Item = Awaited> {
    let is_starting = |new: &&NewPod| {
        let pod = new.pod.summary;
        progress.excused.contains(&pod.node) && pod.up_since.is_none() && !is_unhealthy(new)
    };
    let starting = progress.new.iter().filter(is_starting);
    let podless = (0..progress.missing_excused).map(|_| ctx.progressed().unwrap_or(ctx.now));
    (starting.map(|new| new.pod.live.created).chain(podless))
        .map(|since| later(since, progress.patience))
        .filter(|until| ctx.now < *until)
        .map(|until| Awaited {
            until,
            is_unhealthy: false,
        })
}

/// When a rollback next gives up waiting for a node.
pub fn next_hung(ctx: &Context, progress: &Progress) -> Option<Timestamp> {
    let waits = ctx.allows().undoes && !progress.old.is_empty();
    let awaited = if waits {
        awaited(ctx, progress)
    } else {
        Vec::new()
    };
    awaited
        .iter()
        .map(|node| node.until)
        .filter(|until| ctx.now < *until)
        .min()
}

/// Of a pod that is not healthy: whether there is more to that than that it is starting.
fn is_unhealthy(new: &NewPod) -> bool {
    let pod = new.pod.summary;
    let lacks_network = pod.up_since.is_some() && new.state == PodState::Starting;
    new.state == PodState::Crashing || pod.trouble.is_some() || pod.relapsed || lacks_network
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A node is named after its zone.
    fn place(node: &str) -> Place<'_> {
        (node.get(..1), node)
    }

    /// The room in a batch of three.
    fn room(turn: &str, busy: &[&str], done: &[&str]) -> usize {
        let busy = Vec::from_iter(
            busy.iter()
                .map(|node| in_line(place(node), place(turn), None)),
        );
        let done = done.iter().map(|node| (place(node), Timestamp::MIN));
        room_at(place(turn), 3, &busy, done)
    }

    #[test]
    fn p3_room_is_freed_only_behind_the_slowest_node() {
        assert_eq!(room("a4", &[], &["a1", "a2", "a3"]), 3);
        assert_eq!(room("a4", &["a3"], &["a1", "a2"]), 2);
        assert_eq!(room("a4", &["a2"], &["a1", "a3"]), 1);
        assert_eq!(room("a4", &["a1"], &["a2", "a3"]), 0);
    }

    #[test]
    fn p3_a_node_begun_out_of_turn_is_waited_for_and_then_takes_no_room() {
        assert_eq!(room("a2", &["a9"], &["a1"]), 0);
        assert_eq!(room("a2", &["a1"], &["a9"]), 2);
    }

    #[test]
    fn p3_a_node_that_joins_takes_one_place_and_lets_less_than_a_batch_pass() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for joiner in ["a0", "b0", "b9", "c0"] {
            let busy = [in_line(place(joiner), place("b4"), Some(at(20)))];
            let room = |made: [i64; 3]| {
                let done = ["b1", "b2", "b3"].map(place).into_iter().zip(made.map(at));
                room_at(place("b4"), 3, &busy, done)
            };
            assert_eq!(
                [[10, 11, 12], [10, 11, 20], [10, 20, 21]].map(room),
                [2, 1, 0]
            );
        }
    }

    #[test]
    fn a_large_batch_waits_until_a_tenth_is_free() {
        let room = |taken| room_at(place("a1"), 50, &vec![Overtaking::Free; taken], []);
        assert_eq!([46, 45, 1].map(room), [0, 5, 49]);
    }

    #[test]
    fn a_zone_waits_for_the_one_before() {
        assert_eq!(room("b2", &["a9"], &[]), 0);
        assert_eq!(room("b2", &["a9", "b1"], &[]), 0);
        assert_eq!(room("b2", &["b1"], &["a9"]), 2);
    }
}
