//! What applying a spec would do, for a person to read first. It makes the operator's own checks.

use std::sync::Arc;

use holdfast_crds::{Drain, HookEvent, Needed};
use serde::Serialize;
use serde_json::Value;

use super::drift;
use crate::{
    Age, Blocker, Fact, World, all,
    apply::{Stage, adopt},
    checks::stated,
    context::Context,
    health::pods,
    kinds::{crd, namespace, secret},
    lifecycle::{
        dependencies,
        target::{self, Request},
    },
    model::{
        desired::Desired,
        labels,
        object::{
            Kind, Manifest, ObjectKey, hooks,
            json::{self, Json},
        },
        observed::{Strategy, fields},
        revision::Revision,
        secret_values::SecretValues,
        warning,
    },
    preflight::{self, empty_files},
    removal::{Removal, Verdict, prune},
};

#[derive(Default)]
pub struct Preview {
    /// In the order in which they are made.
    pub changes: Vec<Change>,
    /// Why the operator would refuse the revision.
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
    /// What the manifests of the changes may hold, and must not be printed.
    pub secret_values: SecretValues,
}

pub struct Change {
    pub key: ObjectKey,
    pub effect: Effect,
    /// `None` for what is done once the rollout is over.
    pub stage: Option<Stage>,
    /// The manifest as it is installed, and as it would be. These may be Secrets.
    pub before: Option<Manifest>,
    pub after: Option<Manifest>,
    /// The running pods that it restarts or stops.
    pub pods: Vec<String>,
    /// The event of a hook.
    pub event: Option<String>,
    /// What keeps a held object.
    pub held_by: Option<String>,
    /// Why a dropped object is kept.
    pub kept_as: Option<String>,
    /// What has happened to an object that is to be repaired.
    pub drift: Option<String>,
    /// Whether the cluster or the revision has its kind. If not, it may be a mistyped Secret.
    pub known_kind: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Effect {
    Create,
    Generate,
    Adopt,
    Update,
    /// Its manifest stays, and someone has changed or deleted it.
    Repair,
    Replace,
    Prune,
    /// It is a hook.
    Run,
    /// It is dropped, but something that outlasts the rollout uses it.
    Hold,
    /// It is dropped, but holds data or is marked to be kept.
    Keep,
}

pub fn preview(world: &World) -> Fact<Preview> {
    let spec = world
        .stored
        .spec
        .as_ref()
        .map_err(|what| Blocker::Unsupported(what.clone()))?;
    let wanted = world.wanted.clone()?;
    let ctx = &super::prepared(world, spec)?;
    let request = target::request(ctx, &wanted);

    let mut preview = Preview {
        warnings: world.notes.warnings.clone(),
        ..Preview::default()
    };
    if world.installation.deleting {
        let why = "it is being deleted, which an apply does not undo; set deletionPolicy: Orphan, and then apply it with adopt: Unowned";
        preview.warnings.push(why.into());
    }
    if spec.suspend {
        let why = "it is suspended, so nothing is changed until it is resumed";
        preview.warnings.push(why.into());
    }
    preview.warnings.extend(target::moved_tag(ctx, &wanted));
    if let Some(window) = ctx.next_window().filter(|it| {
        it.opens().is_some() && request == Request::Start && ctx.status.current.is_some()
    }) {
        preview
            .warnings
            .push(Blocker::OutsideWindow(window).to_string());
    }
    let (to_make, secret_refusals) = secret::outlook(ctx)?;
    let generate = |key| Change::bare(key, Effect::Generate, Some(Stage::Config));
    preview.changes.extend(to_make.into_iter().map(generate));
    match request {
        Request::Keep => {
            let failed = ctx.status.failure.iter().map(|it| {
                match it.requested {
                    true => "a person has rolled the add-on back, and that holds until the input changes or someone retries".into(),
                    false => format!("this revision has failed, and waits for a retry: {}", it.message),
                }
            });
            preview.refusals.extend(
                failed
                    .chain(secret_refusals)
                    .chain(stated::invalid_jobs(ctx, &wanted)?)
                    .chain(preflight::mistakes(ctx, &wanted)),
            );
            preview.secret_values = ctx.goal().iter().map(|it| it.secret_values()).collect();
            preview.changes.extend(drift::repairs(ctx, &[])?);
            preview.changes.sort_by_key(|change| change.stage);
            // Such as `deletionPolicy`: no object changes, but there is something to apply.
            if world.stored.generation != ctx.status.observed_generation {
                let key = world.installation.key.clone();
                preview
                    .changes
                    .push(Change::bare(key, Effect::Update, None));
            }
            return Ok(preview);
        }
        Request::Start => empty_files::check(ctx, &wanted)?,
        Request::Revert => {}
    }
    let report = preflight::check(ctx, &wanted)?;
    let base = report.baseline.clone().map(Arc::new).or_else(|| ctx.goal());
    let base = base.as_deref();
    preview.secret_values = base
        .into_iter()
        .chain([&*wanted])
        .map(Revision::secret_values)
        .collect();
    let written = all(report
        .revision
        .manifests()
        .map(|manifest| write(ctx, &report, base, manifest)))?;
    preview.changes.extend(written.into_iter().flatten());
    let repairs = drift::repairs(ctx, &preview.changes)?;
    preview.changes.extend(
        repairs
            .into_iter()
            .filter(|it| wanted.objects.contains_key(&it.key)),
    );
    for key in namespace::implied(ctx, &wanted) {
        if ctx
            .facts
            .object(&Kind::Namespace.v1(), &key, Age::UNTIL_RETRY)?
            .is_none()
        {
            preview
                .changes
                .push(Change::bare(key, Effect::Create, Some(Stage::Namespaces)));
        }
    }
    preview.changes.sort_by_key(|change| change.stage);
    let back =
        Some(HookEvent::PreRollback).filter(|_| ctx.goal_ref() != ctx.status.current.as_ref());
    let event = if request == Request::Revert {
        back
    } else {
        report.hooks
    };
    for (event, hook) in preflight::hooks::of(&wanted, event) {
        let stage = hooks::after(event).map(|_| Stage::Crds);
        let place = preview
            .changes
            .partition_point(|it| stage.is_none() || it.stage <= stage);
        let change = Change::bare(hook.key.clone(), Effect::Run, stage);
        preview.changes.insert(
            place,
            Change {
                event: Some(hooks::name_of(event)),
                ..change
            },
        );
    }
    preview.changes.extend(drops(ctx, &report.revision, base)?);
    preview.warnings.extend(report.former_owners.iter().map(|it| format!("it adopts objects that belong to {it}; stop that one's controller first, or it will undo this")));
    let findings = [report.objections, report.findings].concat();
    match request == Request::Revert {
        true => preview.warnings.extend(findings),
        false => preview.refusals = findings,
    }
    preview.warnings.extend(
        report
            .warnings
            .iter()
            .map(|it| warning::without_origin(it).into()),
    );
    preview.warnings.extend(
        preview
            .changes
            .iter()
            .filter_map(|it| outage(it).or_else(|| drain(ctx, it))),
    );

    if request == Request::Revert {
        preview.refusals.extend(crd::point_of_no_return(ctx)?);
    } else if let Err(blocker) = dependencies::check(ctx) {
        match blocker.stalls() {
            true => preview.refusals.push(blocker.to_string()),
            false => preview.warnings.push(blocker.to_string()),
        }
    }
    Ok(preview)
}

fn outage(change: &Change) -> Option<String> {
    let (count, after) = (change.pods.len(), change.after.as_ref()?);
    (count > 1 && Strategy::of(after.body()) == Strategy::Recreate).then(|| {
        format!(
            "{} stops all its {count} replicas at once, as its strategy is Recreate; state RollingUpdate \
             in it to keep some serving",
            change.key
        )
    })
}

fn drain(ctx: &Context, change: &Change) -> Option<String> {
    let what = match ctx.spec.upgrade.nodes.drain {
        _ if change.key.class() != Kind::DaemonSet || change.pods.is_empty() => return None,
        Drain::Users => "is cordoned and its users are evicted, if it can have any",
        Drain::All => "is cordoned and its pods are evicted",
        Drain::Wait => "waits until someone has drained it",
        _ => return None,
    };
    Some(format!(
        "before a pod of {} restarts, its node {what}",
        change.key
    ))
}

impl Preview {
    pub fn refused(why: impl ToString) -> Self {
        Self {
            refusals: vec![why.to_string()],
            ..Self::default()
        }
    }
}

impl Change {
    pub(super) fn bare(key: ObjectKey, effect: Effect, stage: Option<Stage>) -> Self {
        Self {
            key,
            effect,
            stage,
            before: None,
            after: None,
            pods: Vec::new(),
            event: None,
            held_by: None,
            kept_as: None,
            drift: None,
            known_kind: true,
        }
    }
}

fn write(
    ctx: &Context,
    report: &preflight::Report,
    base: Option<&Revision>,
    manifest: &Manifest,
) -> Fact<Option<Change>> {
    let key = &manifest.key;
    let before = base.and_then(|base| base.objects.get(key));
    let desired = ctx.desired(&report.revision, manifest);
    let live = ctx.live(key);
    let unchanged = match &live {
        Some(live) => desired.is_origin_of(live),
        None => before == Some(manifest) && report.baseline.is_none(),
    };
    if report.used.contains(key) {
        return labels_of(ctx, manifest);
    }
    if unchanged {
        return Ok(None);
    }
    let effect = match (&live, before) {
        _ if report.replaced.contains(key) => Effect::Replace,
        (None, Some(_)) if report.baseline.is_some() => Effect::Adopt,
        (None, _) => Effect::Create,
        (Some(_), _) => Effect::Update,
    };
    let restarts = match effect {
        Effect::Replace => true,
        _ if Strategy::of(manifest.body()) == Strategy::OnDelete => false,
        Effect::Update | Effect::Adopt if key.class().is_workload() => {
            changes_template(ctx, &desired, before)?
        }
        _ => false,
    };
    let mut shown = base
        .zip(before)
        .map(|(base, it)| ctx.desired(base, it).manifest);
    if effect == Effect::Adopt
        && let Some(object) = ctx
            .facts
            .object(&manifest.kind_ref(), key, Age::UNTIL_RETRY)?
    {
        shown = shown.map(|it| {
            Manifest::new(adopt::without_additions(
                &desired,
                &object.body,
                it.body().clone(),
            ))
        });
    }
    Ok(Some(Change {
        pods: if restarts {
            pods_of(ctx, before)?
        } else {
            Vec::new()
        },
        before: shown,
        known_kind: key.is_custom() || ctx.facts.served(&manifest.kind_ref())?.is_some(),
        after: Some(desired.manifest),
        ..Change::bare(key.clone(), effect, Some(Stage::of(key.class())))
    }))
}

/// What changes in a Namespace that is not ours.
fn labels_of(ctx: &Context, manifest: &Manifest) -> Fact<Option<Change>> {
    Ok(
        namespace::lacking(ctx, manifest)?.map(|(_, overwritten)| Change {
            before: Some(manifest.edited(|body| {
                for it in overwritten {
                    match it.before {
                        Some(value) => body.set(&it.field, value),
                        None => drop(body.unset(&it.field)),
                    }
                }
            })),
            after: Some(manifest.clone()),
            ..Change::bare(
                manifest.key.clone(),
                Effect::Update,
                Some(Stage::Namespaces),
            )
        }),
    )
}

/// An installer other than us has its defaults in `before`, so there it is enough that the new
/// template holds nothing that the live one lacks.
fn changes_template(ctx: &Context, desired: &Desired, before: Option<&Manifest>) -> Fact<bool> {
    let manifest = &desired.manifest;
    let Some(object) = ctx
        .facts
        .object(&manifest.kind_ref(), &manifest.key, Age::UNTIL_RETRY)?
    else {
        return Ok(false);
    };
    let template = |manifest: &Manifest| manifest.body().at("/spec/template").clone();
    let recorded =
        object.live.mark(labels::APPLIED).is_some() && ctx.needed(Needed::Whole).next().is_some();
    // With a record, the manifests tell all but our own annotation.
    let mark = json::child("/spec/template/metadata/annotations", labels::CONFIG);
    let adopted = adopt::without_additions(desired, &object.body, Value::clone(&object.body));
    let compared = if recorded { &mark } else { "/spec/template" };
    Ok(recorded && before.map(template) != Some(template(manifest))
        || ![desired.body(), desired.stated()]
            .iter()
            .any(|it| fields::is_within(it.at(compared), adopted.at(compared)))
        || recorded && desired.body().at(compared) != object.body.at(compared))
}

fn pods_of(ctx: &Context, workload: Option<&Manifest>) -> Fact<Vec<String>> {
    let Some(workload) = workload.filter(|w| w.key.class().is_workload()) else {
        return Ok(Vec::new());
    };
    Ok(pods::running(ctx, workload)?
        .iter()
        .map(|live| pods::describe(live))
        .collect())
}

fn drops(ctx: &Context, wanted: &Revision, base: Option<&Revision>) -> Fact<Vec<Change>> {
    let mut dropped = prune::candidates(ctx, wanted);
    dropped.retain(|live| !ctx.status.kept.contains(&live.key.to_string()));
    let verdicts = prune::verdicts(ctx, &dropped, Removal::Foreseen(wanted))?;
    all(dropped.iter().zip(verdicts).map(|(live, verdict)| {
        let key = &live.key;
        let before = base.and_then(|base| base.objects.get(key));
        let (effect, held_by) = match verdict {
            Verdict::Keep(why) => {
                return Ok(Change {
                    kept_as: Some(why),
                    ..Change::bare(key.clone(), Effect::Keep, None)
                });
            }
            Verdict::Hold(user) => (Effect::Hold, Some(user)),
            Verdict::Go | Verdict::After(_) => (Effect::Prune, None),
        };
        Ok(Change {
            held_by,
            pods: pods_of(ctx, before.filter(|_| effect == Effect::Prune))?,
            before: before.cloned(),
            ..Change::bare(key.clone(), effect, None)
        })
    }))
}
