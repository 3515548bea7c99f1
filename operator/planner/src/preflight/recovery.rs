//! An Installation that has lost its status in mid-rollout finds its way back in the cluster (P4).
//!
//! Without that, the rollout would go on as a first install, which has no canaries.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Age, Fact, FullObject, ListWatch, all,
    apply::adopt,
    context::Context,
    daemonset::template,
    health::WorkloadPods,
    kinds::config,
    model::{
        labels,
        object::{
            Kind, Manifest, ObjectKey,
            json::{self, Json},
        },
        observed::{Live, Summary, fields},
        revision::Revision,
    },
};

pub struct Interrupted {
    /// The revision that the old pods run.
    pub previous: Revision,
    /// When the first new pod was made.
    pub since: Option<Timestamp>,
}

struct OldPods {
    template: Value,
    since: Option<Timestamp>,
}

/// `adopted` has the objects of `wanted` that exist, and that no recorded revision accounts for.
pub fn interrupted(
    ctx: &Context,
    wanted: &Revision,
    adopted: &[(&Manifest, &FullObject)],
) -> Fact<Option<Interrupted>> {
    if !adopted
        .iter()
        .any(|(manifest, _)| ctx.live(&manifest.key).is_some())
    {
        return Ok(None);
    }
    let unchanged = config::as_marked(ctx, wanted);
    let rolled = wanted.workloads().filter(|it| it.key.class() != Kind::Job);
    let rolled = Vec::from_iter(rolled.filter_map(|it| ctx.live_at(&unchanged, it)));
    let found = all(rolled.iter().map(|live| old_pods(ctx, live)))?;
    let found = rolled
        .iter()
        .zip(found)
        .filter_map(|(live, old)| Some((&live.key, old?)));
    let found: BTreeMap<_, _> = found.collect();
    // A DaemonSet that the rollout has added has no old pods to show that.
    let added = Vec::from_iter(rolled.iter().filter(|it| template::is_confined(it)));
    if found.is_empty() && added.is_empty() {
        return Ok(None);
    }

    let made_them = |revision: &Revision| {
        added
            .iter()
            .all(|it| !revision.objects.contains_key(&it.key))
            && found.iter().all(|(key, old)| {
                let desired = revision
                    .objects
                    .get(key)
                    .map(|it| ctx.desired(revision, it));
                desired.is_some_and(|desired| {
                    let template = desired.body().at("/spec/template").clone();
                    config_mark(&template) == config_mark(&old.template)
                        && fields::is_within(&template, &old.template)
                })
            })
    };
    let stored = ctx.facts.stored_revisions()?;
    let previous = match stored
        .iter()
        .find(|it| it.digest != wanted.digest && made_them(it))
    {
        Some(stored) => Revision::clone(stored),
        None => rebuilt(ctx, wanted, adopted, &found)?,
    };
    let since = found
        .values()
        .filter_map(|old| old.since)
        .chain(added.iter().filter_map(|it| it.applied))
        .min();
    Ok(Some(Interrupted { previous, since }))
}

fn config_mark(template: &Value) -> Option<&str> {
    template
        .at(&json::child("/metadata/annotations", labels::CONFIG))
        .as_str()
}

/// The template that most of a workload's old pods were made from, those that are Ready first.
fn old_pods(ctx: &Context, live: &Live) -> Fact<Option<OldPods>> {
    let Some(workload) = live.workload() else {
        return Ok(None);
    };
    let seen = WorkloadPods::read_unobserved(ctx, live, workload)?;
    let (mut counts, mut since) = (BTreeMap::<_, (usize, usize)>::new(), Vec::new());
    for pod in seen.pods.values().filter_map(|pod| seen.get(pod)) {
        let is_its =
            pod.summary.is_of(&live.key) || pod.summary.set_aside_from.as_ref() == Some(&live.uid);
        if is_its && pod.updated {
            since.push(pod.live.created);
        } else if is_its && !pod.is_down() {
            let (ready, all) = counts.entry(&pod.summary.template).or_default();
            (*ready, *all) = (
                *ready + usize::from(pod.summary.up_since.is_some()),
                *all + 1,
            );
        }
    }
    let Some((hash, _)) = counts.into_iter().max_by_key(|(_, count)| *count) else {
        return Ok(None);
    };

    let (kind, at) = match live.key.class() {
        Kind::Deployment => (Kind::ReplicaSet, "/spec/template"),
        _ => (Kind::ControllerRevision, "/data/spec/template"),
    };
    let list = ListWatch::within(kind, &live.key.namespace, &workload.selector);
    let templates = ctx.facts.list(&list, Age::UNTIL_RETRY)?;
    let Some(holder) = templates.values().find(|it| match &it.summary {
        Summary::Template(template) => {
            template.owner_uid == live.uid && (template.hash == *hash || it.key.name == *hash)
        }
        _ => false,
    }) else {
        return Ok(None);
    };
    let mut template = ctx.body_of(holder)?.at(at).clone();
    for added in [
        "/$patch",
        "/metadata/creationTimestamp",
        "/metadata/labels/pod-template-hash",
    ] {
        template.unset(added);
    }
    let since = since.into_iter().min();
    Ok(template.is_object().then_some(OldPods { template, since }))
}

/// With the revision Secrets gone too: the objects as they are, the old pods' templates, and what the
/// new revision has dropped and not yet pruned. Config that it has edited in place cannot be had back.
fn rebuilt(
    ctx: &Context,
    wanted: &Revision,
    adopted: &[(&Manifest, &FullObject)],
    old: &BTreeMap<&ObjectKey, OldPods>,
) -> Fact<Revision> {
    let running = adopt::as_running(ctx, wanted, adopted);
    let dropped =
        ctx.prune_candidates(|key| wanted.objects.contains_key(key) || key.class().holds_data());
    let dropped = all(dropped.iter().map(|live| ctx.body_of(live)))?;
    let dropped = (dropped.iter().filter(|body| body.is_object()))
        .map(|body| adopt::as_installed(&Manifest::new(Value::clone(body)), body));
    let manifests = running
        .manifests()
        .map(|manifest| match old.get(&manifest.key) {
            Some(old) => manifest.edited(|body| body.set("/spec/template", old.template.clone())),
            None => manifest.clone(),
        });
    let mut revision = Revision::new(manifests.chain(dropped), running.ignored.clone());
    revision.config_marks = running.config_marks.clone();
    for (key, old) in old {
        revision.config_marks.remove(key);
        (revision.config_marks)
            .extend(config_mark(&old.template).map(|it| ((*key).clone(), it.into())));
    }
    Ok(revision)
}
