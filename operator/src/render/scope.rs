//! Which namespace an object goes in, if any.

use std::collections::BTreeMap;

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::Value;

use super::Context;
use crate::source::Document;

pub struct Scopes<'a> {
    default: &'a str,
    namespaced: BTreeMap<(String, String), bool>,
}

impl<'a> Scopes<'a> {
    pub fn new(default: &'a str, documents: &[Document], context: &Context) -> Self {
        let mut namespaced = context.namespaced.clone();
        for Document { value, .. } in documents {
            if ObjectKey::of(value).class() == Kind::CustomResourceDefinition {
                let (group, kind) = (value.text("/spec/group"), value.text("/spec/names/kind"));
                let scope = value.text("/spec/scope");
                namespaced.insert((group.into(), kind.into()), scope != "Cluster");
            }
        }
        Self {
            default,
            namespaced,
        }
    }

    /// Gives a namespaced object that names no namespace the default, and takes it off any other.
    pub fn place(&self, object: &mut Value) {
        let key = ObjectKey::of(object);
        if self.namespaced.get(&(key.group, key.kind)) == Some(&false) {
            object.unset("/metadata/namespace");
        } else if key.namespace.is_empty() {
            object.set("/metadata/namespace", self.default);
        }
    }
}
