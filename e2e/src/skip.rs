//! The switches that decide how much of the suite runs.

use std::{env, io::Write, ops::Range, thread};

/// Says that the running test is skipped, or fails it under `HOLDFAST_NO_SKIP=1`.
pub fn skip<T>(why: &str) -> Option<T> {
    assert!(
        !is_on("HOLDFAST_NO_SKIP"),
        "HOLDFAST_NO_SKIP forbids skipping: {why}"
    );
    skip_by_choice(why)
}

/// The same for a test whose input CI does not have.
pub fn skip_by_choice<T>(why: &str) -> Option<T> {
    let thread = thread::current();
    // Not `eprintln!`, which the test runner hides when a test passes.
    let _ = writeln!(
        std::io::stderr(),
        "SKIPPED {}: {why}",
        thread.name().unwrap_or("test")
    );
    None
}

/// Whether `cargo xtask test --soak` asked for the long form of the scenarios.
pub fn soaking() -> bool {
    is_on("HOLDFAST_SOAK")
}

/// The seeds of a random test: those that `HOLDFAST_SEEDS=7..8` names, or else its short or long form's.
pub fn seeds(short: Range<u64>, long: Range<u64>) -> Range<u64> {
    let Ok(range) = env::var("HOLDFAST_SEEDS") else {
        return if soaking() { long } else { short };
    };
    let bounds = range.split_once("..");
    let parsed = bounds.and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    parsed.expect("HOLDFAST_SEEDS is FIRST..END")
}

fn is_on(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| value == "1")
}
