//! The other objects that an object names, and so depends on.

use std::collections::BTreeSet;

use holdfast_crds::KindRef;
use serde_json::Value;

use super::{
    Kind, Manifest, ObjectKey, csi,
    json::{self, Json},
};

/// Where a pod spec says which nodes it can run on.
pub const NODE_TERMS: &str =
    "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

/// The containers of a pod spec, of all three sorts.
pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    ["/initContainers", "/containers", "/ephemeralContainers"]
        .into_iter()
        .flat_map(|list| spec.items(list))
}

/// The name of the account that a pod spec runs as.
pub fn account(spec: &Value) -> &str {
    let names = ["/serviceAccountName", "/serviceAccount"].map(|field| spec.text(field));
    let named = names.into_iter().find(|name| !name.is_empty());
    named.unwrap_or("default")
}

/// Every object that a pod spec names.
pub fn used_by_pod(namespace: &str, spec: &Value) -> BTreeSet<ObjectKey> {
    let mut used = BTreeSet::from([Kind::ServiceAccount.key(namespace, account(spec))]);
    let mut add = |kind: Kind, namespace: &str, name: &str| {
        if !name.is_empty() {
            used.insert(kind.key(namespace, name));
        }
    };
    add(Kind::PriorityClass, "", spec.text("/priorityClassName"));
    add(Kind::RuntimeClass, "", spec.text("/runtimeClassName"));
    for secret in spec.items("/imagePullSecrets") {
        add(Kind::Secret, namespace, secret.text("/name"));
    }
    for container in containers(spec) {
        for env in container.items("/env") {
            let from = env.at("/valueFrom");
            add(
                Kind::ConfigMap,
                namespace,
                from.text("/configMapKeyRef/name"),
            );
            add(Kind::Secret, namespace, from.text("/secretKeyRef/name"));
        }
        for from in container.items("/envFrom") {
            add(Kind::ConfigMap, namespace, from.text("/configMapRef/name"));
            add(Kind::Secret, namespace, from.text("/secretRef/name"));
        }
    }
    for volume in spec.items("/volumes") {
        add(Kind::CSIDriver, "", csi::driver_of(volume));
        let claim = volume.text("/persistentVolumeClaim/claimName");
        add(Kind::PersistentVolumeClaim, namespace, claim);
        add(Kind::ConfigMap, namespace, volume.text("/configMap/name"));
        for source in volume.items("/projected/sources") {
            add(Kind::ConfigMap, namespace, source.text("/configMap/name"));
            add(Kind::Secret, namespace, source.text("/secret/name"));
        }
        // Secret volumes and the storage plugins all name their Secret in one of these ways.
        for source in volume.as_object().into_iter().flat_map(|v| v.values()) {
            for field in [
                "/secretName",
                "/secretRef/name",
                "/nodePublishSecretRef/name",
            ] {
                add(Kind::Secret, namespace, source.text(field));
            }
        }
    }
    used
}

/// The driver, the class and the Secrets that a PersistentVolume names.
pub fn used_by_volume(volume: &Value) -> BTreeSet<ObjectKey> {
    let csi = volume.at("/spec/csi");
    let secrets = csi.as_object().into_iter().flatten();
    // The provisioner notes here which Secret it will need in order to delete the volume.
    let noted = |part| {
        let name = format!("volume.kubernetes.io/provisioner-deletion-secret-{part}");
        volume.text(&json::child("/metadata/annotations", &name))
    };
    let migrated_to = volume.text("/metadata/annotations/pv.kubernetes.io~1migrated-to");
    let drivers = [csi::driver_of(volume.at("/spec")), migrated_to];
    secrets
        .filter(|(field, _)| field.ends_with("SecretRef"))
        .map(|(_, secret)| Kind::Secret.key(secret.text("/namespace"), secret.text("/name")))
        .chain([Kind::Secret.key(noted("namespace"), noted("name"))])
        .chain(drivers.map(|driver| Kind::CSIDriver.key("", driver)))
        .chain([Kind::StorageClass.key("", volume.text("/spec/storageClassName"))])
        .filter(|key| !key.name.is_empty())
        .collect()
}

/// The objects without which a pod cannot start, each with the key that it takes from it, if any.
pub fn required_by_pod<'a>(namespace: &str, spec: &'a Value) -> BTreeSet<(ObjectKey, &'a str)> {
    let mut required = BTreeSet::new();
    let mut add = |kind: Kind, reference: &'a Value, name: &str| {
        if !reference.text(name).is_empty() && reference.at("/optional") != true {
            let items = reference.items("/items").iter();
            let keys = items.chain([reference]).map(|item| item.text("/key"));
            required.extend(keys.map(|key| (kind.key(namespace, reference.text(name)), key)));
        }
    };
    for container in containers(spec) {
        for env in container.items("/env") {
            add(
                Kind::ConfigMap,
                env.at("/valueFrom/configMapKeyRef"),
                "/name",
            );
            add(Kind::Secret, env.at("/valueFrom/secretKeyRef"), "/name");
        }
        for from in container.items("/envFrom") {
            add(Kind::ConfigMap, from.at("/configMapRef"), "/name");
            add(Kind::Secret, from.at("/secretRef"), "/name");
        }
    }
    // The kubelet does not set up a volume that no container mounts.
    let is_mounted = |volume: &&Value| {
        let mut mounts = containers(spec).flat_map(|it| {
            it.items("/volumeMounts")
                .iter()
                .chain(it.items("/volumeDevices"))
        });
        mounts.any(|mount| mount["name"] == volume["name"])
    };
    for volume in spec.items("/volumes") {
        add(
            Kind::PersistentVolumeClaim,
            volume.at("/persistentVolumeClaim"),
            "/claimName",
        );
    }
    for volume in spec.items("/volumes").iter().filter(is_mounted) {
        add(Kind::ConfigMap, volume.at("/configMap"), "/name");
        add(Kind::Secret, volume.at("/secret"), "/secretName");
        for source in volume.items("/projected/sources") {
            add(Kind::ConfigMap, source.at("/configMap"), "/name");
            add(Kind::Secret, source.at("/secret"), "/name");
        }
    }
    required
}

