//! The summary of a node.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::metadata::{Conditions, Metadata};
use crate::model::object::{lenient, quantity::quantity, references::is_extended_resource};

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
    /// The extended resources of which some are allocatable.
    pub devices: Vec<String>,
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

#[derive(Deserialize)]
struct Spec<'a> {
    unschedulable: bool,
    #[serde(borrow)]
    taints: Vec<TaintEntry<'a>>,
}

#[derive(Deserialize)]
struct TaintEntry<'a> {
    key: &'a str,
    value: &'a str,
    effect: &'a str,
}

#[derive(Deserialize)]
struct Status<'a> {
    #[serde(borrow)]
    conditions: Conditions<'a>,
    allocatable: Allocatable,
}

#[derive(Deserialize)]
struct Allocatable {
    cpu: Value,
    memory: Value,
}

impl Node {
    pub(super) fn read(meta: &Metadata, node: &Value) -> Self {
        let spec: Spec = lenient::read(&node["spec"]);
        let status: Status = lenient::read(&node["status"]);
        let ready = status.conditions.get("Ready");
        let state = match ready.status {
            "True" => NodeState::Up,
            "False" if ready.message.contains("NetworkPluginNotReady") => NodeState::NoNetwork,
            _ => NodeState::Down,
        };
        // `Unknown` is written by the control plane, and the rest by the kubelet.
        let offset = meta.clock_offset(|it| it.conditions.is_some(), ready.last_heartbeat_time);
        let is_skewed = ready.status != "Unknown" && offset.abs() >= SAME_CLOCK;
        let since = ready.last_transition_time.and_then(|since| {
            if is_skewed {
                since.checked_add(offset).ok()
            } else {
                Some(since)
            }
        });
        let is_removal =
            |taint: &TaintEntry| REMOVAL_TAINTS.iter().any(|key| taint.key.starts_with(key));
        let lasting = spec.taints.iter().filter(|taint| {
            taint.effect != "PreferNoSchedule" && !taint.key.starts_with("node.kubernetes.io/")
        });
        let taints = lasting.map(|taint| Taint {
            key: taint.key.into(),
            value: taint.value.into(),
            effect: taint.effect.into(),
        });
        let devices = (node["status"]["allocatable"]
            .as_object()
            .into_iter()
            .flatten())
        .filter(|(name, count)| is_extended_resource(name) && quantity(count) > 0.0);
        Self {
            labels: (meta.labels.iter())
                .map(|(&key, &value)| (key.into(), value.into()))
                .collect(),
            state,
            since: since.unwrap_or(Timestamp::MAX),
            cordoned: spec.unschedulable,
            leaving: meta.deletion_timestamp.is_some()
                || ready.message.contains("node is shutting down")
                || spec.taints.iter().any(is_removal),
            taints: taints.collect(),
            cpu: quantity(&status.allocatable.cpu),
            memory: quantity(&status.allocatable.memory),
            devices: devices.map(|(name, _)| name.clone()).collect(),
        }
    }
}
