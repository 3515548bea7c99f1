//! Which pods and Jobs show why a revision has failed. Their logs and Events are saved before the rollback
//! removes them.

use std::{cmp::Reverse, sync::Arc};

use holdfast_crds::{InstallationStatus, RevisionRef};

use crate::{
    Fact, Reason, all,
    checks::helper,
    context::Context,
    health::pods,
    model::{
        object::Kind,
        observed::{JobState, Live},
    },
};

const MOST_PODS: usize = 5;
const MOST_JOBS: usize = 3;

#[derive(Debug)]
pub struct Evidence {
    pub revision: RevisionRef,
    /// The most telling first.
    pub objects: Vec<Arc<Live>>,
}

fn cause(status: &InstallationStatus) -> Option<&str> {
    let ready = status.conditions.iter().find(|it| it.type_ == "Ready");
    let of_install = ready.filter(|_| Reason::of(status) == Some(Reason::InstallFailed));
    (status.failure.as_ref().map(|it| it.message.as_str()))
        .or(of_install.map(|it| it.message.as_str()))
}

/// `None` unless `next` is the first status that tells of the failure.
pub fn of(ctx: &Context, next: &InstallationStatus) -> Fact<Option<Evidence>> {
    let stored = &ctx.world.stored.status;
    let is_known = cause(stored).is_some() && stored.target == next.target;
    let (Some(cause), Some(revision), false) = (cause(next), next.target.clone(), is_known) else {
        return Ok(None);
    };
    let record = next
        .revisions
        .iter()
        .find(|it| it.number == revision.number);
    let recorded = record.and_then(|it| Some(it.recorded.as_ref()?.0));
    let helpers = all(helper::kinds(ctx)
        .into_iter()
        .map(|kind| helper::existing(ctx, kind)))?;
    let made = Vec::from_iter(ctx.ours().chain(helpers.iter().flat_map(|it| it.values())));
    let selected = all(made.iter().filter_map(|live| {
        Some(
            ctx.facts
                .watch(&pods::selected_by(&live.key, &live.workload()?.selector)),
        )
    }))?;

    let is_named = |live: &Live| cause.contains(&live.key.path());
    let is_on_named_node = |node: &str| cause.contains(&format!("node {node} "));
    let pods = selected
        .iter()
        .flat_map(|it| it.values())
        .chain(made.iter().copied());
    let mut ranked = Vec::from_iter(
        pods.filter(|live| Some(live.created) >= recorded)
            .filter_map(|live| {
                let pod = live.pod().filter(|it| !it.succeeded)?;
                Some((
                    Reverse((
                        is_named(live),
                        is_on_named_node(&pod.node),
                        pod.trouble.is_some(),
                        pod.up_since.is_none(),
                    )),
                    live,
                ))
            }),
    );
    ranked.sort_by_key(|(rank, live)| (*rank, &live.key));
    ranked.dedup_by_key(|(_, live)| &live.key);
    let is_unfinished = |live: &&&Arc<Live>| {
        live.key.class() == Kind::Job
            && live
                .workload()
                .is_some_and(|it| it.job != JobState::Complete)
    };
    let jobs = made.iter().filter(is_unfinished).take(MOST_JOBS).copied();
    let objects = ranked
        .into_iter()
        .map(|(_, live)| live)
        .take(MOST_PODS)
        .chain(jobs)
        .cloned()
        .collect();
    Ok(Some(Evidence { revision, objects }))
}
