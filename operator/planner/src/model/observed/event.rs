//! The summary of an Event. Only its Events say what a pod that has no container yet is waiting for.

use serde::Deserialize;
use serde_json::Value;

use crate::model::object::lenient;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
    /// How often it has happened.
    pub count: usize,
}

#[derive(Deserialize)]
struct Fields<'a> {
    reason: &'a str,
    message: &'a str,
    r#type: &'a str,
    count: usize,
}

impl Event {
    pub(super) fn read(event: &Value) -> Self {
        let event: Fields = lenient::read(event);
        Self {
            reason: event.reason.into(),
            message: event.message.into(),
            is_warning: event.r#type == "Warning",
            count: event.count.max(1),
        }
    }
}
