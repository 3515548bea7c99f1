//! Takes out of a manifest what is not its author's to say, so that equal objects have equal digests
//! and an apply claims no field that belongs to the cluster.

use std::collections::BTreeSet;

use holdfast_planner::model::object::{Kind, json::Json};
use serde_json::Value;

use super::{Object, secret};

/// What `kubectl get -o yaml` leaves behind.
const SET_BY_THE_CLUSTER: [&str; 10] = [
    "/metadata/creationTimestamp",
    "/metadata/deletionGracePeriodSeconds",
    "/metadata/deletionTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/resourceVersion",
    "/metadata/selfLink",
    "/metadata/uid",
    "/metadata/annotations/deployment.kubernetes.io~1revision",
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
];

const STRING_MAPS: [&str; 4] = ["annotations", "labels", "matchLabels", "nodeSelector"];

pub fn apply(objects: &mut [Object]) -> Result<(), String> {
    let own_status: BTreeSet<_> = objects.iter().flat_map(types_with_own_status).collect();
    for object in objects {
        let key = object.key();
        let value = &mut object.value;
        if key.class().is_config() {
            for field in ["data", "binaryData", "stringData"] {
                value.get_mut(field).into_iter().for_each(blank_nulls);
            }
        }
        drop_nulls(value);
        if !own_status.contains(&(value.text("/apiVersion").into(), key.kind.clone())) {
            value.unset("/status");
        }
        clean_metadata(value);
        match key.class() {
            Kind::Secret => {
                secret::fold(value).map_err(|problem| format!("{object}: {problem}"))?
            }
            // It would be shown and packed as an object that holds nothing secret.
            Kind::Other if secret::is_mistyped(&key) => {
                return Err(format!(
                    "{object}: a Secret has apiVersion: v1 and kind: Secret"
                ));
            }
            // Its rules are written by a controller, and applying them would be an endless field conflict.
            Kind::ClusterRole if value.at("/aggregationRule").is_object() => {
                value.unset("/rules");
            }
            _ => {}
        }
    }
    Ok(())
}

/// Without the status subresource, `status` is a field like any other, and kubectl writes it.
fn types_with_own_status(object: &Object) -> Vec<(String, String)> {
    if object.key().class() != Kind::CustomResourceDefinition {
        return Vec::new();
    }
    let spec = object.value.at("/spec");
    let versions = spec.items("/versions").iter();
    versions
        .filter(|version| version.at("/subresources/status").is_null())
        .map(|version| format!("{}/{}", spec.text("/group"), version.text("/name")))
        .map(|api_version| (api_version, spec.text("/names/kind").into()))
        .collect()
}

/// As to `kubectl apply`, a null field is one that is not set.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, field| !field.is_null());
            for (name, field) in map {
                if STRING_MAPS.contains(&name.as_str()) {
                    blank_nulls(field);
                }
                drop_nulls(field);
            }
        }
        Value::Array(list) => list.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// In a map of strings, the apiserver keeps a key that has no value, and pods may depend on it.
fn blank_nulls(map: &mut Value) {
    let values = map
        .as_object_mut()
        .into_iter()
        .flat_map(|map| map.values_mut());
    values.filter(|v| v.is_null()).for_each(|v| *v = "".into());
}

fn clean_metadata(value: &mut Value) {
    for pointer in SET_BY_THE_CLUSTER {
        value.unset(pointer);
    }
    if let Some(Value::Object(labels)) = value.pointer_mut("/metadata/labels") {
        labels.retain(|key, _| !key.starts_with("holdfast.dev/"));
    }
    for pointer in ["/metadata/labels", "/metadata/annotations"] {
        if value.at(pointer).as_object().is_some_and(|m| m.is_empty()) {
            value.unset(pointer);
        }
    }
}
