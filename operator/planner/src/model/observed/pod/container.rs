//! What the status of one container says. Its times are by the node's clock.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::explained;
use crate::model::object::lenient::time;

/// A container that ran for longer than this before it ended is not in a crash loop.
const LONG_RUN: SignedDuration = SignedDuration::from_mins(5);
const PULL_FAILURES: [&str; 4] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerStatus<'a> {
    pub name: &'a str,
    pub started: bool,
    pub restart_count: usize,
    image: &'a str,
    #[serde(rename = "imageID")]
    image_id: &'a str,
    state: State<'a>,
    last_state: State<'a>,
}

#[derive(Deserialize)]
struct State<'a> {
    #[serde(borrow)]
    waiting: Option<Waiting<'a>>,
    running: Option<Running>,
    terminated: Option<Terminated<'a>>,
}

#[derive(Deserialize)]
struct Waiting<'a> {
    reason: &'a str,
    message: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Running {
    #[serde(deserialize_with = "time")]
    started_at: Option<Timestamp>,
}

/// Its message is left out, as it can be the tail of the container's log.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terminated<'a> {
    exit_code: Option<i64>,
    reason: &'a str,
    #[serde(deserialize_with = "time")]
    started_at: Option<Timestamp>,
    #[serde(deserialize_with = "time")]
    finished_at: Option<Timestamp>,
}

impl ContainerStatus<'_> {
    pub fn is_stopped(&self) -> bool {
        self.state.waiting.is_some() || self.state.terminated.is_some()
    }

    pub fn is_creating(&self) -> bool {
        matches!(self.waits_for(), "ContainerCreating" | "PodInitializing")
    }

    pub fn is_pulling(&self) -> bool {
        self.waits_for() == "ContainerCreating" && self.image_id.is_empty()
    }

    pub fn exit_code(&self) -> Option<i64> {
        self.state.terminated.as_ref()?.exit_code
    }

    pub fn running_since(&self) -> Option<Timestamp> {
        self.state.running.as_ref()?.started_at
    }

    /// When it exited with code 0.
    pub fn completed_at(&self) -> Option<Timestamp> {
        let run = self.state.terminated.as_ref()?;
        run.finished_at.filter(|_| run.exit_code == Some(0))
    }

    /// When its present run and the one before began.
    pub fn starts(&self) -> impl Iterator<Item = Timestamp> {
        let ended = self.ended_runs().filter_map(|run| run.started_at);
        ended.chain(self.running_since())
    }

    pub fn ends(&self) -> impl Iterator<Item = Timestamp> {
        self.ended_runs().filter_map(|run| run.finished_at)
    }

    /// The kubelet backs off from the second exit on, which a container reaches within seconds if it exits
    /// until a neighbour is up. The third is a loop.
    pub fn is_crash_looping(&self) -> bool {
        // A container may show as terminated all through its back-off.
        let exited = self.exit_code().is_some_and(|code| code != 0);
        let backs_off =
            self.waits_for() == "CrashLoopBackOff" || exited && self.last_crash().is_some();
        backs_off && self.restart_count >= 2 || self.waits_for() == "InvalidImageName"
    }

    /// When its last run ended, and how long it was, if it was short.
    pub fn last_crash(&self) -> Option<(Timestamp, SignedDuration)> {
        let run = self.last_state.terminated.as_ref()?;
        let ended = run.finished_at?;
        let started = run.started_at.filter(|at| *at != Timestamp::UNIX_EPOCH);
        let ran = ended.duration_since(started.unwrap_or(ended));
        (ran < LONG_RUN).then_some((ended, ran))
    }

    pub fn present_trouble(&self) -> Option<String> {
        let name = self.name;
        match (self.waits_for(), self.exit_code()) {
            ("", Some(code)) if code != 0 => {
                Some(format!("container {name} exited with code {code}"))
            }
            ("" | "ContainerCreating" | "PodInitializing", _) => None,
            ("CrashLoopBackOff", _) => Some(format!(
                "container {name} is in CrashLoopBackOff{}",
                self.last_exit()
            )),
            _ => Some(format!(
                "container {name} waits with {}",
                self.why_waiting()?
            )),
        }
    }

    pub fn past_trouble(&self) -> Option<String> {
        let times = match self.restart_count {
            0 => return None,
            1 => "once".into(),
            restarts => format!("{restarts} times"),
        };
        let (name, exit) = (self.name, self.last_exit());
        Some(format!("container {name} has restarted {times}{exit}"))
    }

    pub fn pull_failure(&self) -> Option<String> {
        if !PULL_FAILURES.contains(&self.waits_for()) {
            return None;
        }
        let (image, cause) = (self.image, self.why_waiting()?);
        Some(format!("image {image} does not pull ({cause})"))
    }

    fn ended_runs(&self) -> impl Iterator<Item = &Terminated<'_>> {
        (self.state.terminated.iter()).chain(&self.last_state.terminated)
    }

    fn waits_for(&self) -> &str {
        self.state.waiting.as_ref().map_or("", |it| it.reason)
    }

    fn why_waiting(&self) -> Option<String> {
        let waiting = self.state.waiting.as_ref()?;
        Some(explained(waiting.reason, waiting.message))
    }

    fn last_exit(&self) -> String {
        match self.last_state.terminated {
            Some(Terminated {
                exit_code: Some(code),
                reason,
                ..
            }) => format!(" (last exit: {reason}, code {code})"),
            _ => String::new(),
        }
    }
}
