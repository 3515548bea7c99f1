//! CRDs serve the versions and fields of old and new revisions together (P6).

mod dropped_fields;
mod storage;

use std::collections::BTreeSet;

use holdfast_crds::{KindRef, Needed};
use serde_json::Value;

use crate::{
    Fact,
    context::Context,
    model::{
        desired::Desired,
        object::{
            Kind, Manifest, ObjectKey, group_of,
            json::{self, Json},
            references,
        },
        observed::Live,
    },
};

pub use dropped_fields::dropped_field_in_use;
pub use storage::{Narrowing, narrowing, point_of_no_return, storage_version, unsafe_change};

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

fn has_objects(ctx: &Context, live: &Live) -> Fact<bool> {
    // With no version served there is no telling, so there may be some.
    let served = live.crd().and_then(|crd| crd.served.first());
    served.map_or(Ok(true), |kind| ctx.facts.any(kind))
}

/// The kinds that the CRDs among `objects` define.
pub fn defined_kinds<'a>(objects: impl Iterator<Item = &'a Manifest>) -> BTreeSet<KindRef> {
    let crds = objects.filter(|object| object.key.class() == Kind::CustomResourceDefinition);
    crds.flat_map(|crd| references::served_by_crd(crd.body()))
        .collect()
}
