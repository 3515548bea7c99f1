//! Everything that can stand between an Installation and Ready. Its `Display` is the status message.

use holdfast_crds::KindRef;

use super::{
    object::ObjectKey,
    observed::{Cause, Refusal},
    reason::Reason,
    windows::NextWindow,
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Blocker {
    #[error("reading the sources")]
    Reading,
    #[error("{0}")]
    InvalidSource(String),
    #[error("{0}")]
    SourceUnavailable(String),
    #[error("{0}")]
    DigestMismatch(String),
    #[error("this operator (version {version}) does not understand {0}; upgrade the operator", version = env!("CARGO_PKG_VERSION"))]
    Unsupported(String),
    #[error(
        "revision {number} cannot be read: {cause}; restore its Secrets, or set the annotation \
         holdfast.dev/retry to a new value to start again from what is running"
    )]
    RevisionUnreadable { number: i64, cause: String },
    #[error("waiting for a replica of the operator's present image to take over")]
    OutdatedReplica,
    #[error("waiting for Installation {name}, which {state}")]
    Dependency {
        name: String,
        state: &'static str,
        /// Whether that one is at work, and will stall by itself if it does not get on.
        is_reconciling: bool,
    },
    #[error("dependsOn has a cycle: {}", .0.join(" -> "))]
    DependencyCycle(Vec<String>),
    #[error("{}", .0.join("; "))]
    NotOwned(Vec<String>),
    #[error("{}", .0.join("; "))]
    Preflight(Vec<String>),
    #[error("checking that the new images pull")]
    CheckingImages,

    #[error("cannot {verb} {what}: {message}")]
    Unreadable {
        verb: &'static str,
        what: String,
        message: String,
    },
    #[error("the API for {what} is unavailable: {message}")]
    ApiUnavailable { what: String, message: String },
    #[error("{key}: the cluster does not serve {} in {api_version}", key.kind)]
    NotServed {
        key: ObjectKey,
        api_version: String,
        expected: bool,
    },
    #[error("cannot {verb} {key}: {}", refusal.message)]
    Refused {
        verb: &'static str,
        key: ObjectKey,
        refusal: Refusal,
        lasting: bool,
    },
    #[error(
        "{key} keeps being changed by {manager}, so repairs are slowed down; stop that writer, or \
         leave the field to it with spec.ignore"
    )]
    FieldConflict { key: ObjectKey, manager: String },
    #[error(
        "{key} keeps being changed by {manager}; stop the controller that installed it, and do not delete \
         that controller's custom resource before then, as the add-on would go with it"
    )]
    StillControlled { key: ObjectKey, manager: String },

    #[error(
        "the generated {0} is gone, and is not made again, as new keys can make data unreadable; \
         restore it, or set the annotation holdfast.dev/retry to a new value to generate new keys"
    )]
    SecretLost(ObjectKey),
    #[error(
        "the generated {key} has been replaced by one that belongs to {owner}; stop that one's controller, and then \
         restore the Secret, or run `holdfast retry` to use this one and restart the pods that read it"
    )]
    SecretReplaced { key: ObjectKey, owner: String },

    /// Something that time should settle.
    #[error("{key}: {what}")]
    Waiting { key: ObjectKey, what: String },
    /// A pod is starting on a node that has just joined, as some node of a large cluster always has.
    #[error("{key}: {what}")]
    Joining { key: ObjectKey, what: String },
    #[error("check {name}{}: {what}", state.words())]
    Check {
        name: String,
        what: String,
        state: CheckState,
    },
    /// A pod or a Job that has failed for good.
    #[error("{key}: {what}")]
    Failed { key: ObjectKey, what: String },
    #[error("{key}: {what}; its update strategy leaves the old pods to you")]
    LeftToOwner { key: ObjectKey, what: String },
    #[error(
        "{key}: the canaries are healthy; run `holdfast promote`, or set the annotation \
         holdfast.dev/promote to {revision}"
    )]
    AwaitingPromotion { key: ObjectKey, revision: i64 },
    #[error("no window of upgrade.windows is open; {0}")]
    OutsideWindow(NextWindow),
    #[error("{key}: {what}")]
    Drain {
        key: ObjectKey,
        what: String,
        state: DrainState,
    },
    #[error("no progress in {timeout}: {cause}")]
    TimedOut {
        timeout: String,
        cause: Box<Blocker>,
    },

    #[error("{key} is in use by {by}")]
    InUse { key: ObjectKey, by: String },
    #[error(
        "{0}; run `holdfast retry` to go on, or set deletionPolicy: Orphan to leave the add-on as it is"
    )]
    DeleteHooks(String),
}

/// How a check stands that has not passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckState {
    Pending,
    /// It cannot be made, which is no fault of the release.
    Unavailable,
    Failed,
    /// It has failed for a cause that a rollback would repeat.
    Halts,
}

/// Why a node's agent may not restart yet. None of this is a fault of the release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DrainState {
    Evicting,
    /// A pod may not be evicted.
    Blocked,
    /// Other nodes are being drained.
    Queued,
    /// Someone else is to drain it.
    LeftToOthers,
}

impl CheckState {
    fn words(self) -> &'static str {
        match self {
            Self::Pending => " has not passed yet",
            Self::Unavailable => " cannot be made",
            Self::Failed | Self::Halts => " has failed",
        }
    }
}

impl Blocker {
    pub fn drain_state(&self) -> Option<DrainState> {
        match self {
            Self::Drain { state, .. } => Some(*state),
            _ => None,
        }
    }

