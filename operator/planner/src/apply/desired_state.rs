//! What should exist now: the goal, widened by what older revisions' pods still need.

use std::{collections::BTreeMap, sync::Arc};

use holdfast_crds::Needed;
use jiff::{SignedDuration, Timestamp};

use super::Stage;
use crate::{
    context::Context,
    kinds::{config, crd, node_ports, rbac, secret, webhook},
    model::{
        config_copies,
        desired::Desired,
        object::{Kind, Manifest, ObjectKey, hooks},
        revision::Revision,
        time::later,
    },
};

/// A role that selects no other is never written to.
const AGGREGATION: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone)]
pub struct Staged {
    pub desired: Desired,
    pub stage: Stage,
    /// Whether it is only there for old pods. Such an object is repaired, and holds nothing back.
    pub leftover: bool,
}

pub type DesiredState = BTreeMap<ObjectKey, Staged>;

pub fn of(ctx: &Context, goal: &Revision) -> DesiredState {
    let (rights, schemas) = (ctx.olds(Needed::Rights), ctx.olds(Needed::Schemas));
    let (rights, schemas) = (borrowed(&rights), borrowed(&schemas));
    let mut desired_state = DesiredState::new();
    let mut add = |desired: Desired, stage, leftover| {
        let key = desired.manifest.key.clone();
        desired_state.entry(key).or_insert(Staged {
            desired,
            stage,
            leftover,
        });
    };

    for moved in goal
        .manifests()
        .flat_map(|it| node_ports::moving_to(ctx, goal, it))
    {
        match goal.objects.get(&moved.from.manifest.key) {
            Some(staying) => add(ctx.desired(goal, staying), Stage::Config, false),
            None if ctx
                .status
                .ledger
                .hooks
                .as_ref()
                .is_some_and(|it| hooks::after(it.event).is_some()) => {}
            None => add(node_ports::given_up(moved.from), Stage::Config, true),
        }
    }
    for original in config::held(ctx, goal) {
        add(original, Stage::Config, true);
    }
    for copy in config_copies::of(goal).values() {
        add(ctx.desired(goal, copy), Stage::Config, false);
    }
    for manifest in goal.manifests() {
        let kind = manifest.key.class();
        for bridge in rbac::role_bridges(manifest, &rights) {
            add(ctx.desired(goal, &bridge), Stage::Accounts, false);
        }
        let mut desired = widened(ctx, ctx.desired(goal, manifest), &rights, &schemas);
        if kind == Kind::Job {
            desired = config::for_one_run(goal, desired, ctx.live_at(goal, manifest).as_deref());
        }
        add(desired, Stage::of(kind), false);
        for bridge in bridges(manifest, &rights) {
            // A stage early, so that it is there before the binding is replaced.
            add(ctx.desired(goal, &bridge), Stage::Roles, false);
        }
    }

    let is_hook_now = |key: &ObjectKey| {
        goal.hooks
            .iter()
            .any(|it| it.key == *key && hooks::installs(it.body()))
    };
    // What a failed revision added is not put back, as it may be the very thing that failed.
    for (record, old) in ctx
        .needed(Needed::Rights)
        .filter(|(r, _)| r.failure.is_none() || r.healthy.is_some())
    {
        let copies = config_copies::of(old);
        for manifest in old
            .manifests()
            .chain(copies.values())
            .filter(|m| !goal.objects.contains_key(&m.key) && !is_hook_now(&m.key))
        {
            let stage = Stage::of(manifest.key.class());
            let needed = match stage {
                Stage::Roles | Stage::Bindings => true,
                Stage::Accounts | Stage::Config | Stage::Services => record.needed == Needed::Whole,
                _ => false,
            };
            if needed && !secret::generated(ctx.spec).any(|(key, _)| key == manifest.key) {
                let desired = ctx
                    .as_last_written(&manifest.key)
                    .unwrap_or_else(|| ctx.desired(old, manifest));
                add(widened(ctx, desired, &rights, &[]), stage, true);
            }
        }
    }
    desired_state
}

