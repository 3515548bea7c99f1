//! Which CSI drivers a revision has, and what each of its workloads does for them.

use std::collections::BTreeSet;

use crate::model::{
    object::{
        Kind, Manifest, ObjectKey,
        csi::{self, Part},
        json::Json,
    },
    revision::Revision,
};

pub fn stated_parts(workload: &Manifest) -> BTreeSet<Part> {
    workload.pod_spec().map(csi::parts).unwrap_or_default()
}

/// Where no pod mounts the kubelet's registry by name, any DaemonSet of a driver may be its plugin.
pub fn parts(revision: &Revision, workload: &Manifest) -> BTreeSet<Part> {
    let mut parts = stated_parts(workload);
    if workload.key.class() == Kind::DaemonSet
        && revision
            .objects
            .keys()
            .any(|key| key.class() == Kind::CSIDriver)
        && !revision
            .workloads()
            .any(|it| stated_parts(it).contains(&Part::NodePlugin))
    {
        parts.insert(Part::NodePlugin);
    }
    parts
}

/// The drivers that have a CSIDriver or a StorageClass in the revision.
pub fn own_drivers(revision: &Revision) -> BTreeSet<ObjectKey> {
    let own = revision.manifests().filter_map(|it| match it.key.class() {
        Kind::CSIDriver => Some(it.key.clone()),
        Kind::StorageClass => Some(Kind::CSIDriver.key("", it.body().text("/provisioner"))),
        _ => None,
    });
    own.collect()
}

/// Of `drivers`, those whose node plugin this workload is: the ones that it names, or else the revision's own.
pub fn served_by(
    revision: &Revision,
    workload: &Manifest,
    drivers: &BTreeSet<ObjectKey>,
) -> BTreeSet<ObjectKey> {
    if !parts(revision, workload).contains(&Part::NodePlugin) {
        return BTreeSet::new();
    }
    let mut named = drivers.clone();
    named.retain(|driver| csi::names_driver(workload.body(), &driver.name));
    match named.is_empty() {
        true => drivers & &own_drivers(revision),
        false => named,
    }
}
