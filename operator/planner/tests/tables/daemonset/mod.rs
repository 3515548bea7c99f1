//! How a release goes across the nodes.

mod batches;
mod canaries;
mod nodes;
mod rollback;
mod window;
