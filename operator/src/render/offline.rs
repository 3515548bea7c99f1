//! What a command with no cluster assumes of Kubernetes' own kinds: their scope, and how their lists merge.

use serde_json::{Value, json};

use super::Context;

/// By API group, less its `.k8s.io`.
const CLUSTER_SCOPED: [(&str, &str); 12] = [
    ("", "Namespace Node PersistentVolume"),
    (
        "admissionregistration",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration",
    ),
    (
        "admissionregistration",
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions", "CustomResourceDefinition"),
    ("apiregistration", "APIService"),
    (
        "flowcontrol.apiserver",
        "FlowSchema PriorityLevelConfiguration",
    ),
    ("networking", "IngressClass ServiceCIDR"),
    ("node", "RuntimeClass"),
    ("rbac.authorization", "ClusterRole ClusterRoleBinding"),
    ("resource", "DeviceClass"),
    ("scheduling", "PriorityClass"),
    ("storage", "CSIDriver StorageClass VolumeAttributesClass"),
];

impl Context {
    pub fn without_a_cluster() -> Self {
        let kinds = CLUSTER_SCOPED.iter().flat_map(|(group, kinds)| {
            let group = if group.is_empty() {
                String::new()
            } else {
                format!("{group}.k8s.io")
            };
            kinds
                .split(' ')
                .map(move |kind| ((group.clone(), kind.into()), false))
        });
        Self {
            namespaced: kinds.collect(),
            assumed_schema: Some(schema()),
            ..Self::default()
        }
    }
}

/// One schema for every kind, which knows a merged list by its field's name.
fn schema() -> Value {
    let list = |keys: &[&str], item: &str| json!({"x-kubernetes-patch-strategy": "merge", "x-kubernetes-list-map-keys": keys, "items": {"$ref": item}});
    let (named, containers) = (list(&["name"], "#/item"), list(&["name"], "#/container"));
    json!({
        "any": {
            "additionalProperties": {"$ref": "#/any"},
            "properties": {
                "containers": containers,
                "finalizers": list(&[], "#/item"),
                "hostAliases": list(&["ip"], "#/item"),
                "imagePullSecrets": named,
                "initContainers": containers,
                "ports": list(&["port", "protocol"], "#/item"),
                "secrets": named,
                "topologySpreadConstraints": list(&["topologyKey", "whenUnsatisfiable"], "#/item"),
                "volumes": named,
                "webhooks": named,
            },
        },
        "container": {"properties": {
            "env": named,
            "ports": list(&["containerPort", "protocol"], "#/item"),
            "volumeDevices": list(&["devicePath"], "#/item"),
            "volumeMounts": list(&["mountPath"], "#/item"),
        }},
        "item": {"properties": {"matchConditions": named}},
    })
}
