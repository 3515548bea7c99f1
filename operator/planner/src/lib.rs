//! Every decision of the operator.

pub mod model;
mod plan;

pub use plan::*;
