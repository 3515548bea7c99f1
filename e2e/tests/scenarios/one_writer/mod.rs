//! Old and new operators cannot harm each other, and what ends a watch or a term is routine.

mod concurrent;
mod election;
mod events;
mod frozen;
mod newer;
mod overlap;
mod watches;
