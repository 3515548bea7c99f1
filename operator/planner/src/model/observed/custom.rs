//! What the status of a custom resource says, by the conventions of kstatus.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::metadata::{Condition, Conditions, Metadata};
use crate::model::{object::lenient, text::one_line};

#[derive(Clone, Debug, PartialEq)]
pub enum ResourceState {
    /// That includes an object with no status.
    Current,
    /// Its status is about an earlier spec.
    Outdated,
    Unready {
        has_failed: bool,
        message: String,
        since: Option<Timestamp>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    observed_generation: Option<usize>,
    #[serde(borrow)]
    conditions: Conditions<'a>,
}

impl ResourceState {
    pub(super) fn read(meta: &Metadata, object: &Value) -> Self {
        let Status {
            observed_generation,
            conditions,
        } = lenient::read(&object["status"]);
        let ready = conditions.get("Ready");
        let unready = |condition: Condition, what: &str, has_failed| {
            let causes = [what, condition.reason, condition.message]
                .into_iter()
                .filter(|it| !it.is_empty());
            Self::Unready {
                has_failed,
                message: one_line(&Vec::from_iter(causes).join(": "), 400),
                since: condition.last_transition_time,
            }
        };
        if observed_generation
            .or(ready.observed_generation)
            .is_some_and(|it| it < meta.generation)
        {
            Self::Outdated
        } else if let Some(condition) = conditions.met("Stalled") {
            unready(condition, "it is Stalled", true)
        } else if let Some(condition) = conditions.met("Reconciling") {
            unready(condition, "it is Reconciling", false)
        } else if matches!(ready.status, "False" | "Unknown") {
            unready(ready, "it is not Ready", false)
        } else {
            Self::Current
        }
    }
}
