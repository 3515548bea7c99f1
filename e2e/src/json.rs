//! Reading and editing Kubernetes objects as JSON.

use serde::Deserialize;
use serde_json::Value;

/// An object's condition of the given type, or `null`.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// The non-empty documents of a YAML 1.2 stream. For other people's manifests, ask kubectl.
pub fn documents(yaml: &str) -> Vec<Value> {
    serde_yaml::Deserializer::from_str(yaml)
        .map(|document| Value::deserialize(document).expect("valid YAML"))
        .filter(|document| !document.is_null())
        .collect()
}

/// Whether an object's status is about its present spec.
pub fn is_current(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

/// The objects as a YAML stream.
pub fn yaml(objects: &[Value]) -> String {
    objects.iter().map(|it| format!("---\n{it}\n")).collect()
}

/// A string, or `""` for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An object's `namespace/name`, or `name`.
pub fn key(object: &Value) -> String {
    let metadata = &object["metadata"];
    let key = [text(&metadata["namespace"]), text(&metadata["name"])].join("/");
    key.trim_start_matches('/').into()
}

/// `object` with a value at a JSON pointer, and the maps that lead there.
pub fn with(mut object: Value, pointer: &str, value: Value) -> Value {
    let steps = pointer.split('/').skip(1);
    *steps.fold(&mut object, |at, step| match step.parse::<usize>() {
        Ok(index) => &mut at[index],
        Err(_) => &mut at[step.replace("~1", "/")],
    }) = value;
    object
}
