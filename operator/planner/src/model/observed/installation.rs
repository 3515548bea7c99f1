//! An Installation as it is stored, which a newer operator or CRD may have added to.

use holdfast_crds::{InstallationSpec, InstallationStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use crate::model::object::{json::Json, lenient};

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub generation: i64,
    pub finalizers: Vec<String>,
    /// The spec, or what in the Installation this operator does not understand.
    pub spec: Result<InstallationSpec, String>,
    pub status: InstallationStatus,
}

impl Stored {
    pub fn read(object: &Value) -> Self {
        let (status, spec) = match read_status(object.at("/status")) {
            Ok(status) => (status, read_spec(object.at("/spec"))),
            Err(error) => (bare_status(object), Err(format!("status: {error}"))),
        };
        let meta: Metadata = lenient::read(&object["metadata"]);
        Self {
            generation: meta.generation as i64,
            finalizers: meta.finalizers.into_iter().map(Into::into).collect(),
            spec,
            status,
        }
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|it| it.type_ == name)
    }

    /// Whether it is Ready, and that is about its present spec.
    pub fn is_ready(&self) -> bool {
        self.status.observed_generation == self.generation
            && self
                .condition("Ready")
                .is_some_and(|it| it.status == "True")
    }
}

fn read_spec(spec: &Value) -> Result<InstallationSpec, String> {
    let mut unknown = Vec::new();
    let mut note =
        |path: serde_ignored::Path| unknown.push(format!("spec.{path}").replace(".?", ""));
    let spec = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(spec, &mut note))
        .map_err(|error| {
            let field = format!("spec.{}", error.path());
            format!("{}: {}", field.trim_end_matches('.'), error.inner())
        })?;
    match unknown.is_empty() {
        true => Ok(spec),
        false => Err(format!("unknown field {}", unknown.join(", "))),
    }
}

fn read_status(status: &Value) -> serde_json::Result<InstallationStatus> {
    Ok(Option::deserialize(status)?.unwrap_or_default())
}

/// Just enough of a status to fence the last leader and to report. The rest is left as it is.
fn bare_status(object: &Value) -> InstallationStatus {
    let known = [
        "observedGeneration",
        "conditions",
        "term",
        "leader",
        "batch",
        "tombstones",
        "operatorVersion",
    ];
    let mut status = object
        .at("/status")
        .as_object()
        .cloned()
        .unwrap_or_default();
    status.retain(|field, _| known.contains(&field.as_str()));
    let mut status = Value::from(status);
    status.set("/ledger/event", object.at("/status/ledger/event").clone());
    read_status(&status).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_from_a_newer_release_is_named_wherever_it_is() {
        let source = json!({"oci": {"image": "x", "verify": true}});
        let stored = Stored::read(&json!({"spec": {"sources": [source], "window": "night"}}));
        assert_eq!(
            stored.spec.unwrap_err(),
            "unknown field spec.sources.0.oci.verify, spec.window"
        );
    }

    #[test]
    fn a_value_of_the_wrong_type_is_named() {
        let stored = Stored::read(&json!({"spec": {"sources": [], "upgrade": {"timeout": null}}}));
        assert!(
            stored
                .spec
                .unwrap_err()
                .starts_with("spec.upgrade.timeout: ")
        );
    }

    #[test]
    fn a_status_from_a_newer_release_still_gives_its_term() {
        let status = json!({"term": 7, "revisions": [{"needed": "Partly"}]});
        let stored = Stored::read(&json!({"spec": {"sources": []}, "status": status}));
        assert_eq!(stored.status.term, 7);
        assert!(stored.spec.unwrap_err().contains("Partly"));
    }
}
