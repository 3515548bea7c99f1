//! The JSON 6902 patch, with the two liberties that Kustomize takes: `replace` adds a field that is
//! missing, and a negative index counts from the end of a list.

use holdfast_planner::model::object::json::Json;
use json_patch::PatchOperation;
use jsonptr::Pointer;
use serde_json::Value;

use super::patches::Growth;

/// serde's own message is not passed on, as it quotes values.
fn parse(index: usize, operation: Value) -> Result<PatchOperation, String> {
    serde_json::from_value(operation).map_err(|_| {
        format!("operation {index} needs an op, a path that starts with /, and its value or from")
    })
}

pub fn check(operations: &[Value]) -> Result<(), String> {
    let mut operations = operations.iter().cloned().enumerate();
    operations.try_for_each(|(index, operation)| parse(index, operation).map(drop))
}

pub fn apply(object: &mut Value, operations: &[Value], growth: &mut Growth) -> Result<(), String> {
    // Kustomize keeps notes of its own there, so patches written for it count on the map.
    if object.at("/metadata/annotations").is_null() {
        object.set("/metadata/annotations", serde_json::Map::new());
    }
    for (index, written) in operations.iter().enumerate() {
        let (op, path) = (written.text("/op"), written.text("/path"));
        let mut operation = written.clone();
        if let Some((parent, last)) = Pointer::parse(path).ok().and_then(Pointer::split_back) {
            match (object.at(parent.as_str()), last.encoded().parse::<isize>()) {
                (Value::Object(_), _) if op == "replace" => operation.set("/op", "add"),
                (Value::Array(list), Ok(back @ ..0)) => {
                    let end = list.len() + usize::from(op == "add");
                    if let Some(at) = end.checked_add_signed(back) {
                        operation.set("/path", parent.with_trailing_token(at).as_str());
                    }
                }
                _ => {}
            }
        }
        match op {
            "copy" | "move" => growth.add(path, object.at(written.text("/from")))?,
            _ => growth.add(path, written.at("/value"))?,
        }
        json_patch::patch_unsafe(object, &[parse(index, operation)?])
            .map_err(|error| format!("operation {index} ({op} {path}): {}", error.kind))?;
    }
    Ok(())
}
