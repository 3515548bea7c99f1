//! `Recreate` stops all of a Deployment's pods at once, which a PodDisruptionBudget says not to do.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use serde::Deserialize;

use super::{Context, Fact, all};
use crate::model::{
    object::{Kind, Manifest, json::Json},
    observed::Summary,
    revision::Revision,
};

/// `wanted`, with a note of the Deployments that do not get `Recreate` by default after all.
pub fn noting_budgets(ctx: &Context, wanted: &Revision) -> Fact<Revision> {
    let deployments = Vec::from_iter(
        wanted
            .recreate_by_default
            .iter()
            .filter_map(|key| wanted.objects.get(key)),
    );
    let covered = all(deployments.iter().map(|it| is_covered(ctx, wanted, it)))?;
    let mut revision = wanted.clone();
    let budgeted = deployments
        .iter()
        .zip(covered)
        .filter(|(_, covered)| *covered);
    revision
        .budgeted
        .extend(budgeted.map(|(it, _)| it.key.clone()));
    Ok(revision)
}

/// By a budget of the revision's, or by one that someone else has made.
fn is_covered(ctx: &Context, revision: &Revision, deployment: &Manifest) -> Fact<bool> {
    let namespace = &deployment.key.namespace;
    let own = (revision.manifests())
        .filter(|it| it.key.class() == Kind::PodDisruptionBudget && it.key.namespace == *namespace)
        .filter_map(|it| LabelSelector::deserialize(it.body().at("/spec/selector")).ok());
    let listed = ctx.list_served(Kind::PodDisruptionBudget, namespace)?;
    let others = listed.values().filter_map(|live| match &live.summary {
        Summary::Selector(selector) if live.owner() != Some(ctx.name) => selector.clone(),
        _ => None,
    });
    let labels = deployment.body().strings("/spec/template/metadata/labels");
    Ok(own
        .chain(others)
        .any(|it| Selector::try_from(it).is_ok_and(|it| it.matches(&labels))))
}
