//! The health of each object of an Installation, for a person to read. It judges as the operator does.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    Age, Blocker, Fact, World, all,
    apply::Stage,
    checks::object,
    context::{Context, Phase},
    health::{Health, PodState, Read, WorkloadPod, WorkloadPods},
    kinds::namespace,
    lifecycle::converge,
    model::{
        object::{Kind, Manifest},
        observed::{Crd, Live, Summary},
        revision::Revision,
    },
    removal::{self, Removal, prune},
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
    let ctx = &super::prepared(world, world.stored.spec.as_ref().unwrap_or(&fallback))?;
    let Some(goal) = ctx.goal() else {
        return Ok(Vec::new());
    };

    let mut manifests: Vec<_> = goal.manifests().collect();
    manifests.sort_by_key(|manifest| Stage::of(manifest.key.class()));
    let workloads = goal.workloads().map(|it| &it.key);
    let mut healths =
        BTreeMap::from_iter(workloads.zip(converge::judge_each(ctx, &goal, Read::Watched)?));
    let mut objects = all(manifests
        .into_iter()
        .map(|it| wanted(ctx, &goal, it, healths.remove(&it.key))))?;
    for (manifest, step) in object::unhealthy(ctx, &goal)? {
        let name = manifest.map(|it| it.key.to_string());
        let shown = objects
            .iter_mut()
            .find(|it| Some(&it.object) == name.as_ref() && it.health == ObjectHealth::Healthy);
        if let Some((shown, blocker)) = shown.zip(step.blockers.first()) {
            (shown.health, shown.message) = held_up_by(blocker, &shown.object);
        }
    }
    let implied = namespace::implied(ctx, &goal)
        .into_iter()
        .filter_map(|key| ctx.live(&key));
    objects.extend(implied.map(|live| ObjectStatus {
        object: live.key.to_string(),
        health: ObjectHealth::Healthy,
        message: String::new(),
        pods: Vec::new(),
    }));
    objects.extend(all(prune::candidates(ctx, &goal)
        .iter()
        .map(|live| dropped(ctx, &goal, live)))?);
    objects.sort_by_key(|object| object.health);
    Ok(objects)
}

fn dropped(ctx: &Context, goal: &Revision, live: &Live) -> Fact<ObjectStatus> {
    let object = live.key.to_string();
    let held = ctx.status.held.iter().find(|held| held.object == object);
    let (health, message) = match (held, removal::kept_as(ctx, live, Removal::Prune(goal))?) {
        (Some(held), _) => (ObjectHealth::Held, format!("it is in use by {}", held.by)),
        (None, Some(why)) => (ObjectHealth::Kept, why),
        (None, None) => (ObjectHealth::Old, "it is to be pruned".into()),
    };
    Ok(ObjectStatus {
        object,
        health,
        message,
        pods: pod_statuses(ctx, live, None)?,
    })
}

fn wanted(
    ctx: &Context,
    goal: &Revision,
    manifest: &Manifest,
    judged: Option<Health>,
) -> Fact<ObjectStatus> {
    let live = ctx.live(&manifest.key);
    let pods = live
        .as_ref()
        .map(|live| pod_statuses(ctx, live, judged.as_ref()))
        .transpose();
    let (health, message) = health_of(ctx, goal, manifest, live.as_deref(), judged)?;
    Ok(ObjectStatus {
        object: manifest.key.to_string(),
        health,
        message,
        pods: pods?.unwrap_or_default(),
    })
}

pub fn health_of(
    ctx: &Context,
    goal: &Revision,
    manifest: &Manifest,
    live: Option<&Live>,
    health: Option<Health>,
) -> Fact<(ObjectHealth, String)> {
    let (key, desired) = (&manifest.key, ctx.desired(goal, manifest));
    let healthy = (ObjectHealth::Healthy, String::new());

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
        .and_then(|it| Blocker::foremost(&it.blockers))
        .filter(|it| !ctx.spec.suspend || it.drain_state().is_none())
    {
        return Ok(held_up_by(blocker, &key.to_string()));
    }
    if let Some(note) = health
        .as_ref()
        .filter(|it| !it.done)
        .and_then(|it| it.step.notes.first())
    {
        return Ok((
            ObjectHealth::Waiting,
            note.replacen(&key.to_string(), "it", 1),
        ));
    }
    Ok(match &live.summary {
        _ if live.deleting => (ObjectHealth::Waiting, "it is being deleted".into()),
        _ if !desired.is_origin_of(live) => {
            (ObjectHealth::Old, "it has not been updated yet".into())
        }
        // In a rollout, the status may not have the fingerprint of the last write yet.
        _ if Phase::of(&ctx.status) == Phase::Steady && !ctx.has_no_drift(&desired, live) => {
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

fn held_up_by(blocker: &Blocker, object: &str) -> (ObjectHealth, String) {
    let health = if blocker.is_failure() {
        ObjectHealth::Failed
    } else {
        ObjectHealth::Waiting
    };
    (
        health,
        blocker.to_string().replacen(&format!("{object}: "), "", 1),
    )
}

fn pod_statuses(ctx: &Context, live: &Live, health: Option<&Health>) -> Fact<Vec<PodStatus>> {
    let Some(workload) = live.workload() else {
        return Ok(Vec::new());
    };
    let Some(seen) = WorkloadPods::read(ctx, live, workload, Read::Watched)? else {
        return Ok(Vec::new());
    };
    let own = seen.made_by(live);
    let state = |pod: &WorkloadPod| {
        let judged = health.and_then(|it| it.unhealthy.get(&pod.live.uid));
        judged
            .copied()
            .unwrap_or_else(|| pod.state(ctx, workload, false))
    };
    let mut statuses = Vec::from_iter(own.iter().map(|it| pod_status(ctx, live, it, state(it))));
    statuses.sort_by_cached_key(|it| (it.health, it.node.clone()));
    Ok(statuses)
}

/// Whether the status holds something against a pod that looks well just now, as between two crashes.
fn is_blamed(ctx: &Context, pod: &WorkloadPod) -> bool {
    let ready = ctx.world.stored.condition("Ready");
    ready.is_some_and(|it| it.status != "True" && it.message.contains(&pod.describe()))
}

fn pod_status(ctx: &Context, live: &Live, pod: &WorkloadPod, state: PodState) -> PodStatus {
    let trouble = |otherwise: &str| pod.summary.trouble.clone().unwrap_or(otherwise.into());
    let (health, message) = match state {
        _ if pod.is_down() => (ObjectHealth::Waiting, "its node is down".into()),
        _ if pod.live.deleting => (ObjectHealth::Old, "it is stopping".into()),
        PodState::Checking => (
            ObjectHealth::Waiting,
            "its node has not passed its checks".into(),
        ),
        PodState::Crashing => (ObjectHealth::Failed, trouble("it keeps crashing")),
        PodState::Starting => (ObjectHealth::Waiting, trouble("it is not ready")),
        PodState::Soaking(until) => (ObjectHealth::Soaking, pod.describe_soak(until)),
        PodState::Healthy if pod.updated && is_blamed(ctx, pod) => {
            let health = if ctx.status.failure.is_some() {
                ObjectHealth::Failed
            } else {
                ObjectHealth::Waiting
            };
            (health, "it is Ready just now; see the message above".into())
        }
        PodState::Healthy if pod.updated || live.key.class() == Kind::Job => {
            (ObjectHealth::Healthy, String::new())
        }
        PodState::Healthy => (ObjectHealth::Old, "it runs an earlier template".into()),
    };
    PodStatus {
        name: pod.live.key.name.clone(),
        node: pod.summary.node.clone(),
        health,
        message,
    }
}
