//! The life of one simulated container: a state machine with no client and no clock.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Container as Spec;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{World, api_time};
use crate::sample::CRASH_VARIABLE;

/// The command of the operator's image preflight. No image has it.
const PULL_CHECK: &str = "/holdfast-pull-check";
/// How long a Job's container runs, and how long a passing state such as `ErrImagePull` shows.
const MOMENT: Duration = Duration::from_millis(300);

/// What the containers of an image do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Behaviour {
    /// Runs and is ready. In a Job, or as an init container, it succeeds.
    #[default]
    Healthy,
    /// `ErrImagePull`, then `ImagePullBackOff`. A container that runs already is not affected.
    PullFails,
    /// Exits with 1 at once, every time, and is never ready.
    Crashes,
    /// Is ready for this long, then exits with 1, every time.
    CrashesAfter(Duration),
    /// Exits with 1 on its first start only.
    RestartsOnce,
    /// Runs and is not ready. In a Job, or as an init container, it never ends.
    NeverReady,
}

#[derive(Clone, Copy)]
pub(super) struct Role {
    /// It exits with 0 when its work is done.
    pub finishes: bool,
    pub restarts_on_failure: bool,
}

#[derive(Clone, Copy)]
struct Exit {
    code: i32,
    started: Timestamp,
    finished: Timestamp,
}

#[derive(Clone, Copy)]
enum State {
    Creating,
    PullFailed { since: Timestamp },
    Running { since: Timestamp },
    Crashed(Exit),
    BackingOff { until: Timestamp },
    Ended(Exit),
}

pub(super) struct Container {
    spec: Spec,
    role: Role,
    state: State,
    previous: Option<Exit>,
    restarts: u32,
    ready: bool,
}

impl Container {
    pub fn new(spec: Spec, role: Role) -> Self {
        Self {
            spec,
            role,
            state: State::Creating,
            previous: None,
            restarts: 0,
            ready: false,
        }
    }

    /// Moves on to `now`, and returns when it will next change by itself.
    pub fn advance(&mut self, world: &World, node: &str, now: Timestamp) -> Option<Timestamp> {
        let behaviour = self.behaviour(world, node);
        while let Some(next) = self.next_state(behaviour, now) {
            self.state = next;
        }
        self.ready =
            matches!(self.state, State::Running { .. }) && behaviour != Behaviour::NeverReady;
        let due = match self.state {
            State::PullFailed { since } => Some(since + MOMENT),
            State::Running { since } => self.fate(behaviour).map(|(after, _)| since + after),
            State::Crashed(exit) => Some(exit.finished + MOMENT),
            State::BackingOff { until } => Some(until),
            State::Creating | State::Ended(_) => None,
        };
        due.filter(|due| *due > now)
    }

    fn next_state(&mut self, behaviour: Behaviour, now: Timestamp) -> Option<State> {
        let pulls = behaviour != Behaviour::PullFails;
        match self.state {
            State::Creating if !pulls => Some(State::PullFailed { since: now }),
            State::Creating | State::PullFailed { .. } if pulls => {
                Some(State::Running { since: now })
            }
            State::Running { since } => {
                let (_, code) = self
                    .fate(behaviour)
                    .filter(|(after, _)| since + *after <= now)?;
                let exit = Exit {
                    code,
                    started: since,
                    finished: now,
                };
                let restarts = code != 0 && self.role.restarts_on_failure;
                Some(if restarts {
                    State::Crashed(exit)
                } else {
                    State::Ended(exit)
                })
            }
            State::Crashed(exit) if exit.finished + MOMENT <= now => {
                self.previous = Some(exit);
                // As a kubelet's, the first restart is immediate; but the waits are 1, 2 and 4 s, not 10, 20 and 40.
                let seconds = (1 << self.restarts.min(3)) / 2;
                Some(State::BackingOff {
                    until: now + Duration::from_secs(seconds),
                })
            }
            State::BackingOff { until } if until <= now => {
                self.restarts += 1;
                Some(State::Running { since: now })
            }
            _ => None,
        }
    }

