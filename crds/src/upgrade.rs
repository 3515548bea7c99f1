//! How a new revision is rolled out.

use std::time;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Amount, BuiltInCheck, Window};

const DURATION: &str = r"^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$";
const NOT_ZERO: &str = "type(self) == int ? self > 0 : self != '0%'";

/// How a new revision is rolled out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Upgrade {
    /// How long a rollout may go without progress before it has failed.
    #[schemars(with = "String", length(max = 48), pattern(DURATION), extend("default" = "10m"))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "duration(self) >= duration('1s')", "message": "timeout must be at least 1s"}]))]
    pub timeout: Duration,

    /// How long a new pod may take to turn Ready once a serving pod has been stopped for it. By
    /// default, the longest of a fifth of `timeout`, what the pod's probes allow, and three times what
    /// the old pod took.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 48), pattern(DURATION))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "duration(self) >= duration('1s')", "message": "startLimit must be at least 1s"}]))]
    pub start_limit: Option<Duration>,

    /// For how long after an upgrade it is still rolled back if its pods fail on two nodes, or a whole
    /// workload does. `0s` turns that off.
    #[schemars(with = "String", length(max = 48), pattern(DURATION), extend("default" = "10m"))]
    pub probation: Duration,

    /// The built-in checks to leave out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub skip_checks: Vec<BuiltInCheck>,

    /// What follows a failure: `Rollback` returns to the last healthy revision, and `Halt` stops
    /// where it is.
    pub on_failure: OnFailure,

    /// The strategy of Deployments that state none: `Recreate`, so that two releases of a
    /// controller never run together, or `AsWritten`, which leaves Kubernetes' default.
    pub deployment_strategy: DeploymentStrategy,

    /// When an immutable field changes, whether the object is deleted and created again: `Never`,
    /// `Safe` (where that costs no more than an update of it would) or `Always`. `Always` also allows a
    /// release that leaves out what is still needed, such as the pods of a Service.
    pub replace: Replace,

    /// When an upgrade, and each node's turn in it, may begin. By default, at any time. Repairs, rollbacks
    /// and first installs never wait.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<Window>,

    /// How DaemonSets are rolled.
    #[schemars(extend("default" = {}))]
    pub nodes: Nodes,
}

impl Default for Upgrade {
    fn default() -> Self {
        Self {
            timeout: time::Duration::from_secs(600).into(),
            start_limit: None,
            probation: time::Duration::from_secs(600).into(),
            skip_checks: Vec::new(),
            windows: Vec::new(),
            on_failure: OnFailure::default(),
            deployment_strategy: DeploymentStrategy::default(),
            replace: Replace::default(),
            nodes: Nodes::default(),
        }
    }
}

/// How DaemonSets are rolled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Nodes {
    /// How long the first updated pods must run without a restart before the rollout goes on.
    #[schemars(with = "String", length(max = 48), pattern(DURATION), extend("default" = "10s"))]
    pub soak: Duration,

    /// How many nodes that are down may be skipped: a count, or a percentage that rounds up.
    pub max_unreachable: Amount,

    /// How many nodes are updated at a time: a count or a percentage. By default, the DaemonSet's
    /// `maxUnavailable`, or its `maxSurge` if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": NOT_ZERO, "message": "batch must be more than zero"}]))]
    pub batch: Option<Amount>,

    /// How many nodes are updated and soaked before any other: a count or a percentage. By default,
    /// all that `canarySelector` matches, or else one batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": NOT_ZERO, "message": "canary must be more than zero"}]))]
    pub canary: Option<Amount>,

    /// The nodes from which the canaries are taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_selector: Option<LabelSelector>,

    /// A node label, such as `topology.kubernetes.io/zone`. The nodes with one value of it are all
    /// updated before those with the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(max = 317),
        pattern("^([-a-z0-9.]+/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")
    )]
    pub topology_key: Option<String>,

    /// What follows the canaries' soak: `Automatic` goes on, and `Manual` waits until the annotation
    /// `holdfast.dev/promote` names the revision.
    pub promotion: Promotion,

    /// What happens before a node's agent restarts: `Never` does nothing, `Users` cordons the node and evicts
    /// the pods that use the add-on, `All` evicts as `kubectl drain` does, and `Wait` updates a node once someone
    /// else has cordoned it and its users are gone.
    pub drain: Drain,

    /// Pods that count as users, beside those with the add-on's volumes or devices. An empty one selects none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_selector: Option<LabelSelector>,
}

impl Default for Nodes {
    fn default() -> Self {
        Self {
            soak: time::Duration::from_secs(10).into(),
            max_unreachable: Amount::Percent(10),
            batch: None,
            canary: None,
            canary_selector: None,
            topology_key: None,
            promotion: Promotion::default(),
            drain: Drain::default(),
            drain_selector: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OnFailure {
    #[default]
    Rollback,
    Halt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum DeploymentStrategy {
    #[default]
    Recreate,
    AsWritten,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Replace {
    Never,
    #[default]
    Safe,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Promotion {
    #[default]
    Automatic,
    Manual,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Drain {
    #[default]
    Never,
    Users,
    All,
    Wait,
}
