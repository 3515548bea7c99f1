//! What `holdfast plan` and `holdfast status` show. Both ask the operator's own rules.

mod drift;
mod preview;
mod tree;

use holdfast_crds::InstallationSpec;

use crate::{
    Fact, World,
    context::{Context, inventory},
    lifecycle::revisions,
};

pub use preview::{Change, Effect, Preview, preview};
pub use tree::{ObjectHealth, ObjectStatus, tree};

/// The context that a plan would have, or why some objects cannot be seen.
fn prepared<'a>(world: &'a World, spec: &'a InstallationSpec) -> Fact<Context<'a>> {
    let ctx = inventory::read(&revisions::load(&Context::new(world, spec))?)?;
    let fault = ctx.inventory.faults().next().cloned();
    fault.map_or(Ok(ctx), |fault| Err(fault.into()))
}
