//! What plans are made from and made of.

pub(crate) mod blocker;
pub(crate) mod config_copies;
pub(crate) mod desired;
pub mod digest;
pub(crate) mod facts;
pub mod labels;
pub mod object;
pub mod observed;
pub(crate) mod reason;
pub mod revision;
pub mod secret_values;
pub mod text;
pub(crate) mod time;
pub mod warning;
pub(crate) mod windows;
pub(crate) mod world;
pub(crate) mod write;
