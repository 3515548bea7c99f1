//! The health of each object of an Installation, for a person to read. It judges as the operator does.

use serde::Serialize;

use super::{
    Age, Blocker, Context, Fact, Stage, World, conditions,
    facts::all,
    history::{self, Mode},
    inventory,
    member::{State, WorkloadPod},
    pods,
    removal::{self, Removal},
    survey::WorkloadPods,
    sync,
};
use crate::model::{
    object::{Kind, Manifest},
    observed::{Crd, Live, Summary, Workload},
    revision::Revision,
};

#[derive(Serialize)]
pub struct ObjectStatus {
    pub object: String,
    pub health: ObjectHealth,
    pub message: String,
    /// The least well first.
    pub pods: Vec<PodStatus>,
}

#[derive(Serialize)]
pub struct PodStatus {
    pub name: String,
    pub node: String,
    pub health: ObjectHealth,
    pub message: String,
}

/// In the order in which they deserve a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum ObjectHealth {
    Failed,
    Waiting,
    Missing,
    Drifted,
    Soaking,
    /// It is as an earlier revision had it.
    Old,
    Held,
    Kept,
    Healthy,
}

/// The least well first, and else in the order in which they are written.
pub fn tree(world: &World) -> Fact<Vec<ObjectStatus>> {
    let fallback = Default::default();
    let mut ctx = Context::new(world, world.stored.spec.as_ref().unwrap_or(&fallback));
    history::load(&mut ctx)?;
    inventory::read(&mut ctx)?;
    let ctx = &ctx;
    if let Some(fault) = ctx.inventory.faults().next() {
        return Err(fault.clone().into());
    }
    let Some(goal) = ctx.goal() else {
        return Ok(Vec::new());
    };

    let mut manifests: Vec<_> = goal.manifests().collect();
    manifests.sort_by_key(|manifest| Stage::of(manifest.key.class()));
    let mut branches = all(manifests.into_iter().map(|it| branch(ctx, &goal, it)))?;
    let prune_candidates = ctx.prune_candidates(|key| goal.objects.contains_key(key));
    let implied = super::namespaces::implied(ctx, &goal);
    branches.extend(all(prune_candidates.iter().map(|live| {
        let object = live.key.to_string();
        let held = ctx.status.held.iter().find(|held| held.object == object);
        let (health, message) = match (held, removal::kept_as(ctx, live, Removal::Prune(&goal))?) {
            _ if implied.contains(&live.key) => (ObjectHealth::Healthy, String::new()),
            (Some(held), _) => (ObjectHealth::Held, format!("it is in use by {}", held.by)),
            (None, Some(why)) => (ObjectHealth::Kept, why),
            (None, None) => (ObjectHealth::Old, "it is to be pruned".into()),
        };
        Ok(ObjectStatus {
            object,
            health,
            message,
            pods: leaves(ctx, live)?,
        })
    }))?);
    branches.sort_by_key(|branch| branch.health);
    Ok(branches)
}

fn branch(ctx: &Context, goal: &Revision, manifest: &Manifest) -> Fact<ObjectStatus> {
    let live = ctx.live(&manifest.key);
    let pods = live.as_ref().map(|live| leaves(ctx, live)).transpose();
    let (health, message) = verdict(ctx, goal, manifest, live.as_deref())?;
    Ok(ObjectStatus {
        object: manifest.key.to_string(),
        health,
        message,
        pods: pods?.unwrap_or_default(),
    })
}

