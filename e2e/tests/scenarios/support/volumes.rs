//! Volumes of the sample's driver, on real nodes.

use holdfast_e2e::json::with;
use serde_json::json;

use super::{
    objects::{claim, volume, with_pod, workload},
    site::Site,
};

impl Site {
    /// Starts the Deployment `name`, which appends to a volume of its own and logs each write as `wrote` or
    /// `failed`. It exits with 1 if one has failed. It prefers this node, and has the label `writer`.
    pub async fn start_writer(&self, name: &str, node: &str, fuse: bool) {
        let csi = json!({"driver": "sample.csi.holdfast.dev", "volumeHandle": name, "volumeAttributes": {"fuse": fuse.to_string()}});
        self.apply(&volume(name, "csi", csi)).await;
        let claim = with(claim(name, "1Gi"), "/spec/volumeName", json!(name));
        self.apply(&with(claim, "/metadata/namespace", json!("default")))
            .await;

        let script = "code=0; trap 'exit $code' TERM; \
            while sleep 0.1; do (echo line >> /volume/data) && echo wrote || { echo failed; code=1; }; done";
        let term =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let mut writer = workload(
            "Deployment",
            name,
            json!({"writer": name}),
            holdfast_e2e::image::BUSYBOX,
        );
        for (pointer, value) in [
            ("/containers/0/args", json!(["-c", script])),
            (
                "/containers/0/volumeMounts",
                json!([{"name": "volume", "mountPath": "/volume"}]),
            ),
            (
                "/volumes",
                json!([{"name": "volume", "persistentVolumeClaim": {"claimName": name}}]),
            ),
            (
                "/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution",
                json!([{"weight": 100, "preference": term}]),
            ),
        ] {
            writer = with_pod(writer, pointer, value);
        }
        self.apply(&with(writer, "/metadata/namespace", json!("default")))
            .await;
        let pods = self.wait_pods_ready(&format!("writer={name}"), 1).await;
        assert_eq!(pods[0]["spec"]["nodeName"], node);
    }
}
