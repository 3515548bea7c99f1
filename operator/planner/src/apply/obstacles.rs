//! An apply that is valid by itself can be refused for what it is merged with: another port of the same
//! name, or another member of a union, such as `value` beside `valueFrom`. Dry runs find the least that
//! has to go (P5).

use super::{
    adopt,
    merge::{Leftover, Merge},
    reclaim,
};
use crate::{
    Fact, Write, all,
    context::Context,
    model::{
        desired::Desired,
        labels,
        object::json::{self, Json},
        observed::{
            Cause, Live, Refusal,
            fields::{self, FieldPath},
        },
    },
};

pub struct Clearing {
    /// What lets the apply through. It is `None` where adopting the object does.
    pub write: Option<Write>,
    /// What the apiserver says of the object as it will then be.
    pub answer: Result<Vec<String>, Refusal>,
    /// Names what other managers lose.
    pub warnings: Vec<String>,
    pub cleared: Vec<FieldPath>,
}

/// `None` if the manifest is to blame for the refusal.
pub fn find(
    ctx: &Context,
    desired: &Desired,
    live: &Live,
    refusal: &Refusal,
) -> Fact<Option<Clearing>> {
    let (manifest, kind) = (&desired.manifest, live.key.class());
    // What others have put in these cannot be had back (P6).
    let holds_data = kind.is_config() || kind.holds_data() && live.crd().is_none();
    if holds_data || !refusal.may_be_of_the_merge() {
        return Ok(None);
    }
    let Some(object) = ctx.object_as(&manifest.kind_ref(), live)? else {
        return Ok(None);
    };
    let is_adopted = live.owner() != Some(ctx.name);
    let ours = fields::our_entry(&object.body)
        .or_else(|| adopt::installer(manifest, &object.body).filter(|_| is_adopted));
    let merge = Merge::of(&desired.body(), &object.body, ours);
    let try_without = |cleared: &[Leftover]| {
        ctx.facts
            .dry_run(&Write::merge(&object.live, merge.as_patch(cleared)))
    };
    let is_valid_without = |cleared: &[Leftover]| {
        let refusal = try_without(cleared)?.err();
        Ok(refusal.is_none_or(|it| matches!(it.cause, Cause::Immutable | Cause::Denied)))
    };

    let mut each = merge.leftovers();
    each.retain(|it| it.path[0] != "f:metadata");
    let cleared = match is_valid_without(&[])? {
        true => Vec::new(),
        false if is_valid_without(&each)? => {
            narrowed(&merge, least(each, is_valid_without)?, is_valid_without)?
        }
        false => return Ok(None),
    };
    let mut entries = object.body.items("/metadata/managedFields").iter();
    let write = match refusal.cause {
        Cause::Unmergeable if entries.any(|it| it["apiVersion"] != object.live.api_version) => {
            Some(reclaim::in_this_version(desired, &object, true))
        }
        // A value is of a type that the schema no longer has, and only a patch can change it. Any write to
        // such an object wipes its `managedFields`, so the last manifest tells what was ours.
        Cause::Unmergeable => {
            let adopted = || {
                ctx.current()
                    .and_then(|it| Some(ctx.desired(&it, it.objects.get(&live.key)?)))
            };
            let last = ctx.as_last_written(&live.key).or_else(adopted);
            let mut dropped = merge.leftovers();
            dropped.retain(|it| {
                cleared.contains(it) || last.iter().any(|last| reclaim::was_ours(last, &it.path))
            });
            let mut patch = merge.as_patch(&dropped);
            patch.unset(&json::label(labels::APPLIED));
            Some(Write::merge(&object.live, patch))
        }
        _ if !cleared.is_empty() => {
            let paths = Vec::from_iter(cleared.iter().map(|it| it.path.clone()));
            Some(reclaim::taking(&object, &paths))
        }
        _ if is_adopted => None,
        _ => return Ok(None),
    };
    let warnings = cleared.iter().filter_map(|it| {
        let (field, manager) = (fields::describe(&it.path), it.manager.as_ref()?);
        Some(format!(
            "{field}, which {manager} has set, cannot stand beside the manifest and is removed"
        ))
    });
    Ok(Some(Clearing {
        write,
        answer: try_without(&cleared)?,
        warnings: warnings.collect(),
        cleared: cleared.iter().map(|it| it.path.clone()).collect(),
    }))
}

/// Spares as many as it can, in ever smaller groups. One may need another, so it goes round again.
fn least(
    mut cleared: Vec<Leftover>,
    is_enough: impl Fn(&[Leftover]) -> Fact<bool>,
) -> Fact<Vec<Leftover>> {
    let mut size = cleared.len();
    loop {
        let (before, mut start) = (cleared.len(), 0);
        size = size.div_ceil(2);
        while start < cleared.len() {
            let rest = [
                &cleared[..start],
                &cleared[cleared.len().min(start + size)..],
            ]
            .concat();
            match is_enough(&rest)? {
                true => cleared = rest,
                false => start += size,
            }
        }
        if size <= 1 && cleared.len() == before {
            return Ok(cleared);
        }
    }
}

/// Takes one part of each in place of the whole, as far down as that will do: one limit, or one of a
/// sidecar's mounts. An item that had lost its name would be of use to nobody.
fn narrowed(
    merge: &Merge,
    mut cleared: Vec<Leftover>,
    is_enough: impl Fn(&[Leftover]) -> Fact<bool>,
) -> Fact<Vec<Leftover>> {
    let mut index = 0;
    while let Some(whole) = cleared.get(index) {
        let mut parts = merge.within(&whole.path);
        parts.retain(|it| {
            it.manager.is_some() && it.path.last().is_some_and(|step| step != "f:name")
        });
        let trials = Vec::from_iter(
            parts
                .into_iter()
                .map(|part| [&cleared[..index], &[part], &cleared[index + 1..]].concat()),
        );
        let answers = all(trials.iter().map(|it| is_enough(it)))?;
        match trials
            .into_iter()
            .zip(answers)
            .find(|(_, is_enough)| *is_enough)
        {
            Some((narrower, _)) => cleared = narrower,
            None => index += 1,
        }
    }
    Ok(cleared)
}
