//! The health of each object of an Installation, for a person to read. It judges as the operator does.

use serde::Serialize;

use super::{
    Age, Blocker, Fact, Pass, Stage, World, conditions,
    facts::all,
    history::{self, Mode},
    inventory,
    member::{Member, State},
    pods,
    removal::{self, Removal},
    survey::Survey,
    sync,
};
use crate::{
    object::{Kind, Manifest},
    observed::{Brief, Crd, Live, Workload},
    revision::Revision,
};

#[derive(Serialize)]
pub struct Branch {
    pub object: String,
    pub health: Wellness,
    pub message: String,
    /// The least well first.
    pub pods: Vec<Leaf>,
}

#[derive(Serialize)]
pub struct Leaf {
    pub name: String,
    pub node: String,
    pub health: Wellness,
    pub message: String,
}

/// In the order in which they deserve a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Wellness {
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
pub fn tree(world: &World) -> Fact<Vec<Branch>> {
    let fallback = Default::default();
    let mut pass = Pass::new(world, world.stored.spec.as_ref().unwrap_or(&fallback));
    history::load(&mut pass)?;
    inventory::read(&mut pass)?;
    let pass = &pass;
    if let Some(fault) = pass.inventory.faults().next() {
        return Err(fault.clone().into());
    }
    let Some(goal) = pass.goal() else {
        return Ok(Vec::new());
    };

    let mut manifests: Vec<_> = goal.manifests().collect();
    manifests.sort_by_key(|manifest| Stage::of(manifest.key.class()));
    let mut branches = all(manifests.into_iter().map(|it| branch(pass, &goal, it)))?;
    let strays = pass.strays(|key| goal.objects.contains_key(key));
    let implied = super::namespaces::implied(pass, &goal);
    branches.extend(all(strays.iter().map(|live| {
        let object = live.key.to_string();
        let held = pass.status.held.iter().find(|held| held.object == object);
        let (health, message) = match (held, removal::kept_as(pass, live, Removal::Prune(&goal))?) {
            _ if implied.contains(&live.key) => (Wellness::Healthy, String::new()),
            (Some(held), _) => (Wellness::Held, format!("it is in use by {}", held.by)),
            (None, Some(why)) => (Wellness::Kept, why),
            (None, None) => (Wellness::Old, "it is to be pruned".into()),
        };
        Ok(Branch {
            object,
            health,
            message,
            pods: leaves(pass, live)?,
        })
    }))?);
    branches.sort_by_key(|branch| branch.health);
    Ok(branches)
}

fn branch(pass: &Pass, goal: &Revision, manifest: &Manifest) -> Fact<Branch> {
    let live = pass.live(&manifest.key);
    let pods = live.as_ref().map(|live| leaves(pass, live)).transpose();
    let (health, message) = verdict(pass, goal, manifest, live.as_deref())?;
    Ok(Branch {
        object: manifest.key.to_string(),
        health,
        message,
        pods: pods?.unwrap_or_default(),
    })
}

fn verdict(
    pass: &Pass,
    goal: &Revision,
    manifest: &Manifest,
    live: Option<&Live>,
) -> Fact<(Wellness, String)> {
    let (key, form) = (&manifest.key, pass.form(goal, manifest));
    let healthy = (Wellness::Healthy, String::new());
    let judged = key.class().is_workload();
    let health = judged
        .then(|| pods::judge(pass, goal, manifest))
        .transpose()?;
    let Some(live) = live else {
        // A Job that has completed may expire, and a Namespace may be someone else's.
        let excused = match key.class() {
            Kind::Namespace => (pass
                .facts
                .object(&manifest.kind_ref(), key, Age::UNTIL_RETRY)?)
            .is_some(),
            _ => health.is_some_and(|health| health.done),
        };
        return Ok(if excused {
            healthy
        } else {
            (Wellness::Missing, String::new())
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
                Wellness::Failed
            } else {
                Wellness::Waiting
            },
            text.into(),
        ));
    }
    Ok(match &live.brief {
        _ if live.deleting => (Wellness::Waiting, "it is being deleted".into()),
        _ if !form.is_origin_of(live) => (Wellness::Old, "it has not been updated yet".into()),
        // In a rollout, the status may not have the seal of the last write yet.
        _ if pass.mode() == Mode::Steady && !sync::is_sealed(pass, &form, live) => {
            let manager = live.other_manager.as_deref().unwrap_or("someone");
            (Wellness::Drifted, format!("{manager} has changed it"))
        }
        Brief::Link {
            complaint: Some(complaint),
            ..
        }
        | Brief::Crd(Crd {
            complaint: Some(complaint),
            ..
        }) => (Wellness::Waiting, complaint.clone()),
        _ if health.is_some_and(|health| !health.done) => (Wellness::Waiting, String::new()),
        _ => healthy,
    })
}

fn leaves(pass: &Pass, live: &Live) -> Fact<Vec<Leaf>> {
    let Some(workload) = live.workload() else {
        return Ok(Vec::new());
    };
    let Some(survey) = Survey::take(pass, live, workload)? else {
        return Ok(Vec::new());
    };
    let members = survey.members(live);
    let mut leaves: Vec<_> = (members.iter().map(|it| leaf(pass, live, workload, it))).collect();
    leaves.sort_by_cached_key(|leaf| (leaf.health, leaf.node.clone()));
    Ok(leaves)
}

fn leaf(pass: &Pass, live: &Live, workload: &Workload, member: &Member) -> Leaf {
    // Of a DaemonSet's new pods only the first soak, and the status names their nodes.
    let is_canary = pass.status.daemon_sets.iter().any(|fleet| {
        (&fleet.namespace, &fleet.name) == (&live.key.namespace, &live.key.name)
            && fleet.soaking_nodes.contains(&member.pod.node)
    });
    let soaks = pass.mode() == Mode::Forward
        && pass.is_on_trial(member.live.created)
        && (is_canary || live.key.class().is_controller());
    let trouble = |otherwise: &str| member.pod.trouble.clone().unwrap_or(otherwise.into());
    let (health, message) = match member.state(pass, workload, soaks) {
        _ if member.is_down() => (Wellness::Waiting, "its node is down".into()),
        _ if member.live.deleting => (Wellness::Old, "it is stopping".into()),
        State::Crashing => (Wellness::Failed, trouble("it keeps crashing")),
        State::Starting => (Wellness::Waiting, trouble("it is not ready")),
        State::Soaking(until) => (Wellness::Soaking, format!("it must stay up until {until}")),
        State::Healthy if member.updated || live.key.class() == Kind::Job => {
            (Wellness::Healthy, String::new())
        }
        State::Healthy => (Wellness::Old, "it runs an earlier template".into()),
    };
    Leaf {
        name: member.live.key.name.clone(),
        node: member.pod.node.clone(),
        health,
        message,
    }
}
