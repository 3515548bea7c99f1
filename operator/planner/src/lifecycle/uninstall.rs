//! What deleting an Installation does. It goes by labels, as the revisions may be gone first.

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::{DeletionPolicy, Drain, Held};

use super::{Decision, converge, hooks::uninstall as hooks, revisions};
use crate::{
    Age, Blocker, Cascade, Fact, Unknown, all,
    apply::sync,
    checks::helper,
    context::{Context, LISTED, Outcome, Step, Update, inventory},
    daemonset::{self, handover},
    kinds::{Turn, secret},
    model::{
        labels,
        object::{Kind, Manifest, ObjectKey},
        observed::Live,
        revision::Revision,
    },
    preflight::pull,
    removal::{self, Removal, Verdict, finalizers, volumes},
    target_of,
};

/// The order of removal. Each group is gone before the next begins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Webhooks,
    /// While their controller still runs to release them.
    CustomResources,
    Crds,
    Workloads,
    /// After the other workloads, whose volumes they may have to unmount.
    DaemonSets,
    Accounts,
    Rest,
    Namespaces,
}

impl Order {
    fn of(key: &ObjectKey) -> Self {
        match key.class() {
            kind if kind.is_webhook() => Self::Webhooks,
            Kind::APIService | Kind::CustomResourceDefinition => Self::Crds,
            Kind::ServiceAccount => Self::Accounts,
            Kind::Namespace => Self::Namespaces,
            Kind::DaemonSet => Self::DaemonSets,
            kind if kind.pod_spec().is_some() => Self::Workloads,
            _ if key.is_custom() => Self::CustomResources,
            _ => Self::Rest,
        }
    }
}

pub fn decide<'a>(ctx: &Context<'a>) -> Fact<Decision<'a>> {
    if !ctx.has_finalizer() {
        return Ok(Decision::of(ctx, Step::none()));
    }
    let ctx = &inventory::read(ctx)?.after([Update::Held(Vec::new())]);
    let uncordons = daemonset::drain::release(ctx, &BTreeSet::new())?;
    if uncordons.outcome != Outcome::Settled {
        return Ok(Decision::of(ctx, uncordons));
    }
    if ctx.spec.deletion_policy == DeletionPolicy::Orphan || operator_is_being_removed(ctx)? {
        // Kubernetes is about to take the template to every node.
        let loaded = &with_revisions(ctx)?;
        let proven =
            daemonset::put_back_proven(loaded).and(each_daemon_set(loaded, finish_handover)?);
        if proven.outcome != Outcome::Settled {
            return Ok(Decision::of(ctx, proven));
        }
        // It would not drain them, so there the DaemonSet stays OnDelete.
        if ctx.spec.upgrade.nodes.drain != Drain::Never {
            return Ok(Decision {
                finalizer: false,
                ..Decision::of(ctx, Step::none())
            });
        }
        return Ok(Decision {
            finalizer: daemonset::rolling(ctx).next().is_some(),
            ..Decision::of(ctx, daemonset::restore_strategies(ctx)?)
        });
    }
    if let Err(what) = &ctx.world.stored.spec {
        return Err(Blocker::Unsupported(what.clone()).into());
    }
    if let Some(fault) = ctx.inventory.faults().next() {
        return Err(fault.clone().into());
    }
    let ctx = &with_revisions(ctx)?;

    let purge = ctx.spec.deletion_policy == DeletionPolicy::Purge;
    let removal = if purge {
        Removal::Purge
    } else {
        Removal::Uninstall
    };
    let mut objects = ctx.prune_candidates(|key| key.class().holds_data() && !purge);
    if purge {
        let generated = secret::existing(ctx)?;
        let is_ours = |live: &&Arc<Live>| live.mark(labels::GENERATED) == Some(ctx.name);
        objects.extend(generated.values().filter(is_ours).cloned());
    }
    let held = held_for_volumes(ctx, &objects, removal)?;
    if !held.is_empty() {
        return Ok(Decision::of(ctx, hold(held).and(keep_running(ctx)?)));
    }
    if hooks::are_to_begin(ctx) {
        let held = holds(ctx, &objects, removal)?;
        let step = if held.is_empty() {
            hooks::begin(ctx)?
        } else {
            hold(held)
        };
        let repairs = if step.changes_course() {
            Step::none()
        } else {
            keep_running(ctx)?
        };
        return Ok(Decision::of(ctx, step.and(repairs)));
    }
    if let Some(step) = hooks::before(ctx)? {
        return Ok(Decision::of(ctx, step));
    }
    objects.retain(|live| !hooks::need(ctx, live));
    remove_in_order(ctx, objects, removal)
}

