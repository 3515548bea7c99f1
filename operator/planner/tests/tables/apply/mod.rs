//! Whose an object is, and when it is written.

mod drift;
mod ownership;
