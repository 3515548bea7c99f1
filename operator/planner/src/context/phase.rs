//! The phase of an Installation, and the one table of what each phase allows.

use holdfast_crds::{InstallationStatus, RevisionRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// No revision has been healthy yet.
    Installing,
    Upgrading,
    /// The target has failed, and everything stays where it is.
    Halted,
    /// Returning to the last healthy revision, after a failure or a revert of the spec.
    RollingBack,
    /// No rollout is under way.
    Steady,
}

#[derive(Clone, Copy)]
pub struct Allows {
    /// Objects and pods are brought to the goal. Without this they are only repaired.
    pub advances: bool,
    /// The goal has to prove itself: pods are tried first and soak, DaemonSets go last and may await a
    /// promotion, the start limit runs, and a failure ends the rollout.
    pub verifies: bool,
    /// A DaemonSet's first new pods are canaries, and a node that goes down with one counts against it.
    pub has_canaries: bool,
    /// What a failed revision put in the way is removed, replaced again or passed.
    pub undoes: bool,
    /// A stage that is blocked does not hold back the later ones.
    pub skips_blocked: bool,
    /// Roles and CRDs narrow, and what the goal drops is pruned. In the other phases only a workload
    /// or a webhook that is in the way goes.
    pub prunes: bool,
    pub excuses: Excuses,
}

/// The workloads whose pods are not waited for if they were unhealthy before the rollout.
#[derive(Clone, Copy)]
pub enum Excuses {
    Nothing,
    Unchanged,
    All,
}

impl Phase {
    pub fn of(status: &InstallationStatus) -> Self {
        if status.current.is_none() {
            Self::Installing
        } else if status.rollout.is_none() {
            Self::Steady
        } else if goal_of(status) == status.current.as_ref() {
            Self::RollingBack
        } else if status.failure.is_some() {
            Self::Halted
        } else {
            Self::Upgrading
        }
    }

    #[rustfmt::skip]
    pub(crate) fn allows(self) -> Allows {
        use Excuses::*;
        let                      (advances, verifies, has_canaries, undoes, skips_blocked, prunes, excuses) = match self {
            Self::Installing  => (true,     false,    false,        false,  false,         false,  Nothing),
            Self::Upgrading   => (true,     true,     true,         false,  false,         false,  Unchanged),
            Self::Halted      => (false,    false,    true,         false,  false,         false,  Nothing),
            Self::RollingBack => (true,     false,    false,        true,   true,          false,  All),
            Self::Steady      => (true,     false,    false,        false,  true,          true,   Nothing),
        };
        Allows { advances, verifies, has_canaries, undoes, skips_blocked, prunes, excuses }
    }
}

/// The revision that the add-on is being brought to, or kept at.
pub(super) fn goal_of(status: &InstallationStatus) -> Option<&RevisionRef> {
    match &status.failure {
        Some(failure) if failure.rollback => status.current.as_ref(),
        _ => status.target.as_ref(),
    }
}
