//! Deleting an add-on's objects: the one guard, and the paths that ask it (P2, P6).

mod dependents;
pub mod finalizers;
mod guard;
pub mod handover;
pub mod packed;
pub mod predecessor;
pub mod prune;
mod purge;
pub mod replace;
mod uses;
pub mod volumes;

pub use guard::{Removal, Verdict, carry_out, judge, kept_as, remove};
