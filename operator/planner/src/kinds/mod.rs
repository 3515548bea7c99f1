//! What is special about a kind, in a file for each. DaemonSets have a folder of their own.

pub mod autoscaler;
pub mod config;
pub mod crd;
pub mod csi_driver;
pub mod deployment;
pub mod job;
pub mod namespace;
pub mod node_ports;
pub mod pod;
pub mod rbac;
mod replicas;
pub mod secret;
pub mod service;
pub mod service_account;
pub mod stateful_set;
pub mod webhook;

use std::sync::Arc;

use crate::{
    Fact,
    context::{Context, Step},
    health::{self, Health, Read},
    model::{
        desired::Desired,
        object::{Kind, Manifest},
        observed::Live,
        revision::Revision,
    },
};

/// What a kind's rule says to do with an object whose turn has come.
pub enum Turn {
    Apply(Desired),
    /// Delete it, so that it can be created again.
    Replace(Arc<Live>),
    /// Leave it unwritten, and take this step.
    Instead(Step),
}

/// The health of a Job, a Deployment or a StatefulSet.
pub fn judge(ctx: &Context, goal: &Revision, manifest: &Manifest, read: Read) -> Fact<Health> {
    match manifest.key.class() {
        Kind::Job => job::judge(ctx, goal, manifest),
        _ => health::of_pods(ctx, goal, manifest, read, |live, workload, pods| {
            let mut health = replicas::judge(ctx, live, workload, &pods);
            health
                .writes
                .extend(deployment::old_replica_sets(ctx, live, health.done)?);
            Ok(health)
        }),
    }
}
