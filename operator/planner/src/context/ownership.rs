//! Whose an object is. Preflight, apply, generated Secrets and `Purge` all ask here.

use holdfast_crds::Adopt;

use super::Context;
use crate::model::object::{Kind, ObjectKey};

pub enum Ownership {
    Ours,
    /// It is in our records and has no label, as when someone has created it again.
    Recorded,
    /// It is nobody's, and `spec.adopt` lets us take it.
    Adoptable,
    /// A Namespace that exists is used as it is.
    Shared,
    Foreign(Holder),
}

/// Who has an object that is not labelled as ours.
pub enum Holder {
    Nobody,
    Installation(String),
}

/// `label` is the Installation that the object names. If that one is gone, the object is nobody's.
pub fn of(ctx: &Context, key: &ObjectKey, label: Option<&str>, is_recorded: bool) -> Ownership {
    match label {
        _ if key.class() == Kind::Namespace => Ownership::Shared,
        Some(name) if name == ctx.name => Ownership::Ours,
        Some(name) if ctx.facts.peer(name).is_some() => {
            Ownership::Foreign(Holder::Installation(name.into()))
        }
        _ if is_recorded => Ownership::Recorded,
        _ if ctx.spec.adopt == Adopt::Unowned => Ownership::Adoptable,
        _ => Ownership::Foreign(Holder::Nobody),
    }
}

/// The objects that no other Installation may create, even while they are missing.
pub fn claim(ctx: &Context) -> Vec<ObjectKey> {
    let goal = ctx.goal();
    let keys = goal.iter().flat_map(|goal| goal.objects.keys());
    let is_free = |key: &&ObjectKey| {
        let labelled = ctx.inventory.labelled(key).ok().flatten();
        labelled.is_none_or(|live| live.owner() == Some(ctx.name))
    };
    keys.filter(|key| key.class() != Kind::Namespace)
        .filter(is_free)
        .cloned()
        .collect()
}

impl Holder {
    pub fn objection(&self, key: &ObjectKey) -> String {
        match self {
            Self::Installation(name) => format!(
                "{key} belongs to Installation {name}; to move it, drop it there and set adopt: Unowned here"
            ),
            Self::Nobody => format!(
                "{key} exists and belongs to no Installation; set adopt: Unowned to take it over"
            ),
        }
    }
}
