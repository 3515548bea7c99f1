//! Which pods have to leave a node, and what keeps them there.

use std::sync::Arc;

use holdfast_crds::Drain;
use jiff::Timestamp;
use kube_core::Selector;

use crate::{
    Age, Fact, ListWatch, Write, all,
    checks::{node::Subject, users},
    context::{Context, Step, Update},
    model::{
        labels,
        object::Kind,
        observed::{Cause, Live, Objects, Refusal},
        warning,
    },
};

#[derive(Clone)]
pub enum Look {
    Watch,
    List(Age),
}

pub fn selector(ctx: &Context) -> Option<Selector> {
    let stated = ctx.spec.upgrade.nodes.drain_selector.clone()?;
    Selector::try_from(stated)
        .ok()
        .filter(|it| !it.selects_all())
}

/// The pods on the agent's node, and those of them that `drainSelector` matches.
fn pods_beside(ctx: &Context, agent: &Subject, look: Look) -> Fact<(Objects, Objects)> {
    let read = |labels: String| -> Fact<Objects> {
        let list = ListWatch {
            labels,
            ..ListWatch::pods_on(agent.node())
        };
        match look.clone() {
            Look::Watch => ctx.facts.watch(&list),
            Look::List(age) => ctx.facts.list(&list, age),
        }
    };
    let (pods, selected) = (
        read(String::new()),
        selector(ctx).map(|it| read(it.to_string())).transpose(),
    );
    Ok((pods?, selected?.unwrap_or_default()))
}

/// No drain moves the pod of a DaemonSet.
pub fn warn_of_staying_users(ctx: &Context, agent: &Subject) -> Fact<Step> {
    let (pods, selected) = pods_beside(ctx, agent, Look::List(Age::UNTIL_RETRY))?;
    let staying = pods.values().filter_map(|live| {
        let pod = live.pod()?;
        let owner = pod
            .controller
            .as_ref()
            .filter(|it| it.kind == "DaemonSet")?;
        let key = Kind::DaemonSet.key(&live.key.namespace, &owner.name);
        (!agent.goal.objects.contains_key(&key)).then_some((live, pod, key))
    });
    Step::all(staying.map(|(live, pod, key)| {
        let is_user = selected.contains_key(&live.key) || users::is_user(ctx, agent, pod)?;
        let warning = warning::from_check(format_args!(
            "{key} uses this add-on, and no drain moves its pods; restart them if they have broken"
        ));
        Ok(Step::from_iter(
            (is_user && !ctx.status.warnings.contains(&warning)).then_some(Update::Warn(warning)),
        ))
    }))
}

/// Those that are stopping count too, even once their containers have ended, as they need the agent in order to unmount.
/// A pod that was made after `cordoned` tolerates the cordon, and would only come back.
pub fn to_evict(
    ctx: &Context,
    agent: &Subject,
    look: Look,
    cordoned: Option<Timestamp>,
) -> Fact<Vec<Arc<Live>>> {
    let (pods, selected) = pods_beside(ctx, agent, look)?;
    // With no other node to go to, the operator would never come back to uncordon this one.
    let own = ctx.facts.own_pod();
    let leaving = all(pods.values().map(|live| {
        let Some(pod) = live.pod().filter(|it| !it.finished || live.deleting) else {
            return Ok(None);
        };
        let stays = pod
            .controller
            .as_ref()
            .is_some_and(|it| ["DaemonSet", "Node"].contains(&it.kind.as_str()))
            || pod.set_aside_from.is_some()
            || [labels::CHECK, labels::PULL_CHECK]
                .iter()
                .any(|it| live.mark(it).is_some())
            || own.as_ref() == Some(&live.key)
            || cordoned.is_some_and(|it| it <= live.created);
        let leaves = !stays
            && (ctx.spec.upgrade.nodes.drain == Drain::All
                || selected.contains_key(&live.key)
                || users::is_user(ctx, agent, pod)?);
        Ok(leaves.then(|| live.clone()))
    }))?;
    Ok(leaving.into_iter().flatten().collect())
}

/// A watch can be behind, and what follows is a restart.
pub fn are_gone(ctx: &Context, agent: &Subject, cordoned: Option<Timestamp>) -> Fact<bool> {
    Ok(to_evict(ctx, agent, Look::Watch, cordoned)?.is_empty()
        && to_evict(ctx, agent, Look::List(Age::Fresh), cordoned)?.is_empty())
}

/// Why a pod is not evicted unasked.
pub fn forbidden(live: &Live) -> Option<String> {
    let pod = live
        .pod()
        .filter(|it| !it.is_safe_to_evict && !live.deleting)?;
    let why = match (&pod.controller, pod.has_local_data) {
        (None, _) => "has no controller to bring it back",
        (_, true) => "has local data in an emptyDir",
        _ => return None,
    };
    Some(format!(
        "pod {} {why}; delete it, or annotate it {}=true",
        live.key.path(),
        labels::SAFE_TO_EVICT
    ))
}

pub fn refused(pod: &Live, refusal: &Refusal) -> String {
    format!(
        "pod {} may not be evicted: {}",
        pod.key.path(),
        refusal.message
    )
}

/// What would keep one of these pods from leaving now.
pub fn obstacle(ctx: &Context, pods: &[Arc<Live>]) -> Fact<Option<String>> {
    if let Some(why) = pods.iter().find_map(|it| forbidden(it)) {
        return Ok(Some(why));
    }
    let refusals = all(pods.iter().filter(|it| !it.deleting).map(|pod| {
        let write = Write::evict(pod);
        let refusal = match ctx.facts.refused(&write).filter(|it| !it.due) {
            Some(refused) => Some(refused.refusal),
            None => ctx.facts.dry_run(&write)?.err(),
        };
        // The pod may have changed or gone since it was listed.
        Ok(refusal
            .filter(|it| !matches!(it.cause, Cause::Conflict | Cause::Later))
            .map(|it| refused(pod, &it)))
    }))?;
    Ok(refusals.into_iter().flatten().next())
}
