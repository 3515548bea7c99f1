//! Installing an add-on, taking over one that runs, and fitting it to a site.

mod account;
mod adoption;
mod api;
mod corpus;
mod dependencies;
mod fitting;
mod generated;
mod install;
mod oci;
mod sources;
pub mod support;
mod upkeep;
