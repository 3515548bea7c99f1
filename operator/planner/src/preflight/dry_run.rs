//! Asks the apiserver whether it would take an object.

use crate::{
    Fact, Write,
    apply::{cede, irreversible},
    context::Context,
    kinds::deployment,
    model::{
        desired::Desired,
        object::json::Json,
        observed::{Cause, Live, Refusal},
    },
    removal::replace,
};

#[derive(Default)]
pub struct Trial {
    pub finding: Option<String>,
    pub warnings: Vec<String>,
    pub replaced: bool,
}

pub fn try_out(
    ctx: &Context,
    mut desired: Desired,
    live: Option<&Live>,
    back: bool,
) -> Fact<Trial> {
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
        let irreversible = irreversible::fields(ctx, &desired, live);
        desired = cede::to_others(ctx, desired, live, irreversible)?;
        // A change of strategy takes a patch first, which a dry run cannot build on.
        if deployment::turns_to_recreate(&desired, live) {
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
    let copy = desired.edited(|body| body.set("/metadata/name", name));
    let refusal = ctx.facts.dry_run(&Write::put(copy, None))?.err();
    // The copy takes room in a quota that the replacement will not.
    Ok(refusal.filter(|r| r.cause == Cause::Denied && !r.message.contains("exceeded quota")))
}
