//! What can be known of a revision before the first write (P3). Only a definite no is a finding.

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::{Adopt, KindRef, Needed};
use jiff::Timestamp;

use super::{
    Age, Blocker, Context, Fact, FullObject, Unknown, Write, adopt, conditions, crds,
    desired::Desired, disruption, facts::all, generated, inventory::Holder, placement, pod_checks,
    recovery, removal, replace, restarts, rights, sync, wants,
};
use crate::model::{
    object::{Kind, Manifest, ObjectKey, json::Json, references},
    observed::{Cause, Live, Refusal},
    revision::Revision,
};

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
    /// Namespaces that exist and are not ours, and so are left as they are.
    pub used: BTreeSet<ObjectKey>,
    /// Whether some pods can only be tried after Expand.
    pub checks_pods_later: bool,
    /// When this revision's rollout began, if it did before the status was lost.
    pub under_way_since: Option<Timestamp>,
}

enum Standing {
    Absent,
    Ours(Arc<Live>),
    /// It exists, and we take it without a record of how it was written.
    Adopted(FullObject),
    Foreign(Holder),
    /// A Namespace that is someone else's is used as it is.
    Used,
    /// Its conversion webhook is down, which this revision may be the fix for.
    Unreadable,
}

#[derive(Default)]
struct Trial {
    finding: Option<String>,
    warnings: Vec<String>,
    replaced: bool,
}

pub fn check(ctx: &Context, wanted: &Revision) -> Fact<Report> {
    let wanted = &disruption::noting_budgets(ctx, wanted)?;
    let standings =
        all(wanted
            .manifests()
            .map(|manifest| match standing(ctx, wanted, manifest) {
                Err(Unknown::Failed(_)) if crds::is_converted(ctx, &manifest.key) => {
                    Ok(Standing::Unreadable)
                }
                standing => standing,
            }))?;
    let objects = || wanted.manifests().zip(&standings);

    let adopted: Vec<_> = objects()
        .filter_map(|(manifest, standing)| match standing {
            Standing::Adopted(whole) => Some((manifest, whole)),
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
    let mut report = Report {
        revision: restarts::marked(ctx, wanted, base.as_deref()),
        baseline,
        objections: generated::objections(ctx)?,
        findings: Vec::new(),
        warnings: Vec::new(),
        replaced: BTreeSet::new(),
        used: BTreeSet::new(),
        checks_pods_later: false,
        under_way_since,
    };

    let missing = rights::missing(ctx, wanted)?;
    report.findings.extend(missing.finding);
    let mut changes = Vec::new();
    for (manifest, standing) in objects() {
        let live = match standing {
            Standing::Absent => None,
            Standing::Ours(live) | Standing::Adopted(FullObject { live, .. }) => Some(live),
            Standing::Foreign(holder) => {
                report.objections.push(holder.objection(&manifest.key));
                continue;
            }
            Standing::Used => {
                report.used.insert(manifest.key.clone());
                continue;
            }
            Standing::Unreadable => continue,
        };
        let desired = ctx.desired(&report.revision, manifest);
        if !live.is_some_and(|live| desired.is_origin_of(live)) {
            changes.push((desired, live));
        }
    }

    let olds =
        (ctx.needed(Needed::Schemas).map(|(_, revision)| &**revision)).chain(&report.baseline);
    let olds: Vec<_> = olds.collect();
    let redefined = defined_kinds(changes.iter().map(|(desired, _)| &desired.manifest));
    let back =
        (ctx.status.current.as_ref()).is_some_and(|it| it.digest == wanted.digest.to_string());
    let trials = all(changes.iter().map(|(desired, live)| {
        let manifest = &desired.manifest;
        // A dry run would hold the object to a schema that is about to change.
        if redefined.contains(&manifest.kind_ref()) || missing.objects.contains(&manifest.key) {
            return Ok(Trial::default());
        }
        let desired = wants::widened(ctx, desired.clone(), &[], &olds);
        try_out(ctx, desired, live.map(|live| &**live), back)
    }));
    let schemas = all((changes.iter())
        .filter_map(|(desired, live)| Some(crds::unsafe_change(ctx, &desired.manifest, (*live)?))));
    // A first install has no pod to lose.
    let running =
        (base.as_deref()).filter(|_| report.baseline.is_some() || ctx.status.current.is_some());
    let pods = running
        .map(|base| pod_checks::check(ctx, base, &report.revision))
        .transpose();
    let mut refused = missing.objects.clone();
    for ((desired, _), trial) in changes.iter().zip(trials?) {
        let key = &desired.manifest.key;
        refused.extend(trial.finding.as_ref().map(|_| key.clone()));
        report
            .findings
            .extend(trial.finding.map(|finding| format!("{key}: {finding}")));
        report.warnings.extend(
            trial
                .warnings
                .iter()
                .map(|warning| conditions::from_apiserver(format_args!("{key}: {warning}"))),
        );
        report.replaced.extend(trial.replaced.then(|| key.clone()));
    }
    report.findings.extend(schemas?.into_iter().flatten());
    report.findings.extend(replace::renamed_agent(ctx, wanted));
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
        report.findings.extend(losses(ctx, base, wanted)?);
    }
    Ok(report)
}

/// What nodes and volumes would lose.
fn losses(ctx: &Context, base: &Revision, wanted: &Revision) -> Fact<Vec<String>> {
    let bare_nodes = all(wanted.workloads().map(|agent| {
        let loss = match placement::deserted(ctx, base, wanted, agent)? {
            None => placement::uncovered(ctx, base, wanted, agent)?,
            deserted => deserted,
        };
        Ok(loss.map(|loss| format!("{}: {loss}", agent.key)))
    }));
    let volumes = removal::volumes::findings(ctx, base, wanted)?;
    Ok(bare_nodes?.into_iter().flatten().chain(volumes).collect())
}

pub fn defined_kinds<'a>(objects: impl Iterator<Item = &'a Manifest>) -> BTreeSet<KindRef> {
    let crds = objects.filter(|object| object.key.class() == Kind::CustomResourceDefinition);
    crds.flat_map(|crd| references::served_by_crd(crd.body()))
        .collect()
}

