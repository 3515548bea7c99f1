//! What can be known of a revision before the first write (P3). Only a definite no is a finding.

mod dry_run;
pub mod empty_files;
mod existing;
pub mod hooks;
mod nodes;
mod omissions;
mod pod_trials;
pub mod pull;
mod pull_pod;
mod quota;
mod recovery;
mod required;
mod rights;

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::{HookEvent, Needed, Replace};
use jiff::{SignedDuration, Timestamp};

use self::{dry_run::Trial, existing::Existing, omissions::Omission, pull::PullResult};
use crate::{
    Blocker, Fact, FullObject, Unknown, all,
    apply::{adopt, desired_state},
    checks::stated,
    context::{Context, Outcome, Step, Update, former_owner},
    daemonset::coverage,
    kinds::{config, crd, deployment, secret},
    model::{
        object::{Kind, ObjectKey},
        revision::Revision,
        time::later,
        warning,
    },
    removal::volumes,
};

/// A refusal that comes after Expand fails the upgrade once it has stood for this long.
const REFUSED_LATE: SignedDuration = SignedDuration::from_secs(30);

pub struct Report {
    /// The revision, with the marks that restart workloads whose config it edits.
    pub revision: Revision,
    /// What is running, if no stored revision says so.
    pub baseline: Option<Revision>,
    /// Objects that are not ours to write.
    pub objections: Vec<String>,
    pub findings: Vec<String>,
    pub warnings: Vec<String>,
    /// Objects that will be deleted and created again.
    pub replaced: BTreeSet<ObjectKey>,
    /// Namespaces that exist and are not ours, and so get only their labels and annotations.
    pub used: BTreeSet<ObjectKey>,
    /// Whether some pods can only be tried after Expand.
    pub checks_pods_later: bool,
    /// When this revision's rollout began, if it did before the status was lost.
    pub under_way_since: Option<Timestamp>,
    /// The event of the first hooks that it runs.
    pub hooks: Option<HookEvent>,
    /// What the objects that it adopts belong to.
    pub former_owners: BTreeSet<String>,
}

