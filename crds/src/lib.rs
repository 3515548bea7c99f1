//! The `Installation` API: what a user asks for, and what the operator reports.
//!
//! Doc comments in this crate become the descriptions in the CRD.

#![forbid(unsafe_code)]

mod amount;
mod checks;
mod names;
mod secrets;
mod site;
mod source;
mod spec;
mod status;
mod upgrade;
mod window;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON,
};
use kube::CustomResourceExt;

pub use amount::Amount;
pub use checks::{BuiltInCheck, Check, HelmTests, JobCheck, ObjectCheck, PrometheusCheck};
pub use secrets::{Authority, Certificate, Encoding, GeneratedSecret, RandomKey, TlsSet, Usage};
pub use site::{Ignore, Image, Mirror, Patch, Target};
pub use source::{Bundle, Helm, NamespacedName, Oci, Source, Url, ValuesFrom};
pub use spec::{Adopt, DeletionPolicy, Dependency, Installation, InstallationSpec};
pub use status::{
    CanaryRecord, ChartRef, CheckRecords, DaemonSetProgress, EventMark, Failure, Held, HookEvent,
    HookRun, InstallationStatus, Intent, Irreversible, KindRef, Ledger, NamespaceField, Needed,
    NodeRecord, Probation, PullCheck, RevisionRecord, RevisionRef, Rollout, SecretRecord, Waiting,
    WorkloadRecord,
};
pub use upgrade::{DeploymentStrategy, Drain, Nodes, OnFailure, Promotion, Replace, Upgrade};
pub use window::{Day, Window};

/// The CustomResourceDefinition of [`Installation`], as it is shipped.
pub fn crd() -> CustomResourceDefinition {
    let mut crd = Installation::crd();
    // Deleting the CRD deletes every Installation, so no delivery tool may prune it.
    let keep = [
        (
            "argocd.argoproj.io/sync-options",
            "Prune=false,Delete=false",
        ),
        ("helm.sh/resource-policy", "keep"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ];
    crd.metadata.annotations = Some(keep.map(|(k, v)| (k.into(), v.into())).into());

    let roots = crd.spec.versions.iter_mut();
    let roots = roots.filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut());
    for status in roots.filter_map(|root| root.properties.as_mut()?.get_mut("status")) {
        // kstatus calls an object with no status healthy.
        status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
    }
    crd
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    fn undescribed(path: &str, schema: &Value, found: &mut Vec<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            if field["description"].as_str().is_none_or(str::is_empty) {
                found.push(path.clone());
            }
            undescribed(&path, field, found);
            undescribed(&path, &field["items"], found);
        }
    }

    #[test]
    fn every_field_has_a_description() {
        let crd = serde_json::to_value(super::crd()).unwrap();
        let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        assert!(root["properties"]["spec"].is_object());
        let mut found = Vec::new();
        undescribed("", root, &mut found);
        assert_eq!(found, Vec::<String>::new());
    }
}
