//! A CRD never loses a version in which objects are stored, nor the webhook that converts them (P6).

use jiff::Timestamp;
use serde_json::json;

use super::{has_objects, versions};
use crate::{
    Age, Fact, ListWatch, Unknown, Write, all,
    context::Context,
    model::{
        object::{Manifest, json::Json, references},
        observed::Live,
    },
};

pub fn storage_version(crd: &Manifest) -> &str {
    let version = versions(crd).iter().find(|it| it["storage"] == true);
    version.map_or("", |it| it.text("/name"))
}

/// Says so if `crd` lacks the conversion webhook that objects in the cluster need in order to be read
/// whole. Only those that were written after `since` can be stored in a version that is new.
fn lost_conversion(
    ctx: &Context,
    crd: &Manifest,
    live: &Live,
    since: Timestamp,
) -> Fact<Option<String>> {
    let storage = storage_version(crd);
    let Some(summary) = live
        .crd()
        .filter(|it| it.converted && !references::is_converted(crd.body()))
    else {
        return Ok(None);
    };
    let Some(other) = summary.stored_versions.iter().find(|it| *it != storage) else {
        return Ok(None);
    };
    let kind = summary
        .served
        .iter()
        .find(|it| it.api_version.ends_with(&format!("/{storage}")));
    let listed = kind.or(summary.served.first()).map(|kind| {
        ctx.facts
            .list(&ListWatch::labelled(kind.clone(), ""), Age::UNTIL_RETRY)
    });
    let at_risk = match listed {
        Some(Ok(objects)) => objects
            .values()
            .find(|it| it.modified >= since)
            .map(|it| it.key.to_string()),
        Some(Err(Unknown::Pending)) => return Err(Unknown::Pending),
        // With the webhook down, the list fails just if some object has to be converted.
        _ => Some("objects".into()),
    };
    Ok(at_risk.map(|what| {
        format!("{}: {what} may be stored in version {other}, and would lose fields without the conversion webhook", crd.key)
    }))
}

/// Why going back to the last healthy revision would lose data, if it would.
pub fn point_of_no_return(ctx: &Context) -> Fact<Option<String>> {
    // A person may go back past revisions that were healthy.
    let number = ctx.status.current.as_ref().map_or(i64::MAX, |it| it.number);
    let passed = ctx
        .status
        .revisions
        .iter()
        .filter(|it| it.number > number && it.healthy.is_some());
    let since = passed
        .filter_map(|it| Some(it.recorded.as_ref()?.0))
        .chain(ctx.unproven_since())
        .min();
    let (Some(current), Some(since)) = (ctx.current(), since) else {
        return Ok(None);
    };
    let losses = all(current
        .manifests()
        .filter_map(|crd| Some(lost_conversion(ctx, crd, &*ctx.live(&crd.key)?, since))))?;
    Ok(losses.into_iter().flatten().next().map(|loss| {
        format!("going back would lose data: {loss}; supply a release that keeps the webhook, or delete those objects")
    }))
}

/// The versions that the live CRD has stored objects in, split into those that `crd` keeps and not.
fn stored<'a>(crd: &Manifest, live: &'a Live) -> (Vec<&'a str>, Vec<&'a str>) {
    let stored = live
        .crd()
        .into_iter()
        .flat_map(|live| &live.stored_versions);
    let kept = |name: &&str| {
        versions(crd)
            .iter()
            .any(|version| version.text("/name") == *name)
    };
    stored.map(String::as_str).partition(kept)
}

pub fn unsafe_change(ctx: &Context, crd: &Manifest, live: &Live) -> Fact<Option<String>> {
    let (_, dropped) = stored(crd, live);
    if dropped.is_empty() || !has_objects(ctx, live)? {
        let loss = lost_conversion(ctx, crd, live, Timestamp::MIN)?;
        return Ok(loss.map(|loss| {
            format!("{loss}; keep it, or migrate the objects and trim status.storedVersions")
        }));
    }
    Ok(Some(format!(
        "{}: version {} is dropped, but objects may be stored in it; migrate them and remove it \
         from status.storedVersions, or keep the version",
        crd.key,
        dropped.join(", ")
    )))
}

pub enum Narrowing {
    Possible,
    /// After this write.
    Trim(Box<Write>),
    /// Objects may be stored in these versions.
    Held(String),
}

/// Whether the live CRD can go down to the versions of `crd`.
pub fn narrowing(ctx: &Context, crd: &Manifest, live: &Live) -> Fact<Narrowing> {
    let (kept, dropped) = stored(crd, live);
    Ok(if dropped.is_empty() {
        Narrowing::Possible
    } else if has_objects(ctx, live)? {
        Narrowing::Held(dropped.join(", "))
    } else {
        let patch = json!({"status": {"storedVersions": kept}});
        Narrowing::Trim(Box::new(Write::merge_status(live, patch)))
    })
}
