//! When the last old pod is gone, roles narrow and what was dropped is pruned (P2, P6).

use std::{collections::BTreeSet, sync::Arc};

use holdfast_crds::{Held, KindRef, Needed};

use super::{Removal, Verdict, guard, handover};
use crate::{
    Blocker, Cascade, Fact, all,
    context::{Context, Step, Update},
    health::{Health, pods},
    kinds::{
        crd::{self, Narrowing},
        namespace,
    },
    model::{
        config_copies, labels,
        object::{Kind, Manifest, ObjectKey},
        observed::{Live, selector_of},
        revision::Revision,
        text::one_line,
    },
};

/// The objects that we wrote and that `next` has no more.
pub fn candidates(ctx: &Context, next: &Revision) -> Vec<Arc<Live>> {
    let (implied, copies) = (namespace::implied(ctx, next), config_copies::of(next));
    ctx.dropped_by(Some(next), |key| {
        next.objects.contains_key(key) || implied.contains(key) || copies.contains_key(key)
    })
}

/// What the guard says of each. While an account is held, so are the roles and bindings, as its
/// users need their rights.
pub fn verdicts(ctx: &Context, dropped: &[Arc<Live>], removal: Removal) -> Fact<Vec<Verdict>> {
    let mut verdicts = all(dropped.iter().map(|live| guard::judge(ctx, live, removal)))?;
    if let Some(user) = account_user(dropped, &verdicts) {
        for (live, verdict) in dropped.iter().zip(&mut verdicts) {
            let grants = live.key.class().is_role() || live.key.class().is_binding();
            if grants && matches!(verdict, Verdict::Go | Verdict::After(_)) {
                *verdict = Verdict::Hold(user.clone());
            }
        }
    }
    Ok(verdicts)
}

fn account_user(dropped: &[Arc<Live>], verdicts: &[Verdict]) -> Option<String> {
    dropped
        .iter()
        .zip(verdicts)
        .find_map(|(live, verdict)| match verdict {
            Verdict::Hold(user) if live.key.class() == Kind::ServiceAccount => Some(user.clone()),
            _ => None,
        })
}

/// Removes, ahead of the rest, the objects that `goal` drops and `which` picks.
pub fn early(ctx: &Context, goal: &Revision, which: impl Fn(&ObjectKey) -> bool) -> Fact<Step> {
    let dropped = ctx.prune_candidates(|key| goal.objects.contains_key(key) || !which(key));
    Step::all(
        dropped
            .iter()
            .map(|live| guard::remove(ctx, live, Removal::Prune(goal))),
    )
}

/// How far the goal has come.
pub struct Applied<'a> {
    /// Whether every object is as it should be.
    pub written: bool,
    pub health: &'a Health,
    /// The roles, bindings and CRDs that still have parts of older revisions.
    pub widened: Vec<&'a ObjectKey>,
}

/// Dropped workloads and webhooks go first, and the rest once no old pod is left.
pub fn after_rollout(ctx: &Context, goal: &Revision, applied: &Applied) -> Fact<Step> {
    let (health, removal) = (applied.health, Removal::Prune(goal));
    let mut dropped = candidates(ctx, goal);
    let reasons = all(dropped
        .iter()
        .map(|live| guard::kept_as(ctx, live, removal)))?;
    let kept = dropped.iter().zip(reasons).filter(|(_, why)| why.is_some());
    let kept: BTreeSet<_> = kept.map(|(live, _)| live.key.clone()).collect();
    dropped.retain(|live| !kept.contains(&live.key));
    let mut step = Step::from(Update::Kept(
        kept.iter().map(ObjectKey::to_string).collect(),
    ));

    let gone = |old: &Manifest| {
        let selector = |manifest: &Manifest| selector_of(old.key.class(), manifest.body());
        let new = goal.objects.get(&old.key);
        !kept.contains(&old.key) && new.is_none_or(|new| selector(new) != selector(old))
    };
    let mut old_pods = pods::of_old_workloads(ctx, gone)?;
    old_pods.retain(|pod| !health.new_pods.contains(&pod.uid));
    old_pods.extend(health.old_pods.iter().cloned());

    // A kind that cannot be seen may hold what was dropped, so it keeps the rest from going.
    let prunes = ctx.allows().prunes;
    step.blockers
        .extend(ctx.inventory.faults().filter(|_| prunes).cloned());
    let settled = prunes && applied.written && health.certain && step.blockers.is_empty();
    let goes_first = |kind: Kind| kind.pod_spec().is_some() || kind.is_webhook_or_api_service();
    let first = Vec::from_iter(
        dropped
            .iter()
            .filter(|live| settled && goes_first(live.key.class())),
    );
    if settled && first.is_empty() && old_pods.is_empty() {
        return Ok(step.and(prune_the_rest(ctx, goal, &dropped)?));
    }

    let mut held = Vec::new();
    for live in first {
        match guard::judge(ctx, live, removal)? {
            Verdict::Hold(user) => held.push(held_by(&live.key, user)),
            verdict => step += guard::carry_out(ctx, live, verdict, Cascade::Background),
        }
    }
    // While a workload waits for its turn, its pods are not known, and the last word stands.
    if health.certain || !old_pods.is_empty() {
        let staying = dropped
            .iter()
            .map(|live| &live.key)
            .chain(applied.widened.iter().copied());
        let others = staying.filter(|key| held.iter().all(|it| it.object != name_of(key)));
        let others = held_for(&old_pods, others);
        step += Update::Held([held, others].concat()).into();
    }
    for pod in old_pods.iter().filter(|pod| settled && pod.deleting) {
        if !pods::is_on_dead_node(ctx, pod)? {
            step += Step::blocked(Blocker::waiting(
                &pod.key,
                "it is old, and has not stopped yet",
            ));
        }
    }
    Ok(step)
}

