//! Turns the objects that were read, and the spec, into a Revision. It does no I/O.
//!
//! Holdfast's own labels and the Namespaces that objects imply are added later, by `plan`.

mod exclude;
mod generated;
mod ignore;
mod images;
mod merge;
mod mirrors;
mod normalize;
mod offline;
mod operations;
mod patches;
mod repeats;
mod schema;
mod scope;
mod secret;
mod strategy;

use std::{collections::BTreeMap, fmt};

use holdfast_crds::InstallationSpec;
use holdfast_planner::model::{
    object::{Manifest, Matcher, ObjectKey, hooks},
    revision::Revision,
};
use serde_json::Value;

use crate::source::{Document, Origin};
use scope::Scopes;

pub use patches::schemas_needed;

/// What rendering needs to know of the cluster.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// By group and kind, from discovery. CRDs in the source win, and an unknown kind is namespaced.
    pub namespaced: BTreeMap<(String, String), bool>,
    /// By API version, the cluster's OpenAPI v3 documents that [`schemas_needed`] names.
    pub schemas: BTreeMap<String, Value>,
    /// For Kubernetes' own kinds, where there is no cluster to ask.
    assumed_schema: Option<Value>,
}

#[derive(Debug)]
pub struct Rendered {
    pub revision: Revision,
    /// What deserves a look but stops nothing.
    pub warnings: Vec<String>,
}

/// An object on its way to becoming a manifest.
struct Object {
    origin: Origin,
    /// Its key before any patch, by which targets can still name it.
    original: ObjectKey,
    value: Value,
}

impl Object {
    fn matches(&self, target: &Matcher) -> bool {
        target.matches(&self.value, &self.original)
    }

    fn key(&self) -> ObjectKey {
        ObjectKey::of(&self.value)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.key())
    }
}

/// An error names the object or the entry of the spec, and quotes no value of a manifest.
pub fn render(
    spec: &InstallationSpec,
    documents: Vec<Document>,
    context: &Context,
) -> Result<Rendered, String> {
    let mut warnings = Vec::new();
    let scopes = Scopes::new(&spec.namespace, &documents, context);
    let mut objects = Vec::new();
    for Document { origin, mut value } in documents {
        scopes.place(&mut value);
        objects.push(Object {
            origin,
            original: ObjectKey::of(&value),
            value,
        });
    }

    exclude::apply(&spec.exclude, &mut objects, &mut warnings)?;
    patches::apply(&spec.patches, &mut objects, &scopes, context, &mut warnings)?;
    if objects.is_empty() {
        return Err("no object is left after exclude and patches".into());
    }
    refuse_duplicates(&objects)?;
    let install_only = ignore::take_install_only(&mut objects);
    normalize::apply(&mut objects)?;
    images::apply(&spec.images, &mut objects, &mut warnings)?;
    mirrors::apply(&spec.mirrors, &mut objects, &mut warnings);
    repeats::report(&mut objects, &mut warnings);
    generated::check(spec, &objects)?;
    let mut ignored = ignore::resolve(&spec.ignore, &objects, &mut warnings)?;
    for (key, pointer) in install_only {
        ignored.entry(key).or_default().insert(pointer);
    }

    let manifests = objects.into_iter().map(|o| Manifest::new(o.value));
    let (manifests, recreated) =
        strategy::apply(spec.upgrade.deployment_strategy, manifests.collect());
    let mut revision = Revision::new(manifests, ignored);
    revision.recreate_by_default = recreated;
    if revision.objects.is_empty() && !revision.hooks.iter().any(|it| hooks::installs(it.body())) {
        return Err("the manifests hold nothing but delete, rollback and test hooks".into());
    }
    warnings.extend(revision.warning(spec));
    Ok(Rendered { revision, warnings })
}

fn refuse_duplicates(objects: &[Object]) -> Result<(), String> {
    let mut seen = BTreeMap::new();
    // A chart may have an object again as a hook, for when the first is gone.
    for object in objects.iter().filter(|it| !hooks::is_hook(&it.value)) {
        if let Some(first) = seen.insert(object.key(), &object.origin) {
            return Err(format!(
                "{object} is defined twice; the first is at {first}"
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
