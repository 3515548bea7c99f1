//! When the last old pod is gone, roles narrow and what was dropped is pruned (P2, P6).

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::{Held, Needed};

use super::{
    Blocker, Cascade, Context, Fact,
    converge::Round,
    crds::{self, Narrowing},
    facts::all,
    history::Mode,
    namespaces, pods,
    removal::{self, Removal, Verdict},
};
use crate::model::{
    object::{Kind, Manifest, ObjectKey},
    observed::{Live, selector_of},
    revision::Revision,
    text::one_line,
};

const LISTED: usize = 50;

/// Returns whether less of the old revisions is needed now, so that the goal's forms have changed.
pub fn contract(ctx: &mut Context, goal: &Revision, round: &Round) -> Fact<bool> {
    let Some(health) = &round.health else {
        return Ok(false);
    };
    let implied = namespaces::implied(ctx, goal);
    let dropped =
        ctx.prune_candidates(|key| goal.objects.contains_key(key) || implied.contains(key));
    let prune = Removal::Prune(goal);
    let reasons = all(dropped
        .iter()
        .map(|live| removal::kept_as(ctx, live, prune)))?;
    let kept = dropped.iter().zip(reasons).filter(|(_, why)| why.is_some());
    let kept: BTreeSet<_> = kept.map(|(live, _)| live.key.clone()).collect();
    let dropped = Vec::from_iter(dropped.into_iter().filter(|live| !kept.contains(&live.key)));
    ctx.status.kept = kept.iter().take(LISTED).map(ObjectKey::to_string).collect();

    let gone = |old: &Manifest| {
        let selector = |manifest: &Manifest| selector_of(old.key.class(), manifest.body());
        let new = goal.objects.get(&old.key);
        !kept.contains(&old.key) && new.is_none_or(|new| selector(new) != selector(old))
    };
    let mut old_pods = pods::of_old_workloads(ctx, gone)?;
    old_pods.retain(|pod| !health.new_pods.contains(&pod.uid));
    old_pods.extend(health.old_pods.iter().cloned());

    if ctx.mode() == Mode::Steady {
        // A kind that cannot be seen may hold what was dropped, so it keeps the rest from going.
        ctx.blockers.extend(ctx.inventory.faults().cloned());
    }
    let settled = ctx.mode() == Mode::Steady
        && round.written
        && health.certain
        && ctx.inventory.faults().next().is_none();
    let makes_pods = |live: &&Arc<Live>| {
        live.key.class().pod_spec().is_some() || live.key.class().is_webhook_or_api_service()
    };
    let running: Vec<_> = dropped
        .iter()
        .filter(makes_pods)
        .filter(|_| settled)
        .collect();
    let mut held = Vec::new();
    for live in &running {
        match removal::judge(ctx, live, prune)? {
            Verdict::Hold(user) => held.push(held_by(&live.key, user)),
            verdict => drop(removal::carry_out(ctx, live, verdict, Cascade::Background)),
        }
    }
    if !settled || !running.is_empty() || !old_pods.is_empty() {
        // While a workload waits for its turn, its pods are not known, and the last word stands.
        if health.certain || !old_pods.is_empty() {
            hold_for(ctx, goal, round, &dropped, &old_pods, held);
        }
        for pod in old_pods.iter().filter(|pod| settled && pod.deleting) {
            if !pods::is_on_dead_node(ctx, pod)? {
                ctx.block(Blocker::waiting(
                    &pod.key,
                    "it is old, and has not stopped yet",
                ));
            }
        }
        return Ok(false);
    }

    let verdicts = all(dropped.iter().map(|live| removal::judge(ctx, live, prune)))?;
    let account_user = (dropped.iter().zip(&verdicts)).find_map(|(live, verdict)| match verdict {
        Verdict::Hold(user) if live.key.class() == Kind::ServiceAccount => Some(user.clone()),
        _ => None,
    });
    let level = match account_user {
        Some(_) => Needed::Rights,
        None => schemas_needed(ctx, goal, &mut held)?,
    };
    if lower(ctx, level) {
        return Ok(true);
    }

    for (live, verdict) in dropped.iter().zip(verdicts) {
        let kind = live.key.class();
        let grants = kind.is_role() || kind.is_binding();
        match (verdict, account_user.clone().filter(|_| grants)) {
            (Verdict::Hold(user), _) | (_, Some(user)) => held.push(held_by(&live.key, user)),
            _ if live.deleting => held.push(held_by(&live.key, "its finalizers".into())),
            (verdict, _) => drop(removal::carry_out(ctx, live, verdict, Cascade::Background)),
        }
    }
    held.truncate(LISTED);
    ctx.status.held = held;
    forget_kinds(ctx, goal);
    Ok(false)
}

