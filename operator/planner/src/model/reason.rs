//! The reasons of conditions and Events. Their names are part of the API.

use holdfast_crds::InstallationStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Reason {
    Installed,
    Progressing,
    AwaitingPromotion,
    AwaitingOwner,
    AwaitingWindow,
    DrainBlocked,
    CheckUnavailable,
    Suspended,
    Uninstalling,
    AwaitingRetry,

    InvalidSource,
    SourceUnavailable,
    DigestMismatch,
    DependencyNotReady,
    DependencyCycle,
    NotOwned,
    PreflightFailed,

    InstallFailed,
    RollingBack,
    RolledBack,
    RollbackFailed,
    Halted,

    Degraded,
    FieldConflict,
    WriteRefused,
    NamespaceTerminating,
    SecretLost,
    ApiUnavailable,
    WatchFailed,
    RevisionUnreadable,
    Unsupported,

    InUse,
    NothingHeld,
    ChangeReverted,
}

impl Reason {
    /// The reason of `Ready`. `None` before the first status, and for a reason of a newer operator's.
    pub fn of(status: &InstallationStatus) -> Option<Self> {
        let ready = status.conditions.iter().find(|it| it.type_ == "Ready")?;
        ready.reason.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it stands until the operator has acted on a retry.
    pub fn awaits_retry(self) -> bool {
        use Reason::*;
        matches!(
            self,
            AwaitingRetry
                | RevisionUnreadable
                | RolledBack
                | Halted
                | RollbackFailed
                | InstallFailed
                | SecretLost
        )
    }
}
