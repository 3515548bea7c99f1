//! When an object with an immutable change may be deleted and created again.

use holdfast_crds::{Needed, Replace};

use super::{Removal, guard};
use crate::{
    Fact,
    context::Context,
    model::{
        object::{Kind, Manifest, json::Json},
        observed::{Live, Refusal, Strategy, selector_of},
    },
};

/// Says why not, and what would allow it. `back` is for a rollback, or a revert of the spec.
pub fn permit(
    ctx: &Context,
    manifest: &Manifest,
    live: &Live,
    refusal: &Refusal,
    back: bool,
) -> Fact<Result<(), String>> {
    let (change, policy) = (&refusal.message, ctx.spec.upgrade.replace);
    let deletes_claims = !back && live.workload().is_some_and(|it| it.deletes_claims);
    let kept = guard::kept_as(ctx, live, Removal::Replace)?;
    if let Some(why) = kept.or(deletes_claims.then(|| "it deletes its claims".into())) {
        return Ok(Err(format!(
            "{change}, and replacing it could lose data, as {why}; keep the old value"
        )));
    }
    // No field of a workload can be set just once, so only a replacement can have changed it.
    let undoes = live.key.class().is_workload()
        || ctx.status.ledger.replaced.contains(&live.key.to_string());
    let least = if is_handed_over(ctx, manifest, live) {
        Replace::Safe
    } else {
        least_policy(manifest, live)
    };
    Ok(match least {
        _ if back && undoes => Ok(()),
        Replace::Safe if policy != Replace::Never => Ok(()),
        _ if back => Err(format!(
            "{change}, and a rollback only undoes a replacement that the upgrade made"
        )),
        _ if policy == Replace::Always => Ok(()),
        least => Err(format!(
            "{change}; set upgrade.replace: {least:?} to replace it"
        )),
    })
}

/// Whether a workload with a new selector can be deleted without its pods, which then serve until they are replaced.
/// A DaemonSet adopts them. A rolling Deployment starts its own beside them, for which `Always` does not wait.
pub fn is_handed_over(ctx: &Context, manifest: &Manifest, live: &Live) -> bool {
    let (kind, Some(workload)) = (live.key.class(), live.workload()) else {
        return false;
    };
    let is_known = ctx.live(&live.key).is_none()
        || ctx.needed(Needed::Whole).any(|(_, it)| {
            it.objects
                .get(&live.key)
                .is_some_and(|it| selector_of(kind, it.body()) == workload.selector)
        });
    is_known
        && match kind {
            Kind::DaemonSet => true,
            Kind::Deployment => {
                ctx.spec.upgrade.replace != Replace::Always
                    && Strategy::of(manifest.body()) == Strategy::RollingUpdate
                    && !is_scaled_by_others(manifest, live)
            }
            _ => false,
        }
}

/// The new one would have one replica.
fn is_scaled_by_others(manifest: &Manifest, live: &Live) -> bool {
    manifest.body().at("/spec/replicas").is_null()
        && live.workload().is_some_and(|it| it.desired > 1)
}

/// `Safe` is for objects whose replacement costs no more than their update would.
fn least_policy(manifest: &Manifest, live: &Live) -> Replace {
    let kind = manifest.key.class();
    let workload = live.workload();
    let safe = match kind {
        Kind::Job | Kind::CSIDriver => true,
        Kind::Deployment => {
            Strategy::of(manifest.body()) == Strategy::Recreate
                && !is_scaled_by_others(manifest, live)
        }
        Kind::StatefulSet => workload.is_some_and(|w| w.desired <= 1),
        _ => kind.is_binding() || kind.is_config() || is_class(manifest),
    };
    if safe { Replace::Safe } else { Replace::Always }
}

/// The classes of Kubernetes and its SIGs are read when something is made, and own nothing.
fn is_class(manifest: &Manifest) -> bool {
    let group = manifest.body().text("/apiVersion").split('/').next();
    manifest.key.kind.ends_with("Class") && group.is_some_and(|group| group.ends_with(".k8s.io"))
}
