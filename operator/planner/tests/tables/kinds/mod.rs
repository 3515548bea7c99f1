//! The rules for particular kinds of object.

mod autoscaler;
mod config;
mod crd;
mod generated;
mod job;
mod rbac;
mod service;
mod webhook;
mod webhook_probe;
mod workload;