/// Creates a DaemonSet whose predecessor is gone, as its pods would be left with none.
fn finish_handover(ctx: &Context, goal: &Revision, daemon_set: &Manifest) -> Fact<Step> {
    if !handover::is_under_way(ctx, goal, daemon_set) {
        return Ok(Step::none());
    }
    match daemonset::turn(ctx, goal, ctx.desired(goal, daemon_set))? {
        Turn::Apply(desired) => sync::object(ctx, desired),
        Turn::Instead(step) => Ok(step),
        Turn::Replace(_) => Ok(Step::none()),
    }
}

/// Pods that no DaemonSet has adopted would not go with the add-on.
fn gather_orphans(ctx: &Context, goal: &Revision, daemon_set: &Manifest) -> Fact<Step> {
    match handover::has_orphans(ctx, goal, daemon_set)? {
        false => Ok(Step::none()),
        true if ctx.live(&daemon_set.key).is_none() => finish_handover(ctx, goal, daemon_set),
        true => Ok(Step::blocked(Blocker::waiting(
            &daemon_set.key,
            "it has yet to adopt its predecessor's pods",
        ))),
    }
}

fn each_daemon_set(
    ctx: &Context,
    step: fn(&Context, &Revision, &Manifest) -> Fact<Step>,
) -> Fact<Step> {
    let goal = ctx.goal();
    Step::all(
        goal.iter()
            .flat_map(|goal| goal.daemon_sets().map(move |it| step(ctx, goal, it))),
    )
}

fn with_revisions<'a>(ctx: &Context<'a>) -> Fact<Context<'a>> {
    match revisions::load(ctx) {
        Err(Unknown::Failed(_)) => Ok(ctx.clone()),
        loaded => loaded,
    }
}

/// The objects that the guard holds, each with its user.
fn holds<'a>(
    ctx: &Context,
    objects: impl IntoIterator<Item = &'a Arc<Live>>,
    removal: Removal,
) -> Fact<Vec<(ObjectKey, String)>> {
    let judged = all(objects.into_iter().map(|live| {
        Ok(match removal::judge(ctx, live, removal)? {
            Verdict::Hold(by) => Some((live.key.clone(), by)),
            _ => None,
        })
    }))?;
    Ok(judged.into_iter().flatten().collect())
}

