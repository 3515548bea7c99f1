//! `CsiRegistration`: the add-on's drivers are in the node's CSINode again.

use std::sync::Arc;

use holdfast_crds::{BuiltInCheck::CsiRegistration, NodeRecord};
use jiff::SignedDuration;

use super::{
    failing_at, is_on, name_of,
    node::{Subject, Updated},
    not_passed,
};
use crate::{
    Fact, ListWatch,
    context::{Context, Step, Update},
    kinds::csi_driver,
    model::{
        blocker::CheckState,
        object::{
            Kind,
            csi::{self, Part},
        },
        observed::{Live, Summary},
        time::later,
        warning,
    },
};

/// A kubelet takes a moment to notice that the old pod's socket is gone.
const DEREGISTRATION: SignedDuration = SignedDuration::from_secs(3);

fn csi_node(ctx: &Context, node: &str) -> Fact<Option<Arc<Live>>> {
    let key = Kind::CSINode.key("", node);
    Ok(ctx
        .facts
        .watch(&ListWatch::all(Kind::CSINode))?
        .get(&key)
        .cloned())
}

pub fn before(ctx: &Context, subject: &Subject, record: &mut NodeRecord) -> Fact<()> {
    let is_plugin = subject
        .proven(ctx, csi_driver::parts)
        .contains(&Part::NodePlugin);
    if !is_plugin || !is_on(ctx, CsiRegistration) {
        return Ok(());
    }
    let live = csi_node(ctx, subject.node())?;
    let Some(Live {
        summary: Summary::Link { uses, .. },
        version,
        ..
    }) = live.as_deref()
    else {
        return Ok(());
    };
    // A release may drop a driver, or rename it.
    let wanted = csi_driver::own_drivers(subject.goal);
    let drivers = subject.proven(ctx, |revision, it| {
        csi_driver::served_by(revision, it, uses)
    });
    let drivers = drivers
        .into_iter()
        .filter(|it| wanted.contains(it) || csi::names_driver(subject.daemon_set.body(), &it.name));
    record.drivers = drivers.map(|it| it.name).collect();
    if !record.drivers.is_empty() {
        record.csi_node_version.clone_from(version);
    }
    Ok(())
}

pub fn after(ctx: &Context, node: &Updated, record: &NodeRecord) -> Fact<Step> {
    if record.drivers.is_empty() {
        return Ok(Step::none());
    }
    let (name, live) = (name_of(CsiRegistration), csi_node(ctx, &record.name)?);
    let is_registered = |driver: &&String| {
        live.as_ref()
            .is_some_and(|it| it.uses(&Kind::CSIDriver.key("", driver)))
    };
    if let Some(driver) = record.drivers.iter().find(|it| !is_registered(it)) {
        let what = format!(
            "{} is Ready, and driver {driver} has not registered with the kubelet",
            node.subject.pod.describe()
        );
        return Ok(failing_at(ctx, node.deadline(ctx), &name, what));
    }
    if live.is_some_and(|it| it.version != record.csi_node_version) {
        return Ok(Step::none());
    }
    let believed = later(node.up_since, DEREGISTRATION);
    Ok(match ctx.now < believed {
        true => not_passed(
            &name,
            CheckState::Pending,
            format!("the entry in CSINode {} may be the old pod's", record.name),
        )
        .and(Step::wake_at(believed)),
        false => Update::Warn(warning::from_check(format_args!(
            "{name} is unverified for {}, as a node's entry was never seen to leave its CSINode",
            node.subject.daemon_set.key
        )))
        .into(),
    })
}
