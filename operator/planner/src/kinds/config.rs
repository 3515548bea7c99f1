//! An edit of a ConfigMap or a Secret restarts the workloads that use it, as a rollout. Where it can, it gives
//! them a copy, and leaves the original to the old pods (P3).

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use holdfast_crds::{HookEvent, Needed};
use serde_json::Value;

use super::rbac;
use crate::{
    Fact,
    context::Context,
    health::stale_config::content,
    model::{
        config_copies::{self, ConfigMark},
        desired::Desired,
        digest::Digest,
        labels,
        object::{
            Kind, Manifest, ObjectKey,
            json::{self, Json},
            references,
        },
        observed::Live,
        revision::Revision,
    },
};

fn uses(manifest: &Manifest) -> BTreeSet<ObjectKey> {
    let spec = manifest.pod_spec().unwrap_or(&Value::Null);
    let mut used = references::used_by_pod(&manifest.key.namespace, spec);
    used.retain(|key| key.class().is_config());
    used
}

fn rolled(revision: &Revision) -> impl Iterator<Item = &Manifest> {
    revision
        .workloads()
        .filter(|it| it.key.class() != Kind::Job)
}

/// `wanted`, with the marks that its workloads have in the cluster.
pub fn as_marked(ctx: &Context, wanted: &Revision) -> Revision {
    with_marks(ctx, wanted, None, &BTreeMap::new())
}

/// `wanted`, with a new mark for each workload whose config differs from that in `base`.
pub fn marked(ctx: &Context, wanted: &Revision, base: Option<&Revision>) -> Revision {
    let used = BTreeSet::from_iter(rolled(wanted).flat_map(uses));
    let pairs = used
        .iter()
        .filter_map(|key| Some((base?, base?.objects.get(key)?, wanted.objects.get(key)?)));
    let edited = pairs.filter(|(_, old, new)| content(old) != content(new));
    let edits =
        edited.map(|(base, _, new)| (new.key.clone(), can_be_copied(base, wanted, &new.key)));
    with_marks(ctx, wanted, base, &edits.collect())
}

/// `edits` says of each whether it is to be copied. A workload that none concerns keeps the mark that it has, as
/// taking that away would restart it too.
fn with_marks(
    ctx: &Context,
    wanted: &Revision,
    base: Option<&Revision>,
    edits: &BTreeMap<ObjectKey, bool>,
) -> Revision {
    // The UID keeps whoever can read pods from testing guesses at a Secret.
    let uid = &ctx.world.installation.uid;
    let mut revision = wanted.clone();
    revision.config_marks.clear();
    revision.displaced.clear();
    for workload in rolled(wanted) {
        let (key, used) = (&workload.key, uses(workload));
        let old = base.and_then(|base| Some((base, base.objects.get(key)?)));
        let before = match old {
            Some((base, _)) => base.config_marks.get(key).cloned(),
            None => ctx
                .live(key)
                .and_then(|live| live.workload()?.config_mark.clone()),
        };
        let mut mark = ConfigMark::read(&key.namespace, before.as_deref().unwrap_or_default());
        let copy_of = |key: &ObjectKey| {
            Digest::of(&(uid, content(&wanted.objects[key]))).short()[..10].to_owned()
        };
        let own = Vec::from_iter(
            edits
                .iter()
                .filter(|(it, _)| used.contains(it) && mark.copies.get(it) != Some(&copy_of(it))),
        );

        // Pods that restart anyway go back to the originals that are up to date.
        let template = |it: &Manifest| it.body().at("/spec/template").clone();
        let restarts =
            !own.is_empty() || old.is_some_and(|(_, old)| template(old) != template(workload));
        let is_current = |key: &ObjectKey| {
            !edits.contains_key(key)
                && base.is_some_and(|base| {
                    base.objects
                        .get(key)
                        .is_some_and(|it| ctx.live_at(base, it).is_some())
                })
        };
        mark.copies.retain(|it, _| {
            used.contains(it) && wanted.objects.contains_key(it) && !(restarts && is_current(it))
        });
        if !own.is_empty() {
            mark.digest = Digest::of(&(
                uid,
                &before,
                Vec::from_iter(own.iter().map(|(it, _)| wanted.objects[it].digest)),
            ))
            .short();
        }
        for (config, is_copied) in own {
            mark.copies.remove(config);
            mark.copies
                .extend(is_copied.then(|| (config.clone(), copy_of(config))));
        }
        revision
            .config_marks
            .extend((mark != ConfigMark::default()).then(|| (key.clone(), mark.to_string())));
    }
    revision
}

