//! Keeps text from manifests and pods from steering the terminal that shows it.

use std::fmt::Write;

/// A control character, a line or paragraph separator, or a mark that changes the direction of text.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of at most `limit` bytes that is safe to show.
pub fn one_line(text: &str, limit: usize) -> String {
    let line = text.replace(is_unsafe, " ");
    match line.len() > limit {
        true => format!("{}...", &line[..line.floor_char_boundary(limit - 3)]),
        false => line,
    }
}

/// Writes each unsafe character but the line feed and the tab as `\uXXXX`. JSON, and YAML that has such
/// characters only between double quotes, mean the same afterwards.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match is_unsafe(c) && !matches!(c, '\n' | '\t') {
            true => drop(write!(safe, "\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}

#[cfg(test)]
mod tests {

    use super::*;

    const HOSTILE: &str = "a\u{202e}b\u{2028}c\u{9b}d\u{2066}e\u{1b}f";

    #[test]
    fn a_line_has_no_mark_that_steers_a_terminal() {
        assert_eq!(one_line(HOSTILE, 100), "a b c d e f");
    }
}
