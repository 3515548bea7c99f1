//! Every decision: from revisions, observations and the time, to the next writes and the status.
//!
//! A plan holds no client and no clock. It takes the steps that are possible now and returns. It is
//! made afresh each time from what is in the cluster, so a crash between two steps loses nothing.

mod admission;
mod admit;
mod adopt;
mod agents;
mod before;
mod blocker;
mod conditions;
mod context;
mod contract;
mod controllers;
mod converge;
mod crds;
mod desired;
mod disruption;
mod empty_files;
mod facts;
mod fleet;
mod generated;
mod health;
mod history;
mod in_use;
mod inventory;
mod irreversible;
mod jobs;
mod member;
mod namespaces;
mod pace;
mod placeholders;
mod placement;
mod pod_checks;
mod pods;
mod preflight;
mod preview;
mod pull;
mod quota;
mod rbac;
mod recovery;
mod removal;
mod replace;
mod restarts;
mod rights;
mod rollout;
mod stage;
mod start_limit;
mod survey;
mod sync;
mod time;
mod tokens;
mod tree;
mod uninstall;
mod wants;
mod write;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use holdfast_crds::{DeletionPolicy, InstallationSpec, InstallationStatus, RevisionRef};
use jiff::Timestamp;

use crate::model::{
    labels,
    object::ObjectKey,
    observed::{Live, Stored},
    revision::Revision,
};
use context::Context;

pub use blocker::Blocker;
pub use desired::Fingerprint;
pub use facts::{
    Age, Fact, Facts, FieldConflict, FullObject, ListWatch, Refused, Resource, Right, Unknown, all,
};
pub use preview::{Change, Effect, Preview, preview};
pub use stage::Stage;
pub use tree::{ObjectHealth, ObjectStatus, tree};
pub use write::{Action, Cascade, Write, target_of};

/// What the spec and its sources ask for, or why that is not known.
pub type Wanted = Result<Arc<Revision>, Blocker>;

/// All that a plan is made from.
pub struct World<'a> {
    pub installation: &'a Live,
    pub stored: &'a Stored,
    pub wanted: &'a Wanted,
    pub notes: &'a SourceNotes,
    /// Where the Lease and the revisions are.
    pub operator_namespace: &'a str,
    pub results: &'a WriteResults,
    pub facts: &'a dyn Facts,
    pub now: Timestamp,
}

/// What reading and rendering the sources found, beside the objects.
#[derive(Debug, Default)]
pub struct SourceNotes {
    pub warnings: Vec<String>,
    pub empty_files: BTreeSet<String>,
}

/// What the answers to writes have told us since the status was last stored.
#[derive(Debug, Default)]
pub struct WriteResults {
    pub fingerprints: HashSet<Fingerprint>,
    pub warnings: Vec<String>,
}

/// The next steps, to be taken in the order of the fields.
#[derive(Debug)]
pub struct Plan {
    /// Whether the Installation must carry our finalizer.
    pub finalizer: bool,
    /// Revisions whose Secrets have been deleted, to store again.
    pub restore: Vec<(RevisionRef, Arc<Revision>)>,
    /// Revisions to store.
    pub record: Vec<(RevisionRef, Arc<Revision>)>,
    pub status: InstallationStatus,
    /// Writes that do not depend on each other.
    pub writes: Vec<Write>,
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
    let spec = world.stored.spec.as_ref().unwrap_or(&fallback);
    let mut ctx = Context::new(world, spec);
    match decide(&mut ctx) {
        Ok(()) => {}
        Err(Unknown::Pending) => return None,
        Err(Unknown::Failed(blocker)) => {
            ctx = Context::new(world, spec);
            ctx.gate = Some(*blocker);
        }
    }
    Some(ctx.finish())
}

fn decide(ctx: &mut Context) -> Fact<()> {
    if ctx.world.installation.deleting {
        return uninstall::uninstall(ctx);
    }
    if let Err(what) = &ctx.world.stored.spec {
        return Err(Blocker::Unsupported(what.clone()).into());
    }
    history::load(ctx)?;
    history::restore_lost(ctx)?;
    inventory::read(ctx)?;
    if ctx.spec.suspend {
        rollout::look_only(ctx)?;
    } else {
        admit::admit(ctx)?;
        rollout::advance(ctx)?;
        pull::tidy(ctx)?;
    }
    // Even an orphaned add-on needs us once more if a DaemonSet is to get its strategy back.
    let rolls = |write: &Write| write.desired().is_some_and(|desired| desired.rolling);
    let rolling =
        ctx.writes.iter().any(rolls) || ctx.ours().any(|live| live.mark(labels::ROLLING).is_some());
    ctx.finalizer = rolling || ctx.spec.deletion_policy != DeletionPolicy::Orphan;
    Ok(())
}
