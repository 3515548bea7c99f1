//! `Neighbours`: others' pods that were steadily Ready on the node still are.
//!
//! Pods break for reasons of their own all the time. So it takes those of two owners, that do not recover,
//! while the nodes that have not been touched show nothing of the sort.

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::{BuiltInCheck::Neighbours, NodeRecord};
use jiff::{SignedDuration, Timestamp};

use super::{
    is_on, name_of,
    node::{Subject, Updated},
    not_passed, users,
};
use crate::{
    Age, Fact, ListWatch, all,
    context::{Context, Step, Update},
    health::{Read, before},
    model::{
        blocker::CheckState,
        digest::Digest,
        labels,
        object::Kind,
        observed::{Live, Objects, Pod},
        revision::Revision,
        time::later,
    },
};

const OWNERS: usize = 2;
/// How many untouched nodes are looked at.
const COMPARED: usize = 3;
/// How long a pod must have been Ready to count.
const STEADY: SignedDuration = SignedDuration::from_secs(30);
/// A pod with no probe that keeps crashing is Ready for a moment after each start.
const RECOVERED: SignedDuration = SignedDuration::from_secs(10);
/// How long a kubelet takes to report a failed probe.
const REPORT: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Copy)]
struct Neighbour<'a> {
    live: &'a Live,
    pod: &'a Pod,
}

impl Neighbour<'_> {
    fn id(self) -> String {
        Digest::of_bytes(&self.live.uid).short()[..6].into()
    }

    /// The ReplicaSets of a Deployment are one owner.
    fn owner(self) -> String {
        let name = self
            .pod
            .controller
            .as_ref()
            .map_or(&self.live.key.name, |it| &it.name);
        let stem = name
            .strip_suffix(&format!("-{}", self.pod.template))
            .unwrap_or(name);
        format!("{}/{stem}", self.live.key.namespace)
    }

    /// A pod that has restarted `since` then must stay up for a while.
    fn is_down(self, ctx: &Context, since: Timestamp) -> bool {
        let has_restarted = self.pod.restarts > 0 && self.pod.advanced > Some(since);
        self.pod
            .up_since
            .is_none_or(|up| has_restarted && ctx.now < later(up, RECOVERED))
    }
}

/// Pods that are stopping, as in a drain, a scale-down or a rollout of their own, are left out.
fn neighbours<'a>(subject: &'a Subject, pods: &'a Objects) -> impl Iterator<Item = Neighbour<'a>> {
    others(subject.goal, pods).filter(|it| it.live.uid != subject.pod.live.uid)
}

fn others<'a>(goal: &'a Revision, pods: &'a Objects) -> impl Iterator<Item = Neighbour<'a>> {
    let pods = pods.values().filter_map(|live: &Arc<Live>| {
        Some(Neighbour {
            live,
            pod: live.pod()?,
        })
    });
    pods.filter(|Neighbour { live, pod }| {
        let is_own = goal
            .workloads()
            .any(|it| it.key.namespace == live.key.namespace && pod.is_of(&it.key));
        let will_end = pod.controller.as_ref().is_some_and(|it| it.kind == "Job")
            || live.mark(labels::CHECK).is_some();
        !live.deleting && !pod.finished && !is_own && !will_end
    })
}

fn owners<'a>(pods: impl IntoIterator<Item = &'a Neighbour<'a>>) -> BTreeSet<String> {
    pods.into_iter().map(|it| it.owner()).collect()
}

/// `record` has the node and the pod already.
pub fn before(ctx: &Context, goal: &Revision, record: &mut NodeRecord) -> Fact<()> {
    if !is_on(ctx, Neighbours) {
        return Ok(());
    }
    let pods = ctx.facts.list(
        &ListWatch::pods_on(&record.name),
        Age::Cached(record.pod.clone()),
    )?;
    let is_steady = |it: &Neighbour| {
        before::is_healthy(ctx, it.pod)
            && it
                .pod
                .up_since
                .is_some_and(|up| later(up, STEADY) <= ctx.now)
    };
    let steady =
        Vec::from_iter(others(goal, &pods).filter(|it| it.live.uid != record.pod && is_steady(it)));
    if owners(&steady).len() >= OWNERS {
        record.neighbours = steady.iter().map(|it| it.id()).collect();
        record.probe_seconds = steady
            .iter()
            .map(|it| it.pod.probe_seconds as i64)
            .max()
            .unwrap_or(0);
    }
    Ok(())
}

