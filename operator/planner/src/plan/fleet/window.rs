//! How many more nodes may be begun while others are still being updated.
//!
//! The batch slides along the nodes. A node takes up room in it from when its old pod is deleted until
//! it, and every node before it, has a healthy new one. So a pod that hangs stops the rollout within
//! one batch, and yet nobody waits for a whole batch to end.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::census::{New, Progress};
use crate::{
    model::observed::Node,
    plan::{
        Context,
        history::Mode,
        member::{State, WorkloadPod},
        time::later,
    },
};

/// A node's zone and name, which put the nodes in order.
type Place<'a> = (Option<&'a str>, &'a str);

/// The nodes that have no healthy pod. One that joined during the rollout has the time of that.
type Busy<'a> = BTreeMap<Place<'a>, Option<Timestamp>>;

pub fn zone<'a>(ctx: &Context, node: Option<&'a Node>) -> Option<&'a str> {
    let key = ctx.spec.upgrade.nodes.topology_key.as_ref()?;
    node?.labels.get(key).map(String::as_str)
}

pub fn room<'a>(ctx: &Context, census: &'a Progress<'a>, size: usize) -> usize {
    if ctx.mode() == Mode::Back {
        return room_in_rollback(ctx, census, size);
    }
    let (healthy, starting): (Vec<_>, Vec<_>) = census
        .new
        .iter()
        .partition(|new| new.state == State::Healthy);
    if starting.iter().any(|new| is_unwell(new)) {
        return 0;
    }
    let place = |member: &WorkloadPod<'a>| (zone(ctx, member.node), member.pod.node.as_str());
    let members = (census.stopping()).chain(starting.iter().map(|new| new.member));
    let mut busy: BTreeSet<_> = members.map(place).collect();

    // A node that has no pod may hang too, as when its kubelet turns the new one down.
    let (Some(vacant), Some(turn)) = (
        &census.vacant,
        census.old.iter().map(|old| place(old)).min(),
    ) else {
        return 0;
    };
    busy.extend((vacant.iter()).map(|&(name, node)| (zone(ctx, Some(node)), name)));
    let busy = (busy.into_iter()).map(|place| (place, census.joined.get(place.1).copied()));
    let done = (healthy.iter().filter(|new| !new.canary))
        .map(|new| (place(new.member), new.member.live.created));
    room_at(turn, size, &busy.collect(), done)
}

/// A node that a rollback waits for.
struct Awaited {
    /// When it counts as hung.
    until: Timestamp,
    is_unwell: bool,
}

/// A rollback does not wait for pods that were unwell before it began, nor for a node on which the
/// old release crashes too.
fn awaited(ctx: &Context, census: &Progress) -> Vec<Awaited> {
    let mut nodes = BTreeMap::new();
    let mut add = |node: &str, since, is_unwell| {
        nodes.insert(
            node.to_owned(),
            Awaited {
                until: later(since, census.patience),
                is_unwell,
            },
        );
    };
    for member in census.stopping() {
        add(
            &member.pod.node,
            member.live.deleted.unwrap_or(ctx.now),
            false,
        );
    }
    for new in census
        .new
        .iter()
        .filter(|new| !matches!(new.state, State::Healthy | State::Crashing))
    {
        let WorkloadPod { live, pod, .. } = new.member;
        let is_starting = !is_unwell(new) && ctx.now < later(live.created, census.patience);
        if ctx.is_fresh(live.created) || is_starting {
            add(
                &pod.node,
                new.state.timer().unwrap_or(live.created),
                is_unwell(new),
            );
        }
    }
    let rollout = ctx.status.rollout.as_ref();
    let progressed = rollout
        .and_then(|it| it.progressed.as_ref())
        .map_or(ctx.now, |it| it.0);
    let until = later(progressed, census.patience);
    let podless = (0..census.missing).map(|_| Awaited {
        until,
        is_unwell: false,
    });
    nodes.into_values().chain(podless).collect()
}

/// The node that failed the upgrade may hang still, and must not keep the others on that release. So
/// hung nodes take no room, up to one batch of them: more would mean that the old release hangs too.
fn room_in_rollback(ctx: &Context, census: &Progress, size: usize) -> usize {
    let (hung, busy): (Vec<_>, Vec<_>) =
        (awaited(ctx, census).into_iter()).partition(|it| it.until <= ctx.now);
    match busy.iter().any(|node| node.is_unwell) {
        true => 0,
        false => left_of(size, busy.len() + hung.len().saturating_sub(size)),
    }
}

/// When a rollback next gives up waiting for a node.
pub fn next_hung(ctx: &Context, census: &Progress) -> Option<Timestamp> {
    let waits = ctx.mode() == Mode::Back && !census.old.is_empty();
    let awaited = if waits {
        awaited(ctx, census)
    } else {
        Vec::new()
    };
    awaited
        .iter()
        .map(|node| node.until)
        .filter(|until| ctx.now < *until)
        .min()
}

/// `turn` is the first node that still has an old pod. Each that is `done` comes with the time when
/// its pod was made.
fn room_at<'a>(
    turn: Place<'a>,
    size: usize,
    busy: &Busy<'a>,
    done: impl Iterator<Item = (Place<'a>, Timestamp)>,
) -> usize {
    let mut in_line =
        (busy.iter()).filter_map(|(place, joined)| joined.is_none().then_some(*place));
    let first = in_line.clone().next().unwrap_or(turn);
    // If a node that was begun out of turn hung, the batch would slide all the way up to it.
    if in_line.any(|place| place > turn) || first.0 != turn.0 {
        return 0;
    }
    // Some node may always be joining, so one that does is not waited for. It stands in line by time.
    let joined = busy.values().flatten().min();
    let ahead = done.filter(|(place, made)| {
        ((first..turn).contains(place) || joined.is_some_and(|joined| made >= joined))
            && !busy.contains_key(place)
    });
    left_of(size, busy.len() + ahead.count())
}

/// Each step costs a status write, so a large batch waits until a tenth of it is free.
fn left_of(size: usize, taken: usize) -> usize {
    let room = size.saturating_sub(taken);
    if room < size / 10 { 0 } else { room }
}

/// Of a pod that is not healthy: whether there is more to that than that it is starting.
fn is_unwell(new: &New) -> bool {
    let pod = new.member.pod;
    let lacks_network = pod.up_since.is_some() && new.state == State::Starting;
    new.state == State::Crashing || pod.trouble.is_some() || pod.relapsed || lacks_network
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
        let busy = busy.iter().map(|node| (place(node), None)).collect();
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
            let busy = Busy::from([(place(joiner), Some(at(20)))]);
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
        assert_eq!([46, 45, 1].map(|taken| left_of(50, taken)), [0, 5, 49]);
    }

    #[test]
    fn a_zone_waits_for_the_one_before() {
        assert_eq!(room("b2", &["a9"], &[]), 0);
        assert_eq!(room("b2", &["a9", "b1"], &[]), 0);
        assert_eq!(room("b2", &["b1"], &["a9"]), 2);
    }
}
