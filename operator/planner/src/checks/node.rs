//! A node is healthy when its new pod is, and it can still do what it did before.
//!
//! What it did is recorded in the status by the plan that stops its pod. The record goes when the node has
//! passed, so the status and the requests grow with the nodes in hand, and not with the cluster.

use std::collections::BTreeSet;

use holdfast_crds::{BuiltInCheck, NodeRecord};
use jiff::{SignedDuration, Timestamp};

use super::{csi, devices, endpoints, is_on, neighbours, network, stated};
use crate::{
    Fact,
    context::{Context, Step, Update},
    health::{Read, WorkloadPod, start_limit},
    model::{
        digest::Digest,
        labels,
        object::{Manifest, ObjectKey},
        observed::{Live, NodeState},
        revision::Revision,
        time::later,
    },
};

/// The most nodes that can have a record, which keeps the status far from etcd's limit.
const MOST_RECORDS: usize = 250;

/// A DaemonSet of the goal, and one of its pods.
pub struct Subject<'a> {
    pub goal: &'a Revision,
    pub daemon_set: &'a Manifest,
    pub pod: &'a WorkloadPod<'a>,
}

/// A node whose new pod is Ready.
pub struct Updated<'a> {
    pub subject: Subject<'a>,
    pub up_since: Timestamp,
    /// When the pod's soak ends, if it is a canary and has one.
    pub soak_ends: Option<Timestamp>,
    /// The nodes that still have an old pod.
    pub untouched: &'a BTreeSet<&'a str>,
    pub read: Read,
}

pub enum Before {
    /// The pod may be stopped, with this step.
    Recorded(Step),
    Waiting(Step),
}

impl Subject<'_> {
    pub fn node(&self) -> &str {
        &self.pod.summary.node
    }

    pub fn start_limit(&self, ctx: &Context) -> SignedDuration {
        start_limit::of(ctx, self.daemon_set)
    }

    /// The DaemonSet as the last healthy revision has it, which is what the node has run.
    pub fn proven<T>(&self, ctx: &Context, read: impl FnOnce(&Revision, &Manifest) -> T) -> T {
        let current = ctx.current();
        match current
            .as_deref()
            .and_then(|it| Some((it, it.objects.get(&self.daemon_set.key)?)))
        {
            Some((current, daemon_set)) => read(current, daemon_set),
            None => read(self.goal, self.daemon_set),
        }
    }
}

impl Updated<'_> {
    /// A node has the start limit to pass, and half of it after a pod that was slow to start.
    pub fn deadline(&self, ctx: &Context) -> Timestamp {
        let (limit, made) = (self.subject.start_limit(ctx), self.subject.pod.live.created);
        later(made.max(ctx.started().unwrap_or(made)), limit).max(later(self.up_since, limit / 2))
    }

    pub fn has_soaked(&self, ctx: &Context) -> bool {
        self.soak_ends.is_none_or(|end| end <= ctx.now)
    }
}

pub fn records<'a>(
    ctx: &'a Context,
    daemon_set: &ObjectKey,
) -> impl Iterator<Item = &'a NodeRecord> + use<'a> {
    let path = daemon_set.path();
    ctx.status
        .ledger
        .checks
        .nodes
        .iter()
        .filter(move |it| it.daemon_set == path)
}

/// How many more nodes may be begun.
pub fn room(ctx: &Context) -> usize {
    MOST_RECORDS.saturating_sub(ctx.status.ledger.checks.nodes.len())
}

/// Records what the node of an old pod can do. A pod that is broken is not kept waiting for that.
pub fn before(ctx: &Context, subject: &Subject, is_broken: bool) -> Fact<Before> {
    let is_in_hand = subject
        .pod
        .node
        .is_some_and(|it| it.labels.contains_key(labels::DRAINING));
    if !is_broken
        && !is_in_hand
        && let Some(wait) = endpoints::holding_nodes(ctx, subject.goal)?
    {
        return Ok(Before::Waiting(wait));
    }
    let (key, uid) = (&subject.daemon_set.key, &subject.pod.live.uid);
    // A node that a failed release has reached is held to what it did before that one.
    if records(ctx, key).any(|it| it.name == subject.node() && it.pod != *uid) {
        return Ok(Before::Recorded(Step::none()));
    }
    let blank = blank_record(subject.node(), key, uid);
    let (mut record, mut step) = (blank.clone(), Step::none());
    if is_on(ctx, BuiltInCheck::PodNetwork) && !is_broken {
        match network::before(ctx, subject, &mut record)? {
            Before::Recorded(done) => step += done,
            waiting => return Ok(waiting),
        }
    }
    devices::before(ctx, subject, &mut record);
    let (drivers, pods) = (
        csi::before(ctx, subject, &mut record),
        neighbours::before(ctx, subject.goal, &mut record),
    );
    drivers.and(pods)?;
    if record != blank {
        step += Update::NodeBegun(record).into();
    }
    Ok(Before::Recorded(step))
}

/// The same for a node that is about to get its first pod of a DaemonSet. One that is Ready has a pod network.
pub fn before_first_pod(
    ctx: &Context,
    goal: &Revision,
    daemon_set: &Manifest,
    node: &Live,
) -> Fact<Step> {
    let (key, name) = (&daemon_set.key, &node.key.name);
    if records(ctx, key).any(|it| it.name == *name) {
        return Ok(Step::none());
    }
    let blank = blank_record(
        name,
        key,
        &Digest::of(&(key.path(), &node.uid, ctx.started())).short(),
    );
    let mut record = blank.clone();
    record.network = is_on(ctx, BuiltInCheck::PodNetwork)
        && network::is_agent(daemon_set)
        && node.node().is_some_and(|it| it.state == NodeState::Up);
    neighbours::before(ctx, goal, &mut record)?;
    Ok(Step::from_iter(
        (record != blank).then_some(Update::NodeBegun(record)),
    ))
}

fn blank_record(node: &str, daemon_set: &ObjectKey, pod: &str) -> NodeRecord {
    let mut record = NodeRecord::default();
    (record.name, record.daemon_set, record.pod) = (node.into(), daemon_set.path(), pod.into());
    record
}

/// Has no blocker once the node has passed, nor while only the soak is left to wait for.
pub fn after(ctx: &Context, node: &Updated, is_canary: bool) -> Fact<Step> {
    let subject = &node.subject;
    let mut step = Step::none();
    if let Some(record) = records(ctx, &subject.daemon_set.key).find(|it| it.name == subject.node())
    {
        type Check = fn(&Context, &Updated, &NodeRecord) -> Fact<Step>;
        let checks: [(_, Check); 4] = [
            (BuiltInCheck::CsiRegistration, csi::after),
            (BuiltInCheck::DevicePlugin, devices::after),
            (BuiltInCheck::PodNetwork, network::after),
            (BuiltInCheck::Neighbours, neighbours::after),
        ];
        step = Step::all(
            checks
                .iter()
                .filter(|(it, _)| is_on(ctx, *it))
                .map(|(_, check)| check(ctx, node, record)),
        )?;
        if step.blockers.is_empty() && node.has_soaked(ctx) {
            step +=
                network::clean_up(ctx, subject, record)?.and(Update::NodeEnded(record.pod.clone()));
        }
    }
    if is_canary && step.blockers.is_empty() && node.has_soaked(ctx) {
        step += stated::on_canary(ctx, node)?;
    }
    Ok(step)
}
