//! Spares the apiserver most of the status writes of a large rollout that announce nothing.

use holdfast_crds::InstallationStatus;
use jiff::{SignedDuration, Timestamp};

use crate::model::time::later;

/// Until when `next` may go unstored: for the rest of a second in which progress has been stored, if
/// it has nothing new but counts and the pod that is being waited for.
pub fn may_wait(
    stored: &InstallationStatus,
    next: &InstallationStatus,
    now: Timestamp,
) -> Option<Timestamp> {
    let progressed = stored.rollout.as_ref()?.progressed.as_ref()?.0;
    let until = later(progressed, SignedDuration::from_secs(1));
    let rolls = !stored.daemon_sets.is_empty() && (progressed..until).contains(&now);
    (rolls && essentials(stored) == essentials(next)).then_some(until)
}

fn essentials(status: &InstallationStatus) -> InstallationStatus {
    let mut essentials = status.clone();
    essentials.daemon_sets.clear();
    // A node that has passed would pass again.
    essentials.ledger.checks.nodes.clear();
    if let Some(rollout) = &mut essentials.rollout {
        rollout.progress = 0;
    }
    (essentials.conditions.iter_mut()).for_each(|condition| condition.message.clear());
    essentials
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn counts_wait_for_the_next_second_and_a_new_reason_does_not() {
        let status = |updated: i32, reason: &str| {
            let time = "2030-01-01T00:00:07Z";
            let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": time,
                "reason": reason, "message": format!("{updated} nodes are updated")});
            serde_json::from_value::<InstallationStatus>(json!({
                "conditions": [ready],
                "rollout": {"progress": updated, "progressed": time},
                "daemonSets": [{"namespace": "csi", "name": "agent", "updated": updated}],
            }))
            .unwrap()
        };
        let at = |seconds: &str| format!("2030-01-01T00:00:{seconds}Z").parse().unwrap();
        let stored = status(1, "Progressing");
        let waits = |next, now| may_wait(&stored, &next, at(now));
        assert_eq!(waits(status(2, "Progressing"), "07.9"), Some(at("08")));
        assert_eq!(waits(status(2, "Progressing"), "08"), None);
        assert_eq!(waits(status(2, "Progressing"), "06"), None);
        assert_eq!(waits(status(1, "AwaitingPromotion"), "07.9"), None);
    }
}
