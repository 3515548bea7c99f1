//! A chart's values: the files of `valuesFrom` in order, and then `values`.

use holdfast_crds::Helm;
use holdfast_planner::model::{object::Kind, secret_values::SecretValues};
use serde_json::{Map, Value};

use crate::source::{
    Holders, SourceError,
    yaml::{self, Dialect},
};

pub struct Values {
    pub merged: Map<String, Value>,
    /// Whether some are from a Secret.
    pub are_secret: bool,
    pub secret: SecretValues,
}

/// A shorter value occurs everywhere by chance.
const SHORTEST_SECRET: usize = 4;

pub async fn read(holders: &Holders, helm: &Helm, place: &str) -> Result<Values, SourceError> {
    let (mut merged, mut secret) = (Map::new(), SecretValues::default());
    for from in &helm.values_from {
        let holder = (from.secret.as_ref().map(|it| (Kind::Secret, it)))
            .or(from.config_map.as_ref().map(|it| (Kind::ConfigMap, it)));
        let (kind, name) = holder.ok_or_else(|| {
            SourceError::invalid(place, "valuesFrom names no ConfigMap or Secret")
        })?;
        let (key, place) = (
            from.key.as_deref().unwrap_or("values.yaml"),
            format!("{place}, {}", kind.key(&name.namespace, &name.name)),
        );
        let files = holders.read(kind, name, &place).await?;
        let file = files
            .iter()
            .find(|it| it.name == key)
            .ok_or_else(|| SourceError::invalid(&place, format!("has no key {key}")))?;
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&file.bytes);
        let invalid =
            |problem: &dyn ToString| SourceError::invalid(&file.place, problem.to_string());
        for document in yaml::values(&text, Dialect::Kubectl).map_err(|it| invalid(&it))? {
            if damaged && document.to_string().contains(char::REPLACEMENT_CHARACTER) {
                return Err(invalid(
                    &"has bytes that are not UTF-8; save the file as UTF-8",
                ));
            }
            if kind == Kind::Secret {
                note(&document, &mut secret);
            }
            merge(
                &mut merged,
                document
                    .as_object()
                    .ok_or_else(|| invalid(&"is not a map of values"))?,
            );
        }
    }
    merge(&mut merged, &helm.values);
    Ok(Values {
        merged,
        are_secret: helm.values_from.iter().any(|it| it.secret.is_some()),
        secret,
    })
}

/// As Helm merges its `--values` files. A null stays, as it takes a default of the chart's away.
fn merge(values: &mut Map<String, Value>, later: &Map<String, Value>) {
    for (name, value) in later {
        match (values.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(later)) => merge(inner, later),
            _ => drop(values.insert(name.clone(), value.clone())),
        }
    }
}

fn note(value: &Value, secret: &mut SecretValues) {
    let text = match value {
        Value::Object(map) => return map.values().for_each(|it| note(it, secret)),
        Value::Array(list) => return list.iter().for_each(|it| note(it, secret)),
        Value::Null | Value::Bool(_) => return,
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
    };
    if text.trim().len() >= SHORTEST_SECRET {
        secret.insert(text.as_bytes());
    }
}
