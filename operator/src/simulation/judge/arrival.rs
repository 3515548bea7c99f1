//! What the judge is told about an operator's request.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

/// No request or watch event is later than this. It is well beyond the operator's time-out.
pub const LATEST: Duration = Duration::from_secs(60);

/// For each kind, the resourceVersion up to which an operator has heard of the add-on's objects.
pub type Heard = Arc<BTreeMap<String, usize>>;

#[derive(Clone, Default)]
pub struct Arrival {
    pub term: i64,
    pub delay: Duration,
    /// Whether it is so late that its sender has given it up.
    pub given_up: bool,
    /// What its sender had heard when it announced the request in the status.
    pub heard: Heard,
    /// When it began to announce it.
    pub announced: Timestamp,
}
