//! What all scenarios share, on top of the cluster that `holdfast_e2e` gives.
//!
//! A scenario starts a [`Site`], which is a cluster with an operator. It asks for releases and waits
//! for reasons through [`holdfast_e2e::Installation`]: the site is the one named `sample`, a [`Case`]
//! is one of several that run side by side, and `installation(name)` gives any other. A scenario
//! about the operator's own start, stop or replicas starts a bare cluster and each replica itself.

mod assertions;
mod case;
mod cli;
mod config_maps;
mod history;
mod leadership;
mod objects;
mod pod_log;
mod releases;
mod repository;
mod sample_pods;
mod site;
mod volumes;

pub use holdfast_e2e::{
    inline,
    json::{items, key, text, with, yaml},
    with_spec,
};

pub(crate) use self::{
    assertions::*, case::*, cli::*, config_maps::*, history::*, leadership::*, objects::*,
    releases::*, repository::*, sample_pods::*, site::*,
};
