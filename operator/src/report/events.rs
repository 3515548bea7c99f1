//! Events, one object for each change of an Installation's state (P8).
//!
//! kubectl's commands sort Events in different ways, by whole seconds. They agree on core/v1 Events
//! whose names and timestamps both grow. The status holds the newest one's time, so its name is the
//! same whichever leader sends it, and one that arrives late still sorts right.

use std::time::Duration;

use holdfast_planner::{
    Reason,
    model::{digest::Digest, object::json::Json, observed::Live, text},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::client::{Api, Request, escape};

/// Events about objects that have no namespace go here.
const EVENTS: &str = "/api/v1/namespaces/default/events";
const TRIES: u32 = 8;
/// The apiserver keeps Events for an hour, unless told otherwise.
const REMEMBERED: SignedDuration = SignedDuration::from_mins(30);

fn newest(installation: &Live) -> Option<Value> {
    let stored = installation.installation()?;
    let (status, ready) = (&stored.status, stored.condition("Ready")?);
    let time = status.ledger.event.as_ref()?.time.as_ref()?;
    let stalled = status
        .conditions
        .iter()
        .any(|c| c.type_ == "Stalled" && c.status == "True");
    let is_warning = stalled || Reason::of(status) == Some(Reason::RollingBack);
    // An Installation that had the same name a moment ago may have used the same second.
    let [a, b, c, ..] = Digest::of_bytes(&installation.uid).0;
    let time = time.0 + SignedDuration::from_nanos(u32::from_be_bytes([0, a, b, c]).into());
    Some(event(
        installation,
        time,
        is_warning,
        &ready.reason,
        &ready.message,
    ))
}

fn event(
    installation: &Live,
    time: Timestamp,
    is_warning: bool,
    reason: &str,
    message: &str,
) -> Value {
    let (name, second) = (&installation.key.name, format!("{time:.0}"));
    json!({
        "metadata": {"name": format!("{name}.{:016x}", time.as_nanosecond())},
        "involvedObject": {
            "apiVersion": installation.api_version,
            "kind": installation.key.kind,
            "name": name,
            "uid": installation.uid,
        },
        "type": if is_warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": text::one_line(message, 1024),
        "firstTimestamp": second,
        "lastTimestamp": second,
        "count": 1,
        "source": {"component": "holdfast"},
        "reportingComponent": "holdfast",
    })
}

/// Sends a Warning that is no change of state.
pub fn warn(api: &Api, installation: &Live, reason: Reason, message: &str) {
    tracing::warn!(reason = reason.name(), "{message}");
    tokio::spawn(deliver(
        api.clone(),
        event(installation, api.now(), true, reason.name(), message),
    ));
}

/// Sends the newest Event in the background, so that no reconcile waits for it or fails with it.
pub fn send(api: &Api, installation: &Live) {
    if let Some(event) = newest(installation) {
        tokio::spawn(deliver(api.clone(), event));
    }
}

/// Sends the newest Event if the last leader did not live to.
pub fn make_up(api: &Api, installation: &Live) {
    let is_recent = |event: &Value| {
        event
            .text("/lastTimestamp")
            .parse()
            .is_ok_and(|time| api.now().duration_since(time) < REMEMBERED)
    };
    let Some(event) = newest(installation).filter(is_recent) else {
        return;
    };
    let api = api.clone();
    tokio::spawn(async move {
        let path = format!("{EVENTS}/{}", escape(event.text("/metadata/name")));
        if api.json(Request::get(path)).await.is_err() {
            deliver(api, event).await;
        }
    });
}

async fn deliver(api: Api, event: Value) {
    for tried in 0..TRIES {
        match api.json(Request::post(EVENTS.into(), &event)).await {
            Err(error) if error.code() != Some(409) => {
                tracing::debug!(%error, "an Event was not taken")
            }
            _ => return,
        }
        tokio::time::sleep(Duration::from_millis(500 << tried)).await;
    }
}
