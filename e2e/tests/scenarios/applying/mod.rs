//! What kubectl can apply, Holdfast can upgrade and heal: the sharp edges of server-side apply.

mod edits;
mod handover;
mod merges;
mod repeats;
mod versions;
