//! The guard that sees every delete: what is held, what is kept and what is replaced.

mod handover;
mod held;
mod kept;
mod replace;
