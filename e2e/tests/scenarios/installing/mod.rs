//! Installing an add-on, taking over one that runs, and customizing it for a site.

mod account;
mod adoption;
mod api;
mod corpus;
mod customization;
mod dependencies;
mod generated;
mod install;
mod oci;
mod sources;
mod upkeep;
