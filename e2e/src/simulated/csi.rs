//! The sample's node plugin registers on a simulated node just when it would on a real one.

use k8s_openapi::api::{core::v1::Pod, storage::v1::CSINode};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::json::{items, text};

/// The driver whose socket the pod puts where the kubelet looks for it.
pub(super) fn driver_of(pod: &Pod) -> Option<String> {
    let spec = json!(pod.spec);
    let container = &spec["containers"][0];
    let variable = |name: &str| {
        Some(
            &container["env"]
                .as_array()?
                .iter()
                .find(|it| it["name"] == name)?["value"],
        )
    };
    let (driver, folder) = (variable("CSI_DRIVER")?, variable("REGISTRATION_DIR")?);
    let mount = container["volumeMounts"]
        .as_array()?
        .iter()
        .find(|it| it["mountPath"] == *folder)?;
    let volume = items(&spec["volumes"])
        .iter()
        .find(|it| it["name"] == mount["name"])?;
    (volume["hostPath"]["path"] == "/var/lib/kubelet/plugins_registry").then(|| text(driver).into())
}

/// Each pod is a field manager, so an entry stays for as long as one of them has it.
pub(super) async fn register(
    client: &Client,
    pod: &Pod,
    node: &str,
    driver: Option<&str>,
) -> kube::Result<()> {
    let drivers = Vec::from_iter(driver.map(|name| json!({"name": name, "nodeID": node})));
    let entry = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": drivers}});
    let (nodes, manager) = (
        Api::<CSINode>::all(client.clone()),
        PatchParams::apply(&pod.uid().unwrap_or_default()),
    );
    nodes
        .patch(node, &manager, &Patch::Apply(entry))
        .await
        .map(drop)
}
