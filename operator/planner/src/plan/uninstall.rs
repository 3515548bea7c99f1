//! What deleting an Installation does. It goes by labels, as the revisions may be gone first.

use std::sync::Arc;

use holdfast_crds::{DeletionPolicy, Held};
use serde_json::json;

use super::{
    Age, Blocker, Cascade, Context, Fact, Unknown, Write, converge,
    facts::all,
    generated, history, inventory, pods, pull,
    removal::{self, Removal, Verdict, volumes},
    target_of,
};
use crate::model::{
    labels,
    object::{Kind, ObjectKey},
    observed::Live,
};

const LISTED: usize = 50;

/// The order of removal. Each step is gone before the next begins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Hooks,
    /// While their controller still runs to release them.
    CustomResources,
    Crds,
    Workloads,
    /// After the other workloads, whose volumes they may have to unmount.
    Agents,
    Accounts,
    Rest,
    Namespaces,
}

impl Step {
    fn of(key: &ObjectKey) -> Self {
        match key.class() {
            kind if kind.is_webhook() => Self::Hooks,
            Kind::APIService | Kind::CustomResourceDefinition => Self::Crds,
            Kind::ServiceAccount => Self::Accounts,
            Kind::Namespace => Self::Namespaces,
            Kind::DaemonSet => Self::Agents,
            kind if kind.pod_spec().is_some() => Self::Workloads,
            _ if key.is_custom() => Self::CustomResources,
            _ => Self::Rest,
        }
    }
}

pub fn uninstall(ctx: &mut Context) -> Fact<()> {
    if !ctx.finalizer {
        return Ok(());
    }
    inventory::read(ctx)?;
    ctx.status.held.clear();
    if ctx.spec.deletion_policy == DeletionPolicy::Orphan || operator_is_being_removed(ctx)? {
        return orphan(ctx);
    }
    if let Err(what) = &ctx.world.stored.spec {
        return Err(Blocker::Unsupported(what.clone()).into());
    }
    if let Some(fault) = ctx.inventory.faults().next() {
        return Err(fault.clone().into());
    }

    match history::load(ctx) {
        Err(Unknown::Failed(_)) => {}
        other => other?,
    }

    let purge = ctx.spec.deletion_policy == DeletionPolicy::Purge;
    let removal = if purge {
        Removal::Purge
    } else {
        Removal::Uninstall
    };
    let mut objects = ctx.prune_candidates(|key| key.class().holds_data() && !purge);
    if purge {
        let generated = generated::existing(ctx)?;
        let is_ours = |live: &&Arc<Live>| live.mark(labels::GENERATED) == Some(ctx.name);
        objects.extend(generated.values().filter(is_ours).cloned());
    }
    if serves_volumes(ctx, &objects, removal)? {
        return keep_running(ctx);
    }

    // A pod that checks an image holds the add-on's account, and is only collected after us.
    pull::tidy(ctx)?;
    objects.sort_by_key(|live| Step::of(&live.key));
    let mut kept = Vec::new();
    for step in objects.chunk_by(|a, b| Step::of(&a.key) == Step::of(&b.key)) {
        let verdicts = all(step.iter().map(|live| removal::judge(ctx, live, removal)))?;
        let is_done = verdicts.iter().all(|it| matches!(it, Verdict::Keep(_)));
        for (live, verdict) in step.iter().zip(verdicts) {
            let cascade = match Step::of(&live.key) {
                Step::Workloads | Step::Agents => Cascade::Foreground,
                _ => Cascade::Background,
            };
            match verdict {
                Verdict::Hold(by) => hold(ctx, live, by),
                Verdict::Keep(why) => kept.push((live.key.to_string(), why)),
                verdict => drop(removal::carry_out(ctx, live, verdict, cascade)),
            }
        }
        if !is_done {
            return Ok(());
        }
    }

    // What stays is told in the status and in an Event before the Installation goes.
    kept.truncate(LISTED);
    ctx.notes.extend(
        kept.iter()
            .map(|(object, why)| format!("{object} is kept, as {why}")),
    );
    ctx.status.kept = kept.into_iter().map(|(object, _)| object).collect();
    let untold = !ctx.notes.is_empty() && ctx.status.kept != ctx.world.stored.status.kept;
    ctx.finalizer = untold || awaits_the_watch(ctx)?;
    Ok(())
}

