//! Ordinary mistakes in a release, and what Holdfast's own steps must not make of them.
//!
//! The cases of one scenario share a cluster and run side by side, each with its own Installation,
//! namespace and nodes.

mod judging;
mod lockout;
mod outage;
mod removal;
mod rollback;
mod sources;
