//! Gives Recreate to Deployments that state no strategy, so that two releases of a controller never
//! run together.

use std::collections::BTreeSet;

use holdfast_crds::DeploymentStrategy;
use holdfast_planner::model::object::{
    Kind, Manifest, ObjectKey,
    json::Json,
    references::{serves, webhook_services},
};
use serde_json::{Value, json};

/// Also returns the Deployments that it has changed.
pub fn apply(
    strategy: DeploymentStrategy,
    manifests: Vec<Manifest>,
) -> (Vec<Manifest>, BTreeSet<ObjectKey>) {
    if strategy != DeploymentStrategy::Recreate {
        return (manifests, BTreeSet::new());
    }
    // While the pods behind a webhook are down, the apiserver refuses the requests that need it.
    let called = webhook_services(manifests.iter());
    let wants_default = |manifest: &Manifest| {
        manifest.key.class() == Kind::Deployment
            && is_unstated(manifest.body().at("/spec/strategy"))
            && !called.iter().any(|service| serves(manifest, service))
    };
    let recreate = |body: &mut Value| body.set("/spec/strategy", json!({"type": "Recreate"}));
    let rendered = |manifest: &Manifest| match wants_default(manifest) {
        true => manifest.edited(recreate),
        false => manifest.clone(),
    };
    let changed = manifests.iter().filter(|it| wants_default(it));
    (
        manifests.iter().map(rendered).collect(),
        changed.map(|it| it.key.clone()).collect(),
    )
}

fn is_unstated(strategy: &Value) -> bool {
    strategy.is_null() || *strategy == json!({}) || *strategy == json!({"type": ""})
}
