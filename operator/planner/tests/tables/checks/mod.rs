//! What a release has to pass beyond readiness.

mod endpoints;
mod neighbours;
mod nodes;
mod objects;
mod stated;
