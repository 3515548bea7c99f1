//! Who still needs an object, whether it is ours or not (P2).

use std::sync::Arc;

use super::{Age, Fact, Feed, Pass, facts::all};
use crate::{
    object::{Kind, Manifest, ObjectKey, references},
    observed::{Live, Objects},
    revision::Revision,
};

/// Where something that names an object could be.
fn feeds(key: &ObjectKey) -> Vec<Feed> {
    let pods = |namespace| Feed::within(Kind::Pod, namespace, "");
    match key.class() {
        Kind::ServiceAccount | Kind::ConfigMap => vec![pods(&key.namespace)],
        Kind::Secret => vec![pods(&key.namespace), Feed::all(Kind::PersistentVolume)],
        Kind::CSIDriver => vec![Feed::all(Kind::PersistentVolume), pods("")],
        Kind::Namespace => vec![pods(&key.name)],
        Kind::Service => [
            Kind::ValidatingWebhookConfiguration,
            Kind::MutatingWebhookConfiguration,
            Kind::APIService,
            Kind::CustomResourceDefinition,
        ]
        .map(Feed::all)
        .into(),
        _ => Vec::new(),
    }
}

/// A workload whose later pods will need the object, though none may run now.
pub fn future_user<'a>(revision: &'a Revision, key: &ObjectKey) -> Option<&'a Manifest> {
    revision.manifests().find(|manifest| {
        let uses = |spec| references::used_by_pod(&manifest.key.namespace, spec).contains(key);
        manifest.pod_spec().is_some_and(uses)
    })
}

pub fn user(pass: &Pass, goal: &Revision, key: &ObjectKey) -> Fact<Option<Arc<Live>>> {
    let present = user_among(pass, key, |_| true)?;
    Ok(present.or_else(|| pass.live(&future_user(goal, key)?.key)))
}

/// Watches tell when a user goes. That there is none is confirmed by a list, since a watch can be
/// behind, and what follows is a delete.
pub fn user_among(
    pass: &Pass,
    key: &ObjectKey,
    counts: impl Fn(&Live) -> bool,
) -> Fact<Option<Arc<Live>>> {
    let uses =
        |live: &&Arc<Live>| counts(live) && (key.class() == Kind::Namespace || live.uses(key));
    let find = |objects: Objects| objects.values().find(uses).cloned();
    let feeds = feeds(key);
    for feed in &feeds {
        if let Some(user) = find(pass.facts.watch(feed)?) {
            return Ok(Some(user));
        }
    }
    let lists = all(feeds.iter().map(|feed| pass.facts.list(feed, Age::Fresh)))?;
    Ok(lists.into_iter().find_map(find))
}
