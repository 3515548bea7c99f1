//! One object as it was read, and the checks that it is an object at all.

use std::{fmt, sync::Arc};

use holdfast_planner::model::object::{group_of, json::Json};
use serde_json::Value;

use super::{SourceError, budget::Budget};

pub const KUSTOMIZATION: &str =
    "is a kustomization, not a manifest; use the output of `kustomize build` instead";

#[derive(Clone)]
pub struct Document {
    pub origin: Origin,
    pub value: Value,
}

/// Leaves the value out, as it may be a Secret's.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({})", self.origin)
    }
}

/// Where something was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    file: Arc<str>,
    /// From 1, not counting empty documents.
    document: usize,
    line: usize,
    /// Its index in a List.
    item: Option<usize>,
}

impl Origin {
    /// For what was rendered, where a line would mean nothing to its user.
    pub(super) fn whole(file: String) -> Self {
        Self::new(&file.into(), 0, 0)
    }

    pub(super) fn new(file: &Arc<str>, document: usize, line: usize) -> Self {
        Self {
            file: file.clone(),
            document,
            line,
            item: None,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, document, line) = (&self.file, self.document, self.line);
        match document {
            0 => write!(f, "{file}")?,
            _ => write!(f, "{file}, document {document}, line {line}")?,
        }
        self.item.map_or(Ok(()), |at| write!(f, ", items[{at}]"))
    }
}

/// Adds the object that a document is, or those that it lists.
pub fn collect(
    origin: Origin,
    mut value: Value,
    budget: &mut Budget,
    documents: &mut Vec<Document>,
) -> Result<(), SourceError> {
    let invalid = |problem: &str| SourceError::invalid(&origin, problem);
    // kubectl asks for no apiVersion on a plain List.
    if value.text("/kind") != "List" {
        check_type(&value).map_err(invalid)?;
    } else if value.get("items").is_none() {
        return Err(invalid("the List has no items"));
    }
    let item_kind = value.text("/kind").strip_suffix("List").map(String::from);
    let (items, item_kind) = match (value.unset("/items"), item_kind) {
        (None, _) => {
            check_metadata(&value).map_err(|problem| invalid(&problem))?;
            let paid = budget.object();
            paid.map_err(|limit| SourceError::invalid(&origin, limit))?;
            documents.push(Document { origin, value });
            return Ok(());
        }
        (Some(Value::Array(items)), Some(kind)) => (items, kind),
        (Some(Value::Null), Some(_)) => return Ok(()),
        (Some(_), Some(_)) => return Err(invalid("items must be a list")),
        (Some(_), None) => return Err(invalid("has items, but its kind does not end in List")),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The apiserver leaves the type out of the items of a list such as ConfigMapList.
        if item.is_object() && item.text("/kind").is_empty() && item.text("/apiVersion").is_empty()
        {
            item.set("/kind", item_kind.as_str());
            item.set("/apiVersion", value.text("/apiVersion"));
        }
        let mut origin = origin.clone();
        origin.item.get_or_insert(index);
        collect(origin, item, budget, documents)?;
    }
    Ok(())
}

fn check_type(value: &Value) -> Result<(), &'static str> {
    let (api_version, kind) = (value.text("/apiVersion"), value.text("/kind"));
    let is_word = |text: &str| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        text.len() <= 253
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(allowed)
    };
    if !value.is_object() {
        Err("is not a Kubernetes object: expected a map with apiVersion, kind and metadata")
    } else if kind.is_empty() {
        Err("the object has no kind")
    } else if api_version.is_empty() {
        Err("the object has no apiVersion")
    } else if !is_word(kind) {
        Err("kind may hold only letters, digits and hyphens")
    } else if !api_version.splitn(2, '/').all(is_word) {
        Err("apiVersion must be VERSION or GROUP/VERSION")
    } else if group_of(api_version) == "kustomize.config.k8s.io" {
        Err(KUSTOMIZATION)
    } else {
        Ok(())
    }
}

/// Checks that an object can be addressed, and that it can be labelled.
pub fn check_metadata(value: &Value) -> Result<(), String> {
    check_type(value)?;
    let kind = value.text("/kind");
    let not_text =
        |field: &str| format!("the {kind}'s metadata.{field} is not a string; put it in quotes");
    for field in ["name", "namespace"] {
        let text = match value.at("/metadata").get(field) {
            None | Some(Value::Null) => "",
            Some(Value::String(text)) => text,
            Some(_) => return Err(not_text(field)),
        };
        if matches!(text, "." | "..") || text.contains(['/', '%']) {
            return Err(format!(
                "the {kind}'s metadata.{field} may not be . or .., or contain / or %"
            ));
        }
    }
    if value.text("/metadata/name").is_empty() {
        let hint = match value.text("/metadata/generateName") {
            "" => "",
            _ => "; generateName cannot be applied",
        };
        return Err(format!("the {kind} has no metadata.name{hint}"));
    }
    for field in ["labels", "annotations"] {
        let entries = match value.at("/metadata").get(field) {
            None | Some(Value::Null) => continue,
            Some(Value::Object(entries)) => entries,
            Some(_) => return Err(format!("the {kind}'s metadata.{field} is not a map")),
        };
        if let Some((key, _)) = entries.iter().find(|(_, v)| !v.is_string() && !v.is_null()) {
            return Err(not_text(&format!("{field}[{key:?}]")));
        }
    }
    Ok(())
}
