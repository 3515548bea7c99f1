//! Puts a Secret in the form in which the apiserver stores it.
//!
//! An applied `stringData` is owned under a field that is never stored, so a key dropped from it
//! would stay. Values are checked here because the apiserver's refusal would quote them.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};
use holdfast_planner::model::object::{ObjectKey, json::Json};
use serde_json::{Map, Value};

const FIELDS: [&str; 7] = [
    "apiVersion",
    "kind",
    "metadata",
    "type",
    "immutable",
    "data",
    "stringData",
];

/// As lenient as Go's decoder.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    PAD.with_decode_allow_trailing_bits(true),
);

/// Whether a kind that the cluster cannot have is meant to be Secret.
pub fn is_mistyped(key: &ObjectKey) -> bool {
    let kind = key.kind.to_ascii_lowercase();
    !key.is_custom() && matches!(kind.as_str(), "secret" | "secrets")
}

pub fn fold(secret: &mut Value) -> Result<(), String> {
    let mut fields = secret.as_object().into_iter().flat_map(Map::keys);
    // A field's name is not quoted, as a slip of the indentation makes one of a value.
    if let Some(unknown) = fields.find(|field| !FIELDS.contains(&field.as_str())) {
        return Err(
            match FIELDS
                .iter()
                .find(|field| field.eq_ignore_ascii_case(unknown))
            {
                Some(field) => format!("{unknown} is no field of a Secret; write {field}"),
                None => format!("it has a field other than {}", FIELDS.join(", ")),
            },
        );
    }
    let mut data = Map::new();
    for (key, text) in take(secret, "data")? {
        let Ok(bytes) = BASE64.decode(text.replace(['\r', '\n'], "")) else {
            return Err(format!(
                "data[{key:?}] is not base64; encode it, or put it under stringData"
            ));
        };
        data.insert(key, BASE64.encode(bytes).into());
    }
    for (key, text) in take(secret, "stringData")? {
        data.insert(key, BASE64.encode(text).into());
    }
    if !data.is_empty() {
        secret.set("/data", data);
    }
    Ok(())
}

fn take(secret: &mut Value, field: &str) -> Result<Vec<(String, String)>, String> {
    let is_key = |key: &str| {
        key.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    let text = |(key, value): (String, Value)| match value {
        // `{password:VALUE}` is one key, with no value.
        _ if !is_key(&key) => Err(format!(
            "a key of {field} has other characters than letters, digits and -._; is a space missing after a colon?"
        )),
        Value::String(text) => Ok((key, text)),
        _ => Err(format!(
            "{field}[{key:?}] is not a string; put it in quotes"
        )),
    };
    match secret.unset(&format!("/{field}")) {
        None => Ok(Vec::new()),
        Some(Value::Object(entries)) => entries.into_iter().map(text).collect(),
        Some(_) => Err(format!("{field} is not a map")),
    }
}
