//! Asks the apiserver whether it would take an object.

use holdfast_crds::Replace;

use crate::{
    Fact, Write,
    apply::{cede, displaced, irreversible, obstacles},
    context::Context,
    kinds::{autoscaler, deployment, namespace, node_ports, service},
    model::{
        desired::Desired,
        object::{Manifest, json::Json},
        observed::{Cause, Live, Refusal},
        revision::{Displaced, Revision},
        warning,
    },
    removal::replace,
};

#[derive(Default)]
pub struct Trial {
    pub finding: Option<String>,
    pub warnings: Vec<String>,
    pub replaced: bool,
    pub displaced: Vec<Displaced>,
}

impl Trial {
    fn refused(finding: String) -> Self {
        Self {
            finding: Some(finding),
            ..Self::default()
        }
    }
}

/// `desired` is an object of `next`.
pub fn try_out(
    ctx: &Context,
    next: &Revision,
    mut desired: Desired,
    live: Option<&Live>,
    back: bool,
) -> Fact<Trial> {
    let manifest = desired.manifest.clone();
    let key = &manifest.key;
    if ctx.facts.served(&manifest.kind_ref())?.is_none() {
        let (kind, version) = (&key.kind, manifest.body().text("/apiVersion"));
        return Ok(Trial::refused(format!(
            "the cluster does not serve {kind} in {version}"
        )));
    }
    if let Some(live) = live {
        let irreversible = irreversible::fields(ctx, &desired, live);
        desired = cede::to_others(ctx, Some(next), desired, live, irreversible)?;
        // A change of strategy takes a patch first, which a dry run cannot build on.
        if deployment::turns_to_recreate(&desired, live) {
            desired.ceded.push(("/spec/strategy".into(), None));
        }
    }
    for moved in node_ports::moving_to(ctx, next, &manifest) {
        if moved.is_dropped && !back && ctx.spec.upgrade.replace != Replace::Always {
            return Ok(Trial::refused(format!(
                "its node port {} is held by this add-on's old {}; set upgrade.replace: Always to move it",
                moved.port, moved.from.manifest.key
            )));
        }
        desired.ceded.push((moved.pointer, None));
    }

    let (mut trial, mut cleared) = (Trial::default(), Vec::new());
    let mut answer = ctx.facts.dry_run(&Write::put(desired.clone(), live))?;
    if let (Err(refusal), Some(live)) = (&answer, live)
        && let Some(clearing) = obstacles::find(ctx, &desired, live, refusal)?
    {
        (answer, cleared) = (clearing.answer, clearing.cleared);
        trial.warnings.extend(
            clearing
                .warnings
                .iter()
                .map(|it| warning::from_preflight(format_args!("{key}: {it}"))),
        );
    }
    if let Some(live) = live.filter(|_| answer.is_ok())
        && let Some(refusal) = service::stays_headless(ctx, &desired, live)?
    {
        answer = Err(refusal);
    }
    let refusal = match answer {
        Ok(warnings) => {
            if let Some(live) = live {
                trial.displaced = displaced::by(ctx, &manifest, live, &cleared)?;
                trial
                    .warnings
                    .extend(autoscaler::falls_to_one(&desired, live).map(warning::from_preflight));
            }
            trial.warnings.extend(
                warnings
                    .iter()
                    .map(|it| warning::from_apiserver(format_args!("{key}: {it}"))),
            );
            return Ok(trial);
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
                Err(reason) => Trial::refused(reason),
            }
        }
        (cause, _) if cause.is_definite() || cause == Cause::NamespaceTerminating => {
            Trial::refused(refusal.message)
        }
        _ => Trial::default(),
    })
}

/// Why a Namespace that is not ours would not take its labels and annotations.
pub fn of_labels(ctx: &Context, namespace: &Manifest) -> Fact<Option<String>> {
    let Some((write, _)) = namespace::lacking(ctx, namespace)? else {
        return Ok(None);
    };
    let refusal = ctx.facts.dry_run(&write)?.err();
    let refusal = refusal.filter(|it| it.cause.is_definite() && !it.is_unauthorized());
    Ok(refusal.map(|it| format!("{}: {}", namespace.key, it.message)))
}

/// Admission has not seen an update that validation refused. It is asked about the same object under
/// another name, so that nothing is deleted that could not be created again.
fn admission_of_replacement(ctx: &Context, desired: Desired) -> Fact<Option<Refusal>> {
    let name = format!("{}-0", desired.manifest.key.name);
    let copy = desired.edited(|body| body.set("/metadata/name", name));
    let refusal = ctx.facts.dry_run(&Write::put(copy, None))?.err();
    // The copy takes room in a quota that the replacement will not.
    Ok(refusal.filter(|r| r.cause == Cause::Denied && !r.message.contains("exceeded quota")))
}