fn remove_in_order<'a>(
    ctx: &Context<'a>,
    mut objects: Vec<Arc<Live>>,
    removal: Removal,
) -> Fact<Decision<'a>> {
    // A pod that checks an image holds the add-on's account, and is only collected after us.
    let mut step = pull::clean_up(ctx, None)?.and(helper::clean_up(ctx)?);
    objects.sort_by_key(|live| Order::of(&live.key));
    let mut kept = Vec::new();
    for group in objects.chunk_by(|a, b| Order::of(&a.key) == Order::of(&b.key)) {
        if Order::of(&group[0].key) >= Order::Workloads {
            let handovers = each_daemon_set(ctx, gather_orphans)?;
            if handovers.outcome != Outcome::Settled {
                return Ok(Decision::of(ctx, step.and(handovers)));
            }
        }
        let verdicts = all(group.iter().map(|live| removal::judge(ctx, live, removal)))?;
        let is_done = verdicts.iter().all(|it| matches!(it, Verdict::Keep(_)));
        if matches!(removal, Removal::Purge) {
            step += Step::all(group.iter().map(|it| finalizers::release(ctx, it)))?;
        }
        let mut held = Vec::new();
        for (live, verdict) in group.iter().zip(verdicts) {
            let cascade = match Order::of(&live.key) {
                Order::Workloads | Order::DaemonSets => Cascade::Foreground,
                _ => Cascade::Background,
            };
            match verdict {
                Verdict::Hold(by) => held.push((live.key.clone(), by)),
                Verdict::Keep(why) => kept.push((live.key.to_string(), why)),
                verdict => step += removal::carry_out(ctx, live, verdict, cascade),
            }
        }
        if !is_done {
            return Ok(Decision::of(ctx, step.and(hold(held))));
        }
    }

    if let Some(hook) = hooks::after(ctx)? {
        return Ok(Decision::of(ctx, step.and(hook)));
    }

    // What stays is told in the status and in an Event before the Installation goes.
    kept.truncate(LISTED);
    step.notes.extend(
        kept.iter()
            .map(|(object, why)| format!("{object} is kept, as {why}")),
    );
    let kept = Vec::from_iter(kept.into_iter().map(|(object, _)| object));
    let untold = !kept.is_empty() && kept != ctx.world.stored.status.kept;
    let unseen = !untold && awaits_the_watch(ctx)?;
    step.retry |= unseen;
    Ok(Decision {
        finalizer: untold || unseen,
        ..Decision::of(ctx, step.and(Update::Kept(kept)))
    })
}

/// A volume needs all of its driver in order to be detached and deleted.
fn held_for_volumes(
    ctx: &Context,
    objects: &[Arc<Live>],
    removal: Removal,
) -> Fact<Vec<(ObjectKey, String)>> {
    let drivers = objects
        .iter()
        .filter(|live| live.key.class() == Kind::CSIDriver);
    let mut held = holds(ctx, drivers, removal)?;
    for live in objects
        .iter()
        .filter(|live| live.key.class().is_workload() && !live.deleting)
    {
        if held.is_empty()
            && let Some(by) = volumes::holder(ctx, &live.key, None)?
        {
            held.push((live.key.clone(), by));
        }
    }
    Ok(held)
}

/// Reports objects, each with its user.
fn hold(held: Vec<(ObjectKey, String)>) -> Step {
    let listed = held.iter().map(|(key, by)| Held {
        object: key.to_string(),
        by: by.clone(),
    });
    let listed = Update::Held(listed.collect());
    Step::from_iter(
        held.into_iter()
            .map(|(key, by)| Step::blocked(Blocker::InUse { key, by })),
    )
    .and(listed)
}

/// Whether a create that got no answer has made an object that the watch has yet to show. Once the
/// Installation is gone, nobody would collect it.
fn awaits_the_watch(ctx: &Context) -> Fact<bool> {
    let objects = all(ctx.status.tombstones.iter().map(|intent| {
        let (kind, key) = target_of(intent);
        ctx.facts.object(&kind, &key, Age::Fresh)
    }))?;
    let is_unseen = |live: &Arc<Live>| {
        live.owner() == Some(ctx.name) && matches!(ctx.inventory.labelled(&live.key), Ok(None))
    };
    Ok(objects.into_iter().flatten().any(|it| is_unseen(&it.live)))
}

/// Deleting the CRD deletes every Installation, which is no wish to remove the add-ons (P6).
fn operator_is_being_removed(ctx: &Context) -> Fact<bool> {
    let key = Kind::CustomResourceDefinition.key("", "installations.holdfast.dev");
    let crd = ctx
        .facts
        .object(&Kind::CustomResourceDefinition.v1(), &key, Age::Fresh)?;
    Ok(crd.is_none_or(|crd| crd.live.deleting))
}

/// An add-on that must stay is still repaired, if its revision can still be read.
fn keep_running(ctx: &Context) -> Fact<Step> {
    match ctx
        .goal()
        .filter(|_| ctx.status.rollout.is_none() && !ctx.spec.suspend && !hooks::have_begun(ctx))
    {
        Some(goal) => Ok(converge::round(ctx, &goal, false)?.1.best_effort()),
        None => Ok(Step::none()),
    }
}