/// Not if pods only pull images with it, or read it through the API: they need the new content under its own name.
fn can_be_copied(base: &Revision, wanted: &Revision, key: &ObjectKey) -> bool {
    let jobs = wanted
        .workloads()
        .filter(|it| it.key.class() == Kind::Job && base.objects.get(&it.key) != Some(it));
    let is_mounted = |workload: &Manifest| {
        let spec = workload.pod_spec().unwrap_or(&Value::Null);
        config_copies::references(spec)
            .iter()
            .any(|(kind, at)| *kind == key.class() && spec.text(at) == key.name)
    };
    let needs_the_name = |workload: &Manifest| {
        let mut spec = workload.pod_spec().cloned().unwrap_or_default();
        let account = Kind::ServiceAccount.key(&key.namespace, references::account(&spec));
        ConfigMark {
            copies: [(key.clone(), String::new())].into(),
            ..ConfigMark::default()
        }
        .redirect(&mut spec);
        references::used_by_pod(&key.namespace, &spec).contains(key)
            || rbac::may_read(wanted, &account, key)
    };
    let users = rolled(wanted)
        .chain(jobs)
        .chain(wanted.hooks_for(HookEvent::PostUpgrade));
    let users = Vec::from_iter(users.filter(|it| uses(it).contains(key)));
    users.iter().any(|it| is_mounted(it)) && !users.iter().any(|it| needs_the_name(it))
}

/// A copy follows what others put into its original: their own keys, the placeholders that they fill, and the keys
/// that `ignore` leaves to them. Any other object is returned as it is.
pub fn with_others_values(ctx: &Context, copy: Desired) -> Fact<Desired> {
    let mut revisions = ctx.needed(Needed::Rights);
    let Some((revision, original)) = revisions
        .find_map(|(_, it)| Some((it, config_copies::original_of(it, &copy.manifest.key)?)))
    else {
        return Ok(copy);
    };
    let ignored = revision.ignored.get(&original).cloned().unwrap_or_default();
    let Some(live) = ctx
        .live(&original)
        .filter(|it| it.other_manager.is_some() || !ignored.is_empty())
    else {
        return Ok(copy);
    };
    let (live, written) = (ctx.body_of(&live)?, ctx.as_last_written(&original));
    let is_ours = |at: &str| {
        written
            .iter()
            .chain([&copy])
            .any(|it| !it.manifest.body().text(at).is_empty())
    };
    let maps = ["/data", "/binaryData"];
    let keys = maps.iter().flat_map(|map| {
        live.strings(map)
            .into_keys()
            .map(|key| json::child(map, &key))
    });
    let ignored = ignored
        .into_iter()
        .filter(|at| maps.iter().any(|map| at.starts_with(map)));
    let theirs = Vec::from_iter(keys.filter(|at| !is_ours(at)).chain(ignored));
    Ok(copy.edited(|body| {
        for at in &theirs {
            if let Some(value) = live.pointer(at) {
                body.set(at, value.clone());
            }
        }
    }))
}

/// A Job or a hook runs while the originals are held, so it gets the copies too. A Job's template cannot change,
/// so one that is there keeps what it has.
pub fn for_one_run(revision: &Revision, desired: Desired, live: Option<&Live>) -> Desired {
    let (key, used) = (&desired.manifest.key, uses(&desired.manifest));
    let mut mark = match live.and_then(Live::workload) {
        Some(job) => ConfigMark::read(
            &key.namespace,
            job.config_mark.as_deref().unwrap_or_default(),
        ),
        None => ConfigMark::of_all(revision),
    };
    mark.copies.retain(|it, _| used.contains(it));
    let Some(spec) = key.class().pod_spec().filter(|_| !mark.copies.is_empty()) else {
        return desired;
    };
    let annotations = format!("{}/metadata/annotations", spec.trim_end_matches("/spec"));
    desired.edited(|body| {
        body.pointer_mut(spec)
            .into_iter()
            .for_each(|it| mark.redirect(it));
        body.set(&json::child(&annotations, labels::CONFIG), mark.to_string());
    })
}

/// The originals that have copies, as they stay for as long as an old revision's pods may use them.
pub fn held(ctx: &Context, goal: &Revision) -> Vec<Desired> {
    let uses_the_original = |revision: &Revision, config: &ObjectKey| {
        rolled(revision).any(|it| {
            uses(it).contains(config)
                && !ConfigMark::of(revision, &it.key)
                    .copies
                    .contains_key(config)
        })
    };
    let copied = ConfigMark::of_all(goal).copies;
    let (olds, current) = (
        ctx.olds(Needed::Whole),
        ctx.current().filter(|_| !ctx.allows().undoes),
    );
    let held = copied
        .keys()
        .filter(|key| !uses_the_original(goal, key))
        .filter_map(|key| {
            let new = goal.objects.get(key)?;
            let differs = |old: &&Arc<Revision>| {
                old.objects
                    .get(key)
                    .is_some_and(|it| content(it) != content(new))
            };
            // A CronJob's pods, and other people's, have the original whatever the workloads have.
            let old = olds
                .iter()
                .filter(differs)
                .rfind(|old| uses_the_original(old, key))
                .or(current.as_ref().filter(differs))?;
            Some(ctx.desired(old, &old.objects[key]))
        });
    held.collect()
}
