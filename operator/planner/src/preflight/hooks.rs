//! Which hooks a new revision runs, and whether they can be made.

use holdfast_crds::HookEvent;

use super::existing::{self, Existing};
use crate::{
    Fact, Write, all,
    context::Context,
    kinds::crd,
    model::{
        object::{Manifest, hooks},
        observed::Cause,
        revision::Revision,
    },
};

/// The event of the first hooks. `base` is what runs, if that is not `wanted` itself, and `adopted` has the
/// objects that exist with no record.
pub fn event(
    ctx: &Context,
    wanted: &Revision,
    base: Option<&Revision>,
    adopted: &[&Manifest],
) -> Option<HookEvent> {
    // An uninstall leaves CRDs and claims behind.
    let runs = |it: &Manifest| !it.key.class().holds_data();
    let is_helms_own =
        !wanted.renders.is_empty() && wanted.renders.iter().all(|it| it.is_helms_own);
    let event = match base {
        _ if ctx.status.revisions.is_empty() && is_helms_own => return None,
        Some(base) if ctx.status.current.is_some() => {
            base.manifests().any(runs).then_some(HookEvent::PreUpgrade)
        }
        _ if !adopted.iter().any(|it| runs(it)) => None,
        // The Installation has been restored, or has lost its status.
        None => return None,
        Some(_) => Some(HookEvent::PreUpgrade),
    };
    Some(event.unwrap_or(HookEvent::PreInstall)).filter(|it| wanted.has_hooks(*it))
}

/// The hooks of an event and of the one that follows it.
pub fn of(wanted: &Revision, event: Option<HookEvent>) -> Vec<(HookEvent, &Manifest)> {
    let events = event.into_iter().chain(event.and_then(hooks::after));
    events
        .flat_map(|event| {
            wanted
                .hooks_for(event)
                .into_iter()
                .map(move |it| (event, it))
        })
        .collect()
}

/// The hooks whose names are taken, and those that are invalid. Admission is not asked, as a hook may
/// need what an earlier one brings.
pub fn check(
    ctx: &Context,
    wanted: &Revision,
    event: Option<HookEvent>,
) -> Fact<(Vec<String>, Vec<String>)> {
    let defined = crd::defined_kinds(wanted.manifests());
    let mut hooks = Vec::from_iter(of(wanted, event).into_iter().map(|(_, hook)| hook));
    hooks.retain(|it| !wanted.objects.contains_key(&it.key) && !defined.contains(&it.kind_ref()));
    let found = all(hooks.iter().map(|it| existing::of(ctx, wanted, it)))?;
    let (mut objections, mut findings) = (Vec::new(), Vec::new());
    for (hook, existing) in hooks.iter().zip(found) {
        if let Existing::Foreign(holder) = existing {
            objections.push(holder.objection(&hook.key));
        } else if ctx.facts.served(&hook.kind_ref())?.is_none() {
            findings.push(format!(
                "{}: the cluster does not serve it in {}",
                hook.key,
                hook.kind_ref().api_version
            ));
        } else if matches!(existing, Existing::Absent) {
            let refusal = ctx
                .facts
                .dry_run(&Write::put(ctx.desired(wanted, hook), None))?
                .err();
            let invalid = refusal.filter(|it| it.cause == Cause::Invalid);
            findings.extend(invalid.map(|it| format!("{}: {}", hook.key, it.message)));
        }
    }
    Ok((objections, findings))
}
