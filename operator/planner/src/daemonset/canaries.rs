//! Keeps the record by which [`super::template`] knows which template is to stand.

use holdfast_crds::CanaryRecord;
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

use super::{progress::Progress, template};
use crate::{
    Blocker, Write,
    context::{Context, Step, Update},
    health::{WorkloadPod, WorkloadPods, placement},
    model::{
        desired::Desired,
        labels,
        object::json::Json,
        observed::{Live, NodeState, Summary},
        time::later,
    },
};

/// A rollout that is first seen under way, as after a lost status, keeps the pods that it has made.
const FIRST_SIGHT: SignedDuration = SignedDuration::from_secs(5);

/// A DaemonSet whose canaries have not passed.
pub struct Trial<'a> {
    pub desired: &'a Desired,
    /// The template that stands meanwhile.
    pub proven: Value,
    pub live: &'a Live,
    pub seen: &'a WorkloadPods,
    pub progress: &'a Progress<'a>,
}

impl Trial<'_> {
    /// Whether a pod that is made now is of the new template.
    pub fn is_open(&self) -> bool {
        self.live.mark(labels::CANARY).is_none()
    }

    /// Whether the new template gives a node a pod that has none, or takes one away. No budget holds that back.
    fn changes_its_nodes(&self) -> bool {
        let specs = [
            self.proven.at("/spec"),
            self.desired.manifest.body().at("/spec/template/spec"),
        ];
        let [was_for, is_for] = specs.map(placement::is_for);
        self.seen.nodes.values().any(|it| was_for(it) != is_for(it))
    }

    /// What canaries that are healthy still wait for. `promotion` is the one that has yet to be given.
    pub fn awaits(&self, ctx: &Context, promotion: Option<Blocker>) -> Option<Blocker> {
        if self.changes_its_nodes() {
            return promotion.or(ctx.next_window().map(Blocker::OutsideWindow));
        }
        // A node whose old pod someone has just deleted is about to get another.
        let progress = self.progress;
        let has_only_canaries =
            progress.old.is_empty() && progress.in_flight() + progress.missing_excused == 0;
        promotion.filter(|_| !has_only_canaries)
    }

    /// `stopping` has the old pods that are to go now, and `passes` says that the canaries have passed.
    pub fn advance(&self, ctx: &Context, stopping: &[&WorkloadPod], passes: bool) -> Step {
        let (known, progress) = (template::record(ctx, self.desired), self.progress);
        let mut record = known.cloned().unwrap_or_else(|| self.first_record(ctx));
        if self.is_open() {
            record.hash = self.seen.hash.clone().unwrap_or_default();
        }
        // The templates differ only in what Kubernetes fills in, as after an adoption.
        let is_the_same = known.is_none()
            && progress.old.is_empty()
            && progress.in_flight() == 0
            && !self.changes_its_nodes();
        record.passed = ctx.allows().advances && (passes || is_the_same);
        record
            .nodes
            .extend(stopping.iter().map(|it| it.summary.node.clone()));
        record.creating = !record.passed
            && ctx.allows().advances
            && (!stopping.is_empty()
                || record.creating && record.nodes.iter().any(|it| self.is_between_pods(it)));
        match known == Some(&record) {
            true if !record.creating => {
                ctx.attempt_all(self.uninvited(&record).map(|it| Write::delete(it.live)))
            }
            true => Step::none(),
            false => Update::Canaries(self.live.key.clone(), record).into(),
        }
    }

    fn first_record(&self, ctx: &Context) -> CanaryRecord {
        let mut record = CanaryRecord::default();
        record.manifest = self.desired.origin().into();
        record.since = Some(Time(
            self.live
                .applied
                .unwrap_or_default()
                .max(later(ctx.stamp().0, -FIRST_SIGHT)),
        ));
        record.nodes = self
            .progress
            .canaries()
            .map(|it| it.pod.summary.node.clone())
            .collect();
        record
    }

    fn is_between_pods(&self, node: &str) -> bool {
        let progress = self.progress;
        let is_there = |it: &&WorkloadPod| it.summary.node == node;
        let has_a_pod = progress
            .new
            .iter()
            .map(|it| &it.pod)
            .chain(&progress.old)
            .any(is_there);
        let is_up = self
            .seen
            .node(node)
            .and_then(|it| it.node())
            .is_some_and(|it| it.state != NodeState::Down && !it.leaving);
        !has_a_pod && is_up && (progress.missing > 0 || progress.leaving.iter().any(is_there))
    }

    /// The pods that Kubernetes has made on other nodes while the new template stood. They are replaced at once.
    fn uninvited(&self, record: &CanaryRecord) -> impl Iterator<Item = &WorkloadPod<'_>> {
        let would_differ = matches!(self.seen.template.as_ref().map(|it| &it.summary), Some(Summary::Template(it)) if it.hash != record.hash);
        let pods = self.progress.new.iter().map(|it| it.pod);
        pods.filter(move |it| would_differ && !template::is_invited(record, it))
    }
}
