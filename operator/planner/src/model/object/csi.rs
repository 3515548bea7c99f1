//! Which part of a CSI driver a pod is, and which driver a volume needs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{json::Json, references};

/// The in-tree volume types that Kubernetes hands to a CSI driver.
const MIGRATED: [(&str, &str); 7] = [
    ("awsElasticBlockStore", "ebs.csi.aws.com"),
    ("azureDisk", "disk.csi.azure.com"),
    ("azureFile", "file.csi.azure.com"),
    ("cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "pd.csi.storage.gke.io"),
    ("portworxVolume", "pxd.portworx.com"),
    ("vsphereVolume", "csi.vsphere.vmware.com"),
];

/// What a volume cannot be mounted, attached or deleted without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    NodePlugin,
    Provisioner,
    Attacher,
}

pub fn parts(pod_spec: &Value) -> BTreeSet<Part> {
    let registers = references::mounts_from_host(pod_spec, "/plugins_registry");
    let has_sidecar = |role: &str| {
        let names = ["csi-", "external-"].map(|stem| format!("{stem}{role}"));
        references::containers(pod_spec).any(|container| {
            let said = [container.text("/name"), container.text("/image")];
            said.iter()
                .any(|text| names.iter().any(|name| text.contains(name)))
        })
    };
    let parts = [
        (Part::NodePlugin, registers),
        (Part::Provisioner, has_sidecar("provisioner")),
        (Part::Attacher, has_sidecar("attacher")),
    ];
    parts
        .into_iter()
        .filter_map(|(part, has)| has.then_some(part))
        .collect()
}

/// Whether a pod spec has a driver's name in a path, a flag or a variable.
pub fn names_driver(value: &Value, driver: &str) -> bool {
    match value {
        Value::String(text) => text.split(['/', '=', ' ']).any(|word| word == driver),
        Value::Array(items) => items.iter().any(|item| names_driver(item, driver)),
        Value::Object(fields) => fields.values().any(|field| names_driver(field, driver)),
        _ => false,
    }
}

/// The driver behind a pod's volume, or behind a PersistentVolume's spec. Empty if there is none.
pub fn driver_of(volume: &Value) -> &str {
    let migrated = MIGRATED
        .iter()
        .find(|(in_tree, _)| volume.get(in_tree).is_some());
    migrated.map_or(volume.text("/csi/driver"), |(_, driver)| driver)
}