/// The old revisions are released first, so that roles and CRDs narrow before anything is pruned.
fn prune_the_rest(ctx: &Context, goal: &Revision, dropped: &[Arc<Live>]) -> Fact<Step> {
    let verdicts = verdicts(ctx, dropped, Removal::Prune(goal))?;
    let (level, mut step, mut held) = match account_user(dropped, &verdicts) {
        Some(_) => (Needed::Rights, Step::none(), Vec::new()),
        None => schemas_needed(ctx, goal)?,
    };
    let number = ctx.goal_ref().map(|goal| goal.number);
    if (ctx.status.revisions.iter()).any(|it| Some(it.number) != number && it.needed > level) {
        return Ok(Update::Release(level).into());
    }
    for (live, verdict) in dropped.iter().zip(verdicts) {
        match verdict {
            Verdict::Hold(user) => held.push(held_by(&live.key, user)),
            _ if live.deleting => held.push(held_by(&live.key, "its finalizers".into())),
            verdict => step += guard::carry_out(ctx, live, verdict, Cascade::Background),
        }
    }
    Ok(step
        .and(handover::release(ctx, &candidates(ctx, goal)))
        .and(Update::Held(held))
        .and(Update::Kinds(kinds_in_use(ctx, goal))))
}

fn name_of(key: &ObjectKey) -> String {
    one_line(&key.to_string(), usize::MAX)
}

fn held_by(key: &ObjectKey, by: String) -> Held {
    Held {
        object: name_of(key),
        by,
    }
}

/// Names a pod for each object that stays for old pods: one that names it, or else any.
fn held_for<'a>(old_pods: &[Arc<Live>], staying: impl Iterator<Item = &'a ObjectKey>) -> Vec<Held> {
    let mut held = Vec::from_iter(staying.filter_map(|key| {
        let user = old_pods.iter().rfind(|pod| pod.uses(key));
        Some((
            user.is_none(),
            held_by(key, pods::describe(user.or(old_pods.last())?)),
        ))
    }));
    held.sort_by_key(|(indirect, _)| *indirect);
    held.into_iter().map(|(_, held)| held).collect()
}

/// Whether CRDs must go on serving the old revisions' versions, and what it takes to end that.
fn schemas_needed(ctx: &Context, goal: &Revision) -> Fact<(Needed, Step, Vec<Held>)> {
    let (mut needed, mut step, mut held) = (Needed::Nothing, Step::none(), Vec::new());
    // Objects may have been written in the failed revision's versions before it was rolled back.
    if ctx.status.failure.is_some() {
        return Ok((Needed::Schemas, step, held));
    }
    for manifest in goal
        .manifests()
        .filter(|it| it.key.class() == Kind::CustomResourceDefinition)
    {
        let Some(live) = ctx.live(&manifest.key) else {
            continue;
        };
        match crd::narrowing(ctx, manifest, &live)? {
            Narrowing::Possible if crd::keeps_added_fields(ctx, manifest, &live)? => {}
            Narrowing::Possible => continue,
            Narrowing::Trim(write) => step += ctx.attempt(*write),
            Narrowing::Held(versions) => {
                step.retry = true;
                held.push(held_by(
                    &live.key,
                    format!("objects stored in version {versions}"),
                ));
            }
        }
        needed = Needed::Schemas;
    }
    Ok((needed, step, held))
}

/// A kind of which nothing is wanted and nothing is left need not be watched.
fn kinds_in_use(ctx: &Context, goal: &Revision) -> Vec<KindRef> {
    let left = ctx.prune_candidates(|key| goal.objects.contains_key(key));
    let hooks = ctx.ours().filter(|live| live.mark(labels::HOOK).is_some());
    let kinds = goal
        .written()
        .map(Manifest::kind_ref)
        .chain(left.iter().chain(hooks).map(|live| live.kind_ref()));
    Vec::from_iter(BTreeSet::from_iter(kinds))
}
