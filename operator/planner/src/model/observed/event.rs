//! The summary of an Event. Only its Events say what a pod that has no container yet is waiting for.

use serde_json::Value;

use crate::model::object::json::Json;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
    /// How often it has happened.
    pub count: usize,
}

impl Event {
    pub fn read(event: &Value) -> Self {
        Self {
            reason: event.text("/reason").into(),
            message: event.text("/message").into(),
            is_warning: event.text("/type") == "Warning",
            count: event.count("/count").max(1),
        }
    }
}
