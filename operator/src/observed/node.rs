//! The summary of a node.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::{condition, time};
use crate::object::json::Json;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub labels: BTreeMap<String, String>,
    pub state: NodeState,
    /// Since when it has been in that state.
    pub since: Timestamp,
    pub cordoned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeState {
    Up,
    /// The kubelet works, and waits for a CNI, which may be the add-on itself.
    NoNetwork,
    Down,
}

impl Node {
    pub fn read(node: &Value) -> Self {
        let ready = condition(node, "Ready");
        let state = match ready.text("/status") {
            "True" => NodeState::Up,
            "False" if ready.text("/message").contains("NetworkPluginNotReady") => {
                NodeState::NoNetwork
            }
            _ => NodeState::Down,
        };
        Self {
            labels: node.strings("/metadata/labels"),
            state,
            since: time(ready, "/lastTransitionTime").unwrap_or(Timestamp::MAX),
            cordoned: node.at("/spec/unschedulable") == true,
        }
    }
}
