//! An apply removes only the fields that are ours alone. What else has to go is made ours first, by a
//! patch of `managedFields`, so that the object itself changes once.

use serde_json::{Value, json};

use super::{cede, merge::Merge};
use crate::{
    Fact, FullObject, Write,
    context::Context,
    model::{
        desired::Desired,
        labels,
        object::{json::Json, repeats},
        observed::{
            Cause, Live,
            fields::{self, FieldPath},
        },
    },
};

/// The patch that must come first if the apply is to leave nothing of the last manifest.
pub fn before_apply(ctx: &Context, desired: &Desired, live: &Live) -> Fact<Option<Write>> {
    let kind = desired.manifest.kind_ref();
    let changes_version = live.was_applied_in_other_than(&kind.api_version);
    let last = (!desired.is_origin_of(live))
        .then(|| ctx.as_last_written(&live.key))
        .flatten();
    let last = last.filter(|last| {
        live.shares_fields
            || !ctx.has_no_drift(last, live)
            || !repeats::lists(last.manifest.body()).is_empty()
    });
    if !changes_version && last.is_none() {
        return Ok(None);
    }
    let Some(object) = ctx.object_as(&kind, live)? else {
        return Ok(None);
    };
    if changes_version {
        let answer = ctx
            .facts
            .dry_run(&Write::put(desired.clone(), Some(live)))?;
        let of_all = answer.is_err_and(|it| it.cause == Cause::Unmergeable);
        return Ok(Some(in_this_version(desired, &object, of_all)));
    }
    let paths = Vec::from_iter(
        last.iter()
            .flat_map(|last| dropped(last, desired, &object.body)),
    );
    Ok((!paths.is_empty()).then(|| taking(&object, &paths)))
}

/// What the last manifest stated and this one does not, and an edit has come to own. A manager that
/// applies a field states that it wants it, so that one stays.
fn dropped(last: &Desired, next: &Desired, live: &Value) -> Vec<FieldPath> {
    let new = next.manifest.body();
    let edits = fields::entries(live).filter(|it| it["operation"] == "Update");
    let mut paths = Vec::new();
    for tree in edits.map(|it| &it["fieldsV1"]) {
        for mut path in fields::leaves(tree) {
            let gone = (1..=path.len())
                .find(|it| fields::is_item(&path[it - 1]) && !fields::is_set(new, &path[..*it]));
            path.truncate(gone.unwrap_or(path.len()));
            // A map may hold what others have added, so it goes field by field.
            let is_whole = gone.is_some() || *tree.at(&fields::pointer(&path)) == json!({});
            let is_ignored = || {
                next.ignored
                    .iter()
                    .any(|at| fields::overlaps(new, &path, at))
            };
            if is_whole && !fields::is_set(new, &path) && was_ours(last, &path) && !is_ignored() {
                paths.push(path);
            }
        }
    }
    paths
}

/// Whether a manifest stated this field, and not for another manager to set.
pub fn was_ours(last: &Desired, path: &[String]) -> bool {
    let body = last.manifest.body();
    fields::is_set(body, path)
        && !cede::open_to_others(last)
            .iter()
            .any(|at| fields::overlaps(body, path, at))
}

/// Our entry is in the terms of the API version that was last applied. The apiserver cannot always tell
/// what those come to in another, so the entry is restated: all that nobody else owns is ours.
///
/// Where the versions differ only by a default, it cannot read anyone's entry, and `of_all` moves each.
pub fn in_this_version(desired: &Desired, object: &FullObject, of_all: bool) -> Write {
    let merge = Merge::of(
        &desired.body(),
        &object.body,
        fields::our_entry(&object.body),
    );
    let unowned = merge
        .leftovers()
        .into_iter()
        .filter(|it| it.manager.is_none());
    let mut entries = with_ours(object, &Vec::from_iter(unowned.map(|it| it.path)));
    for entry in entries
        .iter_mut()
        .filter(|it| of_all || it["manager"] == labels::MANAGER)
    {
        entry.set("/apiVersion", object.live.api_version.as_str());
    }
    Write::merge(
        &object.live,
        json!({"metadata": {"managedFields": entries}}),
    )
}

/// Makes these fields ours alone.
pub fn taking(object: &FullObject, paths: &[FieldPath]) -> Write {
    let entries = with_ours(object, paths);
    Write::merge(
        &object.live,
        json!({"metadata": {"managedFields": entries}}),
    )
}

/// Makes these fields of ours another manager's, as if it had edited them.
pub fn giving(object: &FullObject, manager: &str, paths: &[FieldPath]) -> Write {
    let mut entries = with_ours(object, &[]);
    let mut ours = entries.pop().unwrap_or_default();
    let is_theirs = |it: &Value| {
        it["manager"] == manager
            && it["operation"] == "Update"
            && it["apiVersion"] == ours["apiVersion"]
            && it["subresource"].is_null()
    };
    let mut theirs = entries
        .iter()
        .find(|it| is_theirs(it))
        .cloned()
        .unwrap_or(json!({
            "manager": manager,
            "operation": "Update",
            "apiVersion": ours["apiVersion"],
            "fieldsType": "FieldsV1",
        }));
    entries.retain(|it| !is_theirs(it));
    for path in paths {
        let at = fields::pointer(path);
        if let Some(tree) = ours["fieldsV1"].pointer(&at).cloned() {
            theirs["fieldsV1"].set(&at, tree);
            fields::remove(&mut ours["fieldsV1"], path);
        }
    }
    entries.extend([theirs, ours]);
    Write::merge(
        &object.live,
        json!({"metadata": {"managedFields": entries}}),
    )
}

fn with_ours(object: &FullObject, paths: &[FieldPath]) -> Vec<Value> {
    let known = fields::our_entry(&object.body);
    let mut others = object.body.items("/metadata/managedFields").to_vec();
    others.retain(|it| Some(it) != known);
    let mut ours = known.cloned().unwrap_or(json!({
        "manager": labels::MANAGER,
        "operation": "Apply",
        "apiVersion": object.live.api_version,
        "fieldsType": "FieldsV1",
    }));
    for path in paths {
        let at = fields::pointer(path);
        let has_parts = ours["fieldsV1"]
            .at(&at)
            .as_object()
            .is_some_and(|it| !it.is_empty());
        ours["fieldsV1"].set(&if has_parts { at + "/." } else { at }, json!({}));
        for entry in &mut others {
            if !entry["fieldsV1"].at(&fields::pointer(path)).is_null() {
                fields::remove(&mut entry["fieldsV1"], path);
            }
        }
    }
    others.retain(|it| it["fieldsV1"] != json!({}));
    others.push(ours);
    others
}
