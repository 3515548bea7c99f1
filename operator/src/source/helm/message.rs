//! Helm's error, as one line that is safe to show.

use regex::Regex;

/// A template can put any value into its message, in any encoding. So with Secrets about, only the places
/// that it names are shown: files and lines, expressions, and the paths that the schema refuses.
pub fn of(stderr: &str, has_secrets: bool) -> String {
    let error = stderr
        .split_once("Error: ")
        .map_or(stderr, |(_, error)| error);
    let error = error.split("Use --debug flag").next().unwrap_or_default();
    let error = Vec::from_iter(error.split_whitespace()).join(" ");
    if error.contains("--post-renderer") || error.contains(super::KEEP) {
        return format!(
            "the helm on the PATH cannot run a post-renderer plugin; is it Helm 4? ({error:.200})"
        );
    } else if !has_secrets {
        return format!("{error:.1000}");
    }
    let places = Regex::new(
        r"[\w./-]+/templates/[\w./-]+(:\d+)*|yaml: line \d+|at <\.[\w.]+>|- at '/[\w./-]*'",
    )
    .expect("the pattern is valid");
    let mut places = Vec::from_iter(
        places
            .find_iter(&error)
            .map(|it| it.as_str().trim_start_matches("- "))
            .take(8),
    );
    places.dedup();
    let what = if error.starts_with("values don't meet") {
        "the values do not fit the chart's schema"
    } else {
        "the chart does not render"
    };
    let places = Vec::from_iter([what].into_iter().chain(places)).join(": ");
    format!("{places}; Helm's own words may quote a Secret, and `helm template` shows them")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_says_where_and_quotes_no_secret() {
        for (stderr, place) in [
            (
                "Error: execution error at (c/templates/a.yaml:5:21): HUNTER2\n\nUse --debug flag",
                "c/templates/a.yaml:5:21",
            ),
            (
                "Error: c/templates/a.yaml:5:72\n  executing \"x\" at <.Values.a.b>:\n  bad HUNTER2",
                "at <.Values.a.b>",
            ),
            (
                "Error: parsing c/templates/a.yaml: yaml: line 5: HUNTER2",
                "c/templates/a.yaml: yaml: line 5",
            ),
            (
                "Error: values don't meet the specifications:\nc:\n- at '/r': 'HUNTER2' does not match",
                "schema: at '/r'",
            ),
        ] {
            let (open, guarded) = (of(stderr, false), of(stderr, true));
            assert!(
                open.contains("HUNTER2") && !open.contains(['\n']) && !open.contains("--debug"),
                "{open}"
            );
            assert!(
                guarded.contains(place) && !guarded.contains("HUNTER2"),
                "{guarded}"
            );
        }
    }
}
