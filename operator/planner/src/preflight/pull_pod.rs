//! The short-lived pod that tries a workload's new images. It is placed as the workload's pods are.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    Fact, ListWatch,
    context::Context,
    kinds::pod,
    model::{
        labels,
        object::{Kind, Manifest, json::Json, references, repeats},
        observed::NodeState,
        revision::Revision,
    },
};

const PLACEMENT: [&str; 6] = [
    "/nodeSelector",
    "/affinity/nodeAffinity",
    "/tolerations",
    "/imagePullSecrets",
    "/hostNetwork",
    "/runtimeClassName",
];

/// A pod to run, by namespace and spec.
pub type Subject = (String, Value);

/// Its spec, or `None` if the workload has no image that is new.
pub fn spec(base: &Revision, spec: &Value) -> Option<Value> {
    let running = base
        .workloads()
        .filter_map(Manifest::pod_spec)
        .flat_map(references::containers);
    let running: BTreeSet<_> = running.map(|container| container.text("/image")).collect();
    let new: BTreeMap<_, _> = references::containers(spec)
        .map(|container| (container.text("/image"), container.at("/imagePullPolicy")))
        .filter(|(image, _)| !running.contains(image))
        .collect();
    let mut probe = pod::running_nothing(new.clone());
    for pointer in PLACEMENT {
        if let Some(value) = spec.pointer(pointer) {
            probe.set(pointer, value.clone());
        }
    }
    (!new.is_empty()).then_some(probe)
}

pub fn manifest(ctx: &Context, name: &str, (namespace, spec): &Subject) -> Fact<Manifest> {
    // A DaemonSet may tolerate every taint, so the scheduler would as soon pick a node that is down.
    let nodes = ctx.facts.watch(&ListWatch::all(Kind::Node))?;
    let down = nodes.values().filter(|live| {
        live.node()
            .is_some_and(|node| node.state == NodeState::Down)
    });
    let avoid: Vec<_> = down
        .map(|node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node.key.name]}))
        .collect();
    let mut spec = spec.clone();
    if !avoid.is_empty() {
        let mut terms = spec
            .at(references::NODE_TERMS)
            .as_array()
            .cloned()
            .unwrap_or(vec![json!({})]);
        for term in &mut terms {
            term.set(
                "/matchFields",
                [term.items("/matchFields"), &avoid].concat(),
            );
        }
        spec.set(references::NODE_TERMS, terms);
    }
    let metadata = json!({
        "name": name,
        "namespace": namespace,
        "labels": {labels::PULL_CHECK: ctx.name},
        "ownerReferences": [ctx.world.installation.as_owner(false)],
    });
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    repeats::resolve(&mut pod);
    Ok(Manifest::new(pod))
}
