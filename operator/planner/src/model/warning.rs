//! The warnings that are about one revision, and stand in the status until the next.

use std::fmt::Display;

const FROM_APISERVER: &str = "apiserver: ";
const FROM_CHECK: &str = "check: ";
pub const FROM_ROLLBACK: &str = "rollback: ";
const FROM_HOOK: &str = "hook: ";
const FROM_PREFLIGHT: &str = "preflight: ";

pub fn from_apiserver(warning: impl Display) -> String {
    format!("{FROM_APISERVER}{warning}")
}

pub fn from_check(warning: impl Display) -> String {
    format!("{FROM_CHECK}{warning}")
}

pub fn from_hook(warning: impl Display) -> String {
    format!("{FROM_HOOK}{warning}")
}

pub fn from_preflight(warning: impl Display) -> String {
    format!("{FROM_PREFLIGHT}{warning}")
}

/// Whether a warning in the status is one of these.
pub fn is_about_the_revision(warning: &str) -> bool {
    without_origin(warning) != warning
}

/// For `holdfast plan`, all of whose warnings are about one revision.
pub fn without_origin(warning: &str) -> &str {
    let origins = [
        FROM_APISERVER,
        FROM_CHECK,
        FROM_ROLLBACK,
        FROM_HOOK,
        FROM_PREFLIGHT,
    ];
    origins
        .iter()
        .find_map(|it| warning.strip_prefix(it))
        .unwrap_or(warning)
}
