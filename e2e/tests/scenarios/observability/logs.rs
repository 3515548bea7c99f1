//! The log, in both of its forms.

use std::time::Duration;

use holdfast_e2e::{Operator, Sample, consistently, eventually};
use serde_json::{Value, json};

use crate::support::*;

/// The log, once it has a line with `text`.
async fn log_with(operator: &Operator, text: &str) -> String {
    eventually(&format!("{text} in the log"), async || {
        let log = operator.log();
        let complete = log.contains(text) && log.ends_with('\n');
        complete.then(|| log.clone()).ok_or(log)
    })
    .await
}

#[tokio::test]
async fn the_log_names_installation_and_term_as_json_or_text_and_is_silent_at_rest() {
    let site = Site::start_with(|it| it.args(["--log-format", "json"])).await;
    let operator = &site.operator;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "sample", "name": "key"},
        "data": {"key": "c2VjcmV0IHZhbHVl"},
    });
    site.release(&Sample::version("v1").with(secret)).await;
    let term = site.wait_ready("sample").await["status"]["term"].take();

    let log = log_with(operator, "revision 1 is running").await;
    let lines = log.lines().map(|line| serde_json::from_str(line).unwrap());
    let lines: Vec<Value> = lines.collect();
    let leading = lines.iter().position(|it| it["message"] == "leading");
    let (election, work) = lines.split_at(leading.unwrap() + 1);
    assert_eq!(election.last().unwrap()["term"], term);
    assert!(work.iter().any(|it| it["object"] == "Secret sample/key"));
    for line in work {
        assert_eq!(line["span"]["installation"], "sample", "{line}");
        assert_eq!(line["span"]["term"], term, "{line}");
        assert_eq!(line["level"], "INFO", "{line}");
    }
    assert!(!log.contains("c2VjcmV0") && !log.contains("secret value"));

    // Long enough for the Lease to be renewed.
    consistently(Duration::from_secs(6), "silence", async || {
        let added = operator.log().split_off(log.len());
        added.is_empty().then_some(()).ok_or(added)
    })
    .await;

    operator.signal(holdfast_e2e::Signal::TERM);
    let operator = site.start_operator().await;
    site.delete("Secret", "sample/key").await;
    let log = log_with(&operator, "repair=true").await;
    let term = &site.get("Installation", "sample").await["status"]["term"];
    let line = log.lines().find(|it| it.contains("repair=true")).unwrap();
    let context = format!("installation=\"sample\" term={term}");
    assert!(line.contains(&context), "{line}");
}
