//! Probation, `holdfast rollback`, and who is told.

use std::time::Duration;

use holdfast_e2e::{Behaviour, eventually};
use serde_json::json;

use crate::support::*;

async fn wait_warning(case: &Case<'_>, reason: &str, says: &str) {
    eventually(&format!("a Warning {reason}"), async || {
        let events = case.list("Event", "").await;
        let mut own = events
            .iter()
            .filter(|it| it["involvedObject"]["name"] == *case.name);
        holds(
            own.any(|it| {
                it["type"] == "Warning"
                    && it["reason"] == reason
                    && text(&it["message"]).contains(says)
            }),
            "none",
        )
    })
    .await;
}

async fn a_crash_after_the_rollout_is_rolled_back(case: Case<'_>) {
    case.add_nodes(3).await;
    let config = config_map(&case.key("dropped"), json!({"a": "b"}));
    case.roll_out(&[case.daemon_set("v1"), config]).await;
    case.roll_out(&[case.daemon_set("v2")]).await;
    case.wait_gone("ConfigMap", &case.key("dropped")).await;
    case.set_image("v2", Behaviour::CrashesAfter(Duration::from_secs(1)));
    assert_says(&case.reason("RolledBack").await, &["in probation"]);
    case.wait_pods("daemon", &["v1"; 3]).await;
    assert!(case.exists("ConfigMap", &case.key("dropped")).await);
}

async fn a_person_goes_back_and_a_sync_does_not_undo_it(case: Case<'_>) {
    let run = async |words: &str| holdfast(&case, &words.replace("NAME", &case.name)).await;
    case.add_nodes(2).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    assert_prints(
        &run("rollback NAME").await,
        1,
        "no healthy revision before 1",
    );
    assert_prints(
        &run("logs NAME").await,
        1,
        "no stored revision of ... has failed",
    );
    case.roll_out(&[case.daemon_set("v2")]).await;
    case.roll_out(&[case.daemon_set("v3")]).await;

    case.run("rollout undo daemonset/daemon").await;
    wait_warning(
        &case,
        "ChangeReverted",
        &format!("holdfast rollback {}", case.name),
    )
    .await;
    case.wait_pods("daemon", &["v3"; 2]).await;

    case.release_with(&[case.daemon_set("v3")], soak_for("1h"))
        .await;
    assert_prints(
        &run("rollback NAME").await,
        0,
        "is going back to revision 2",
    );
    assert_says(&case.reason("RolledBack").await, &["on request"]);
    case.wait_pods("daemon", &["v2"; 2]).await;
    case.release(&[case.daemon_set("v3")]).await;
    case.stays_untouched(2).await;

    assert_prints(
        &run("rollback NAME").await,
        1,
        "already turned back to revision 2",
    );
    assert_prints(
        &run("rollback NAME --to 3").await,
        1,
        "`holdfast retry` rolls it out",
    );
    assert_prints(&run("rollback NAME --to 1").await, 0, "revision 1");
    case.wait_pods("daemon", &["v1"; 2]).await;
    run("retry NAME").await;
    case.wait_pods("daemon", &["v3"; 2]).await;
}

async fn what_stays_wrong_is_stalled(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.app("v1")]).await;
    case.set_spec(json!({"upgrade": {"timeout": "3s"}})).await;
    case.set_image("v1", Behaviour::NeverReady);
    case.says("Stalled", &["for more than 3s", "it is not ready"])
        .await;
    wait_warning(&case, "Degraded", "for more than 3s").await;
}

async fn a_dependent_says_that_its_dependency_is_gone(case: Case<'_>) {
    let base = case.neighbour("base");
    base.roll_out(&[config_map(&base.key("a"), json!({}))])
        .await;
    case.release_with(
        &[config_map(&case.key("a"), json!({}))],
        json!({"dependsOn": [{"name": base.name}]}),
    )
    .await;
    case.ready().await;
    base.uninstall("Delete").await;
    case.says("Ready", &[&base.name, "does not exist"]).await;
}

#[tokio::test]
async fn p9_a_release_can_be_taken_back_after_it_was_ready() {
    let site = Site::start().await;
    cases!(site;
        a_crash_after_the_rollout_is_rolled_back,
        a_person_goes_back_and_a_sync_does_not_undo_it,
        what_stays_wrong_is_stalled,
        a_dependent_says_that_its_dependency_is_gone,
    );
}
