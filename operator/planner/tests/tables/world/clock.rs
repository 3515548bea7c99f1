//! Lets time pass. The clock jumps from one timer to the next, so an hour costs no more than a second.
//!
//! Each of these returns the operator's steps in that time, less the pods that check images.

use jiff::{SignedDuration, Timestamp};

use super::World;

/// Longer than `upgrade.timeout` and the rollback after it.
const SETTLED: i64 = 20 * 60;
const MOST_PLANS_AT_ONCE: usize = 200;

pub fn after(time: Timestamp, seconds: i64) -> Timestamp {
    time + SignedDuration::from_secs(seconds)
}

impl World {
    pub fn run(&mut self, seconds: i64) -> Vec<String> {
        self.run_up_to(after(self.now, seconds), &|_| false)
    }

    pub fn settle(&mut self) -> Vec<String> {
        self.run(SETTLED)
    }

    /// Stops right after the plan, or the move of Kubernetes, that makes `holds` true.
    #[track_caller]
    pub fn run_until(&mut self, holds: impl Fn(&World) -> bool) -> Vec<String> {
        let steps = self.run_up_to(after(self.now, SETTLED), &holds);
        assert!(holds(self), "it never came to that: {}", self.message());
        steps
    }

    #[track_caller]
    pub fn run_until_reason(&mut self, reason: &str) -> Vec<String> {
        self.run_until(|world| world.reason() == reason)
    }

    #[track_caller]
    pub fn run_until_it_says(&mut self, words: &str) -> Vec<String> {
        self.run_until(|world| world.message().contains(words))
    }

    fn run_up_to(&mut self, end: Timestamp, stop: &dyn Fn(&World) -> bool) -> Vec<String> {
        let first = self.history.steps.len();
        self.operator.look_again();
        while self.now < end && !self.react(stop) {
            let timers = [self.operator.timer(), self.kubelets.timer].into_iter();
            self.now = timers.flatten().fold(end, Timestamp::min);
        }
        let steps = self.history.steps[first..].iter().map(|(_, step)| step);
        Vec::from_iter(steps.filter(|it| !it.contains("holdfast-pull")).cloned())
    }

    /// Kubernetes and the operator take turns until both are done. Returns whether `stop` came first.
    fn react(&mut self, stop: &dyn Fn(&World) -> bool) -> bool {
        for _ in 0..MOST_PLANS_AT_ONCE {
            let mut seen = None;
            while seen.replace(self.version) != Some(self.version) {
                self.run_controllers();
                self.run_kubelets();
                self.register_plugins();
                self.note_outages();
            }
            if stop(self) {
                return true;
            }
            if !self.operate() {
                return false;
            }
            if stop(self) {
                return true;
            }
        }
        panic!("the plans never end: {}", self.message());
    }
}
