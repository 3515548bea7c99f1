//! Bringing objects into line with the goal: in which order, as what, and leaving what to others.

pub mod adopt;
mod aliases;
pub mod cede;
pub mod desired_state;
pub mod displaced;
pub mod irreversible;
mod merge;
pub mod obstacles;

mod placeholders;
mod reclaim;
mod stage;
pub mod sync;
pub mod turn;

pub use desired_state::{DesiredState, Staged};
pub use stage::Stage;
