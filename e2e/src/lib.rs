//! A real Kubernetes cluster for each test, and the means to watch it and to break it.
//!
//! Start at [`Cluster`]. Its methods panic with what they last saw instead of returning errors,
//! so that a scenario reads as its story; a cluster dropped by a panic prints what helps to debug it.

mod argo_cd;
mod charts;
mod cluster;
mod command;
mod control_plane;
mod converter;
mod corpus;
mod etcd;
mod flux;
mod git;
mod https;
pub mod image;
pub mod json;
mod pki;
mod port;
mod process;
pub mod programs;
mod proxy;
mod real;
mod sample;
mod simulated;
mod skip;
mod trident;
mod tunnel;
mod wait;
mod workspace;

pub use argo_cd::ArgoCd;
pub use charts::Chart;
pub use cluster::{
    AuditEvent, Cluster, ClusterBuilder, Installation, Manifests, Mark, OPERATOR_NAMESPACE,
    Operator, OperatorBuilder, inline, installation, with_spec,
};
pub use command::{Invocation, Output};
pub use control_plane::RateLimits;
pub use converter::Converter;
pub use corpus::{Addon, Corpus};
pub use flux::Flux;
pub use git::Git;
pub use https::HttpsServer;
pub use json::{condition, documents, is_current};
pub use port::Port;
pub use process::{Process, Signal};
pub use proxy::{Answer, Fault, Hold, Match, Proxy, Request, Rule, strip_preconditions};
pub use real::RealNodes;
pub use sample::Sample;
pub use simulated::{Behaviour, SimulatedNodes};
pub use skip::{seeds, skip, skip_by_choice, soaking};
pub use trident::{Trident, TridentRelease};
pub use tunnel::Tunnel;
pub use wait::{consistently, eventually, eventually_within, in_time};
pub use workspace::{holdfast_binary, repository, use_binary};
