//! CRDs serve old and new versions together, and never lose one in which objects are stored (P6).

use holdfast_crds::Needed;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Age, Context, Fact, ListWatch, Unknown, Write, all, desired::Desired};
use crate::model::{
    object::{
        Manifest, ObjectKey, group_of,
        json::{self, Json},
        references,
    },
    observed::Live,
};

const SCHEMA: &str = "/schema/openAPIV3Schema";

fn versions(crd: &Manifest) -> &[Value] {
    crd.body().items("/spec/versions")
}

/// Also serves the versions that the `olds` of this CRD serve. The storage version stays its own.
pub fn union(desired: Desired, olds: &[&Manifest]) -> Desired {
    let own = versions(&desired.manifest);
    let lacks = |list: &[Value], old: &Value| {
        let same = list
            .iter()
            .find(|version| version.at("/name") == old.at("/name"));
        same.is_none_or(|same| old.at("/served") == true && same.at("/served") != true)
    };
    let extra: Vec<_> = olds
        .iter()
        .flat_map(|old| versions(old))
        .filter(|old| lacks(own, old))
        .collect();
    if extra.is_empty() {
        return desired;
    }
    // Without its webhook, a version that needs one would lose fields at every write.
    let is_unconverted = !references::is_converted(desired.manifest.body());
    let needs_webhook = |version: &Value| {
        let mut having = olds.iter().filter(|old| versions(old).contains(version));
        is_unconverted && having.all(|old| references::is_converted(old.body()))
    };
    let mut list = own.to_vec();
    for old in extra {
        let served = old.at("/served") == true && !needs_webhook(old);
        match list
            .iter_mut()
            .find(|version| version.at("/name") == old.at("/name"))
        {
            Some(same) if served => same.set("/served", true),
            Some(_) => {}
            None => {
                let mut version = old.clone();
                version.set("/storage", false);
                version.set("/served", served);
                list.push(version);
            }
        }
    }
    desired.edited(|body| body.set("/spec/versions", list))
}

/// Also keeps the fields that a revision which was given up has added to a schema. The apiserver would
/// prune them from the objects that were written meanwhile.
pub fn with_added_fields(ctx: &Context, desired: Desired) -> Desired {
    match adding_fields(ctx, &desired.manifest) {
        Some(body) => desired.edited(|plain| *plain = body),
        None => desired,
    }
}

/// Whether objects may have such fields, so that the revisions which added them are still needed.
pub fn keeps_added_fields(ctx: &Context, crd: &Manifest, live: &Live) -> Fact<bool> {
    Ok(adding_fields(ctx, crd).is_some() && has_objects(ctx, live)?)
}

fn adding_fields(ctx: &Context, crd: &Manifest) -> Option<Value> {
    let abandoned = ctx
        .abandoned(Needed::Schemas)
        .filter_map(|(_, it)| it.objects.get(&crd.key));
    let abandoned = Vec::from_iter(abandoned.filter(|it| *it != crd));
    let mut body = abandoned.first().map(|_| crd.body().clone())?;
    for version in body.pointer_mut("/spec/versions")?.as_array_mut()? {
        for wider in abandoned.iter().flat_map(|it| versions(it)) {
            if wider["name"] == version["name"]
                && let Some(schema) = version.pointer_mut(SCHEMA)
            {
                add_fields(schema, wider.at(SCHEMA));
            }
        }
    }
    (body != *crd.body()).then_some(body)
}

fn add_fields(schema: &mut Value, wider: &Value) {
    let takes_any = schema.at("/x-kubernetes-preserve-unknown-fields") == true;
    if schema["type"] != wider["type"] {
        return;
    }
    for inner in ["items", "additionalProperties"] {
        if let Some(schema) = schema.get_mut(inner).filter(|it| it.is_object()) {
            return add_fields(schema, &wider[inner]);
        }
    }
    for (name, field) in wider["properties"].as_object().into_iter().flatten() {
        let at = json::child("/properties", name);
        match schema.pointer_mut(&at) {
            Some(known) => add_fields(known, field),
            None if takes_any => {}
            // A default would show in objects that never had the field.
            None => {
                let mut field = field.clone();
                field.unset("/default");
                schema.set(&at, field);
            }
        }
    }
}

/// Whether one of the add-on's CRDs has a webhook convert objects of this kind.
pub fn is_converted(ctx: &Context, key: &ObjectKey) -> bool {
    let mut crds = ctx
        .ours()
        .filter_map(|live| live.crd())
        .filter(|crd| crd.converted);
    crds.any(|crd| {
        crd.served
            .iter()
            .any(|it| it.kind == key.kind && group_of(&it.api_version) == key.group)
    })
}

/// Says so if `crd` lacks the conversion webhook that objects in the cluster need in order to be read
/// whole. Only those that were written after `since` can be stored in a version that is new.
fn lost_conversion(
    ctx: &Context,
    crd: &Manifest,
    live: &Live,
    since: Timestamp,
) -> Fact<Option<String>> {
    let storage = versions(crd)
        .iter()
        .find(|it| it["storage"] == true)
        .map_or("", |it| it.text("/name"));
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
    let (Some(current), Some(since)) = (ctx.current(), ctx.unproven_since()) else {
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

fn has_objects(ctx: &Context, live: &Live) -> Fact<bool> {
    // With no version served there is no telling, so there may be some.
    let served = live.crd().and_then(|crd| crd.served.first());
    served.map_or(Ok(true), |kind| ctx.facts.any(kind))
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
