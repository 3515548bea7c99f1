//! Who still needs an object, whether it is ours or not (P2).

use std::sync::Arc;

use crate::{
    Age, Fact, ListWatch, all,
    context::Context,
    health::pods,
    model::{
        object::{Kind, Manifest, ObjectKey, references},
        observed::{Live, Objects},
        revision::Revision,
    },
};

/// Where something that names an object could be.
fn lists(key: &ObjectKey) -> Vec<ListWatch> {
    let pods = |namespace| ListWatch::within(Kind::Pod, namespace, "");
    match key.class() {
        Kind::ServiceAccount | Kind::ConfigMap | Kind::PersistentVolumeClaim => {
            vec![pods(&key.namespace)]
        }
        Kind::Secret => vec![pods(&key.namespace), ListWatch::all(Kind::PersistentVolume)],
        Kind::CSIDriver => vec![ListWatch::all(Kind::PersistentVolume), pods("")],
        Kind::PriorityClass | Kind::RuntimeClass => vec![pods("")],
        Kind::StorageClass => [Kind::PersistentVolume, Kind::PersistentVolumeClaim]
            .map(ListWatch::all)
            .into(),
        Kind::IngressClass => vec![ListWatch::all(Kind::Ingress)],
        Kind::Service => [
            Kind::ValidatingWebhookConfiguration,
            Kind::MutatingWebhookConfiguration,
            Kind::APIService,
            Kind::CustomResourceDefinition,
        ]
        .map(ListWatch::all)
        .into(),
        _ => Vec::new(),
    }
}

/// Names a user of an object that `revision` drops. That may be one of its workloads, whose later
/// pods will need the object though none runs now.
pub fn holder(
    ctx: &Context,
    revision: &Revision,
    key: &ObjectKey,
    counts: impl Fn(&Live) -> bool,
) -> Fact<Option<String>> {
    let names_it = |manifest: &&Manifest| {
        let uses = |spec| references::used_by_pod(&manifest.key.namespace, spec).contains(key);
        manifest.pod_spec().is_some_and(uses)
    };
    match revision.manifests().find(names_it) {
        Some(workload) => Ok(Some(workload.key.to_string())),
        None => Ok(user_among(ctx, key, counts)?.map(|user| pods::describe(&user))),
    }
}

/// Watches tell when a user goes. That there is none is confirmed by a list, since a watch can be
/// behind, and what follows is a delete.
pub fn user_among(
    ctx: &Context,
    key: &ObjectKey,
    counts: impl Fn(&Live) -> bool,
) -> Fact<Option<Arc<Live>>> {
    let uses = |live: &&Arc<Live>| live.uses(key) && counts(live);
    let find = |objects: Objects| objects.values().find(uses).cloned();
    let lists = lists(key);
    for list in &lists {
        if let Some(user) = find(ctx.facts.watch(list)?) {
            return Ok(Some(user));
        }
    }
    let lists = all(lists.iter().map(|list| ctx.facts.list(list, Age::Fresh)))?;
    Ok(lists.into_iter().find_map(find))
}

/// The add-on's workload that made a pod.
pub fn workload_of<'a>(ctx: &'a Context, pod: &Live) -> Option<&'a Live> {
    let summary = pod.pod()?;
    let made_it =
        |ours: &&Live| ours.key.namespace == pod.key.namespace && summary.is_of(&ours.key);
    ctx.ours().map(|ours| &**ours).find(made_it)
}
