//! Making the Installation object for a release.

use serde_json::{Value, json};

use crate::{Sample, json::yaml};

/// A release in any of the forms that tests write: the sample, a list of objects, or text.
pub trait Manifests {
    fn to_yaml(&self) -> String;
}

impl Manifests for &Sample {
    fn to_yaml(&self) -> String {
        self.yaml()
    }
}

impl Manifests for &[Value] {
    fn to_yaml(&self) -> String {
        yaml(self)
    }
}

impl<const N: usize> Manifests for &[Value; N] {
    fn to_yaml(&self) -> String {
        yaml(*self)
    }
}

impl Manifests for &Vec<Value> {
    fn to_yaml(&self) -> String {
        yaml(self)
    }
}

impl Manifests for &str {
    fn to_yaml(&self) -> String {
        self.to_string()
    }
}

impl Manifests for &String {
    fn to_yaml(&self) -> String {
        self.to_string()
    }
}

/// An Installation with one inline source, and every default.
pub fn installation(name: &str, release: impl Manifests) -> Value {
    json!({
        "apiVersion": "holdfast.dev/v1",
        "kind": "Installation",
        "metadata": {"name": name},
        "spec": {"sources": [{"inline": release.to_yaml()}]},
    })
}

/// An Installation with one inline source, after [`with_spec`].
pub fn inline(name: &str, release: impl Manifests, spec: Value) -> Value {
    with_spec(installation(name, release), spec)
}

/// Replaces these fields of an Installation's spec. It then has no soak unless it states one.
pub fn with_spec(mut installation: Value, spec: Value) -> Value {
    for (field, value) in spec.as_object().expect("a map") {
        installation["spec"][field] = value.clone();
    }
    let soak = &mut installation["spec"]["upgrade"]["nodes"]["soak"];
    if soak.is_null() {
        *soak = json!("0s");
    }
    installation
}
