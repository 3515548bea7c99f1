//! What a pod's spec says of its node, its sidecars, its probes, its devices and its volumes.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::object::{lenient::Present, references::is_extended_resource};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec<'a> {
    node_name: &'a str,
    affinity: Affinity<'a>,
    init_containers: Vec<InitContainer<'a>>,
    containers: Vec<Container<'a>>,
    volumes: Vec<Volume>,
}

impl<'a> Spec<'a> {
    /// Until a DaemonSet's pod is scheduled, only its affinity names the node that it was made for.
    pub fn node(&self) -> &'a str {
        let terms = &self.affinity.node_affinity.required.node_selector_terms;
        let field = terms.first().and_then(|term| term.match_fields.first());
        match (self.node_name, field) {
            ("", Some(field)) if field.operator == "In" => field.values.first().map_or("", |it| it),
            (node, _) => node,
        }
    }

    pub fn is_sidecar(&self, name: &str) -> bool {
        (self.init_containers.iter()).any(|it| it.name == name && it.restart_policy == "Always")
    }

    pub fn has_local_data(&self) -> bool {
        self.volumes.iter().any(|it| it.empty_dir.is_some())
    }

    pub fn has_devices(&self) -> bool {
        self.containers
            .iter()
            .flat_map(|it| it.resources.limits.keys())
            .any(|name| is_extended_resource(name))
    }

    /// The seconds in which the probes of each container notice a fault.
    pub fn probe_seconds(&self) -> usize {
        let probes = self
            .containers
            .iter()
            .filter_map(|it| it.readiness_probe.as_ref().or(it.liveness_probe.as_ref()));
        probes
            .map(|it| it.period_seconds * it.failure_threshold + it.timeout_seconds)
            .max()
            .unwrap_or(0)
    }

    pub fn has_token(&self) -> bool {
        let mut sources = self.volumes.iter().flat_map(|it| &it.projected.sources);
        sources.any(|source| source.service_account_token.is_some())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity<'a> {
    #[serde(borrow)]
    node_affinity: NodeAffinity<'a>,
}

#[derive(Deserialize)]
struct NodeAffinity<'a> {
    #[serde(borrow, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: NodeSelector<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeSelector<'a> {
    #[serde(borrow)]
    node_selector_terms: Vec<Term<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term<'a> {
    #[serde(borrow)]
    match_fields: Vec<Requirement<'a>>,
}

#[derive(Deserialize)]
struct Requirement<'a> {
    operator: &'a str,
    values: Vec<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InitContainer<'a> {
    name: &'a str,
    restart_policy: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    projected: Projected,
    empty_dir: Option<Present>,
}

#[derive(Deserialize)]
struct Projected {
    sources: Vec<Projection>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Projection {
    service_account_token: Option<Present>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container<'a> {
    #[serde(borrow)]
    resources: Resources<'a>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
}

#[derive(Deserialize)]
struct Resources<'a> {
    #[serde(borrow)]
    limits: BTreeMap<&'a str, Present>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Probe {
    period_seconds: usize,
    failure_threshold: usize,
    timeout_seconds: usize,
}
