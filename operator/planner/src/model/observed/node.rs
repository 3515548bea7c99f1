//! The summary of a node.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{clock_offset, condition, time};
use crate::model::object::{json::Json, quantity::quantity};

/// How the keys of the taints begin that autoscalers and clouds put on a node before they take it.
const REMOVAL_TAINTS: [&str; 7] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/asg-lifecycle-termination",
];
/// An offset below this is rounding or delay, and would make each heartbeat look like a change.
const SAME_CLOCK: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub labels: BTreeMap<String, String>,
    pub state: NodeState,
    /// Since when it has been in that state, by the apiserver's clock.
    pub since: Timestamp,
    pub cordoned: bool,
    /// Whether it is being deleted, scaled down, preempted or shut down.
    pub leaving: bool,
    /// The taints that keep pods off it, but for those by which Kubernetes marks a passing condition.
    pub taints: Vec<Taint>,
    /// What it has for pods, in cores and bytes.
    pub cpu: f64,
    pub memory: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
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
        // `Unknown` is written by the control plane, and the rest by the kubelet.
        let offset = clock_offset(
            node,
            "/fieldsV1/f:status/f:conditions",
            time(ready, "/lastHeartbeatTime"),
        );
        let is_skewed = ready.text("/status") != "Unknown" && offset.abs() >= SAME_CLOCK;
        let since = time(ready, "/lastTransitionTime").and_then(|since| {
            if is_skewed {
                since.checked_add(offset).ok()
            } else {
                Some(since)
            }
        });
        let taints = node.items("/spec/taints").iter().map(|taint| Taint {
            key: taint.text("/key").into(),
            value: taint.text("/value").into(),
            effect: taint.text("/effect").into(),
        });
        let is_removal = |taint: Taint| REMOVAL_TAINTS.iter().any(|key| taint.key.starts_with(key));
        let lasts = |taint: &Taint| {
            taint.effect != "PreferNoSchedule" && !taint.key.starts_with("node.kubernetes.io/")
        };
        Self {
            labels: node.strings("/metadata/labels"),
            state,
            since: since.unwrap_or(Timestamp::MAX),
            cordoned: node.at("/spec/unschedulable") == true,
            leaving: !node.at("/metadata/deletionTimestamp").is_null()
                || ready.text("/message").contains("node is shutting down")
                || taints.clone().any(is_removal),
            taints: taints.filter(lasts).collect(),
            cpu: quantity(node.at("/status/allocatable/cpu")),
            memory: quantity(node.at("/status/allocatable/memory")),
        }
    }
}
