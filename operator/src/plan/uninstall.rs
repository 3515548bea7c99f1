//! What deleting an Installation does. It goes by labels, as the revisions may be gone first.

use std::sync::Arc;

use holdfast_crds::{DeletionPolicy, Held};
use serde_json::json;

use super::{
    Age, Blocker, Cascade, Fact, Pass, Unknown, Write, converge,
    facts::all,
    generated, history, inventory, pods, pull,
    removal::{self, Removal, Verdict, volumes},
    target_of,
};
use crate::{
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

pub fn uninstall(pass: &mut Pass) -> Fact<()> {
    if !pass.finalizer {
        return Ok(());
    }
    inventory::read(pass)?;
    pass.status.held.clear();
    if pass.spec.deletion_policy == DeletionPolicy::Orphan || operator_is_being_removed(pass)? {
        return orphan(pass);
    }
    if let Err(what) = &pass.world.stored.spec {
        return Err(Blocker::Unsupported(what.clone()).into());
    }
    if let Some(fault) = pass.inventory.faults().next() {
        return Err(fault.clone().into());
    }

    match history::load(pass) {
        Err(Unknown::Failed(_)) => {}
        other => other?,
    }

    let purge = pass.spec.deletion_policy == DeletionPolicy::Purge;
    let removal = if purge {
        Removal::Purge
    } else {
        Removal::Uninstall
    };
    let mut objects = pass.strays(|key| key.class().holds_data() && !purge);
    if purge {
        let generated = generated::existing(pass)?;
        let is_ours = |live: &&Arc<Live>| live.mark(labels::GENERATED) == Some(pass.name);
        objects.extend(generated.values().filter(is_ours).cloned());
    }
    if serves_volumes(pass, &objects, removal)? {
        return keep_running(pass);
    }

    // A pod that checks an image holds the add-on's account, and is only collected after us.
    pull::tidy(pass)?;
    objects.sort_by_key(|live| Step::of(&live.key));
    let mut kept = Vec::new();
    for step in objects.chunk_by(|a, b| Step::of(&a.key) == Step::of(&b.key)) {
        let verdicts = all(step.iter().map(|live| removal::judge(pass, live, removal)))?;
        let is_done = verdicts.iter().all(|it| matches!(it, Verdict::Keep(_)));
        for (live, verdict) in step.iter().zip(verdicts) {
            let cascade = match Step::of(&live.key) {
                Step::Workloads | Step::Agents => Cascade::Foreground,
                _ => Cascade::Background,
            };
            match verdict {
                Verdict::Hold(by) => hold(pass, live, by),
                Verdict::Keep(why) => kept.push((live.key.to_string(), why)),
                verdict => drop(removal::carry_out(pass, live, verdict, cascade)),
            }
        }
        if !is_done {
            return Ok(());
        }
    }

    // What stays is told in the status and in an Event before the Installation goes.
    kept.truncate(LISTED);
    pass.notes.extend(
        kept.iter()
            .map(|(object, why)| format!("{object} is kept, as {why}")),
    );
    pass.status.kept = kept.into_iter().map(|(object, _)| object).collect();
    let untold = !pass.notes.is_empty() && pass.status.kept != pass.world.stored.status.kept;
    pass.finalizer = untold || awaits_the_watch(pass)?;
    Ok(())
}

/// A volume needs all of its driver in order to be detached and deleted.
fn serves_volumes(pass: &mut Pass, objects: &[Arc<Live>], removal: Removal) -> Fact<bool> {
    for live in objects
        .iter()
        .filter(|live| live.key.class() == Kind::CSIDriver)
    {
        if let Verdict::Hold(by) = removal::judge(pass, live, removal)? {
            hold(pass, live, by);
        }
    }
    for live in objects
        .iter()
        .filter(|live| live.key.class().is_workload() && !live.deleting)
    {
        if pass.status.held.is_empty()
            && let Some(by) = volumes::holder(pass, &live.key, None)?
        {
            hold(pass, live, by);
        }
    }
    Ok(!pass.status.held.is_empty())
}

fn hold(pass: &mut Pass, live: &Live, by: String) {
    let key = live.key.clone();
    pass.status.held.push(Held {
        object: key.to_string(),
        by: by.clone(),
    });
    pass.block(Blocker::InUse { key, by });
}

/// Whether a create that got no answer has made an object that the watch has yet to show. Once the
/// Installation is gone, nobody would collect it.
fn awaits_the_watch(pass: &mut Pass) -> Fact<bool> {
    let objects = all(pass.status.tombstones.iter().map(|intent| {
        let (kind, key) = target_of(intent);
        pass.facts.object(&kind, &key, Age::Fresh)
    }))?;
    let is_unseen = |live: &Arc<Live>| {
        live.owner() == Some(pass.name) && matches!(pass.inventory.labelled(&live.key), Ok(None))
    };
    let unseen = objects.into_iter().flatten().any(|it| is_unseen(&it.live));
    pass.retry |= unseen;
    Ok(unseen)
}

/// Deleting the CRD deletes every Installation, which is no wish to remove the add-ons (P6).
fn operator_is_being_removed(pass: &Pass) -> Fact<bool> {
    let key = Kind::CustomResourceDefinition.key("", "installations.holdfast.dev");
    let crd = pass
        .facts
        .object(&Kind::CustomResourceDefinition.v1(), &key, Age::Fresh)?;
    Ok(crd.is_none_or(|crd| crd.live.deleting))
}

/// An add-on that must stay is still repaired, if its revision can still be read.
fn keep_running(pass: &mut Pass) -> Fact<()> {
    if let Some(goal) = pass
        .goal()
        .filter(|_| pass.status.rollout.is_none() && !pass.spec.suspend)
    {
        pass.quietly(|pass| converge::converge(pass, &goal))?;
    }
    Ok(())
}

/// Gives each DaemonSet that was being rolled its own strategy back.
fn orphan(pass: &mut Pass) -> Fact<()> {
    let rolling: Vec<_> = pass
        .ours()
        .filter(|live| live.mark(labels::ROLLING).is_some())
        .cloned()
        .collect();
    for agent in &rolling {
        let selector = agent.workload().map_or("", |workload| &workload.selector);
        let pods = pass.facts.watch(&pods::feed(&agent.key, selector))?;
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
            pass.attempt(Write::merge(
                pod,
                json!({"metadata": {"ownerReferences": [agent.as_owner(true)]}}),
            ));
        }
        if aside.is_empty() {
            let labels = json!({labels::ROLLING: null, labels::APPLIED: null});
            let spec = json!({"updateStrategy": {"type": "RollingUpdate"}});
            pass.attempt(Write::merge(
                agent,
                json!({"metadata": {"labels": labels}, "spec": spec}),
            ));
        }
    }
    pass.finalizer = !rolling.is_empty();
    Ok(())
}