/// The roles, bindings, CRDs and config of the goal that have parts of older revisions.
pub fn widened_keys<'a>(goal: &'a Revision, desired_state: &DesiredState) -> Vec<&'a ObjectKey> {
    let widens = |kind: Kind| {
        kind.is_role()
            || kind.is_binding()
            || kind.is_config()
            || kind == Kind::CustomResourceDefinition
    };
    let is_widened = |manifest: &&Manifest| {
        widens(manifest.key.class())
            && desired_state
                .get(&manifest.key)
                .is_some_and(|it| it.desired.manifest != **manifest)
    };
    goal.manifests()
        .filter(is_widened)
        .map(|it| &it.key)
        .collect()
}

fn bridges(manifest: &Manifest, rights: &[&Revision]) -> Vec<Manifest> {
    match manifest.key.class().is_binding() {
        true => rbac::bridges(manifest, &versions(&manifest.key, rights)),
        false => Vec::new(),
    }
}

/// Whether deleting this object in order to replace it would take a right from running pods.
pub fn lacks_a_bridge(ctx: &Context, key: &ObjectKey) -> bool {
    let (goal, rights) = (ctx.goal(), ctx.olds(Needed::Rights));
    let manifest = goal.as_ref().and_then(|goal| goal.objects.get(key));
    let mut bridges = manifest
        .into_iter()
        .flat_map(|it| bridges(it, &borrowed(&rights)));
    bridges.any(|bridge| ctx.live(&bridge.key).is_none_or(|live| live.deleting))
}

/// Whether a ClusterRole must stay as it is, as what keeps its old rights is not in force yet. The rules of an
/// aggregated one are filled in by a controller.
pub fn awaits_role_bridges(ctx: &Context, role: &Manifest) -> Option<Timestamp> {
    let bridges = rbac::role_bridges(role, &borrowed(&ctx.olds(Needed::Rights)));
    let due = bridges
        .iter()
        .filter_map(|bridge| match ctx.live(&bridge.key) {
            None => Some(Timestamp::MAX),
            Some(live)
                if bridge.body().get("aggregationRule").is_some()
                    && live.other_manager.is_none() =>
            {
                Some(later(live.created, AGGREGATION))
            }
            Some(_) => None,
        });
    due.max()
        .filter(|due| ctx.now < *due && !ctx.allows().undoes)
}

/// Adds the grants of the revisions in `rights`, or the CRD versions of those in `schemas`. A webhook
/// is kept from locking Holdfast out.
pub fn widened(
    ctx: &Context,
    desired: Desired,
    rights: &[&Revision],
    schemas: &[&Revision],
) -> Desired {
    let key = desired.manifest.key.clone();
    match key.class() {
        Kind::CustomResourceDefinition => {
            crd::with_added_fields(ctx, crd::union(desired, &versions(&key, schemas)))
        }
        kind if kind.is_role() || kind.is_binding() => {
            rbac::union(desired, &versions(&key, rights))
        }
        _ => webhook::exempting(ctx, desired),
    }
}

/// What to keep an object at while its turn to change has not come.
pub fn meanwhile(ctx: &Context, key: &ObjectKey) -> Option<Desired> {
    let desired = ctx.as_before(key)?;
    let (rights, schemas) = (ctx.olds(Needed::Rights), ctx.olds(Needed::Schemas));
    Some(widened(
        ctx,
        desired,
        &borrowed(&rights),
        &borrowed(&schemas),
    ))
}

fn versions<'a>(key: &ObjectKey, revisions: &[&'a Revision]) -> Vec<&'a Manifest> {
    revisions
        .iter()
        .filter_map(|revision| revision.objects.get(key))
        .collect()
}

fn borrowed(revisions: &[Arc<Revision>]) -> Vec<&Revision> {
    revisions.iter().map(|revision| &**revision).collect()
}
