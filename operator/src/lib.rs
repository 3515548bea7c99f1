//! Holdfast installs and upgrades cluster add-ons without breaking what is running.
//!
//! Data flows one way: `source` reads manifests, `render` makes a revision of them, `plan` decides
//! from that and from what is `observed`, `cluster` carries it out, and `report` tells of it.

mod blocking;
mod cli;
mod cluster;
mod controller;
mod digest;
mod labels;
mod leadership;
mod object;
mod observed;
mod plan;
mod render;
mod report;
mod revision;
#[cfg(test)]
mod simulation;
mod source;
mod text;

pub use cli::main;