/// Pointers to the places where an object tells the apiserver whom to call and what CA to trust.
pub fn client_configs(kind: Kind, object: &Value) -> Vec<String> {
    let pointers = match kind {
        Kind::APIService => vec!["/spec".into()],
        Kind::CustomResourceDefinition => vec!["/spec/conversion/webhook/clientConfig".into()],
        _ if kind.is_webhook() => (0..object.items("/webhooks").len())
            .map(|index| format!("/webhooks/{index}/clientConfig"))
            .collect(),
        _ => Vec::new(),
    };
    let present = |pointer: &String| object.at(pointer).is_object();
    pointers.into_iter().filter(present).collect()
}

/// The Services that a webhook configuration, an APIService or a CRD makes the apiserver call.
pub fn called_services(kind: Kind, object: &Value) -> BTreeSet<ObjectKey> {
    client_configs(kind, object)
        .iter()
        .filter_map(|config| object.at(config).get("service"))
        .map(|service| Kind::Service.key(service.text("/namespace"), service.text("/name")))
        .collect()
}

/// Whether a webhook converts a CRD's objects between its versions.
pub fn is_converted(crd: &Value) -> bool {
    crd.text("/spec/conversion/strategy") == "Webhook"
}

/// The kind that a CRD defines, at each version that it serves.
pub fn served_by_crd(crd: &Value) -> impl Iterator<Item = KindRef> {
    let versions = crd.items("/spec/versions").iter();
    versions
        .filter(|v| v.at("/served") == true)
        .map(|version| KindRef {
            api_version: format!("{}/{}", crd.text("/spec/group"), version.text("/name")),
            kind: crd.text("/spec/names/kind").into(),
        })
}

/// The Services among `objects` that the apiserver calls because of others among them.
pub fn webhook_services<'a>(
    objects: impl Iterator<Item = &'a Manifest> + Clone,
) -> Vec<&'a Manifest> {
    let called: BTreeSet<_> = objects
        .clone()
        .flat_map(|object| called_services(object.key.class(), object.body()))
        .collect();
    objects.filter(|o| called.contains(&o.key)).collect()
}

/// Whether `service` sends its traffic to the pods of `workload`.
pub fn serves(workload: &Manifest, service: &Manifest) -> bool {
    let selector = service.body().strings("/spec/selector");
    let labels = workload.body().strings("/spec/template/metadata/labels");
    workload.key.namespace == service.key.namespace
        && !selector.is_empty()
        && selector.iter().all(|(k, v)| labels.get(k) == Some(v))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn p2_every_way_that_a_pod_names_an_object_counts() {
        let spec = json!({
            "serviceAccountName": "account",
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "env-from"}}]}],
            "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "env"}}}]}],
            "ephemeralContainers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "debug"}}}]}],
            "volumes": [
                {"configMap": {"name": "volume"}},
                {"secret": {"secretName": "volume"}},
                {"projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]}},
                {"csi": {"driver": "driver", "nodePublishSecretRef": {"name": "publish"}}},
                {"iscsi": {"secretRef": {"name": "chap"}}},
            ],
        });
        let used: Vec<_> = used_by_pod("n", &spec)
            .iter()
            .map(|k| k.to_string())
            .collect();
        assert_eq!(
            used,
            [
                "ConfigMap n/debug",
                "ConfigMap n/env-from",
                "ConfigMap n/projected",
                "ConfigMap n/volume",
                "Secret n/chap",
                "Secret n/env",
                "Secret n/projected",
                "Secret n/publish",
                "Secret n/pull",
                "Secret n/volume",
                "ServiceAccount n/account",
                "CSIDriver driver",
            ]
        );
    }

    #[test]
    fn p2_a_volume_uses_its_driver_and_the_secrets_for_mounting_and_deleting_it() {
        let noted = "volume.kubernetes.io/provisioner-deletion-secret";
        let stage = json!({"namespace": "n", "name": "stage"});
        let volume = json!({
            "metadata": {"annotations": {format!("{noted}-namespace"): "n", format!("{noted}-name"): "delete"}},
            "spec": {"csi": {"driver": "driver", "nodeStageSecretRef": stage}},
        });
        let used = Vec::from_iter(used_by_volume(&volume).iter().map(ObjectKey::to_string));
        assert_eq!(
            used,
            ["Secret n/delete", "Secret n/stage", "CSIDriver driver"]
        );
    }
}
