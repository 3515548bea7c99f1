//! A cluster as a map of JSON objects, with one Installation and a clock.
//!
//! It is no apiserver. A write is taken as done unless the case says that it is refused, and an apply
//! replaces the whole object. Whatever rests on how Kubernetes behaves belongs in a cluster scenario.

mod checks;
mod clock;
mod controllers;
mod facts;
mod kubelet;
pub mod manifests;
mod nodes;
mod objects;
mod operator;
mod plugins;
pub mod release;
mod workloads;
mod writes;

use std::{collections::BTreeMap, sync::Arc};

use holdfast_planner::{
    Blocker, FullObject, SourceNotes, Wanted,
    model::{labels, object::ObjectKey, object::json::Json, revision::Revision},
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub use facts::Answers;
pub use kubelet::Pods;
use release::Release;

/// What most cases begin with.
pub mod prelude {
    pub use holdfast_planner::model::{
        object::{Kind, json::Json},
        observed::Cause,
    };
    pub use serde_json::{Value, json};

    pub use super::{INSTALLATION, Pods, World, checks::listed, manifests::*, release::*};

    /// Something that happens in a case.
    pub type Change = fn(&mut World);

    pub const NOTHING: [&str; 0] = [];
}

pub const INSTALLATION: &str = "Installation csi";
const OPERATOR_NAMESPACE: &str = "holdfast-system";

pub struct World {
    pub now: Timestamp,
    pub notes: SourceNotes,
    pub answers: Answers,
    wanted: Wanted,
    objects: BTreeMap<ObjectKey, FullObject>,
    /// Counts the changes to `objects`.
    version: u64,
    operator: operator::Operator,
    rules: Vec<writes::Rule>,
    kubelets: kubelet::Kubelets,
    history: checks::History,
}

impl World {
    /// A cluster with the nodes `n1`, `n2` and so on, and an Installation that has done nothing yet.
    pub fn new(nodes: usize) -> Self {
        println!("\nA new world, with {nodes} node(s)");
        let mut world = Self {
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            notes: SourceNotes::default(),
            answers: Answers::default(),
            wanted: Err(Blocker::Reading),
            objects: BTreeMap::new(),
            version: 0,
            operator: Default::default(),
            rules: Vec::new(),
            kubelets: Default::default(),
            history: Default::default(),
        };
        for number in 1..=nodes {
            world.add_node(&format!("n{number}"));
        }
        for (kind, field) in [
            ("Deployment", "/spec/selector"),
            ("DaemonSet", "/spec/selector"),
            ("StatefulSet", "/spec/selector"),
            ("ClusterRoleBinding", "/roleRef"),
        ] {
            world.make_immutable(kind, field);
        }
        let (version, crd) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        world.add(manifests::global(
            version,
            crd,
            "installations.holdfast.dev",
            json!({}),
        ));
        world.create_installation();
        world
    }

    /// The same, some minutes after `release` has become Ready.
    #[track_caller]
    pub fn running(nodes: usize, release: &Release) -> Self {
        let mut world = Self::new(nodes);
        world.upgrade(release);
        world
    }

    /// Replaces the Installation by one with a new UID, the default spec and no status.
    pub fn create_installation(&mut self) {
        let spec = json!({"spec": {"namespace": "csi", "sources": [{"inline": ""}]}});
        self.add(manifests::installation("csi", spec));
        self.operator = Default::default();
    }

    /// The sources now give this release.
    pub fn release(&mut self, release: &Release) {
        self.sources_give(Ok(release.revision()));
    }

    /// The same, with these settings in `spec.upgrade`.
    pub fn release_with(&mut self, release: &Release, upgrade: Value) {
        self.set_spec(json!({"upgrade": null}));
        self.set_spec(json!({"upgrade": upgrade}));
        self.release(release);
    }

    pub fn sources_give(&mut self, wanted: Result<Revision, Blocker>) {
        self.wanted = wanted.map(Arc::new);
        self.operator.reset_back_off();
    }

    /// Takes a release all the way to Ready, and returns the steps.
    #[track_caller]
    pub fn upgrade(&mut self, release: &Release) -> Vec<String> {
        self.release(release);
        let steps = self.settle();
        self.assert_state("Ready", "Installed");
        steps
    }

    /// Merges `patch` into the Installation's spec.
    pub fn set_spec(&mut self, patch: Value) {
        self.patch(INSTALLATION, json!({"spec": patch}));
        self.operator.reset_back_off();
    }

    pub fn retry(&mut self) {
        let value = self.version.to_string();
        self.annotate(labels::RETRY, &value);
    }

    pub fn promote(&mut self) {
        let target = self.status().at("/target/number").to_string();
        self.annotate(labels::PROMOTE, &target);
    }

    pub fn annotate(&mut self, name: &str, value: &str) {
        let patch = json!({"metadata": {"annotations": {name: value}}});
        self.patch(INSTALLATION, patch);
    }
}
