//! `DevicePlugin`: the node's extended resources are allocatable again.

use holdfast_crds::{BuiltInCheck::DevicePlugin, NodeRecord};
use jiff::SignedDuration;

use super::{
    failing_at, name_of,
    node::{Subject, Updated},
    not_passed,
};
use crate::{
    Fact,
    context::{Context, Step},
    model::{
        blocker::CheckState,
        object::{Manifest, references},
        time::later,
    },
};

/// A kubelet reports its node's status every ten seconds, so until then it may be the old pod's devices.
const STATUS_UPDATE: SignedDuration = SignedDuration::from_secs(12);

pub fn is_plugin(daemon_set: &Manifest) -> bool {
    daemon_set
        .pod_spec()
        .is_some_and(|spec| references::mounts_from_host(spec, "/device-plugins"))
}

/// Nothing says which plugin offers a resource, so all of the node's count.
pub fn before(ctx: &Context, subject: &Subject, record: &mut NodeRecord) {
    if subject.proven(ctx, |_, it| is_plugin(it))
        && let Some(node) = subject.pod.node
    {
        record.devices.clone_from(&node.devices);
    }
}

pub fn after(ctx: &Context, node: &Updated, record: &NodeRecord) -> Fact<Step> {
    let (name, pod) = (name_of(DevicePlugin), node.subject.pod);
    let reported = later(pod.live.created, STATUS_UPDATE);
    let is_lost = |resource: &&String| pod.node.is_some_and(|it| !it.devices.contains(resource));
    Ok(match record.devices.iter().find(is_lost) {
        Some(resource) => {
            let what = format!(
                "{} is Ready, and the node has no allocatable {resource}",
                pod.describe()
            );
            failing_at(ctx, node.deadline(ctx).max(reported), &name, what)
        }
        None if !record.devices.is_empty() && ctx.now < reported => {
            let what = format!(
                "node {} may still report the old pod's devices",
                record.name
            );
            not_passed(&name, CheckState::Pending, what).and(Step::wake_at(reported))
        }
        None => Step::none(),
    })
}