fn held_by(key: &ObjectKey, by: String) -> Held {
    Held {
        object: one_line(&key.to_string(), usize::MAX),
        by,
    }
}

/// Names a pod for each object that stays for old pods: one that names it, or else any.
fn hold_for(
    ctx: &mut Context,
    goal: &Revision,
    round: &Round,
    dropped: &[Arc<Live>],
    old_pods: &[Arc<Live>],
    mut known: Vec<Held>,
) {
    let widens =
        |kind: Kind| kind.is_role() || kind.is_binding() || kind == Kind::CustomResourceDefinition;
    let widened = (goal.manifests())
        .filter(|manifest| widens(manifest.key.class()))
        .filter(|manifest| {
            round
                .wants
                .get(&manifest.key)
                .is_some_and(|want| want.desired.manifest != **manifest)
        })
        .map(|manifest| &manifest.key);
    let mut held: Vec<_> = (dropped.iter().map(|live| &live.key).chain(widened))
        .filter_map(|key| {
            let user = old_pods.iter().rfind(|pod| pod.uses(key));
            let by = pods::describe(user.or(old_pods.last())?);
            Some((user.is_none(), held_by(key, by)))
        })
        .collect();
    held.sort_by_key(|(indirect, _)| *indirect);
    held.retain(|(_, held)| known.iter().all(|known| known.object != held.object));
    known.extend(held.into_iter().map(|(_, held)| held));
    known.truncate(LISTED);
    ctx.status.held = known;
}

/// Whether CRDs must go on serving the old revisions' versions.
fn schemas_needed(ctx: &mut Context, goal: &Revision, held: &mut Vec<Held>) -> Fact<Needed> {
    // Objects may have been written in the failed revision's versions before it was rolled back.
    if ctx.status.failure.is_some() {
        return Ok(Needed::Schemas);
    }
    let mut needed = Needed::Nothing;
    for crd in goal
        .manifests()
        .filter(|m| m.key.class() == Kind::CustomResourceDefinition)
    {
        let Some(live) = ctx.live(&crd.key) else {
            continue;
        };
        match crds::narrowing(ctx, crd, &live)? {
            Narrowing::Possible if crds::keeps_added_fields(ctx, crd, &live)? => {}
            Narrowing::Possible => continue,
            Narrowing::Trim(write) => drop(ctx.attempt(*write)),
            Narrowing::Held(versions) => {
                ctx.retry = true;
                let by = format!("objects stored in version {versions}");
                held.push(held_by(&crd.key, by));
            }
        }
        needed = Needed::Schemas;
    }
    Ok(needed)
}

fn lower(ctx: &mut Context, level: Needed) -> bool {
    let goal = ctx.goal_ref().map(|goal| goal.number);
    let olds = ctx
        .status
        .revisions
        .iter_mut()
        .filter(|record| Some(record.number) != goal);
    let lowered = olds
        .filter(|record| record.needed > level)
        .map(|record| record.needed = level);
    lowered.count() > 0
}

/// A kind of which nothing is wanted and nothing is left need not be watched.
fn forget_kinds(ctx: &mut Context, goal: &Revision) {
    let mut kinds: Vec<_> = goal.manifests().map(Manifest::kind_ref).collect();
    kinds.extend(
        ctx.prune_candidates(|key| goal.objects.contains_key(key))
            .iter()
            .map(|live| live.kind_ref()),
    );
    kinds.sort();
    kinds.dedup();
    ctx.status.ledger.kinds = kinds;
}
