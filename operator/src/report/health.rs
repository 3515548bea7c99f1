//! Whether the process is alive. Every request has a time limit, so an apiserver that is away keeps
//! the loops turning, and only a loop that has stopped fails the probe.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// Longer than any one step can take, with every request in it running into its time limit.
const STUCK: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Health {
    ready: AtomicBool,
    /// When each loop that is at work began its present step. The election has the empty name.
    steps: Mutex<HashMap<String, Instant>>,
}

impl Health {
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    /// Whether this replica has reached the Lease, as leader or as standby.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// The election has taken a step.
    pub fn beat(&self) {
        self.working("");
    }

    pub fn working(&self, installation: &str) {
        self.steps
            .lock()
            .insert(installation.into(), Instant::now());
    }

    pub fn idle(&self, installation: &str) {
        self.steps.lock().remove(installation);
    }

    /// Names what is stuck.
    pub fn check(&self, now: Instant) -> Result<(), String> {
        let steps = self.steps.lock();
        match steps
            .iter()
            .find(|(_, began)| now.duration_since(**began) > STUCK)
        {
            None => Ok(()),
            Some((name, _)) if name.is_empty() => Err("the election is stuck".into()),
            Some((name, _)) => Err(format!("the reconcile of Installation {name} is stuck")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reconcile_that_never_returns_fails_the_probe_and_an_idle_one_does_not() {
        let (health, later) = (Health::default(), Instant::now() + 2 * STUCK);
        health.working("csi");
        assert_eq!(health.check(Instant::now()), Ok(()));
        assert_eq!(
            health.check(later),
            Err("the reconcile of Installation csi is stuck".into())
        );
        health.idle("csi");
        assert_eq!(health.check(later), Ok(()));
    }
}
