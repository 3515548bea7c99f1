//! `spec.patches`: which sort each patch is, and which objects it changes.

use std::collections::BTreeSet;

use holdfast_crds::{InstallationSpec, Patch};

use holdfast_planner::model::object::{Kind, Matcher, ObjectKey, json::Json};
use jsonptr::Pointer;
use serde_json::Value;

use super::{Context, Object, merge::merge, operations, schema::Schema, scope::Scopes};
use crate::source::{
    Document, MAX_BYTES, MAX_DEPTH, check_metadata,
    yaml::{self, Dialect},
};

/// A strategic merge patch does not change these. With a target, it need not even have them right.
const IDENTITY: [&str; 4] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
];

enum Change<'a> {
    Operations(Matcher<'a>, Vec<Value>),
    Merge(Matcher<'a>, Value),
    /// A strategic merge patch that names its own object.
    Named(Value),
}

/// The API versions whose OpenAPI documents strategic merge patches need.
pub fn schemas_needed(spec: &InstallationSpec, documents: &[Document]) -> BTreeSet<String> {
    // A patch that does not parse is for `render` to report.
    let changes = spec.patches.iter().flat_map(parse).flatten();
    let changes: Vec<_> = changes.collect();
    let merged = |value: &&Value| {
        changes.iter().any(|change| match change {
            Change::Operations(..) => false,
            Change::Merge(target, _) => target.matches_type(value),
            Change::Named(patch) => patch["apiVersion"] == value["apiVersion"],
        })
    };
    let values = documents.iter().map(|d| &d.value).filter(merged);
    values.map(|v| v.text("/apiVersion").into()).collect()
}

pub fn apply(
    patches: &[Patch],
    objects: &mut Vec<Object>,
    scopes: &Scopes,
    context: &Context,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let mut growth = Growth::default();
    for (index, patch) in patches.iter().enumerate() {
        let entry = format!("patches[{index}]");
        for mut change in parse(patch).map_err(|problem| format!("{entry}: {problem}"))? {
            if let Change::Named(patch) = &mut change {
                scopes.place(patch);
            }
            let mut matched = false;
            for object in objects.iter_mut().filter(|object| change.matches(object)) {
                matched = true;
                let key = object.key();
                let changed = change.make(&mut object.value, context, &mut growth);
                changed.map_err(|problem| format!("{entry} on {key}: {problem}"))?;
                if !object.value.is_null() {
                    scopes.place(&mut object.value);
                }
            }
            objects.retain(|object| !object.value.is_null());
            if !matched {
                warnings.push(format!("{entry} ({}) matches no object", change.subject()));
            }
        }
    }
    Ok(())
}

fn parse(patch: &Patch) -> Result<Vec<Change<'_>>, String> {
    let read = |dialect| yaml::values(&patch.patch, dialect).map_err(|error| error.to_string());
    let mut values = read(Dialect::Kustomize)?;
    // Kustomize has kubectl's parser read a list of operations.
    if values.iter().all(Value::is_array) {
        values = read(Dialect::Kubectl)?;
    }
    let target = patch.target.as_ref().map(Matcher::new).transpose()?;
    match (target, values.as_mut_slice()) {
        (_, []) => Err("the patch is empty".into()),
        (Some(target), [Value::Array(list)]) => {
            operations::check(list)?;
            Ok(vec![Change::Operations(target, std::mem::take(list))])
        }
        (Some(target), [map @ Value::Object(_)]) => Ok(vec![Change::Merge(target, map.take())]),
        (Some(_), _) => Err("a patch with a target is one map, or one list of operations".into()),
        (None, [Value::Array(_)]) => Err("a JSON 6902 patch needs a target".into()),
        (None, all) if all.iter().all(names_an_object) => {
            Ok(values.into_iter().map(Change::Named).collect())
        }
        (None, _) => Err("a patch needs a target, or apiVersion, kind and metadata.name".into()),
    }
}

fn names_an_object(patch: &Value) -> bool {
    let required = ["/apiVersion", "/kind", "/metadata/name"];
    required.iter().all(|field| !patch.text(field).is_empty())
}

impl Change<'_> {
    fn matches(&self, object: &Object) -> bool {
        match self {
            Self::Operations(target, _) | Self::Merge(target, _) => object.matches(target),
            Self::Named(patch) => {
                let key = ObjectKey::of(patch);
                patch["apiVersion"] == object.value["apiVersion"]
                    && (key == object.original || key == object.key())
            }
        }
    }

    fn subject(&self) -> String {
        match self {
            Self::Operations(target, _) | Self::Merge(target, _) => target.to_string(),
            Self::Named(patch) => format!("{} {}", patch.text("/apiVersion"), ObjectKey::of(patch)),
        }
    }

    /// Leaves null in place of an object that the patch deletes.
    fn make(
        &self,
        object: &mut Value,
        context: &Context,
        growth: &mut Growth,
    ) -> Result<(), String> {
        match self {
            Self::Operations(_, list) => operations::apply(object, list, growth)?,
            Self::Merge(_, patch) | Self::Named(patch) => {
                growth.add("", patch)?;
                let schema = schema(object, context)?;
                let identity = IDENTITY.map(|field| (field, object.at(field).clone()));
                *object = merge(object.take(), patch, schema, Pointer::root())?;
                if object.is_null() {
                    return Ok(());
                }
                for (field, value) in identity {
                    object.set(field, value);
                }
            }
        }
        check_metadata(object)
    }
}

/// A custom resource has no merge keys, so its schema can be done without. Merging a built-in kind
/// without one would replace its containers, and that must not pass in silence.
fn schema<'a>(object: &Value, context: &'a Context) -> Result<Schema<'a>, String> {
    match (Schema::of(object, context), ObjectKey::of(object).class()) {
        (Some(schema), _) => Ok(schema),
        (None, Kind::Other | Kind::Installation | Kind::APIService) => Ok(Schema::UNKNOWN),
        (None, _) => Err(format!(
            "the cluster has no OpenAPI schema for it at {}",
            object.text("/apiVersion")
        )),
    }
}

/// The memory that patches have added. A few `copy` operations could otherwise double an object
/// without end.
#[derive(Default)]
pub struct Growth(usize);

impl Growth {
    pub fn add(&mut self, pointer: &str, value: &Value) -> Result<(), String> {
        self.weigh(value, Pointer::parse(pointer).map_or(0, Pointer::count))
    }

    fn weigh(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        self.0 += size_of::<Value>() + value.as_str().map_or(0, str::len);
        if self.0 > MAX_BYTES || depth > MAX_DEPTH {
            return Err("the patches grow the manifests past 32 MiB or 100 levels".into());
        }
        match value {
            Value::Array(list) => list.iter().try_for_each(|item| self.weigh(item, depth + 1)),
            Value::Object(map) => map.iter().try_for_each(|(key, field)| {
                self.0 += size_of::<String>() + key.len();
                self.weigh(field, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}
