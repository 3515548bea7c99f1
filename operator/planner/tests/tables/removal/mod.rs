//! The guard that sees every delete: what is held, what is kept and what is replaced.

mod held;
mod kept;
mod replace;