/// A volume needs all of its driver in order to be detached and deleted.
fn serves_volumes(ctx: &mut Context, objects: &[Arc<Live>], removal: Removal) -> Fact<bool> {
    for live in objects
        .iter()
        .filter(|live| live.key.class() == Kind::CSIDriver)
    {
        if let Verdict::Hold(by) = removal::judge(ctx, live, removal)? {
            hold(ctx, live, by);
        }
    }
    for live in objects
        .iter()
        .filter(|live| live.key.class().is_workload() && !live.deleting)
    {
        if ctx.status.held.is_empty()
            && let Some(by) = volumes::holder(ctx, &live.key, None)?
        {
            hold(ctx, live, by);
        }
    }
    Ok(!ctx.status.held.is_empty())
}

fn hold(ctx: &mut Context, live: &Live, by: String) {
    let key = live.key.clone();
    ctx.status.held.push(Held {
        object: key.to_string(),
        by: by.clone(),
    });
    ctx.block(Blocker::InUse { key, by });
}

/// Whether a create that got no answer has made an object that the watch has yet to show. Once the
/// Installation is gone, nobody would collect it.
fn awaits_the_watch(ctx: &mut Context) -> Fact<bool> {
    let objects = all(ctx.status.tombstones.iter().map(|intent| {
        let (kind, key) = target_of(intent);
        ctx.facts.object(&kind, &key, Age::Fresh)
    }))?;
    let is_unseen = |live: &Arc<Live>| {
        live.owner() == Some(ctx.name) && matches!(ctx.inventory.labelled(&live.key), Ok(None))
    };
    let unseen = objects.into_iter().flatten().any(|it| is_unseen(&it.live));
    ctx.retry |= unseen;
    Ok(unseen)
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
fn keep_running(ctx: &mut Context) -> Fact<()> {
    if let Some(goal) = ctx
        .goal()
        .filter(|_| ctx.status.rollout.is_none() && !ctx.spec.suspend)
    {
        ctx.quietly(|ctx| converge::converge(ctx, &goal))?;
    }
    Ok(())
}

/// Gives each DaemonSet that was being rolled its own strategy back.
fn orphan(ctx: &mut Context) -> Fact<()> {
    let rolling: Vec<_> = ctx
        .ours()
        .filter(|live| live.mark(labels::ROLLING).is_some())
        .cloned()
        .collect();
    for agent in &rolling {
        let selector = agent.workload().map_or("", |workload| &workload.selector);
        let pods = ctx.facts.watch(&pods::feed(&agent.key, selector))?;
        let is_aside = |live: &&Arc<Live>| {
            live.pod()
                .is_some_and(|pod| pod.set_aside_from.as_ref() == Some(&agent.uid))
        };
        let aside: Vec<_> = pods
            .values()
            .filter(is_aside)
            .filter(|pod| !pod.deleting)
            .collect();
        for pod in &aside {
            ctx.attempt(Write::merge(
                pod,
                json!({"metadata": {"ownerReferences": [agent.as_owner(true)]}}),
            ));
        }
        if aside.is_empty() {
            let labels = json!({labels::ROLLING: null, labels::APPLIED: null});
            let spec = json!({"updateStrategy": {"type": "RollingUpdate"}});
            ctx.attempt(Write::merge(
                agent,
                json!({"metadata": {"labels": labels}, "spec": spec}),
            ));
        }
    }
    ctx.finalizer = !rolling.is_empty();
    Ok(())
}
