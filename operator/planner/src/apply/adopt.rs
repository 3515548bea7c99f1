//! Taking over objects that were installed by other means.

use serde_json::{Value, json};

use super::{cede, merge::Merge, placeholders};
use crate::{
    Fact, FullObject, Write,
    context::{Context, former_owner},
    daemonset::template,
    kinds::config,
    model::{
        desired::Desired,
        labels,
        object::{
            Kind, Manifest,
            json::{self, Json},
        },
        observed::fields::{self, FieldPath},
        revision::Revision,
    },
};

/// The entry of whoever installed the object: of those that set fields which the manifest sets too,
/// the one that set the most. A controller that only added or filled in fields is not it, and an edit
/// by hand comes last.
pub(super) fn installer<'a>(manifest: &Manifest, live: &'a Value) -> Option<&'a Value> {
    let filled = placeholders::filled(manifest, live);
    let shared = |entry: &Value| {
        let paths = fields::leaves(&fields::owned_by(entry));
        let in_manifest = |path: &&FieldPath| {
            !path.is_empty()
                && fields::is_set(manifest.body(), path)
                && !leads_to(manifest, path, &filled)
        };
        paths.iter().filter(in_manifest).count()
    };
    let entries = fields::entries(live).filter(|e| e.text("/manager") != labels::PATCH_MANAGER);
    let scored = entries
        .map(|entry| (shared(entry), entry))
        .filter(|(shared, _)| *shared > 0);
    scored
        .max_by_key(|(shared, entry)| (!is_edit(entry), *shared))
        .map(|(_, entry)| entry)
}

fn is_edit(entry: &Value) -> bool {
    let command = entry.text("/manager").strip_prefix("kubectl-");
    command.is_some_and(|it| ["annotate", "edit", "label", "patch", "rollout", "set"].contains(&it))
}

/// Whether a path of `managedFields` ends at or below one of `pointers`.
fn leads_to(manifest: &Manifest, path: &FieldPath, pointers: &[String]) -> bool {
    let reaches = |at: &String| {
        path.len() >= json::steps(at).count() && fields::overlaps(manifest.body(), path, at)
    };
    pointers.iter().any(reaches)
}

/// The installer's fields that become ours, and those that it keeps: what it has filled in for a
/// Secret's or a webhook's placeholders cannot be had from the manifest.
fn split(manifest: &Manifest, entry: &Value, live: &Value) -> (Value, Value) {
    let (mut ours, mut theirs) = (fields::owned_by(entry), Value::Null);
    let kind = manifest.key.class();
    if kind == Kind::Secret || kind.is_webhook() {
        let filled = placeholders::filled(manifest, live);
        for path in fields::leaves(&ours)
            .iter()
            .filter(|path| leads_to(manifest, path, &filled))
        {
            ours.unset(&fields::pointer(path));
            theirs.set(&fields::pointer(path), json!({}));
        }
    }
    (ours, theirs)
}

/// It also keeps the repeated items that an apply leaves as they are.
fn leave_repeats(manifest: &Manifest, live: &Value, ours: &mut Value, theirs: &mut Value) {
    let items = cede::unchanged_repeats(manifest.body(), live);
    let items = Vec::from_iter(
        items
            .iter()
            .flat_map(|(list, items)| items.iter().map(move |it| format!("{list}/{it}"))),
    );
    for path in fields::leaves(ours)
        .iter()
        .filter(|path| leads_to(manifest, path, &items))
    {
        fields::remove(ours, path);
        theirs.set(&fields::pointer(path), json!({}));
    }
}

/// Labels an object, and makes its installer's fields ours, so that a later apply can remove them.
pub fn take_over(ctx: &Context, manifest: &Manifest, object: &FullObject) -> Fact<Write> {
    let mut patch = json!({"metadata": {"labels": {labels::INSTALLATION: ctx.name}}});
    let installer = installer(manifest, &object.body).filter(|_| object.live.fields.is_none());
    if let Some(installer) = installer {
        let mut entries = object.body.items("/metadata/managedFields").to_vec();
        entries.retain(|entry| entry != installer);
        let (mut ours, mut theirs) = split(manifest, installer, &object.body);
        leave_repeats(manifest, &object.body, &mut ours, &mut theirs);
        let mut entry = installer.clone();
        if !theirs.is_null() {
            entry.set("/fieldsV1", theirs);
            entries.push(entry.clone());
        }
        entry.set("/manager", labels::MANAGER);
        entry.set("/operation", "Apply");
        entry.set("/fieldsV1", ours);
        entries.push(entry);
        patch.set("/metadata/managedFields", entries);
    }
    former_owner::release(ctx, &object.live, manifest.body(), &mut patch)?;
    Ok(Write::merge(&object.live, patch))
}

