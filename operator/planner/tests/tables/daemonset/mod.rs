//! How a release goes across the nodes.

mod added;
mod batches;
mod canaries;
mod drain;
mod handover;
mod nodes;
mod proven;
mod rollback;
mod window;
