//! Selects objects as a Kustomize target does.

use std::fmt;

use holdfast_crds::Target;
use kube_core::{Selector, SelectorExt};
use regex::Regex;
use serde_json::Value;

use super::{ObjectKey, group_of, json::Json, selector};

pub struct Matcher<'a> {
    target: &'a Target,
    group: Pattern,
    version: Pattern,
    kind: Pattern,
    name: Pattern,
    namespace: Pattern,
    labels: Selector,
    annotations: Selector,
}

impl<'a> Matcher<'a> {
    pub fn new(target: &'a Target) -> Result<Self, String> {
        let selector = |field: &str, text: &Option<String>| {
            let selector = selector::parse(text.as_deref().unwrap_or_default());
            selector.ok_or_else(|| format!("{field} is not a selector such as app=csi,tier!=edge"))
        };
        Ok(Self {
            target,
            group: Pattern::new("group", &target.group)?,
            version: Pattern::new("version", &target.version)?,
            kind: Pattern::new("kind", &target.kind)?,
            name: Pattern::new("name", &target.name)?,
            namespace: Pattern::new("namespace", &target.namespace)?,
            labels: selector("labelSelector", &target.label_selector)?,
            annotations: selector("annotationSelector", &target.annotation_selector)?,
        })
    }

    pub fn matches_type(&self, value: &Value) -> bool {
        let api_version = value.text("/apiVersion");
        let version = api_version.rsplit('/').next().unwrap_or_default();
        self.kind.matches(value.text("/kind"))
            && self.group.matches(group_of(api_version))
            && self.version.matches(version)
    }

    /// `original` has the name and the namespace that the object had before it was customized.
    pub fn matches(&self, object: &Value, original: &ObjectKey) -> bool {
        let metadata = object.at("/metadata");
        let either = |pattern: &Pattern, field, before| {
            pattern.matches(metadata.text(field)) || pattern.matches(before)
        };
        let selects = |selector: &Selector, map| {
            selector.selects_all() || selector.matches(&metadata.strings(map))
        };
        self.matches_type(object)
            && either(&self.name, "/name", &original.name)
            && either(&self.namespace, "/namespace", &original.namespace)
            && selects(&self.labels, "/labels")
            && selects(&self.annotations, "/annotations")
    }
}

impl fmt::Display for Matcher<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = serde_json::json!(self.target).strings("").into_iter();
        let fields: Vec<_> = fields
            .map(|(name, text)| format!("{name}: {text}"))
            .collect();
        f.write_str(&fields.join(", "))
    }
}

/// A regular expression for a whole field. One that is unset or empty matches anything.
struct Pattern(Option<Regex>);

impl Pattern {
    fn new(field: &str, text: &Option<String>) -> Result<Self, String> {
        let text = text.as_deref().filter(|text| !text.is_empty());
        let regex = text.map(|text| Regex::new(&format!("^(?:{text})$")));
        let broken = |_| format!("{field} is not a regular expression; for any text, write .*");
        regex.transpose().map(Self).map_err(broken)
    }

    fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(text))
    }
}
