//! An object that one Installation drops and another adopts is handed over, and never deleted.
//!
//! The one that adopts says so in its status. The other takes its label off when it would have pruned.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::Adopt;
use serde_json::json;

use crate::{
    Blocker, Write,
    context::{Context, Step, Update},
    model::{
        digest::Digest,
        labels,
        object::{Kind, ObjectKey},
        observed::{Live, Stored},
    },
};

fn id(key: &ObjectKey) -> String {
    Digest::of(&(&key.group, key.to_string())).short()
}

/// Records which objects of other Installations the spec asks for.
pub fn announce(ctx: &Context) -> Step {
    let (adopts, ledger) = (ctx.spec.adopt == Adopt::Unowned, &ctx.status.ledger);
    let is_new = ctx.status.observed_generation != ctx.world.stored.generation || ledger.reading;
    let reading = adopts && is_new && matches!(ctx.world.wanted, Err(Blocker::Reading));
    let adopting = match adopts {
        true => of_others(ctx).unwrap_or_else(|| ledger.adopting.clone()),
        false => BTreeMap::new(),
    };
    let has_changed = (&adopting, reading) != (&ledger.adopting, ledger.reading);
    Step::from_iter(has_changed.then_some(Update::Adopting { adopting, reading }))
}

/// `None` if the sources or some kind cannot be read.
fn of_others(ctx: &Context) -> Option<BTreeMap<String, BTreeSet<String>>> {
    let mut objects = BTreeMap::<_, BTreeSet<_>>::new();
    let keys = ctx.world.wanted.as_ref().ok()?.objects.keys();
    for key in keys.filter(|it| it.class() != Kind::Namespace) {
        let live = ctx.inventory.labelled(key).ok()?;
        if let Some(owner) = live
            .as_ref()
            .and_then(|it| it.owner())
            .filter(|it| *it != ctx.name)
        {
            objects
                .entry(owner.to_string())
                .or_default()
                .insert(id(key));
        }
    }
    Some(objects)
}

/// The first other Installation that may adopt, and passes `test`. A change to it brings a new plan.
fn adopter(ctx: &Context, test: impl Fn(&Stored) -> bool) -> Option<String> {
    let all = ctx.facts.installations();
    let found = all.values().find(|live| {
        let may_adopt = |it: &Stored| {
            it.spec
                .as_ref()
                .is_ok_and(|spec| spec.adopt == Adopt::Unowned)
        };
        live.key.name != ctx.name
            && !live.deleting
            && live
                .installation()
                .is_some_and(|it| may_adopt(it) && test(it))
    })?;
    ctx.facts
        .peer(&found.key.name)
        .map(|_| found.key.name.clone())
}

/// The Installation that waits for this object.
pub fn successor(ctx: &Context, key: &ObjectKey) -> Option<String> {
    adopter(ctx, |it| {
        it.status
            .ledger
            .adopting
            .get(ctx.name)
            .is_some_and(|ids| ids.contains(&id(key)))
    })
}

/// An Installation whose new spec has yet to be read, as when one commit changes both.
pub fn undecided(ctx: &Context) -> Option<String> {
    adopter(ctx, |it| {
        it.status.observed_generation != it.generation || it.status.ledger.reading
    })
}

/// Makes the dropped objects that another Installation waits for nobody's.
pub fn release(ctx: &Context, dropped: &[Arc<Live>]) -> Step {
    let unlabel =
        json!({"metadata": {"labels": {labels::INSTALLATION: null, labels::APPLIED: null}}});
    let awaited = dropped
        .iter()
        .filter(|it| successor(ctx, &it.key).is_some());
    ctx.attempt_all(awaited.map(|live| Write::merge(live, unlabel.clone())))
}
