//! What deleting an Installation does. It goes by labels alone, as the revisions may be gone first.

use std::sync::Arc;

use holdfast_crds::{DeletionPolicy, Held};
use serde_json::json;

use super::{
    Age, Blocker, Cascade, Fact, Pass, Unknown, Write, converge, facts::all, generated, history,
    in_use, inventory, pods, pull, target_of,
};
use crate::{
    labels,
    object::{Kind, ObjectKey},
    observed::Live,
};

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
        // The API groups of CRDs have a dot, and these few of Kubernetes' own do too.
        let built_in = [
            "networking",
            "rbac.authorization",
            "storage",
            "admissionregistration",
            "scheduling",
            "node",
            "coordination",
            "discovery",
            "flowcontrol.apiserver",
        ];
        let custom = key.group.contains('.')
            && !key
                .group
                .strip_suffix(".k8s.io")
                .is_some_and(|g| built_in.contains(&g));
        match key.class() {
            kind if kind.is_webhook() => Self::Hooks,
            Kind::APIService | Kind::CustomResourceDefinition => Self::Crds,
            Kind::ServiceAccount => Self::Accounts,
            Kind::Namespace => Self::Namespaces,
            Kind::DaemonSet => Self::Agents,
            kind if kind.pod_spec().is_some() => Self::Workloads,
            _ if custom => Self::CustomResources,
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

    let purge = pass.spec.deletion_policy == DeletionPolicy::Purge;
    let mut objects = pass.strays(|key| key.class().holds_data() && !purge);
    if purge {
        let generated = generated::existing(pass)?;
        objects.extend(
            generated
                .values()
                .filter(|live| live.mark(labels::GENERATED) == Some(pass.name))
                .cloned(),
        );
    }
    // A volume needs all of its driver in order to be detached and deleted.
    let drivers: Vec<_> = objects
        .iter()
        .filter(|live| live.key.class() == Kind::CSIDriver)
        .cloned()
        .collect();
    if unused(pass, &drivers)?.len() < drivers.len() {
        return keep_running(pass);
    }

    let Some(step) = objects.iter().map(|live| Step::of(&live.key)).min() else {
        pass.finalizer = awaits_the_watch(pass)?;
        return Ok(());
    };
    // A pod that checks an image holds the add-on's account, and is only collected after us.
    pull::tidy(pass)?;
    objects.retain(|live| Step::of(&live.key) == step);
    for live in unused(pass, &objects)? {
        match matches!(step, Step::Workloads | Step::Agents) && !live.deleting {
            true => pass.attempt(Write::delete_with(&live, Cascade::Foreground)),
            false => pass.remove(&live),
        };
    }
    Ok(())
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

/// Those that nothing uses. The others are reported.
fn unused(pass: &mut Pass, objects: &[Arc<Live>]) -> Fact<Vec<Arc<Live>>> {
    // A CRD of ours that stays would hold its conversion Service for ever, with no pod behind it.
    let own_crd = |user: &Live| user.crd().is_some() && user.owner() == Some(pass.name);
    // And our own pods would hold our driver, when it is for us to remove them.
    let own_pod = |user: &Live| {
        pass.ours().any(|ours| {
            ours.key.namespace == user.key.namespace
                && user.pod().is_some_and(|pod| pod.is_of(&ours.key))
        })
    };
    let counts = |user: &Live| !own_crd(user) && !own_pod(user);
    let users = all(objects
        .iter()
        .map(|live| in_use::user_among(pass, &live.key, counts)))?;
    let mut unused = Vec::new();
    for (live, user) in objects.iter().zip(users) {
        let Some(user) = user.filter(|_| !live.deleting) else {
            unused.push(live.clone());
            continue;
        };
        let (key, by) = (live.key.clone(), pods::describe(&user));
        pass.status.held.push(Held {
            object: key.to_string(),
            by: by.clone(),
        });
        pass.block(Blocker::InUse { key, by });
    }
    Ok(unused)
}

/// An add-on that must stay is still repaired, if its revision can still be read.
fn keep_running(pass: &mut Pass) -> Fact<()> {
    match history::load(pass) {
        Err(Unknown::Failed(_)) => return Ok(()),
        other => other?,
    }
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