/// What is running, as a revision to keep rights for and to roll back to. There is none if it is
/// all as `wanted` would write it, as after a restore.
pub fn baseline(
    ctx: &Context,
    wanted: &Revision,
    adopted: &[(&Manifest, &FullObject)],
) -> Option<Revision> {
    let unchanged = config::as_marked(ctx, wanted);
    let as_wanted = |(manifest, object): &(&Manifest, &FullObject)| {
        ctx.desired(&unchanged, manifest).is_origin_of(&object.live)
    };
    (!adopted.iter().all(as_wanted)).then(|| as_running(ctx, wanted, adopted))
}

pub fn as_running(
    ctx: &Context,
    wanted: &Revision,
    adopted: &[(&Manifest, &FullObject)],
) -> Revision {
    let current = ctx.current();
    let known = current
        .iter()
        .flat_map(|current| current.manifests().cloned());
    // A DaemonSet that is still on its canaries is nothing to go back to.
    let found = adopted
        .iter()
        .filter(|(_, object)| !template::is_confined(&object.live))
        .map(|(manifest, object)| as_installed(manifest, &object.body));
    let mut ignored = wanted.ignored.clone();
    ignored.extend(current.iter().flat_map(|current| current.ignored.clone()));

    let mut baseline = Revision::new(known.chain(found), ignored);
    baseline.config_marks = current
        .iter()
        .flat_map(|c| c.config_marks.clone())
        .collect();
    baseline
        .config_marks
        .extend(adopted.iter().filter_map(|(manifest, object)| {
            Some((
                manifest.key.clone(),
                object.live.workload()?.config_mark.clone()?,
            ))
        }));
    baseline.budgeted = current.iter().flat_map(|c| c.budgeted.clone()).collect();
    baseline
}

/// A live object without the items that others have added, and that adopting it leaves in place.
pub fn without_additions(desired: &Desired, live: &Value, mut object: Value) -> Value {
    let merge = Merge::of(&desired.body(), live, installer(&desired.manifest, live));
    for leftover in merge.leftovers().iter().filter(|it| it.manager.is_some()) {
        fields::remove_item(&mut object, &leftover.path);
    }
    object
}

/// The manifest that a live object's installer would have applied.
pub fn as_installed(manifest: &Manifest, live: &Value) -> Manifest {
    let mut owned = installer(manifest, live).map(|entry| split(manifest, entry, live).0);
    let is_config = manifest.key.class().is_config();
    // An edit, such as `kubectl set image`, has taken fields from the installer that a rollback needs.
    for edit in fields::entries(live).filter(|it| is_edit(it)) {
        let paths = fields::leaves(&split(manifest, edit, live).0);
        for path in paths
            .iter()
            .filter(|it| !is_config || fields::is_set(manifest.body(), it))
        {
            if let Some(tree) = owned
                .as_mut()
                .filter(|it| it.at(&fields::pointer(path)).is_null())
            {
                tree.set(&fields::pointer(path), json!({}));
            }
        }
    }
    // To own `data` and none of its keys is to own nothing, though it reads like owning all.
    if let Some(tree) = owned
        .as_mut()
        .filter(|tree| is_config && tree["f:data"] == json!({}))
    {
        tree.unset("/f:data");
    }
    let mut body = owned.map_or(json!({}), |tree| fields::extract(&tree, live));
    // A key that is filled in is no change of config, and a rollback must not bring an old value back.
    for at in placeholders::filled(manifest, live)
        .iter()
        .filter(|_| is_config)
    {
        if body.at(at).is_null() {
            body.set(at, manifest.body().at(at).clone());
        }
    }
    // These say where the object is in its life, and a copy of them would be wrong later.
    let annotations = [
        "kubectl.kubernetes.io/last-applied-configuration",
        "deprecated.daemonset.template.generation",
    ];
    for annotation in annotations {
        body.unset(&json::child("/metadata/annotations", annotation));
    }
    body.unset("/status");
    if manifest.body().at("/metadata/ownerReferences").is_null() {
        body.unset("/metadata/ownerReferences");
    }

    body.unset(&json::label(labels::CANARY));
    if body.unset(&json::label(labels::ROLLING)).is_some() {
        body.set("/spec/updateStrategy/type", "RollingUpdate");
    }
    // What an old pod needs must be known in full, whoever set it.
    let vital: &[&str] = match manifest.key.class() {
        Kind::Job => &[],
        kind if kind.is_workload() => &["/spec/selector"],
        kind if kind.is_binding() => &["/roleRef", "/subjects"],
        kind if kind.is_role() && live.get("aggregationRule").is_none() => &["/rules"],
        _ => &[],
    };
    let identity = [
        "/apiVersion",
        "/kind",
        "/metadata/name",
        "/metadata/namespace",
    ];
    for pointer in identity.iter().chain(vital) {
        if let Some(value) = live.pointer(pointer) {
            body.set(pointer, value.clone());
        }
    }
    Manifest::new(body)
}
