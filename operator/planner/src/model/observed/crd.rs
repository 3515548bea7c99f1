//! The summary of a CustomResourceDefinition.

use std::collections::BTreeSet;

use holdfast_crds::KindRef;
use serde::Deserialize;
use serde_json::Value;

use super::metadata::Conditions;
use crate::model::object::{Kind, ObjectKey, lenient, references};

#[derive(Clone, Debug, PartialEq)]
pub struct Crd {
    /// Why it is not Established yet.
    pub complaint: Option<String>,
    pub stored_versions: Vec<String>,
    /// The versions at which its objects can be read.
    pub served: Vec<KindRef>,
    /// Whether a webhook converts its objects between versions.
    pub converted: bool,
    pub uses: BTreeSet<ObjectKey>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    conditions: Conditions<'a>,
    stored_versions: Vec<&'a str>,
}

impl Crd {
    pub(super) fn read(crd: &Value) -> Self {
        let status: Status = lenient::read(&crd["status"]);
        let names = status.conditions.get("NamesAccepted");
        let clash = (names.status == "False")
            .then(|| format!("the apiserver refuses its names: {}", names.message));
        let is_served = status.conditions.met("Established").is_some();

        Self {
            complaint: clash
                .or_else(|| (!is_served).then(|| "the apiserver does not serve it yet".into())),
            stored_versions: status.stored_versions.into_iter().map(Into::into).collect(),
            served: references::served_by_crd(crd).collect(),
            converted: references::is_converted(crd),
            uses: references::called_services(Kind::CustomResourceDefinition, crd),
        }
    }
}