fn verdict(
    ctx: &Context,
    goal: &Revision,
    manifest: &Manifest,
    live: Option<&Live>,
) -> Fact<(ObjectHealth, String)> {
    let (key, desired) = (&manifest.key, ctx.desired(goal, manifest));
    let healthy = (ObjectHealth::Healthy, String::new());
    let judged = key.class().is_workload();
    let health = judged
        .then(|| pods::judge(ctx, goal, manifest))
        .transpose()?;
    let Some(live) = live else {
        // A Job that has completed may expire, and a Namespace may be someone else's.
        let excused = match key.class() {
            Kind::Namespace => (ctx
                .facts
                .object(&manifest.kind_ref(), key, Age::UNTIL_RETRY)?)
            .is_some(),
            _ => health.is_some_and(|health| health.done),
        };
        return Ok(if excused {
            healthy
        } else {
            (ObjectHealth::Missing, String::new())
        });
    };
    if let Some(blocker) = health
        .as_ref()
        .and_then(|it| conditions::foremost(&it.blockers))
    {
        let text = blocker.to_string();
        let text = text.strip_prefix(&format!("{key}: ")).unwrap_or(&text);
        let failed = matches!(blocker, Blocker::Failed { .. });
        return Ok((
            if failed {
                ObjectHealth::Failed
            } else {
                ObjectHealth::Waiting
            },
            text.into(),
        ));
    }
    Ok(match &live.summary {
        _ if live.deleting => (ObjectHealth::Waiting, "it is being deleted".into()),
        _ if !desired.is_origin_of(live) => {
            (ObjectHealth::Old, "it has not been updated yet".into())
        }
        // In a rollout, the status may not have the fingerprint of the last write yet.
        _ if ctx.mode() == Mode::Steady && !sync::has_no_drift(ctx, &desired, live) => {
            let manager = live.other_manager.as_deref().unwrap_or("someone");
            (ObjectHealth::Drifted, format!("{manager} has changed it"))
        }
        Summary::Link {
            complaint: Some(complaint),
            ..
        }
        | Summary::Crd(Crd {
            complaint: Some(complaint),
            ..
        }) => (ObjectHealth::Waiting, complaint.clone()),
        _ if health.is_some_and(|health| !health.done) => (ObjectHealth::Waiting, String::new()),
        _ => healthy,
    })
}

fn leaves(ctx: &Context, live: &Live) -> Fact<Vec<PodStatus>> {
    let Some(workload) = live.workload() else {
        return Ok(Vec::new());
    };
    let Some(survey) = WorkloadPods::take(ctx, live, workload)? else {
        return Ok(Vec::new());
    };
    let members = survey.members(live);
    let mut leaves: Vec<_> = (members.iter().map(|it| leaf(ctx, live, workload, it))).collect();
    leaves.sort_by_cached_key(|leaf| (leaf.health, leaf.node.clone()));
    Ok(leaves)
}

fn leaf(ctx: &Context, live: &Live, workload: &Workload, member: &WorkloadPod) -> PodStatus {
    // Of a DaemonSet's new pods only the first soak, and the status names their nodes.
    let is_canary = ctx.status.daemon_sets.iter().any(|fleet| {
        (&fleet.namespace, &fleet.name) == (&live.key.namespace, &live.key.name)
            && fleet.soaking_nodes.contains(&member.pod.node)
    });
    let soaks = ctx.mode() == Mode::Forward
        && ctx.is_on_trial(member.live.created)
        && (is_canary || live.key.class().has_replicas());
    let trouble = |otherwise: &str| member.pod.trouble.clone().unwrap_or(otherwise.into());
    let (health, message) = match member.state(ctx, workload, soaks) {
        _ if member.is_down() => (ObjectHealth::Waiting, "its node is down".into()),
        _ if member.live.deleting => (ObjectHealth::Old, "it is stopping".into()),
        State::Crashing => (ObjectHealth::Failed, trouble("it keeps crashing")),
        State::Starting => (ObjectHealth::Waiting, trouble("it is not ready")),
        State::Soaking(until) => (
            ObjectHealth::Soaking,
            format!("it must stay up until {until}"),
        ),
        State::Healthy if member.updated || live.key.class() == Kind::Job => {
            (ObjectHealth::Healthy, String::new())
        }
        State::Healthy => (ObjectHealth::Old, "it runs an earlier template".into()),
    };
    PodStatus {
        name: member.live.key.name.clone(),
        node: member.pod.node.clone(),
        health,
        message,
    }
}