pub fn check(ctx: &Context, wanted: &Revision) -> Fact<Report> {
    let own = &ctx.world.installation.key;
    if wanted.objects.contains_key(own) {
        return Err(Blocker::Preflight(vec![format!(
            "{own} is among its own manifests; was the output of `holdfast pack` left with them?"
        )])
        .into());
    }
    let wanted = &deployment::noting_budgets(ctx, wanted)?;
    let found = all(wanted.manifests().map(|it| existing::of(ctx, wanted, it)))?;
    let objects = || wanted.manifests().zip(&found);

    let adopted: Vec<_> = objects()
        .filter_map(|(manifest, existing)| match existing {
            Existing::Adopted(object) => Some((manifest, object)),
            _ => None,
        })
        .collect();
    let (baseline, under_way_since) = match recovery::interrupted(ctx, wanted, &adopted)? {
        Some(rollout) => (Some(rollout.previous), rollout.since),
        None => (adopt::baseline(ctx, wanted, &adopted), None),
    };
    let newest = ctx
        .needed(Needed::Whole)
        .next()
        .map(|(_, revision)| revision.clone());
    let base = baseline.clone().map(Arc::new).or(ctx.current()).or(newest);
    let running = baseline
        .as_ref()
        .or(base.as_deref().filter(|_| ctx.status.current.is_some()));
    let event = hooks::event(
        ctx,
        wanted,
        running,
        &Vec::from_iter(adopted.iter().map(|(it, _)| *it)),
    );
    let foreign = adopted
        .iter()
        .flat_map(|(manifest, it)| former_owner::foreign(Some(wanted), &it.live, manifest.body()));
    let mut report = Report {
        hooks: event,
        former_owners: foreign
            .map(|it| format!("{} {}", it.kind, it.name))
            .collect(),
        revision: config::marked(ctx, wanted, base.as_deref()),
        baseline,
        objections: secret::objections(ctx)?,
        findings: Vec::new(),
        warnings: Vec::new(),
        replaced: BTreeSet::new(),
        used: BTreeSet::new(),
        checks_pods_later: false,
        under_way_since,
    };

    report.warnings.extend(repeats_a_failure(ctx, wanted)?);
    let missing = rights::missing(ctx, wanted)?;
    report.findings.extend(missing.finding);
    let mut changes = Vec::new();
    for (manifest, existing) in objects() {
        let live = match existing {
            Existing::Absent => None,
            Existing::Ours(live) | Existing::Adopted(FullObject { live, .. }) => Some(live),
            Existing::Foreign(holder) => {
                report.objections.push(holder.objection(&manifest.key));
                continue;
            }
            Existing::Used => {
                report.used.insert(manifest.key.clone());
                report.findings.extend(dry_run::of_labels(ctx, manifest)?);
                continue;
            }
            Existing::Unreadable => continue,
        };
        let desired = ctx.desired(&report.revision, manifest);
        if !live.is_some_and(|live| desired.is_origin_of(live)) {
            changes.push((desired, live));
        }
    }

    let olds =
        (ctx.needed(Needed::Schemas).map(|(_, revision)| &**revision)).chain(&report.baseline);
    let olds: Vec<_> = olds.collect();
    let redefined = crd::defined_kinds(changes.iter().map(|(desired, _)| &desired.manifest));
    let back =
        (ctx.status.current.as_ref()).is_some_and(|it| it.digest == wanted.digest.to_string());
    let trials = all(changes.iter().map(|(desired, live)| {
        let manifest = &desired.manifest;
        // A dry run would hold the object to a schema that is about to change.
        if redefined.contains(&manifest.kind_ref()) || missing.objects.contains(&manifest.key) {
            return Ok(Trial::default());
        }
        let desired = desired_state::widened(ctx, desired.clone(), &[], &olds);
        dry_run::try_out(ctx, wanted, desired, live.map(|live| &**live), back)
    }));
    let schemas = all((changes.iter())
        .filter_map(|(desired, live)| Some(crd::unsafe_change(ctx, &desired.manifest, (*live)?))));
    // A first install has no pod to lose.
    let running =
        (base.as_deref()).filter(|_| report.baseline.is_some() || ctx.status.current.is_some());
    let pods = running
        .map(|base| pod_trials::check(ctx, base, &report.revision))
        .transpose();
    let mut refused = missing.objects.clone();
    for ((desired, _), trial) in changes.iter().zip(trials?) {
        let key = &desired.manifest.key;
        refused.extend(trial.finding.as_ref().map(|_| key.clone()));
        report
            .findings
            .extend(trial.finding.map(|finding| format!("{key}: {finding}")));
        report.warnings.extend(trial.warnings);
        if !trial.displaced.is_empty() {
            report
                .revision
                .displaced
                .insert(key.clone(), trial.displaced);
        }
        report.replaced.extend(trial.replaced.then(|| key.clone()));
    }
    report.findings.extend(schemas?.into_iter().flatten());
    report.findings.extend(coverage::renamed(ctx, wanted));
    report.findings.extend(
        stated::invalid_jobs(ctx, wanted)?
            .into_iter()
            .chain(mistakes(ctx, wanted)),
    );
    let (objections, findings) = hooks::check(ctx, wanted, event)?;
    report.objections.extend(objections);
    report.findings.extend(findings);
    let pods = pods?.unwrap_or_default();
    let own = pods
        .findings
        .iter()
        .filter(|(key, _)| !refused.contains(key));
    report
        .findings
        .extend(own.map(|(key, finding)| format!("{key}: {finding}")));
    report.warnings.extend(pods.warnings);
    report.checks_pods_later = pods.later;
    if let Some(base) = &base {
        let (nodes, volumes) = (
            coverage::findings(ctx, base, wanted),
            volumes::findings(ctx, base, wanted),
        );
        report.findings.extend(nodes?.into_iter().chain(volumes?));
    }
    if let Some(base) = running {
        let (refusals, doubts) = side_effects(ctx, base, wanted)?;
        report
            .findings
            .extend(
                refusals
                    .into_iter()
                    .chain(nodes::findings(ctx, base, &report.revision)?),
            );
        report.warnings.extend(
            doubts
                .into_iter()
                .chain(nodes::warning(ctx)?)
                .chain(coverage::warnings(ctx, base, wanted)?),
        );
    }
    Ok(report)
}

