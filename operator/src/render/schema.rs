//! Finds, in the cluster's OpenAPI v3 documents, how each list of an object merges.

use holdfast_planner::model::object::{ObjectKey, group_of, json::Json};
use serde_json::Value;

use super::Context;

/// The schema of one value. Below a field that it does not describe, it is null.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    document: &'a Value,
    node: &'a Value,
}

impl<'a> Schema<'a> {
    pub const UNKNOWN: Schema<'static> = Schema {
        document: &Value::Null,
        node: &Value::Null,
    };

    pub fn of(object: &Value, context: &'a Context) -> Option<Self> {
        if let Some(document) = context
            .assumed_schema
            .as_ref()
            .filter(|_| !ObjectKey::of(object).is_custom())
        {
            return Some(Self {
                document,
                node: &document["any"],
            });
        }
        let api_version = object.text("/apiVersion");
        let document = context.schemas.get(api_version)?;
        let describes = |gvk: &Value| {
            gvk["kind"] == object["kind"]
                && gvk["group"] == group_of(api_version)
                && gvk["version"].as_str() == api_version.rsplit('/').next()
        };
        let mut nodes = document.at("/components/schemas").as_object()?.values();
        let node = nodes.find(|node| {
            let mut types = node.items("/x-kubernetes-group-version-kind").iter();
            types.any(describes)
        })?;
        Some(Self { document, node })
    }

    pub fn field(self, name: &str) -> Self {
        let node = self.referent();
        let field = node["properties"].get(name);
        let node = field.unwrap_or(&node["additionalProperties"]);
        Self { node, ..self }
    }

    pub fn item(self) -> Self {
        let node = &self.referent()["items"];
        Self { node, ..self }
    }

    /// The fields that identify an item, if this list is merged and not replaced. A merged list of
    /// scalars has none.
    pub fn merge_keys(self) -> Option<Vec<&'a str>> {
        let mut strategies = self.node.text("/x-kubernetes-patch-strategy").split(',');
        strategies.find(|strategy| *strategy == "merge")?;
        let keys = self.node.items("/x-kubernetes-list-map-keys");
        Some(match keys {
            [] => Vec::from_iter(self.node["x-kubernetes-patch-merge-key"].as_str()),
            keys => keys.iter().filter_map(Value::as_str).collect(),
        })
    }

    fn referent(self) -> &'a Value {
        let reference = self.node.get("$ref").or(self.node.pointer("/allOf/0/$ref"));
        match reference.and_then(|reference| reference.as_str()?.strip_prefix('#')) {
            Some(pointer) => self.document.at(pointer),
            None => self.node,
        }
    }
}
