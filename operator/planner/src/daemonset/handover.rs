//! A DaemonSet with a new name or selector takes over node by node (P3).
//!
//! The old one is deleted without its pods. They get the labels of the new one, which adopts them and, being
//! `OnDelete`, leaves them running until their turn. A rollback is a handover too.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::Needed;
use serde_json::{Value, json};

use crate::{
    Age, Cascade, Fact, ListWatch, Write, all,
    context::{Context, Outcome, Step},
    health::pods,
    model::{
        object::{Kind, Manifest, json::Json, references},
        observed::{Live, Summary, selector_of},
        revision::Revision,
    },
    removal::{self, Removal},
};

fn selector(daemon_set: &Manifest) -> String {
    selector_of(Kind::DaemonSet, daemon_set.body())
}

/// The DaemonSets of `revision` that `other` does not have.
pub fn only_in<'a>(revision: &'a Revision, other: &Revision) -> Vec<&'a Manifest> {
    let own = revision.daemon_sets();
    own.filter(|it| !other.objects.contains_key(&it.key))
        .collect()
}

/// How alike two DaemonSets are, if they can be the same agent at all.
fn likeness(a: &Manifest, b: &Manifest) -> Option<(bool, usize)> {
    let traits = |it: &Manifest| {
        let spec = it.pod_spec().unwrap_or(&Value::Null);
        let repository = |image: &str| {
            image
                .rsplit('/')
                .next()
                .and_then(|it| it.split([':', '@']).next())
                .map(String::from)
        };
        let images = references::containers(spec).filter_map(|it| repository(it.text("/image")));
        BTreeSet::from_iter(
            images.chain(
                spec.items("/containers")
                    .iter()
                    .map(|it| format!("name {}", it.text("/name"))),
            ),
        )
    };
    let placement = |it: &Manifest| it.body().at("/spec/template/spec/nodeSelector").clone();
    let shared = traits(a).intersection(&traits(b)).count();
    (a.key.namespace == b.key.namespace && shared > 0)
        .then(|| (placement(a) == placement(b), shared))
}

/// The one that is more like `daemon_set` than any other.
fn closest<'a>(daemon_set: &Manifest, among: Vec<&'a Manifest>) -> Option<&'a Manifest> {
    let mut ranked = Vec::from_iter(
        among
            .into_iter()
            .filter_map(|it| Some((likeness(daemon_set, it)?, it))),
    );
    ranked.sort_by_key(|(likeness, _)| *likeness);
    let (best, found) = ranked.pop()?;
    ranked
        .last()
        .is_none_or(|(second, _)| *second < best)
        .then_some(found)
}

/// What a DaemonSet of `next` was in `old`: the one of its name, or a dropped one that clearly is the same agent.
pub fn counterpart<'a>(
    old: &'a Revision,
    next: &Revision,
    daemon_set: &Manifest,
) -> Option<&'a Manifest> {
    old.objects.get(&daemon_set.key).or_else(|| {
        let before = closest(daemon_set, only_in(old, next))?;
        (closest(before, only_in(next, old))?.key == daemon_set.key).then_some(before)
    })
}

/// The DaemonSets of `revision` that have no counterpart in `other`.
pub fn unpaired<'a>(revision: &'a Revision, other: &Revision) -> Vec<&'a Manifest> {
    let mut own = only_in(revision, other);
    own.retain(|it| counterpart(other, revision, it).is_none());
    own
}

/// The DaemonSets that this one takes over from.
pub fn predecessors(ctx: &Context, goal: &Revision, daemon_set: &Manifest) -> Vec<Manifest> {
    let olds = ctx.olds(Needed::Whole);
    let counterparts = olds
        .iter()
        .filter_map(|old| counterpart(old, goal, daemon_set));
    let others =
        counterparts.filter(|it| it.key != daemon_set.key || selector(it) != selector(daemon_set));
    others.filter(|_| !ctx.allows().prunes).cloned().collect()
}

/// Whether the old DaemonSet is gone and the new one is not there yet. Nothing may hold that up.
pub fn is_under_way(ctx: &Context, goal: &Revision, daemon_set: &Manifest) -> bool {
    let before = predecessors(ctx, goal, daemon_set);
    !before.is_empty()
        && before
            .iter()
            .chain([daemon_set])
            .all(|it| ctx.live(&it.key).is_none_or(|it| it.deleting))
}

/// Whether it is missing because another has taken over from it, in a release that this one cuts short.
pub fn has_handed_over(ctx: &Context, goal: &Revision, daemon_set: &Manifest) -> bool {
    ctx.live(&daemon_set.key).is_none()
        && predecessors(ctx, goal, daemon_set)
            .iter()
            .any(|it| ctx.live(&it.key).is_some())
}