    /// How long a run lasts, and its exit code, if it ends.
    fn fate(&self, behaviour: Behaviour) -> Option<(Duration, i32)> {
        if self
            .spec
            .command
            .iter()
            .flatten()
            .next()
            .is_some_and(|command| command == PULL_CHECK)
        {
            return Some((Duration::ZERO, 128));
        }
        match behaviour {
            Behaviour::Crashes => Some((Duration::ZERO, 1)),
            Behaviour::RestartsOnce if self.restarts == 0 => Some((Duration::ZERO, 1)),
            Behaviour::CrashesAfter(delay) => Some((delay, 1)),
            Behaviour::NeverReady => None,
            _ => self.role.finishes.then_some((MOMENT, 0)),
        }
    }

    fn behaviour(&self, world: &World, node: &str) -> Behaviour {
        // The sample add-on crashes as it would on a real node.
        let from_env = || {
            let variable = self
                .spec
                .env
                .iter()
                .flatten()
                .find(|it| it.name == CRASH_VARIABLE)?;
            Some(Behaviour::CrashesAfter(Duration::from_secs(
                variable.value.as_ref()?.parse().ok()?,
            )))
        };
        (world
            .local_behaviours
            .get(&(node.into(), self.image().into())))
        .or(world.behaviours.get(self.image()))
        .copied()
        .or_else(from_env)
        .unwrap_or_default()
    }

    /// Ends it, because its pod is being deleted.
    pub fn stop(&mut self, now: Timestamp) {
        self.ready = false;
        self.state = State::Ended(match self.state {
            State::Ended(exit) | State::Crashed(exit) => exit,
            State::Running { since } if !self.role.finishes => Exit {
                code: 0,
                started: since,
                finished: now,
            },
            _ => Exit {
                code: 137,
                started: now,
                finished: now,
            },
        });
    }

    pub fn exit_code(&self) -> Option<i32> {
        match self.state {
            State::Ended(exit) => Some(exit.code),
            _ => None,
        }
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.state, State::Creating | State::PullFailed { .. })
    }

    /// For an init container: whether it has succeeded or, as a sidecar, has started.
    pub fn lets_the_next_start(&self) -> bool {
        if self.role.finishes {
            self.exit_code() == Some(0)
        } else {
            self.has_started()
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ready
    }

    fn image(&self) -> &str {
        self.spec.image.as_deref().unwrap_or_default()
    }

    /// Its entry in the pod's status. `not_started` is the reason it gives before its turn.
    pub fn status(&self, not_started: &str, now: Timestamp) -> Value {
        let (name, image) = (&self.spec.name, self.image());
        let waiting = |reason: &str, message: String| json!({"waiting": {"reason": reason, "message": message}});
        let state = match self.state {
            State::Creating => json!({"waiting": {"reason": not_started}}),
            State::PullFailed { since } if now < since + MOMENT => waiting(
                "ErrImagePull",
                format!("failed to pull and unpack image {image:?}: not found"),
            ),
            State::PullFailed { .. } => waiting(
                "ImagePullBackOff",
                format!("Back-off pulling image {image:?}"),
            ),
            State::Running { since } => json!({"running": {"startedAt": api_time(since)}}),
            State::BackingOff { .. } => waiting(
                "CrashLoopBackOff",
                format!("back-off restarting failed container={name}"),
            ),
            State::Crashed(exit) | State::Ended(exit) => exit.state(),
        };
        let image_id = self
            .has_started()
            .then(|| format!("sha256:{}", hex::encode(Sha256::digest(image))));
        json!({
            "name": name,
            "image": image,
            "imageID": image_id.unwrap_or_default(),
            "ready": self.ready,
            "started": matches!(self.state, State::Running { .. }),
            "restartCount": self.restarts,
            "state": state,
            "lastState": self.previous.map_or(json!({}), Exit::state),
        })
    }
}

impl Exit {
    fn state(self) -> Value {
        let reason = match self.code {
            0 => "Completed",
            128 => "StartError",
            _ => "Error",
        };
        json!({"terminated": {
            "exitCode": self.code,
            "reason": reason,
            "startedAt": api_time(self.started),
            "finishedAt": api_time(self.finished),
        }})
    }
}