/// A value that a chart does not read, as after a typo, makes a new revision of the same objects.
fn repeats_a_failure(ctx: &Context, wanted: &Revision) -> Fact<Option<String>> {
    let failed = ctx.status.failure.as_ref().and(ctx.status.target.as_ref());
    let Some(failed) =
        failed.filter(|it| !wanted.renders.is_empty() && it.digest != wanted.digest.to_string())
    else {
        return Ok(None);
    };
    let is_the_same = match ctx.facts.revision(failed) {
        Err(Unknown::Failed(_)) => false,
        revision => revision.map(|it| it.objects == wanted.objects && it.hooks == wanted.hooks)?,
    };
    Ok(is_the_same.then(|| warning::from_preflight(format_args!(
        "its objects are those of revision {}, which has failed or was rolled back; is a value mistyped?", failed.number
    ))))
}

/// What is wrong with the settings themselves, whether or not there is a new revision.
pub fn mistakes(ctx: &Context, wanted: &Revision) -> Vec<String> {
    [stated::mistakes(ctx, wanted), nodes::mistakes(ctx)].concat()
}

/// What the release would break with no pod failing, as findings and as warnings. It may be meant, so
/// `upgrade.replace: Always` lets it through.
fn side_effects(
    ctx: &Context,
    base: &Revision,
    next: &Revision,
) -> Fact<(Vec<String>, Vec<String>)> {
    let changed = next
        .manifests()
        .filter_map(|new| Some((base.objects.get(&new.key).filter(|old| *old != new)?, new)));
    let crds = changed.filter(|(_, new)| new.key.class() == Kind::CustomResourceDefinition);
    let lost = all(crds.map(|(old, new)| crd::dropped_field_in_use(ctx, old, new)))?;
    let lost = lost.into_iter().flatten().map(|what| Omission {
        what,
        is_definite: true,
    });
    let (mut findings, mut warnings) = (Vec::new(), Vec::new());
    for Omission { what, is_definite } in omissions::of(ctx, base, next)
        .into_iter()
        .chain(lost)
        .chain(omissions::others_selectors(ctx, base, next)?)
    {
        match is_definite && ctx.spec.upgrade.replace != Replace::Always {
            true => findings.push(format!(
                "{what}; correct the release, or set upgrade.replace: Always to allow it"
            )),
            false => warnings.push(warning::from_preflight(what)),
        }
    }
    Ok((findings, warnings))
}

/// The checks that had to wait for this revision's own objects. They come before any pod stops. There
/// is one pull check at a time, and a newer revision's comes first: `is_busy` says that one runs.
pub fn after_expand(ctx: &Context, goal: &Revision, is_busy: bool) -> Fact<Step> {
    if !ctx.allows().verifies || ctx.status.rollout.as_ref().is_some_and(|it| it.pulled) {
        return Ok(Step::none());
    }
    let step = late_checks(ctx, goal, is_busy)?;
    let Some(refusal @ Blocker::Preflight(_)) = step.blockers.first().cloned() else {
        return Ok(step);
    };
    // Expand has written config and rules that the running pods were not made for, so that must not last.
    let due = later(ctx.progressed().unwrap_or(ctx.now), REFUSED_LATE);
    let (timeout, cause) = (format!("{REFUSED_LATE:#}"), Box::new(refusal));
    Ok(match ctx.now < due {
        true => step.and(Step::wake_at(due)),
        false => Step::blocked(Blocker::TimedOut { timeout, cause }).and(step),
    })
}

fn late_checks(ctx: &Context, goal: &Revision, is_busy: bool) -> Fact<Step> {
    let pods = pod_trials::after_expand(ctx, goal)?;
    if pods.outcome != Outcome::Settled {
        return Ok(pods);
    }
    if is_busy {
        return Ok(Step::blocked(Blocker::CheckingImages));
    }
    let late = pull::subjects(ctx.current().as_deref(), goal).late;
    let (result, step) = pull::check(ctx, &late)?;
    Ok(match result {
        PullResult::Running => step.and(Step::blocked(Blocker::CheckingImages)),
        PullResult::Failed(message) => step.and(Step::blocked(Blocker::Preflight(vec![message]))),
        PullResult::Passed { warning } => pull::end(step).and(Update::Checked(warning)),
    })
}
