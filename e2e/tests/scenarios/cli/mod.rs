//! The commands for people and pipelines: what they print, what they write, and how they exit.

mod errors;
mod plan;
mod status;
mod tutorial;
