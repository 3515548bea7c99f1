//! Holdfast installs and upgrades cluster add-ons without breaking what is running.
//!
//! Data flows one way: `source` reads manifests, `render` makes a revision of them, the planner crate
//! decides from that and from the `cache`, `writer` carries it out, and `report` tells of it.

#![forbid(unsafe_code)]

mod blocking;
mod cache;
mod cli;
mod client;
mod cluster;
mod controller;
mod leadership;
mod render;
mod report;
#[cfg(test)]
mod simulation;
mod source;
mod writer;

pub use cli::main;
