//! Which pods depend on a node agent: those with a volume of its CSI driver, or with a device of their node.

use std::collections::BTreeSet;

use super::{devices, node::Subject};
use crate::{
    Age, Fact, all,
    context::Context,
    kinds::csi_driver,
    model::{
        object::{Kind, ObjectKey, csi::Part, json::Json},
        observed::{Pod, Summary},
    },
};

pub fn can_have_any(ctx: &Context, agent: &Subject) -> bool {
    agent.proven(ctx, |revision, it| {
        devices::is_plugin(it) || csi_driver::parts(revision, it).contains(&Part::NodePlugin)
    })
}

pub fn is_user(ctx: &Context, agent: &Subject, pod: &Pod) -> Fact<bool> {
    if pod.has_devices && agent.proven(ctx, |_, it| devices::is_plugin(it)) {
        return Ok(true);
    }
    if !agent
        .proven(ctx, csi_driver::parts)
        .contains(&Part::NodePlugin)
    {
        return Ok(false);
    }
    let drivers = drivers_of(ctx, pod)?;
    Ok(!agent
        .proven(ctx, |revision, it| {
            csi_driver::served_by(revision, it, &drivers)
        })
        .is_empty())
}

/// Whether a pod uses an agent that another Installation is restarting on its node.
pub fn is_anothers(ctx: &Context, pod: &Pod) -> Fact<bool> {
    let peers = ctx.facts.installations();
    let others = peers
        .values()
        .filter(|it| it.key.name != ctx.name)
        .filter_map(|it| it.installation());
    let records = Vec::from_iter(
        others
            .flat_map(|it| &it.status.ledger.checks.nodes)
            .filter(|it| it.name == pod.node),
    );
    if records.is_empty() {
        return Ok(false);
    }
    let drivers = drivers_of(ctx, pod)?;
    Ok(records.iter().any(|record| {
        pod.has_devices && !record.devices.is_empty()
            || drivers.iter().any(|it| record.drivers.contains(&it.name))
    }))
}

fn drivers_of(ctx: &Context, pod: &Pod) -> Fact<BTreeSet<ObjectKey>> {
    let claims = pod
        .uses
        .iter()
        .filter(|it| it.class() == Kind::PersistentVolumeClaim);
    let mut drivers = BTreeSet::from_iter(
        all(claims.map(|claim| used_through(ctx, claim)))?
            .into_iter()
            .flatten(),
    );
    drivers.extend(pod.uses.iter().cloned());
    drivers.retain(|it| it.class() == Kind::CSIDriver);
    Ok(drivers)
}

/// What the volume of a claim names.
fn used_through(ctx: &Context, claim: &ObjectKey) -> Fact<BTreeSet<ObjectKey>> {
    let get = |key: &ObjectKey| ctx.facts.object(&key.class().v1(), key, Age::UNTIL_RETRY);
    let claim = get(claim)?;
    let volume = match claim
        .as_ref()
        .map_or("", |it| it.body.text("/spec/volumeName"))
    {
        "" => None,
        name => get(&Kind::PersistentVolume.key("", name))?,
    };
    Ok(match volume.as_ref().map(|it| &it.live.summary) {
        Some(Summary::Link { uses, .. }) => uses.clone(),
        _ => BTreeSet::new(),
    })
}
