//! The other objects that an object names, and so depends on.

use std::collections::BTreeSet;

use holdfast_crds::KindRef;
use kube_core::{Selector, SelectorExt};
use serde_json::Value;

use super::{
    Kind, Manifest, ObjectKey, csi,
    json::{self, Json},
    lenient,
    pod_spec::{Container, PodSpec, Volume, VolumeSource},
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

/// Whether a pod spec mounts a folder of the node whose path has `part` in it.
pub fn mounts_from_host(spec: &Value, part: &str) -> bool {
    spec.items("/volumes")
        .iter()
        .any(|volume| volume.text("/hostPath/path").contains(part))
}

/// Whether a resource is one that a device plugin can offer.
pub fn is_extended_resource(name: &str) -> bool {
    name.split_once('/')
        .is_some_and(|(domain, _)| !domain.ends_with("kubernetes.io"))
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
    let pod: PodSpec = lenient::read(spec);
    add(Kind::PriorityClass, "", pod.priority_class_name);
    add(Kind::RuntimeClass, "", pod.runtime_class_name);
    for secret in pod.image_pull_secrets {
        add(Kind::Secret, namespace, secret.name);
    }
    for container in containers(spec).map(lenient::read::<Container>) {
        for from in container.env.into_iter().filter_map(|env| env.value_from) {
            add(Kind::ConfigMap, namespace, from.config_map_key_ref.name);
            add(Kind::Secret, namespace, from.secret_key_ref.name);
        }
        for from in container.env_from {
            add(Kind::ConfigMap, namespace, from.config_map_ref.name);
            add(Kind::Secret, namespace, from.secret_ref.name);
        }
    }
    for untyped in spec.items("/volumes") {
        add(Kind::CSIDriver, "", csi::driver_of(untyped));
        let volume: Volume = lenient::read(untyped);
        let claim = volume.persistent_volume_claim.claim_name;
        add(Kind::PersistentVolumeClaim, namespace, claim);
        add(Kind::ConfigMap, namespace, volume.config_map.name);
        for source in volume.projected.sources {
            add(Kind::ConfigMap, namespace, source.config_map.name);
            add(Kind::Secret, namespace, source.secret.name);
        }
        let sources = untyped.as_object().into_iter().flat_map(|it| it.values());
        for source in sources.map(lenient::read::<VolumeSource>) {
            add(Kind::Secret, namespace, source.secret_name);
            add(Kind::Secret, namespace, source.secret_ref.name);
            add(Kind::Secret, namespace, source.node_publish_secret_ref.name);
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
    let selector = Selector::from_iter(service.body().strings("/spec/selector"));
    let labels = workload.body().strings("/spec/template/metadata/labels");
    workload.key.namespace == service.key.namespace
        && !selector.selects_all()
        && selector.matches(&labels)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1;
    use serde_json::json;

    use super::{lenient::assert_fields_of, *};

    #[test]
    fn p2_every_way_that_a_pod_names_an_object_counts() {
        let spec = json!({
            "serviceAccountName": "account",
            "priorityClassName": "priority",
            "runtimeClassName": "runtime",
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "env-from"}}, {"secretRef": {"name": "env-from"}}]}],
            "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "env"}}}]}],
            "ephemeralContainers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "debug"}}}]}],
            "volumes": [
                {"configMap": {"name": "volume"}},
                {"secret": {"secretName": "volume"}},
                {"projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]}},
                {"csi": {"driver": "driver", "nodePublishSecretRef": {"name": "publish"}}},
                {"persistentVolumeClaim": {"claimName": "claim"}},
                {"iscsi": {"secretRef": {"name": "chap"}}},
            ],
        });
        assert_fields_of::<v1::PodSpec>(&spec);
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
                "PersistentVolumeClaim n/claim",
                "Secret n/chap",
                "Secret n/env",
                "Secret n/env-from",
                "Secret n/projected",
                "Secret n/publish",
                "Secret n/pull",
                "Secret n/volume",
                "ServiceAccount n/account",
                "RuntimeClass runtime",
                "PriorityClass priority",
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
