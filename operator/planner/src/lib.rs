//! Every decision: from revisions, observations and the time, to the next writes and the status.
//!
//! A plan holds no client and no clock. It takes the steps that are possible now and returns. It is
//! made afresh each time from what is in the cluster, so a crash between two steps loses nothing.
//!
//! Each folder uses only those before it: `model`, `context`, `health`, `kinds`, `checks`, `removal`,
//! `daemonset`, `apply`, `preflight`, `lifecycle`, and then `status` and `explain`.

#![forbid(unsafe_code)]

mod apply;
mod checks;
mod context;
mod daemonset;
mod explain;
mod health;
mod kinds;
mod lifecycle;
pub mod model;
mod preflight;
mod removal;
mod status;

use std::{collections::BTreeSet, sync::Arc};

use context::{Context, Step, ownership};
use holdfast_crds::{InstallationSpec, InstallationStatus, RevisionRef};
use jiff::Timestamp;
use lifecycle::Decision;
use model::{object::ObjectKey, revision::Revision};
use status::throttle;

pub use apply::Stage;
pub use context::{Phase, previous as previous_revision};
pub use explain::{Change, Effect, ObjectHealth, ObjectStatus, Preview, preview, tree};
pub use lifecycle::{evidence::Evidence, target::is_in_image};
pub use model::{
    blocker::Blocker,
    desired::Fingerprint,
    facts::{
        Age, Fact, Facts, FieldConflict, FullObject, ListWatch, PrometheusQuery, Refused, Resource,
        Right, Unknown, all,
    },
    reason::Reason,
    world::{SourceNotes, Wanted, World, WriteResults},
    write::{Action, Cascade, Write, target_of},
};

/// The next steps, to be taken in the order of the fields.
#[derive(Debug)]
pub struct Plan {
    /// Whether the Installation must carry our finalizer.
    pub finalizer: bool,
    /// Revisions whose Secrets have been deleted, to store again.
    pub restore: Vec<(RevisionRef, Arc<Revision>)>,
    /// Revisions to store.
    pub record: Vec<(RevisionRef, Arc<Revision>)>,
    /// What to save of a revision that has just failed.
    pub evidence: Option<Evidence>,
    pub status: InstallationStatus,
    /// Writes that do not depend on each other.
    pub writes: Vec<Write>,
    /// What to say of those writes, each in a Warning Event.
    pub notices: Vec<String>,
    /// The objects that no other Installation may create, even while they are missing.
    pub claim: Vec<ObjectKey>,
    /// Whether there is nothing to do before `wake` but to store a status that can wait.
    pub can_wait: bool,
    /// When a timer runs out.
    pub wake: Option<Timestamp>,
    /// Whether something that failed should be tried again after a back-off.
    pub retry: bool,
}

/// Returns `None` if a fact that it asked for is still missing.
pub fn plan(world: &World) -> Option<Plan> {
    let fallback = InstallationSpec::default();
    let ctx = Context::new(world, world.stored.spec.as_ref().unwrap_or(&fallback));
    let decision = match lifecycle::decide(&ctx) {
        Ok(decision) => decision,
        Err(Unknown::Pending) => return None,
        Err(Unknown::Failed(blocker)) => Decision {
            withheld: Some(*blocker),
            ..Decision::of(&ctx, Step::none())
        },
    };
    let (status, overdue) = status::of(&decision);
    let evidence = match lifecycle::evidence::of(&decision.ctx, &status) {
        Ok(evidence) => evidence,
        Err(Unknown::Pending) => return None,
        Err(Unknown::Failed(_)) => None,
    };
    let Decision {
        ctx,
        mut step,
        withheld,
        ..
    } = decision;

    let record = ctx.unstored();
    let mut written = BTreeSet::new();
    step.writes
        .retain(|write| written.insert(write.key.clone()));
    let is_idle = step.writes.is_empty() && record.is_empty();
    let pause = throttle::may_wait(&world.stored.status, &status, world.now).filter(|_| is_idle);
    Some(Plan {
        finalizer: decision.finalizer,
        restore: decision.restore,
        record,
        evidence,
        status,
        notices: status::notices::of(&ctx, &step.writes),
        claim: ownership::claim(&ctx),
        can_wait: pause.is_some(),
        wake: step
            .wake
            .into_iter()
            .chain(pause)
            .chain(overdue)
            .filter(|time| *time > world.now)
            .min(),
        retry: step.needs_retry() || withheld.is_some_and(|it| it.needs_retry()),
        writes: step.writes,
    })
}
