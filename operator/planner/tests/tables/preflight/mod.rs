//! What is refused before the first write to the add-on.

mod images;
mod objects;
mod omissions;
mod pods;
