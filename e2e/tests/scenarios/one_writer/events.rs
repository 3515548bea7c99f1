//! Events that do not mislead: kubectl shows them in the order of what happened, the newest last.

use std::time::Duration;

use holdfast_e2e::{Cluster, Fault, Match, Signal, consistently, eventually};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn p8_kubectl_shows_the_newest_event_last_across_a_change_of_leader() {
    let cluster = Cluster::start().await;
    let addon = cluster.installation("addon");
    let first = cluster.start_operator().await;
    run_version(&cluster, "addon", "v1").await;
    let _second = cluster.start_operator().await;
    let mut story = vec!["Installed"];

    for round in 1..=4 {
        addon.release("kind: [broken").await;
        addon.reason("InvalidSource").await;
        story.push("InvalidSource");
        if round == 3 {
            wait_shown(&cluster, &story).await;
            first.signal(Signal::TERM);
        }
        run_version(&cluster, "addon", "v1").await;
        story.push("Installed");
        if round % 2 == 0 {
            wait_shown(&cluster, &story).await;
        }
    }
}

#[tokio::test]
async fn p8_a_lasting_fault_is_one_event() {
    let site = Site::start_with(|it| it.proxied()).await;
    let operator = &site.operator;
    let sources = json!([{"configMap": {"namespace": "default", "name": "manifests"}}]);
    let reads = Match::any().path("/configmaps/manifests");
    let refusals = operator.proxy().fail(reads, Fault::InternalError);
    site.installation("addon")
        .release_with("", json!({"sources": sources}))
        .await;

    refusals.wait_hits(6).await;
    wait_shown(&site, &["SourceUnavailable"]).await;
    let sent = Match::writes().path("/events").body("SourceUnavailable");
    consistently(Duration::from_secs(2), "one Event", async || {
        let sent = operator.proxy().requests(&sent);
        holds(sent.len() == 1, sent)
    })
    .await;
}

#[tokio::test]
async fn p8_an_event_that_fails_stops_nothing_and_the_next_leader_sends_it() {
    let cluster = Cluster::start().await;
    let mut first = cluster.operator();
    let refusals = first
        .proxy()
        .await
        .fail(Match::any().path("/events"), Fault::InternalError);
    let first = first.start().await;
    run_version(&cluster, "addon", "v1").await;
    run_version(&cluster, "addon", "v2").await;
    refusals.wait_hits(2).await;
    assert!(
        !cluster
            .kubectl(&["events", "--for=installation/addon"])
            .await
            .contains("Installed")
    );

    first.signal(Signal::TERM);
    let second = cluster.start_operator().await;
    wait_taken_over(&cluster, "addon", &second).await;
    wait_shown(&cluster, &["Installed"]).await;
}

/// Until both commands list these reasons, in this order, with only `Progressing` before or between them.
async fn wait_shown(cluster: &Cluster, story: &[&str]) {
    for command in [
        ["describe", "installation/addon"],
        ["events", "--for=installation/addon"],
    ] {
        eventually(
            &format!("kubectl {command:?} to show {story:?}"),
            async || {
                let output = cluster.kubectl(&command).await;
                let table = output.rsplit("\nEvents:").next().unwrap();
                let mut reasons: Vec<_> = table.lines().filter_map(reason).collect();
                let ends_right = reasons.last() == story.last();
                reasons.retain(|reason| *reason != "Progressing");
                holds(ends_right && reasons == story, table)
            },
        )
        .await;
    }
}

/// In both tables the reason follows the type.
fn reason(row: &str) -> Option<&str> {
    let mut words = row.split_whitespace();
    words.find(|word| matches!(*word, "Normal" | "Warning"))?;
    words.next()
}
