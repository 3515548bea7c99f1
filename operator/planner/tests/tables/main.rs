//! What the planner decides. Each case sets up a world, lets time pass, and states the steps and the
//! status that the docs promise.

mod apply;
mod checks;
mod daemonset;
mod explain;
mod health;
mod kinds;
mod lifecycle;
mod overdue;
mod preflight;
mod removal;
mod status;
mod uninstall;
mod world;
