//! An upgrade of a node agent spares the node's pods, and an unproven release stays with its canaries.

mod drain;
mod fuse;
mod proven;
