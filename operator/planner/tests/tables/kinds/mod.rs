//! The rules for particular kinds of object.

mod config;
mod crd;
mod generated;
mod job;
mod rbac;
mod webhook;
mod workload;
