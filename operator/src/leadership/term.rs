//! The right to write, for as long as it lasts.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::client::{ApiError, Request};

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("this replica no longer leads")]
pub struct Deposed;

/// Only an election makes one.
#[derive(Clone)]
pub struct Term(Arc<Inner>);

struct Inner {
    number: i64,
    holder: String,
    deadline: Mutex<Instant>,
    ended: CancellationToken,
    /// Shared with the election, which goes above it next time.
    highest: Arc<AtomicI64>,
}

impl Term {
    pub(super) fn new(
        number: i64,
        holder: &str,
        deadline: Instant,
        highest: Arc<AtomicI64>,
    ) -> Self {
        Self(Arc::new(Inner {
            number,
            holder: holder.into(),
            deadline: Mutex::new(deadline),
            ended: CancellationToken::new(),
            highest,
        }))
    }

    /// For the simulation, whose leaders never learn from the Lease that they were replaced.
    #[cfg(test)]
    pub fn endless(number: i64) -> Self {
        let never = Instant::now() + std::time::Duration::from_hours(24);
        Self::new(number, &format!("replica-{number}"), never, Arc::default())
    }

    pub fn number(&self) -> i64 {
        self.0.number
    }

    pub fn holder(&self) -> &str {
        &self.0.holder
    }

    /// Reads the clock, so a process that wakes from a freeze knows before any timer has fired.
    pub fn check(&self) -> Result<(), Deposed> {
        if Instant::now() >= *self.0.deadline.lock() {
            self.end();
        }
        if self.0.ended.is_cancelled() {
            Err(Deposed)
        } else {
            Ok(())
        }
    }

    /// The request is not sent if the term has ended by the time that its turn comes.
    pub fn limit(&self, request: Request) -> Request {
        let term = self.clone();
        request.only_if(move || term.check().map_err(ApiError::no_answer))
    }

    /// Ends this term if `seen` is a later one.
    pub fn yield_to(&self, seen: i64) -> Result<(), Deposed> {
        if seen > self.number() {
            self.0.highest.fetch_max(seen, Ordering::Relaxed);
            self.end();
        }
        self.check()
    }

    /// Also ends it if another replica has the same number, as can be after the Lease was deleted.
    pub fn yield_to_leader(&self, seen: i64, leader: &str) -> Result<(), Deposed> {
        if seen == self.number() && leader != self.holder() {
            self.end();
        }
        self.yield_to(seen)
    }

    pub(super) fn extend(&self, deadline: Instant) {
        if self.check().is_ok() {
            *self.0.deadline.lock() = deadline;
        }
    }

    pub(super) fn end(&self) {
        self.0.ended.cancel();
    }

    pub async fn ended(&self) {
        while self.check().is_ok() {
            let deadline = *self.0.deadline.lock();
            self.0
                .ended
                .run_until_cancelled(sleep_until(deadline))
                .await;
        }
    }
}
