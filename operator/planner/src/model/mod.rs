//! What plans are made from and made of.

pub mod digest;
pub mod labels;
pub mod object;
pub mod observed;
pub mod revision;
pub mod text;