fn standing(ctx: &Context, wanted: &Revision, manifest: &Manifest) -> Fact<Standing> {
    let (key, kind) = (&manifest.key, manifest.kind_ref());
    let is_namespace = key.class() == Kind::Namespace;
    let look = || ctx.facts.object(&kind, key, Age::UNTIL_RETRY);
    let labelled = ctx.inventory.labelled(key)?;
    if let Some(live) = labelled
        .clone()
        .filter(|live| live.owner() == Some(ctx.name))
    {
        // Ours, but with no revision to say what it holds: the Installation has been restored.
        let recorded = ctx.needed(Needed::Whole).next().is_some();
        if recorded || ctx.facts.served(&kind)?.is_none() {
            return Ok(Standing::Ours(live));
        }
        return Ok(look()?.map_or(Standing::Absent, Standing::Adopted));
    }
    if let Some(name) = ctx.facts.claimant(key) {
        return Ok(Standing::Foreign(Holder::Installation(name)));
    }
    let Some(resource) = ctx.facts.served(&kind)? else {
        return Ok(Standing::Absent);
    };
    // The kind has come since it was rendered, on a guess at its scope. It is rendered again.
    if resource.namespaced == key.namespace.is_empty() {
        return match defined_kinds(wanted.manifests()).contains(&kind) {
            true => Ok(Standing::Absent),
            false => Err(Blocker::NotServed {
                key: key.clone(),
                api_version: kind.api_version,
                expected: true,
            }
            .into()),
        };
    }
    // The dry run of a create is needed anyway, and its success shows that there is no such object.
    let create = Write::put(ctx.desired(wanted, manifest), None);
    if labelled.is_none() && ctx.facts.dry_run(&create)?.is_ok() {
        return Ok(Standing::Absent);
    }
    let Some(whole) = look()? else {
        return Ok(Standing::Absent);
    };
    let inventoried = ctx
        .needed(Needed::Whole)
        .any(|(_, old)| old.objects.contains_key(key));
    Ok(match ctx.holder(whole.live.owner()) {
        _ if is_namespace => Standing::Used,
        _ if whole.live.owner() == Some(ctx.name) => Standing::Ours(whole.live),
        Holder::Nobody if inventoried => Standing::Ours(whole.live),
        Holder::Nobody if ctx.spec.adopt == Adopt::Unowned => Standing::Adopted(whole),
        holder => Standing::Foreign(holder),
    })
}

fn try_out(ctx: &Context, mut desired: Desired, live: Option<&Live>, back: bool) -> Fact<Trial> {
    let manifest = desired.manifest.clone();
    let finding = |text: String| Trial {
        finding: Some(text),
        ..Trial::default()
    };
    if ctx.facts.served(&manifest.kind_ref())?.is_none() {
        let (kind, version) = (&manifest.key.kind, manifest.body().text("/apiVersion"));
        return Ok(finding(format!(
            "the cluster does not serve {kind} in {version}"
        )));
    }
    if let Some(live) = live {
        sync::cede(ctx, &mut desired, live)?;
        // A change of strategy takes a patch first, which a dry run cannot build on.
        if sync::turns_to_recreate(&desired, live) {
            desired.ceded.push(("/spec/strategy".into(), None));
        }
    }
    let refusal = match ctx.facts.dry_run(&Write::put(desired.clone(), live))? {
        Ok(warnings) => {
            return Ok(Trial {
                warnings,
                ..Trial::default()
            });
        }
        Err(refusal) => refusal,
    };
    Ok(match (refusal.cause, live) {
        (Cause::Immutable, Some(live)) => {
            match replace::permit(ctx, &manifest, live, &refusal, back)? {
                Ok(()) => Trial {
                    finding: admission_of_replacement(ctx, desired)?.map(|denial| denial.message),
                    replaced: true,
                    ..Trial::default()
                },
                Err(reason) => finding(reason),
            }
        }
        (Cause::NamespaceTerminating, _) => finding(refusal.message),
        (cause, _) if cause.is_definite() => finding(refusal.message),
        _ => Trial::default(),
    })
}

/// Admission has not seen an update that validation refused. It is asked about the same object under
/// another name, so that nothing is deleted that could not be created again.
fn admission_of_replacement(ctx: &Context, desired: Desired) -> Fact<Option<Refusal>> {
    let name = format!("{}-0", desired.manifest.key.name);
    let twin = desired.edited(|body| body.set("/metadata/name", name));
    let refusal = ctx.facts.dry_run(&Write::put(twin, None))?.err();
    // The twin takes room in a quota that the replacement will not.
    Ok(refusal.filter(|r| r.cause == Cause::Denied && !r.message.contains("exceeded quota")))
}
