//! Running the `holdfast` command, and checking what it prints.

use holdfast_e2e::{Cluster, Output};
use serde_json::Value;

pub async fn holdfast(cluster: &Cluster, args: &str) -> Output {
    let args: Vec<_> = args.split(' ').collect();
    cluster.holdfast(&args).output().await
}

/// Asserts the exit code, and that each line of `expected` is in a later line of the output than the
/// one before. `...` stands for any text, and a run of spaces for any other.
#[track_caller]
pub fn assert_prints(output: &Output, code: i32, expected: &str) {
    let all = format!("{}{}", output.stdout, output.stderr);
    assert_eq!(output.code, Some(code), "in:\n{all}");
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines = all.lines().map(squeeze);
    for wanted in expected.lines().map(squeeze) {
        let fits = |line: String| {
            let mut parts = wanted.split("...");
            let rest = parts.try_fold(line.as_str(), |rest, part| Some(rest.split_once(part)?.1));
            rest.is_some()
        };
        assert!(lines.any(fits), "no `{wanted}` at its place in:\n{all}");
    }
}

pub fn parse(output: &Output) -> Value {
    serde_yaml::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error} in {output:?}"))
}
