//! Small checks that scenarios of every topic make.

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}

/// For a check that `eventually` or `consistently` makes.
pub fn holds(condition: bool, seen: impl std::fmt::Debug) -> Result<(), String> {
    condition.then_some(()).ok_or_else(|| format!("{seen:?}"))
}
