//! When new pods count as healthy, and when as failed.

mod pods;
mod start_limit;
