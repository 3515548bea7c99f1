//! Every scenario, a module for each topic. They share one binary so that they are linked once.

mod applying;
mod charts;
mod checks;
mod cli;
mod clusters;
mod delivery;
mod harness;
mod installing;
mod mistakes;
mod nodes;
mod observability;
mod one_writer;
mod support;
mod trident;
mod upgrade;
