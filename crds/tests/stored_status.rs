//! A status that a released operator has stored opens whole. Add files for new fields; change none.

use holdfast_crds::InstallationStatus;
use serde_json::{Map, Value, json};

const FIXTURES: [&str; 8] = [
    include_str!("status-0.1.json"),
    include_str!("status-0.1-guards.json"),
    include_str!("status-0.1-sharing.json"),
    include_str!("status-0.1-charts.json"),
    include_str!("status-0.1-checks.json"),
    include_str!("status-0.1-nodes.json"),
    include_str!("status-0.1-rollback.json"),
    include_str!("status-0.1-added.json"),
];

/// The fields of `value` that the apiserver would prune.
fn unknown(path: &str, value: &Value, schema: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => (items.iter())
            .flat_map(|item| unknown(path, item, &schema["items"]))
            .collect(),
        Value::Object(fields) if schema["additionalProperties"].is_null() => (fields.iter())
            .flat_map(|(name, field)| {
                let path = format!("{path}.{name}");
                match schema["properties"].get(name) {
                    Some(schema) => unknown(&path, field, schema),
                    None => vec![path],
                }
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// The fields of `schema` that none of `values` has.
fn missing(path: &str, values: &[&Value], schema: &Value) -> Vec<String> {
    if let Some(schema) = schema.get("items") {
        let items = values.iter().filter_map(|it| it.as_array()).flatten();
        return missing(path, &Vec::from_iter(items), schema);
    }
    if let Some(schema) = schema.get("additionalProperties") {
        let maps = values.iter().filter_map(|it| it.as_object());
        return missing(path, &Vec::from_iter(maps.flat_map(Map::values)), schema);
    }
    (schema["properties"].as_object().into_iter().flatten())
        .flat_map(|(name, schema)| {
            let path = format!("{path}.{name}");
            let fields = Vec::from_iter(values.iter().filter_map(|it| it.get(name)));
            match fields.is_empty() {
                true => vec![path],
                false => missing(&path, &fields, schema),
            }
        })
        .collect()
}

fn fixtures() -> [Value; FIXTURES.len()] {
    FIXTURES.map(|text| serde_json::from_str(text).unwrap())
}

fn status_schema() -> Value {
    let crd = json!(holdfast_crds::crd());
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"].clone()
}

#[test]
fn every_field_is_read_and_written_back_the_same() {
    for stored in fixtures() {
        let status: InstallationStatus = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(status), stored);
    }
}

#[test]
fn the_crd_keeps_every_field() {
    for mut stored in fixtures() {
        stored["target"]["unknown"] = json!(1);
        assert_eq!(unknown("", &stored, &status_schema()), [".target.unknown"]);
    }
}

#[test]
fn every_field_of_the_status_is_in_a_fixture() {
    let missing = missing("", &fixtures().each_ref(), &status_schema());
    assert!(missing.is_empty(), "add a fixture that has {missing:?}");
}