    /// Whether it holds up a rollout through no fault of the release, so that no time-out runs.
    pub fn pauses(&self) -> bool {
        let is_for_others = self
            .drain_state()
            .is_some_and(|it| it != DrainState::LeftToOthers);
        is_for_others || self.check_state() == Some(CheckState::Unavailable)
    }

    pub fn check_state(&self) -> Option<CheckState> {
        match self {
            Self::Check { state, .. } => Some(*state),
            _ => None,
        }
    }

    pub fn waiting(key: &ObjectKey, what: impl Into<String>) -> Self {
        let (key, what) = (key.clone(), what.into());
        Self::Waiting { key, what }
    }

    pub fn failed(key: &ObjectKey, what: impl Into<String>) -> Self {
        let (key, what) = (key.clone(), what.into());
        Self::Failed { key, what }
    }

    /// The blocker to name first.
    pub fn foremost(blockers: &[Self]) -> Option<&Self> {
        blockers.iter().min_by_key(|it| {
            (
                !it.stalls(),
                !it.pauses(),
                it.awaits_person(),
                matches!(it, Self::Joining { .. }),
            )
        })
    }

    /// The apiserver has answered a read of a kind with this status code.
    pub fn unreadable(verb: &'static str, kind: &KindRef, code: u16, message: String) -> Self {
        let what = format!("{} in {}", kind.kind, kind.api_version);
        match code {
            404 | 503 => Self::ApiUnavailable { what, message },
            _ => Self::Unreadable {
                verb,
                what,
                message,
            },
        }
    }

    /// The reason in conditions and Events, for those that have one whatever else is going on.
    pub fn reason(&self) -> Option<Reason> {
        Some(match self {
            Self::InvalidSource(_) => Reason::InvalidSource,
            Self::SourceUnavailable(_) => Reason::SourceUnavailable,
            Self::DigestMismatch(_) => Reason::DigestMismatch,
            Self::Unsupported(_) => Reason::Unsupported,
            Self::RevisionUnreadable { .. } => Reason::RevisionUnreadable,
            Self::Dependency { .. } => Reason::DependencyNotReady,
            Self::DependencyCycle(_) => Reason::DependencyCycle,
            Self::NotOwned(_) => Reason::NotOwned,
            Self::Preflight(_) => Reason::PreflightFailed,
            Self::Unreadable { .. } => Reason::WatchFailed,
            Self::ApiUnavailable { .. } => Reason::ApiUnavailable,
            Self::NotServed {
                expected: false, ..
            } => Reason::ApiUnavailable,
            Self::Refused { refusal, .. } if refusal.cause == Cause::NamespaceTerminating => {
                Reason::NamespaceTerminating
            }
            Self::Refused { .. } if self.is_failure() => Reason::WriteRefused,
            Self::FieldConflict { .. } | Self::StillControlled { .. } => Reason::FieldConflict,
            Self::SecretLost(_) | Self::SecretReplaced { .. } => Reason::SecretLost,
            Self::LeftToOwner { .. } => Reason::AwaitingOwner,
            Self::AwaitingPromotion { .. } => Reason::AwaitingPromotion,
            Self::Check {
                state: CheckState::Unavailable,
                ..
            } => Reason::CheckUnavailable,
            Self::OutsideWindow(_) => Reason::AwaitingWindow,
            Self::Drain {
                state: DrainState::Blocked,
                ..
            } => Reason::DrainBlocked,
            Self::InUse { .. } => Reason::InUse,
            Self::DeleteHooks(_) => Reason::AwaitingRetry,
            _ => return None,
        })
    }

    /// Whether it takes more than time to go away.
    pub fn stalls(&self) -> bool {
        match self {
            Self::SourceUnavailable(_) | Self::DigestMismatch(_) | Self::Dependency { .. } => false,
            Self::Check { .. } | Self::Drain { .. } => self.is_failure(),
            Self::Failed { .. } | Self::TimedOut { .. } => true,
            _ => self.reason().is_some() && !self.awaits_person(),
        }
    }

    /// Whether it shows that the revision is bad, so that there is no point in waiting.
    pub fn is_failure(&self) -> bool {
        match self {
            Self::Refused {
                refusal, lasting, ..
            } => *lasting && refusal.cause.is_definite(),
            Self::Check { state, .. } => matches!(state, CheckState::Failed | CheckState::Halts),
            _ => matches!(self, Self::Failed { .. } | Self::TimedOut { .. }),
        }
    }

    /// Whether it is meant to last, so that no time-out runs.
    pub fn awaits_person(&self) -> bool {
        matches!(
            self,
            Self::LeftToOwner { .. }
                | Self::AwaitingPromotion { .. }
                | Self::OutsideWindow(_)
                | Self::Drain {
                    state: DrainState::LeftToOthers,
                    ..
                }
        )
    }

    /// Whether no watch tells of its end, so that it must be tried again after a back-off.
    pub fn needs_retry(&self) -> bool {
        matches!(
            self,
            Self::InvalidSource(_)
                | Self::SourceUnavailable(_)
                | Self::DigestMismatch(_)
                | Self::RevisionUnreadable { .. }
                | Self::OutdatedReplica
                | Self::NotOwned(_)
                | Self::Preflight(_)
                | Self::Unreadable { .. }
                | Self::ApiUnavailable { .. }
                | Self::NotServed { .. }
                | Self::Refused { .. }
                | Self::SecretLost(_)
                | Self::SecretReplaced { .. }
                | Self::Drain {
                    state: DrainState::Blocked,
                    ..
                }
        )
    }
}
