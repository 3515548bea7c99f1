//! The sample add-on of `e2e/sample/`, and the releases that tests derive from it.

use serde_json::{Value, json};

use crate::{
    documents,
    image::{BUSYBOX, Image, Layer},
    workspace::built,
};

/// Makes a container of the sample exit with 1 after that many seconds, on either kind of node.
pub(crate) const CRASH_VARIABLE: &str = "CRASH_AFTER_SECONDS";

const MANIFESTS: [&str; 5] = [
    include_str!("../sample/rbac.yaml"),
    include_str!("../sample/config.yaml"),
    include_str!("../sample/driver.yaml"),
    include_str!("../sample/controller.yaml"),
    include_str!("../sample/node.yaml"),
];

/// One release of the sample add-on, in the namespace `sample`.
///
/// The Deployment, its account, role and binding are all named `sample-controller`; the DaemonSet
/// and its own are `sample-node`. Both read the ConfigMap `sample-config`.
#[derive(Clone)]
#[must_use]
pub struct Sample {
    objects: Vec<Value>,
}

impl Sample {
    pub const NAMESPACE: &str = "sample";
    /// The name of its image, without a tag.
    pub const IMAGE: &str = "holdfast.invalid/sample";
    /// The label selector of all its pods.
    pub const PODS: &str = "app.kubernetes.io/part-of=sample";
    /// The label selector of its DaemonSet's pods.
    pub const NODE_PODS: &str = "app.kubernetes.io/name=sample-node";
    /// The label selector of its controller's pods.
    pub const CONTROLLER_PODS: &str = "app.kubernetes.io/name=sample-controller";

    /// The release whose image has this tag.
    pub fn version(tag: &str) -> Self {
        let objects = MANIFESTS.into_iter().flat_map(documents).collect();
        Self { objects }.replace(&Self::image("v1"), &Self::image(tag))
    }

    pub fn image(tag: &str) -> String {
        format!("{}:{tag}", Self::IMAGE)
    }

    /// Gives the DaemonSet's image a tag of its own.
    pub fn node_version(self, tag: &str) -> Self {
        self.edit_node_pod(|pod| pod["containers"][0]["image"] = json!(Self::image(tag)))
    }

    /// Renames the DaemonSet's ServiceAccount.
    pub fn rename_account(self, name: &str) -> Self {
        self.edit("ServiceAccount", "sample-node", |account| {
            account["metadata"]["name"] = json!(name)
        })
        .edit("ClusterRoleBinding", "sample-node", |binding| {
            binding["subjects"][0]["name"] = json!(name)
        })
        .edit_node_pod(|pod| pod["serviceAccountName"] = json!(name))
    }

    pub fn rename_config(self, name: &str) -> Self {
        self.replace("sample-config", name)
    }

    /// The DaemonSet may list this core resource instead of `nodes`, and does.
    pub fn swap_permission(self, resource: &str) -> Self {
        self.replace("nodes", resource)
    }

    /// The DaemonSet's container exits with 1 this long after every start.
    pub fn crash_after(self, seconds: u64) -> Self {
        self.edit_node_pod(|pod| {
            let env = pod["containers"][0]["env"]
                .as_array_mut()
                .expect("the container has variables");
            env.push(json!({"name": CRASH_VARIABLE, "value": seconds.to_string()}));
        })
    }

    /// The node plugin runs and is Ready, with its socket where no kubelet looks.
    pub fn never_registering(self) -> Self {
        self.edit_node_pod(|pod| pod["containers"][0]["env"][2]["value"] = json!("/registraton"))
    }

    /// Before its plugin starts, each node pod runs this shell script in the node's network, with the node's
    /// CNI configuration in `/etc/cni/net.d`. It needs real nodes.
    pub fn preparing_nodes(self, script: &str) -> Self {
        self.edit_node_pod(|pod| {
            pod["hostNetwork"] = json!(true);
            pod["initContainers"] = json!([{
                "name": "prepare", "image": BUSYBOX, "args": ["-ec", script],
                "securityContext": {"privileged": true},
                "volumeMounts": [{"name": "cni", "mountPath": "/etc/cni/net.d"}],
            }]);
            let volumes = pod["volumes"].as_array_mut().expect("the pod has volumes");
            volumes.push(json!({"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}));
        })
    }

    /// Undoes what the two releases below do to a node.
    pub fn keeping_the_network(self) -> Self {
        self.preparing_nodes(
            "rm -f /etc/cni/net.d/00-broken.conflist; while ip rule del pref 100; do :; done",
        )
    }

    /// New pods get no sandbox, while the node stays Ready.
    pub fn breaking_the_pod_network(self) -> Self {
        let plugin =
            json!({"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.200.0.0/33"}});
        let broken = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]});
        self.preparing_nodes(&format!(
            "echo '{broken}' > /etc/cni/net.d/00-broken.conflist"
        ))
    }

    /// The pods that run on the node can no longer be reached.
    pub fn breaking_its_neighbours(self) -> Self {
        self.preparing_nodes(
            "ip route replace unreachable 10.200.0.0/16 table 100; ip rule add pref 100 table 100",
        )
    }

    /// Someone else's two DaemonSets in the namespace `default`, for real nodes. Their pods have the label
    /// `neighbour`, and a readiness probe with Kubernetes' defaults.
    pub fn neighbours() -> [Value; 2] {
        ["web", "db"].map(|name| {
        let container = json!({
            "name": name, "image": BUSYBOX, "command": ["httpd", "-f"],
            "readinessProbe": {"tcpSocket": {"port": 80}},
        });
        let labels = json!({"neighbour": name});
        let template = json!({"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": 0, "containers": [container]}});
        json!({
            "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"namespace": "default", "name": name},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        })
    })
    }

    pub fn edit(mut self, kind: &str, name: &str, edit: impl FnOnce(&mut Value)) -> Self {
        let index = self.position(kind, name);
        edit(&mut self.objects[index]);
        self
    }

    /// Edits the pod spec of the DaemonSet.
    pub fn edit_node_pod(self, edit: impl FnOnce(&mut Value)) -> Self {
        self.edit("DaemonSet", "sample-node", |it| {
            edit(&mut it["spec"]["template"]["spec"])
        })
    }

    pub fn with(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    pub fn without(mut self, kind: &str, name: &str) -> Self {
        self.objects.remove(self.position(kind, name));
        self
    }

    pub fn objects(&self) -> &[Value] {
        &self.objects
    }

    /// Its manifests, as a YAML stream. Each document is JSON, which all versions of YAML read alike.
    pub fn yaml(&self) -> String {
        self.objects
            .iter()
            .map(|object| format!("---\n{object:#}\n"))
            .collect()
    }

    pub(crate) fn container_image() -> Image {
        let program = Layer::default().program("/bin/agent", &built("sample-agent"));
        Image::new(program.expect("an image of the sample"), &["/bin/agent"])
    }

    fn position(&self, kind: &str, name: &str) -> usize {
        let found = self
            .objects
            .iter()
            .position(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("the sample has no {kind} {name}"))
    }

    /// Replaces every string that is exactly `from`.
    fn replace(mut self, from: &str, to: &str) -> Self {
        let mut pending: Vec<_> = self.objects.iter_mut().collect();
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) if text == from => *text = to.to_owned(),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        self
    }
}
