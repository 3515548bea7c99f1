//! A Deployment's strategy and selector. `Recreate` stops all of its pods at once, so it is the default only where
//! no PodDisruptionBudget says otherwise.

use std::collections::BTreeSet;

use holdfast_crds::Needed;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Fact, ListWatch, Write, all,
    context::Context,
    model::{
        desired::Desired,
        object::{Kind, Manifest, json::Json},
        observed::{Live, Strategy, Summary, selector_of},
        revision::Revision,
    },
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

pub fn turns_to_recreate(desired: &Desired, live: &Live) -> bool {
    Strategy::of(desired.manifest.body()) == Strategy::Recreate
        && live
            .workload()
            .is_some_and(|w| w.strategy == Strategy::RollingUpdate)
}

/// An apply cannot remove the `rollingUpdate` that was defaulted, and Recreate forbids one. Nor can
/// it later remove the Recreate that the patch for this has set.
pub fn change_of_strategy(ctx: &Context, desired: &Desired, live: &Live) -> Option<Write> {
    let recreated = |last: Desired| Strategy::of(last.manifest.body()) == Strategy::Recreate;
    let strategy = if turns_to_recreate(desired, live) {
        json!({"type": "Recreate", "rollingUpdate": null})
    } else if live.workload()?.strategy == Strategy::Recreate
        && desired.manifest.body().at("/spec/strategy/type").is_null()
        && ctx.as_last_written(&live.key).is_some_and(recreated)
    {
        json!(null)
    } else {
        return None;
    };
    Some(Write::merge(live, json!({"spec": {"strategy": strategy}})))
}

/// The ReplicaSets of a Deployment that was replaced for its selector serve until the new one `is_healthy`. Until
/// then they are its dependents, so that they do not outlive it.
pub fn old_replica_sets(ctx: &Context, live: &Live, is_healthy: bool) -> Fact<Vec<Write>> {
    let (key, olds) = (&live.key, ctx.olds(Needed::Whole));
    let mut selectors = BTreeSet::from_iter(
        olds.iter()
            .filter_map(|it| Some(selector_of(Kind::Deployment, it.objects.get(key)?.body()))),
    );
    selectors.retain(|it| {
        key.class() == Kind::Deployment && live.workload().is_some_and(|own| own.selector != *it)
    });
    let listed = all(selectors.iter().map(|it| {
        ctx.facts
            .watch(&ListWatch::within(Kind::ReplicaSet, &key.namespace, it))
    }))?;
    let writes = listed.iter().flat_map(|it| it.values()).filter_map(|set| {
        let Summary::Template(template) = &set.summary else {
            return None;
        };
        let is_orphan = template.owner_uid.is_empty()
            && !set.deleting
            && set.key.name == format!("{}-{}", key.name, template.hash);
        match (is_orphan, is_healthy && ctx.allows().advances) {
            (true, true) => Some(Write::delete(set)),
            (true, false) if set.owners.is_empty() => Some(Write::merge(
                set,
                json!({"metadata": {"ownerReferences": [live.as_owner(false)]}}),
            )),
            _ => None,
        }
    });
    Ok(writes.collect())
}
