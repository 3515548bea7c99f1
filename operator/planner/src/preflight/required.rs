//! The objects without which a pod cannot start, and whether they are there.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    Age, Fact, FullObject, all,
    context::Context,
    kinds::secret,
    model::{
        object::{Kind, Manifest, ObjectKey, hooks, json::Json, references},
        revision::Revision,
    },
};

/// The Secrets, ConfigMaps, claims and keys that a workload's pods cannot start without, and that are
/// neither in the cluster nor to come from `revision`.
pub fn lacking(ctx: &Context, revision: &Revision, workload: &Manifest) -> Fact<Vec<String>> {
    let spec = workload.pod_spec().unwrap_or(&Value::Null);
    let has = |object: &Value, key: &str| {
        key.is_empty()
            || ["data", "binaryData"]
                .iter()
                .any(|it| object[it].get(key).is_some())
    };
    let lacks = all(references::required_by_pod(&workload.key.namespace, spec)
        .iter()
        .map(|(object, key)| {
            let manifest = revision.objects.get(object);
            let is_to_come = manifest.is_some_and(|it| has(it.body(), key))
                || secret::generated(ctx.spec).any(|(generated, _)| generated == *object)
                || could_make(revision, workload, object);
            if is_to_come {
                return Ok(None);
            }
            let live = ctx
                .facts
                .object(&object.class().v1(), object, Age::UNTIL_RETRY)?;
            // A key that we wrote goes when the manifest drops it.
            let is_dropped = |live: &FullObject| {
                manifest.is_some()
                    && live
                        .live
                        .fields
                        .as_ref()
                        .is_some_and(|it| it.contains(&format!("\"f:{key}\"")))
            };
            Ok(match live {
                None if manifest.is_none() => Some(object.to_string()),
                Some(live) if has(&live.body, key) && !is_dropped(&live) => None,
                _ => Some(format!("the key {key} of {object}")),
            })
        }))?;
    Ok(Vec::from_iter(BTreeSet::from_iter(
        lacks.into_iter().flatten(),
    )))
}

/// Whether something in the revision may create an object once it is installed: a hook, a Job, a custom
/// resource, a Service that asks for a certificate, or another workload that has the right to.
pub fn could_make(revision: &Revision, user: &Manifest, object: &ObjectKey) -> bool {
    let resource = format!("{}s", object.kind.to_lowercase());
    let allows = |rule: &Value, list, wanted: &str| {
        rule.items(list).iter().any(|it| it == wanted || it == "*")
    };
    let may_create = |role: &Manifest| {
        let mut rules = role.body().items("/rules").iter();
        rules.any(|rule| allows(rule, "/resources", &resource) && allows(rule, "/verbs", "create"))
    };
    let has_another = revision.workloads().any(|it| it.key != user.key);
    let hooks = revision
        .hooks
        .iter()
        .filter(|it| hooks::installs(it.body()));
    hooks
        .clone()
        .any(|it| it.key == *object || it.key.class() == Kind::Pod)
        || revision
            .manifests()
            .chain(hooks)
            .filter(|it| it.key != user.key)
            .any(|it| match it.key.class() {
                Kind::Job | Kind::CronJob => true,
                Kind::Service => it
                    .body()
                    .strings("/metadata/annotations")
                    .values()
                    .any(|it| *it == object.name),
                kind if kind.is_role() => has_another && may_create(it),
                _ => it.key.is_custom(),
            })
}
