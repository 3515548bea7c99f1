//! What an upgrade, a rollback and an uninstall do to a running add-on.

mod bad_release;
mod crash;
mod expand;
mod kinds;
mod nodes;
mod preflight;
mod replace;
mod stored;
mod tokens;
mod uninstall;
mod use_log;
