//! Namespaces that no manifest describes are created. Those that were there first get the labels and
//! annotations of their manifests, and are never owned.

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::NamespaceField;
use serde_json::{Value, json};

use super::secret;
use crate::{
    Age, Fact, ListWatch, Write, all,
    context::{Context, Step, Update},
    model::{
        object::{
            Kind, Manifest, ObjectKey,
            json::{self, Json},
        },
        observed::Live,
        revision::Revision,
    },
};

pub fn implied(ctx: &Context, goal: &Revision) -> BTreeSet<ObjectKey> {
    let generated = secret::generated(ctx.spec).map(|(key, _)| key.namespace);
    let named = goal
        .written()
        .map(|it| it.key.namespace.clone())
        .chain(generated);
    let names: BTreeSet<_> = named.filter(|name| !name.is_empty()).collect();
    let keys = names.iter().map(|name| Kind::Namespace.key("", name));
    keys.filter(|key| !goal.objects.contains_key(key)).collect()
}

pub fn create_missing(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let inhabited: BTreeSet<_> = ctx.ours().map(|live| live.key.namespace.clone()).collect();
    let mut doubtful = implied(ctx, goal);
    doubtful.retain(|key| !inhabited.contains(&key.name) && ctx.live(key).is_none());
    let found = all((doubtful.iter()).map(|key| {
        ctx.facts
            .object(&Kind::Namespace.v1(), key, Age::UNTIL_RETRY)
    }))?;
    let missing = doubtful
        .iter()
        .zip(found)
        .filter(|(_, found)| found.is_none());
    Ok(ctx.attempt_all(missing.map(|(key, _)| {
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": key.name}});
        Write::put(ctx.desired(goal, &Manifest::new(body)), None)
    })))
}

/// A Namespace, whoever's it is.
pub fn live(ctx: &Context, key: &ObjectKey) -> Fact<Option<Arc<Live>>> {
    Ok(ctx.facts.watch(&ListWatch::single(key))?.get(key).cloned())
}

/// The pointers to a manifest's labels and annotations.
fn stated(manifest: &Manifest) -> Vec<String> {
    let maps = ["/metadata/labels", "/metadata/annotations"].into_iter();
    maps.flat_map(|map| {
        manifest
            .body()
            .strings(map)
            .into_keys()
            .map(|key| json::child(map, &key))
    })
    .collect()
}

/// The patch that a Namespace which is not ours lacks, if any, and what that would write over. It is no
/// apply, as several Installations may share the Namespace under one field manager.
pub fn lacking(ctx: &Context, manifest: &Manifest) -> Fact<Option<(Write, Vec<NamespaceField>)>> {
    let mut pointers = stated(manifest);
    let Some(live) = (!pointers.is_empty())
        .then(|| live(ctx, &manifest.key))
        .transpose()?
        .flatten()
    else {
        return Ok(None);
    };
    let (body, goal) = (ctx.body_of(&live)?, ctx.goal());
    let ignored = goal.as_ref().and_then(|it| it.ignored.get(&manifest.key));
    let is_ignored = |at: &String| {
        ignored
            .into_iter()
            .flatten()
            .any(|it| format!("{at}/").starts_with(&format!("{it}/")))
    };
    pointers.retain(|at| body.at(at) != manifest.body().at(at) && !is_ignored(at));
    let (mut patch, mut overwritten) = (Value::Null, Vec::new());
    for at in pointers {
        patch.set(&at, manifest.body().at(&at).clone());
        let mut field = NamespaceField::default();
        (field.namespace, field.before) =
            (live.key.name.clone(), body.at(&at).as_str().map(Into::into));
        field.field = at;
        overwritten.push(field);
    }
    Ok(patch
        .is_object()
        .then(|| (Write::merge(&live, patch), overwritten)))
}

pub fn label(ctx: &Context, manifest: &Manifest) -> Fact<Step> {
    // What another Installation has found there is the Namespace's own value.
    let mut noted = of_others(ctx, &manifest.key.name);
    noted.retain(|it| {
        !manifest.body().at(&it.field).is_null() && !ctx.status.ledger.namespace_fields.contains(it)
    });
    let noted = Step::from_iter(noted.into_iter().map(Update::Overwritten));
    let Some((write, overwritten)) = lacking(ctx, manifest)? else {
        return Ok(noted);
    };
    let noted = noted.and(Step::from_iter(
        overwritten.into_iter().map(Update::Overwritten),
    ));
    Ok(noted.and(attempt(ctx, write.repairing(ctx.status.rollout.is_none()))))
}

/// The fields of a Namespace that other Installations have set.
fn of_others(ctx: &Context, namespace: &str) -> Vec<NamespaceField> {
    let all = ctx.facts.installations();
    let others = all
        .values()
        .filter(|it| it.key.name != ctx.name)
        .filter_map(|it| it.installation());
    others
        .flat_map(|it| &it.status.ledger.namespace_fields)
        .filter(|it| it.namespace == namespace)
        .cloned()
        .collect()
}

/// An account that is confined to the Namespace may not label it, and its add-on runs all the same.
fn attempt(ctx: &Context, write: Write) -> Step {
    match ctx
        .facts
        .refused(&write)
        .filter(|it| it.refusal.is_unauthorized())
    {
        Some(refused) => {
            let warning = format!(
                "{} does not get its labels and annotations: {}",
                write.key, refused.refusal.message
            );
            let again = Step {
                writes: Vec::from_iter(refused.due.then_some(write)),
                ..Step::none()
            };
            Step::warning(warning).and(again).retrying()
        }
        None => ctx.attempt(write),
    }
}

/// A label or annotation that the goal no longer states gets its earlier value back, unless another
/// Installation still has it set. A Namespace that a
/// release drops altogether stays as it is, as one of our own would.
pub fn restore(ctx: &Context, goal: &Revision) -> Fact<Step> {
    let fields = &ctx.status.ledger.namespace_fields;
    let names = BTreeSet::from_iter(fields.iter().map(|it| &it.namespace));
    Step::all(names.into_iter().map(|name| {
        let key = Kind::Namespace.key("", name);
        let manifest = goal.objects.get(&key);
        let is_dropped = |it: &&NamespaceField| {
            it.namespace == *name && manifest.is_none_or(|m| m.body().at(&it.field).is_null())
        };
        let dropped = Vec::from_iter(fields.iter().filter(is_dropped));
        let restores = !dropped.is_empty() && (manifest.is_some() || ctx.allows().undoes);
        if let Some(live) = restores.then(|| live(ctx, &key)).transpose()?.flatten() {
            let (body, mut patch) = (ctx.body_of(&live)?, Value::Null);
            let shared = of_others(ctx, name);
            for it in dropped.iter().filter(|it| {
                *body.at(&it.field) != json!(it.before)
                    && shared.iter().all(|other| other.field != it.field)
            }) {
                patch.set(&it.field, json!(it.before));
            }
            if patch.is_object() {
                return Ok(attempt(ctx, Write::merge(&live, patch)));
            }
        }
        // Until the upgrade has succeeded, its rollback may need the record.
        let done = dropped
            .into_iter()
            .filter(|_| restores || ctx.allows().prunes);
        Ok(Step::from_iter(done.cloned().map(Update::Restored)))
    }))
}
