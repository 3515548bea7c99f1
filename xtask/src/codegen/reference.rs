//! The API reference: a table of fields for each object in the CRD's schema.

use serde_json::Value;

pub fn page(crd: &Value) -> String {
    let (spec, version) = (&crd["spec"], &crd["spec"]["versions"][0]);
    let root = &version["schema"]["openAPIV3Schema"];
    let mut page = format!(
        "<!-- Generated from crds/src by `cargo xtask codegen`. Do not edit. -->\n\n\
         # API reference\n\n`apiVersion: {}/{}`, `kind: {}`. Scope: {}.\n\n{}\n{}",
        text(&spec["group"]),
        text(&version["name"]),
        text(&spec["names"]["kind"]),
        text(&spec["scope"]),
        text(&root["description"]),
        rules(root),
    );
    for (name, field) in fields(root) {
        sections(name, field, &mut page);
    }
    page
}

/// The section of an object, and then those of the objects inside it.
fn sections(path: &str, schema: &Value, page: &mut String) {
    if !schema["properties"].is_object() {
        return;
    }
    *page += &format!("\n## {path}\n\n{}\n\n", text(&schema["description"]));
    *page += "| Field | Type | Default | Description |\n|---|---|---|---|\n";
    for (name, field) in fields(schema) {
        let default = match &field["default"] {
            _ if list(&schema["required"]).any(|required| required == name) => "required".into(),
            Value::Null | Value::Object(_) => String::new(),
            value => format!("`{}`", text(value)),
        };
        let kind = type_name(&format!("{path}.{name}"), field);
        let description = (text(&field["description"]) + &limits(field)).replace('|', "\\|");
        *page += &format!("| `{name}` | {kind} | {default} | {description} |\n");
    }
    *page += &rules(schema);
    for (name, field) in fields(schema) {
        let inner = ["items", "additionalProperties"]
            .iter()
            .find_map(|it| field.get(it))
            .unwrap_or(field);
        sections(&format!("{path}.{name}"), inner, page);
    }
}

fn type_name(path: &str, schema: &Value) -> String {
    if let Some(item) = schema.get("items") {
        format!("list of {}", type_name(path, item))
    } else if let Some(value) = schema.get("additionalProperties") {
        format!("map of {}", type_name(path, value))
    } else if schema["properties"].is_object() {
        format!("[object](#{})", path.replace('.', "").to_lowercase())
    } else if schema["enum"].is_array() {
        let values = list(&schema["enum"]).filter(|value| !value.is_null());
        let values: Vec<_> = values.map(|value| format!("`{}`", text(value))).collect();
        values.join(", ")
    } else if schema["x-kubernetes-int-or-string"] == true {
        "integer or string".into()
    } else if schema["format"] == "date-time" {
        "time".into()
    } else {
        text(&schema["type"])
    }
}

fn limits(schema: &Value) -> String {
    let bounds = [
        ("minimum", "At least", ""),
        ("maximum", "At most", ""),
        ("maxItems", "At most", " entries"),
    ];
    let stated = bounds.into_iter().filter_map(|(key, bound, unit)| {
        Some(format!(" {bound} {}{unit}.", schema[key].as_f64()?))
    });
    stated.collect()
}

/// The messages of the CEL rules on an object, and on those of its fields that have no section.
fn rules(schema: &Value) -> String {
    let plain = fields(schema).filter(|(_, field)| !field["properties"].is_object());
    let places = plain.map(|(name, field)| (format!("`{name}`: "), field));
    let mut lines = String::new();
    for (prefix, place) in std::iter::once((String::new(), schema)).chain(places) {
        for rule in list(&place["x-kubernetes-validations"]) {
            lines += &format!("- {prefix}{}\n", text(&rule["message"]));
        }
    }
    match lines.is_empty() {
        true => lines,
        false => format!("\nThe apiserver checks:\n\n{lines}"),
    }
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// On one line, and without quotes if it is a string.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}
