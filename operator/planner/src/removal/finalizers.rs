//! An add-on's controller may never release the objects of its own CRDs, and then a `Purge` would hang. It has
//! `upgrade.timeout` for that. Finalizers in any other domain are someone else's, and stay.

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::Needed;
use jiff::SignedDuration;
use serde_json::json;

use crate::{
    Age, Blocker, Fact, ListWatch, Write,
    context::{Context, Step},
    kinds::crd,
    model::{
        object::json::Json,
        observed::Live,
        time::{duration, later},
    },
};

/// By then the uninstall counts as overdue, so what is done here is told in a Warning.
const MARGIN: SignedDuration = SignedDuration::from_secs(2);

/// The apiserver's own, which goes with a CRD's last object.
const CLEAN_UP: &str = "customresourcecleanup.apiextensions.k8s.io";

/// The step for a CRD or a custom resource whose deletion has been asked for.
pub fn release(ctx: &Context, live: &Arc<Live>) -> Fact<Step> {
    let Some(since) = live
        .deleted
        .filter(|_| live.crd().is_some() || live.key.is_custom())
    else {
        return Ok(Step::none());
    };
    let due = later(since, duration(ctx.spec.upgrade.timeout) + MARGIN);
    if ctx.now < due {
        return Ok(Step::wake_at(due));
    }
    let objects = match live.crd().and_then(|it| it.served.first()) {
        Some(kind) => Vec::from_iter(
            ctx.facts
                .list(&ListWatch::labelled(kind.clone(), ""), Age::UNTIL_RETRY)?
                .values()
                .cloned(),
        ),
        None => vec![live.clone()],
    };
    let groups = groups(ctx);
    let stuck = objects
        .iter()
        .filter(|it| it.deleting && groups.contains(&it.key.group));
    // A vendor's installer may have put one on the CRD itself.
    let stuck = stuck.chain(Some(live).filter(|it| it.crd().is_some()));
    Ok(Step::all(stuck.map(|it| release_one(ctx, it, &groups)))?.retrying())
}

/// The API groups of the add-on's CRDs, some of which may be gone by now.
fn groups(ctx: &Context) -> BTreeSet<String> {
    let revisions = ctx
        .needed(Needed::Whole)
        .flat_map(|(_, it)| crd::defined_kinds(it.manifests()));
    let served = ctx
        .ours()
        .filter_map(|it| it.crd())
        .flat_map(|it| it.served.clone());
    revisions
        .chain(served)
        .filter_map(|it| Some(it.api_version.split_once('/')?.0.into()))
        .collect()
}

fn release_one(ctx: &Context, live: &Live, groups: &BTreeSet<String>) -> Fact<Step> {
    let body = ctx.body_of(live)?;
    let is_own = |finalizer: &&str| {
        let domain = finalizer.split('/').next().unwrap_or_default();
        groups
            .iter()
            .any(|group| domain == group || domain.ends_with(&format!(".{group}")))
    };
    let (own, others): (Vec<_>, Vec<_>) = body
        .items("/metadata/finalizers")
        .iter()
        .filter_map(|it| it.as_str())
        .partition(is_own);
    Ok(
        match (own.is_empty(), others.iter().all(|it| *it == CLEAN_UP)) {
            (true, true) => Step::none(),
            (true, false) => Step::blocked(Blocker::waiting(
                &live.key,
                format!(
                    "its finalizer {} is not the add-on's, so Holdfast leaves it",
                    others.join(", ")
                ),
            )),
            (false, _) => ctx
                .attempt(Write::merge(
                    live,
                    json!({"metadata": {"finalizers": others}}),
                ))
                .and(Step::note(format!(
                    "the finalizer {} of {} is removed, as its controller has not done so",
                    own.join(", "),
                    live.key
                ))),
        },
    )
}
