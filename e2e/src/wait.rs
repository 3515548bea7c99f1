//! Waiting on a condition, with a deadline.
//!
//! A check returns `Ok` when the condition holds, and otherwise `Err` with what it saw.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

const PATIENCE: Duration = Duration::from_secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Waits until `check` passes, and panics with what it last saw after 90 s.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T, String>) -> T {
    eventually_within(PATIENCE, what, check).await
}

/// [`eventually`] with a deadline of its own.
pub async fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, String>,
) -> T {
    let deadline = Instant::now() + limit;
    let mut pause = FIRST_PAUSE;
    let mut seen = String::from("nothing, as the first check never returned");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(latest)) => seen = latest,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    panic!("waited {limit:?} for {what}; last saw: {seen}");
}

/// Panics if `check` fails at any time during `period`: for showing that something does not happen.
pub async fn consistently(
    period: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<(), String>,
) {
    let start = Instant::now();
    loop {
        if let Err(seen) = check().await {
            panic!(
                "expected {what} for {period:?}; after {:?} saw: {seen}",
                start.elapsed()
            );
        }
        if start.elapsed() >= period {
            return;
        }
        sleep(LONGEST_PAUSE).await;
    }
}

/// Awaits something that should happen soon.
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.unwrap_or_else(|_| panic!("waited {PATIENCE:?} for {what}"))
}
