//! Some changes cannot be undone, such as a claim that has grown or a field that is set once. A
//! rollback takes back the rest of the object, and leaves those with a note (P9).

use std::collections::BTreeSet;

use holdfast_crds::Irreversible;
use serde_json::Value;

use crate::{
    Fact, Refused, Write, all,
    context::{Context, Step, Update},
    model::{desired::Desired, labels, object::json, observed::Live, revision::Revision},
};

/// Each difference costs a dry run. Past this many, they are tried as whole top-level fields.
const MOST: usize = 48;
/// The schema that the rollback has put back takes a moment to reach every apiserver.
const TRIES_OF_A_CUSTOM_RESOURCE: u32 = 3;

/// The fields of an object that are to keep their live values when it is written from this manifest.
pub fn fields<'a>(ctx: &'a Context, desired: &Desired, live: &Live) -> &'a [String] {
    let record = ctx.status.ledger.irreversible.get(&live.uid);
    record
        .filter(|it| it.manifest == desired.origin())
        .map_or(&[], |it| &it.fields)
}

/// Finds out by dry runs which of the failed revision's changes stand in the way of a refused write.
pub fn find(
    ctx: &Context,
    desired: &Desired,
    live: &Live,
    refused: &Refused,
) -> Fact<Option<Irreversible>> {
    let is_believed = !live.key.is_custom() || refused.times >= TRIES_OF_A_CUSTOM_RESOURCE;

    // A workload that is left as it is would still run the failed revision.
    let may_stay =
        is_believed && refused.refusal.may_be_one_way() && !live.key.class().is_workload();
    let Some(failed) = ctx.as_last_written(&live.key).filter(|_| may_stay) else {
        return Ok(None);
    };
    let differing = |depth| differences("", failed.manifest.body(), desired.manifest.body(), depth);
    let changed = Some(differing(usize::MAX)).filter(|all| all.len() <= MOST);
    let changed = changed.unwrap_or_else(|| differing(1));

    let body = ctx.body_of(live)?;
    let passes_keeping = |kept: &mut dyn Iterator<Item = &String>| {
        let mut trial = desired.clone();
        trial
            .ceded
            .extend(kept.map(|at| (at.clone(), body.pointer(at).cloned())));
        Ok(ctx.facts.dry_run(&Write::put(trial, Some(live)))?.is_ok())
    };
    if !passes_keeping(&mut changed.iter())? {
        return Ok(None);
    }
    let goes_back = all(changed
        .iter()
        .map(|one| passes_keeping(&mut changed.iter().filter(|it| *it != one))))?;
    let stuck = changed
        .iter()
        .zip(goes_back)
        .filter(|(_, goes_back)| !goes_back);
    let stuck = Vec::from_iter(stuck.map(|(at, _)| at.clone()));
    let mut record = Irreversible::default();
    record.manifest = desired.origin().into();
    record.fields = if passes_keeping(&mut stuck.iter())? {
        stuck
    } else {
        changed
    };
    Ok(Some(record).filter(|it| !it.fields.is_empty()))
}

/// Pointers to where two manifests differ. A list is one value.
fn differences(at: &str, old: &Value, new: &Value, depth: usize) -> Vec<String> {
    match (old, new) {
        _ if old == new || at == "/apiVersion" => Vec::new(),
        (Value::Object(a), Value::Object(b)) if depth > 0 => {
            BTreeSet::from_iter(a.keys().chain(b.keys()))
                .into_iter()
                .flat_map(|name| {
                    differences(&json::child(at, name), &old[name], &new[name], depth - 1)
                })
                .collect()
        }
        _ => vec![at.into()],
    }
}

/// Names what still differs from the goal, and forgets the rest.
pub fn report(ctx: &Context, goal: &Revision) -> Step {
    let steps = ctx.status.ledger.irreversible.iter().map(|(uid, record)| {
        let still_differs = |live: &Live| {
            let wanted = goal.objects.get(&live.key).map(|it| ctx.desired(goal, it));
            wanted.is_some_and(|desired| desired.origin() == record.manifest)
                || live
                    .mark(labels::APPLIED)
                    .is_some_and(|it| it.starts_with(&record.manifest))
        };
        match ctx.ours().find(|live| live.uid == *uid) {
            Some(live) if still_differs(live) => {
                let (key, fields) = (&live.key, record.fields.join(", "));
                Step::note(format!(
                    "{key} keeps its {fields}, which cannot be changed back"
                ))
            }
            None if ctx.inventory.faults().next().is_some() => Step::none(),
            _ => Update::Irreversible(uid.clone(), None).into(),
        }
    });
    steps.collect()
}
