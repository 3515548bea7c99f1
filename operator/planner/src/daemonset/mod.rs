//! DaemonSets, which Holdfast rolls itself (P3).
//!
//! Their own RollingUpdate goes by readiness, and most agents have no probe, so it takes a release
//! that crashes after three seconds to every node. Here the DaemonSet is `OnDelete` for the rollout,
//! and its old pods are deleted a batch at a time. All of it is read off the pods and nodes, so a new
//! leader carries on where the last one stopped.

pub mod added;
mod batch;
mod canaries;
mod checking;
pub mod coverage;
pub mod drain;
pub mod handover;
mod next_nodes;
mod pod_rollout;
mod progress;
mod report;
mod side_by_side;
pub mod template;
mod turn;
mod window;

pub use batch::surges;
pub use pod_rollout::judge;
pub use side_by_side::keep_together;
pub use turn::{may_follow, put_back_proven, restore_strategies, rolling, turn};
