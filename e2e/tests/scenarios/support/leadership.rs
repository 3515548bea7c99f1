//! Which replica of the operator leads, and what each has done.

use holdfast_e2e::{AuditEvent, Cluster, Mark, Operator, eventually};
use serde_json::Value;

use super::assertions::holds;

pub const LEASE: &str = "holdfast-system/holdfast";
/// For a leader that is to be outwaited.
pub const SHORT_LEASE: &str = "4s";
/// For a leader whose term must last, however slow the machine.
pub const LONG_LEASE: &str = "10m";

/// Waits until `operator` has taken an Installation over, and returns its term.
pub async fn wait_taken_over(cluster: &Cluster, name: &str, operator: &Operator) -> i64 {
    let what = format!("to be led by {}", operator.user());
    let is_its = |it: &Value| {
        let leader = it["status"]["leader"].as_str();
        leader.is_some_and(|leader| operator.log().contains(leader))
    };
    let installation = cluster.wait_for("Installation", name, &what, is_its).await;
    installation["status"]["term"].as_i64().unwrap()
}

/// Whether it takes itself for the leader.
pub fn leads(operator: &Operator) -> bool {
    let log = operator.log();
    let newest = log.lines().rfind(|line| line.contains(" leading"));
    newest.is_some_and(|line| !line.contains("no longer"))
}

pub async fn wait_deposed(operator: &Operator) {
    eventually("the leader to give up", async || {
        holds(!leads(operator), operator.log())
    })
    .await;
}

/// What an operator has changed since `mark`, apart from the Lease and Events.
pub async fn changes_by(cluster: &Cluster, operator: &Operator, mark: Mark) -> Vec<AuditEvent> {
    let mut events = cluster.audit_since(mark).await;
    events.retain(|it| it.user == operator.user() && it.is_write() && it.succeeded());
    events.retain(|it| !matches!(&*it.resource, "leases" | "events"));
    events
}

pub fn assert_logged_nothing_above_info(operator: &Operator) {
    let log = operator.log();
    assert!(log.contains(" INFO "), "{log}");
    assert!(!log.contains(" WARN ") && !log.contains(" ERROR "), "{log}");
}