pub fn after(ctx: &Context, node: &Updated, record: &NodeRecord) -> Fact<Step> {
    if record.neighbours.is_empty() {
        return Ok(Step::none());
    }
    let (name, subject) = (name_of(Neighbours), &node.subject);
    let (list, half) = (
        ListWatch::pods_on(&record.name),
        subject.start_limit(ctx) / 2,
    );
    let pods = match node.read {
        Read::Watched => ctx.facts.watch(&list),
        Read::Afresh => ctx
            .facts
            .watch(&list)
            .and(ctx.facts.list(&list, Age::Fresh)),
    }?;
    let began = ctx
        .started()
        .unwrap_or(node.up_since)
        .min(subject.pod.live.created);
    let mut down = Vec::from_iter(
        neighbours(subject, &pods)
            .filter(|it| record.neighbours.contains(&it.id()) && it.is_down(ctx, began)),
    );
    let (mut elsewhere, own) = (
        Elsewhere::default(),
        all(down.iter().map(|it| users::is_user(ctx, subject, it.pod)))?,
    );
    let users = BTreeSet::from_iter(
        down.iter()
            .zip(own)
            .filter(|(_, uses)| *uses)
            .map(|(it, _)| it.id()),
    );
    if owners(&down).len() >= OWNERS {
        elsewhere = down_elsewhere(ctx, node, began, &down)?;
        let mut anothers = all(down.iter().map(|it| users::is_anothers(ctx, it.pod)))?.into_iter();
        down.retain(|it| {
            (anothers.next() != Some(true) || users.contains(&it.id()))
                && !elsewhere.owners.contains(&it.owner())
        });
    }
    if owners(&down).len() < OWNERS {
        let staying = Vec::from_iter(
            neighbours(subject, &pods).filter(|it| record.neighbours.contains(&it.id())),
        );
        return Ok(watch(ctx, node, record, owners(&staying).len() >= OWNERS));
    }

    let mut times = Vec::from_iter(down.iter().map(|it| {
        it.pod
            .turned
            .filter(|_| it.pod.crashed < Some(began))
            .unwrap_or(began)
    }));
    times.sort();
    let deadline = node.deadline(ctx).max(later(times[OWNERS - 1], half));
    let named = Vec::from_iter(down.iter().take(3).map(|it| it.live.key.path())).join(", ");
    let what = format!(
        "{} other pods on node {} are no longer Ready since its update ({named})",
        down.len(),
        record.name
    );
    if ctx.now < deadline {
        let recovered = down
            .iter()
            .filter_map(|it| Some(later(it.pod.up_since?, RECOVERED)));
        return Ok(not_passed(&name, CheckState::Pending, what)
            .and(Step::wake_at(recovered.fold(deadline, Timestamp::min))));
    }
    let others = down.iter().filter(|it| !users.contains(&it.id()));
    Ok(match owners(others).len() >= OWNERS {
        true => match elsewhere.outage {
            Some(other) => not_passed(
                &name,
                CheckState::Unavailable,
                format!("{what}, but so are pods on node {other}, which has not been updated"),
            ),
            None => not_passed(&name, CheckState::Failed, what),
        },
        false => not_passed(
            &name,
            CheckState::Halts,
            format!(
                "{what}; they use this add-on, so its restart may be the cause, and a rollback would break them again; \
             restart them, set upgrade.nodes.drain: Users, and run `holdfast retry`"
            ),
        ),
    })
}

/// A canary is watched for as long as its neighbours' probes take to notice. So are the nodes after it, until one
/// with neighbours has passed in this attempt.
fn watch(ctx: &Context, node: &Updated, record: &NodeRecord, has_neighbours: bool) -> Step {
    let (subject, name) = (&node.subject, name_of(Neighbours));
    let run = format!("{name}/{}", record.daemon_set);
    let is_watched =
        node.soak_ends.is_some() || ctx.soaks() && !ctx.status.ledger.checks.passed.contains(&run);
    if !is_watched || !node.has_soaked(ctx) {
        return Step::none();
    }
    let noticed = later(
        node.up_since,
        (SignedDuration::from_secs(record.probe_seconds) + REPORT)
            .min(subject.start_limit(ctx) / 2),
    );
    if ctx.now < noticed {
        let what = format!(
            "the other pods on node {} must stay Ready until {noticed}",
            record.name
        );
        return not_passed(&name, CheckState::Pending, what).and(Step::wake_at(noticed));
    }
    let has_shown = has_neighbours && ctx.is_fresh(subject.pod.live.created);
    Step::from_iter(has_shown.then_some(Update::CheckPassed(run)))
}

/// The trouble on nodes that have not been touched.
#[derive(Default)]
struct Elsewhere {
    /// The owners whose pods are down there too.
    owners: BTreeSet<String>,
    /// A node on which several owners' pods are.
    outage: Option<String>,
}

fn down_elsewhere(
    ctx: &Context,
    node: &Updated,
    began: Timestamp,
    down: &[Neighbour],
) -> Fact<Elsewhere> {
    let is_down = |it: &Neighbour| {
        it.live.created < began && it.pod.up_since.is_none() && it.pod.turned >= Some(began)
    };
    let on_nodes = all(node
        .untouched
        .iter()
        .take(COMPARED)
        .map(|name| ctx.facts.watch(&ListWatch::pods_on(name))));
    // A DaemonSet's other pods are on those nodes, and are too many to read.
    let siblings = down.iter().filter_map(|it| {
        let label = match it.pod.controller.as_ref()?.kind.as_str() {
            "ReplicaSet" => "pod-template-hash",
            "StatefulSet" => labels::TEMPLATE_HASH,
            _ => return None,
        };
        Some(ListWatch::within(
            Kind::Pod,
            &it.live.key.namespace,
            &format!("{label}={}", it.pod.template),
        ))
    });
    let siblings = all(BTreeSet::from_iter(siblings)
        .iter()
        .map(|it| ctx.facts.watch(it)));
    let mut elsewhere = Elsewhere::default();
    for (name, pods) in node.untouched.iter().zip(on_nodes?) {
        let there = owners(&Vec::from_iter(
            neighbours(&node.subject, &pods).filter(is_down),
        ));
        if there.len() >= OWNERS {
            elsewhere.outage = Some(name.to_string());
        }
        elsewhere.owners.extend(there);
    }
    for pods in siblings? {
        let untouched = neighbours(&node.subject, &pods)
            .filter(|it| node.untouched.contains(it.pod.node.as_str()));
        elsewhere
            .owners
            .extend(untouched.filter(is_down).map(Neighbour::owner));
    }
    Ok(elsewhere)
}
