//! When a worker reconciles: after a watch event, a timer or a back-off.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Requeue, Worker};
use crate::writer::WriteError;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// When the apiserver is back, the add-on should not wait long for us.
const LONGEST_DELAY_UNANSWERED: Duration = Duration::from_secs(2);
/// A new Installation that takes longer than this no longer keeps the next one waiting.
const TURN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct BackOff {
    tries: u32,
    due: Option<Instant>,
}

impl BackOff {
    fn next_delay(&mut self, longest: Duration) -> Duration {
        self.tries += 1;
        (FIRST_DELAY * (1 << (self.tries - 1).min(16))).min(longest)
    }
}

impl Worker {
    /// A `queue` spreads out first installs, which would otherwise all be in memory at once.
    pub async fn run(mut self, queue: Option<Arc<Semaphore>>) {
        let mut turn = match queue {
            Some(queue) => queue.acquire_owned().await.ok(),
            None => None,
        };
        let mut errors = BackOff::default();
        loop {
            let began = Instant::now();
            // One Installation's bug must not end the others, nor its own repairs for good.
            // The box keeps an idle worker small.
            let reconcile = AssertUnwindSafe(Box::pin(self.reconcile())).catch_unwind();
            let result = holding(turn.take(), reconcile).await;
            self.context.health.idle(&self.name);
            self.context.cluster.metrics.reconciled(began.elapsed());
            match result {
                Ok(Ok(requeue)) => {
                    errors = BackOff::default();
                    self.wait(requeue, began.elapsed()).await;
                }
                Ok(Err(WriteError::Deposed(_))) => return,
                // The first few are the usual race with a user's edit, and need no pause.
                Ok(Err(WriteError::Changed)) => {
                    sleep(errors.next_delay(LONGEST_DELAY_UNANSWERED * 8) / 32).await
                }
                Ok(Err(WriteError::Api(error))) => {
                    let refused = error.is_refusal();
                    if errors.tries == 0 {
                        tracing::info!(%error, "the reconcile will be tried again");
                    }
                    sleep(errors.next_delay(if refused {
                        LONGEST_DELAY
                    } else {
                        LONGEST_DELAY_UNANSWERED
                    }))
                    .await;
                }
                Err(_) => {
                    tracing::error!("the reconcile has panicked, which is a bug in Holdfast");
                    sleep(LONGEST_DELAY).await;
                }
            }
        }
    }

    async fn wait(&mut self, requeue: Requeue, took: Duration) {
        if let Some(pause) = requeue.pause {
            sleep(pause).await;
        }
        let now = self.context.cluster.api.now();
        let needs_retry = requeue.retry || self.memory.has_unfenced();
        self.memory.end_reconcile(needs_retry, now);
        if !needs_retry {
            self.retry = BackOff::default();
        } else if self.retry.due.is_none() {
            // A large Installation's retries are spread out in proportion to their cost.
            let delay = self.retry.next_delay(LONGEST_DELAY.max(10 * took));
            self.retry.due = Some(Instant::now() + delay);
        }
        let timer = requeue
            .wake
            .map(|wake| Instant::now() + wake.duration_since(now).try_into().unwrap_or_default());
        let until = |time: Option<Instant>| async move {
            match time {
                Some(time) => sleep_until(time).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = until(self.retry.due) => {
                self.retry.due = None;
                self.memory.retry();
                self.observer.retry();
                self.loader.retry();
                self.unstored = None;
            }
            () = until(timer) => {}
            () = self.observer.changed.notified() => {}
        }
    }
}

async fn holding<T>(
    turn: Option<OwnedSemaphorePermit>,
    mut work: impl Future<Output = T> + Unpin,
) -> T {
    if let Some(_turn) = turn
        && let Ok(done) = timeout(TURN, &mut work).await
    {
        return done;
    }
    work.await
}
