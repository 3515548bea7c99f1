//! The add-on under test: its random releases, their manifests, and what its pods do.

mod manifests;
pub mod pod;
mod release;

pub use release::{Mistake, Parts, Release, Workload};

pub const NAMESPACE: &str = "add-on";
/// The name of its CSI driver.
pub const DRIVER: &str = "disks.example.com";
/// The API version and kind that its CRD defines.
pub const CUSTOM_KIND: (&str, &str) = ("example.com/v1", "Backup");
