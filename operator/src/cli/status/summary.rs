//! How an Installation stands, from its status alone.

use clap::builder::styling::Style;
use holdfast_crds::{DaemonSetProgress, Held, RevisionRef};
use holdfast_planner::{Reason, model::text::one_line};
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::{
    output::{self, BAD, BUSY, GOOD, Line, NOTE, PLAIN},
    session::Installation,
};

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub created: Timestamp,
    pub state: State,
    pub reason: String,
    pub message: String,
    pub suspended: bool,
    pub current: Option<RevisionRef>,
    pub target: Option<RevisionRef>,
    pub daemon_sets: Vec<DaemonSetProgress>,
    pub held: Vec<Held>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    /// The status is about an earlier request, so it is not shown.
    Pending,
    Reconciling,
    Ready,
    Stalled,
    Suspended,
}

impl State {
    pub fn style(self) -> Style {
        match self {
            Self::Ready => GOOD,
            Self::Pending | Self::Reconciling => BUSY,
            Self::Stalled => BAD,
            Self::Suspended => NOTE,
        }
    }
}

impl Summary {
    pub fn of(installation: &Installation) -> Self {
        let Installation { live, stored } = installation;
        let status = &stored.status;
        let condition = |name| stored.condition(name);
        let holds = |name| condition(name).is_some_and(|c| c.status == "True");
        let retry_asked = live.asks_for_retry();

        let pending = |message| (State::Pending, "NotObserved", message);
        let ready = condition("Ready").filter(|_| status.observed_generation == stored.generation);
        let (state, reason, message) = match ready {
            None => pending("the operator has not seen this spec yet"),
            Some(_) if retry_asked && Reason::of(status).is_some_and(Reason::awaits_retry) => {
                pending("the operator has not seen the request for a retry yet")
            }
            Some(ready) => {
                let state = match ["Ready", "Stalled", "Reconciling"].map(holds) {
                    [true, ..] => State::Ready,
                    [_, true, _] => State::Stalled,
                    [.., true] => State::Reconciling,
                    _ => State::Suspended,
                };
                (state, ready.reason.as_str(), ready.message.as_str())
            }
        };
        Self {
            name: installation.name().into(),
            created: live.created,
            state,
            reason: reason.into(),
            message: message.into(),
            suspended: installation.is_suspended(),
            current: status.current.clone(),
            target: status.target.clone(),
            daemon_sets: status.daemon_sets.clone(),
            held: status.held.clone(),
            warnings: status.warnings.clone(),
        }
    }

    /// `2`, `2 -> 3` while another is the target, or `2 (not 3)` once that is rolled back.
    pub fn revisions(&self) -> String {
        let number = |at: &Option<RevisionRef>| at.as_ref().map(|at| at.number.to_string());
        let current = number(&self.current).unwrap_or("none".into());
        match number(&self.target).filter(|target| *target != current) {
            Some(target) if self.reason.parse() == Ok(Reason::RolledBack) => {
                format!("{current} (not {target})")
            }
            Some(target) => format!("{current} -> {target}"),
            None => current,
        }
    }

    /// A suspended Installation with nothing to do is Ready, and the suspension is easily forgotten.
    pub fn state_in_words(&self) -> Line {
        let line = Line::of(self.state.style(), format!("{:?}", self.state));
        match self.suspended && self.state != State::Suspended {
            true => line.and(NOTE, ",Suspended"),
            false => line,
        }
    }

    pub fn row(&self, now: Timestamp) -> [Line; 6] {
        [
            Line::of(PLAIN, &self.name),
            self.state_in_words(),
            Line::of(PLAIN, &self.reason),
            Line::of(PLAIN, self.revisions()),
            Line::of(PLAIN, output::age(now.duration_since(self.created))),
            Line::of(PLAIN, one_line(&self.message, 160)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stalled(generation: i64, reason: &str, retry: &str) -> State {
        let condition = |name, status| {
            json!({"type": name, "status": status, "reason": reason, "message": "",
                   "lastTransitionTime": "2025-01-01T00:00:00Z"})
        };
        let object = json!({
            "metadata": {"generation": generation, "annotations": {holdfast_planner::model::labels::RETRY: retry}},
            "spec": {"sources": []},
            "status": {
                "observedGeneration": 1,
                "conditions": [condition("Ready", "False"), condition("Stalled", "True")],
                "ledger": {"retry": "first"},
            },
        });
        Summary::of(&Installation::read(&object)).state
    }

    #[test]
    fn a_verdict_on_an_earlier_spec_or_try_is_not_passed_on() {
        assert_eq!(stalled(1, "RolledBack", "first"), State::Stalled);
        assert_eq!(stalled(2, "RolledBack", "first"), State::Pending);
        assert_eq!(stalled(1, "RolledBack", "second"), State::Pending);
    }

    #[test]
    fn a_retry_that_preflight_refuses_is_not_waited_for() {
        assert_eq!(stalled(1, "PreflightFailed", "second"), State::Stalled);
    }
}