/// The labels that the selector of `selecting` goes by, as the pods of `daemon_set` have them.
pub fn selected_labels(
    selecting: &Manifest,
    daemon_set: &Manifest,
) -> BTreeMap<String, Option<String>> {
    let (selector, labels) = (
        selecting.body().at("/spec/selector"),
        daemon_set.body().strings("/spec/template/metadata/labels"),
    );
    let expressions = selector
        .items("/matchExpressions")
        .iter()
        .map(|it| it.text("/key").to_owned());
    let keys = selector
        .strings("/matchLabels")
        .into_keys()
        .chain(expressions);
    keys.map(|key| (key.clone(), labels.get(&key).cloned()))
        .collect()
}

pub fn is_orphan(pod: &Live) -> bool {
    !pod.deleting
        && pod
            .pod()
            .is_some_and(|it| it.controller.is_none() && !it.template.is_empty() && !it.finished)
}

/// Whether a DaemonSet has yet to adopt pods that a handover has left to it.
pub fn has_orphans(ctx: &Context, goal: &Revision, daemon_set: &Manifest) -> Fact<bool> {
    let before = predecessors(ctx, goal, daemon_set);
    let (live, mut selectors) = (ctx.live(&daemon_set.key), vec![selector(daemon_set)]);
    match live {
        _ if before.is_empty() => return Ok(false),
        Some(live) if live.deleting => return Ok(false),
        Some(_) => {}
        None => selectors.extend(before.iter().map(selector)),
    }
    let lists = all(selectors
        .iter()
        .map(|it| ctx.facts.watch(&pods::selected_by(&daemon_set.key, it))))?;
    Ok(lists
        .iter()
        .flat_map(|it| it.values())
        .any(|it| is_orphan(it)))
}

/// The next step toward the moment when the DaemonSet can be created. It is `Settled` from then on.
pub fn prepare(ctx: &Context, goal: &Revision, daemon_set: &Manifest) -> Fact<Step> {
    let is_there = |it: &Live| {
        it.workload()
            .is_some_and(|it| it.selector == selector(daemon_set))
    };
    if ctx.live(&daemon_set.key).is_some_and(|it| is_there(&it)) {
        return Ok(Step::none());
    }
    let before = predecessors(ctx, goal, daemon_set);
    let lives = Vec::from_iter(before.iter().filter_map(|it| ctx.live(&it.key)));
    if !lives.is_empty() {
        return Step::all(lives.iter().map(|live| {
            let removal = if live.key == daemon_set.key {
                Removal::Replace
            } else {
                Removal::Prune(goal)
            };
            Ok(removal::carry_out(
                ctx,
                live,
                removal::judge(ctx, live, removal)?,
                Cascade::Orphan,
            ))
        }));
    }
    let step = Step::all(before.iter().map(|old| relabel(ctx, old, daemon_set)))?;
    if step.outcome != Outcome::Settled {
        return Ok(step);
    }
    let templates = all(before.iter().map(|old| {
        let listed = ctx.facts.list(&ListWatch::within(Kind::ControllerRevision, &old.key.namespace, &selector(old)), Age::Fresh)?;
        let is_left = |it: &&Arc<Live>| matches!(&it.summary, Summary::Template(template) if template.owner_uid.is_empty() && it.key.name == format!("{}-{}", old.key.name, template.hash));
        Ok(Vec::from_iter(listed.values().filter(is_left).map(|it| Write::delete(it))))
    }))?;
    let deletes = ctx.attempt_all(templates.concat()).best_effort();
    Ok(if deletes.outcome == Outcome::Writing {
        deletes
    } else {
        Step::none()
    })
}

fn relabel(ctx: &Context, old: &Manifest, daemon_set: &Manifest) -> Fact<Step> {
    let pods_of = |it: &Manifest| ctx.facts.watch(&pods::selected_by(&it.key, &selector(it)));
    let (before, after) = (pods_of(old), pods_of(daemon_set));
    let (before, after) = (before?, after?);
    let mut labels = selected_labels(daemon_set, daemon_set);
    if ctx.allows().undoes {
        labels.extend(selected_labels(old, daemon_set));
    }
    let unselected = before
        .values()
        .filter(|it| is_orphan(it) && !after.contains_key(&it.key));
    Ok(ctx.attempt_all(
        unselected.map(|pod| Write::merge(pod, json!({"metadata": {"labels": labels}}))),
    ))
}
