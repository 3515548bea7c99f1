//! The phases of an Installation, from its first install to the way back from a failed upgrade.

mod dependencies;
mod failure;
mod hooks;
mod install;
mod lost_state;
mod probation;
mod sources;
mod suspend;
mod upgrade;
mod way_back;
mod windows;
