//! A check that is a Job.

use holdfast_crds::JobCheck;
use serde_json::{Value, json};

use super::{
    helper::{self, Helper},
    not_passed,
};
use crate::{
    Fact,
    context::{Context, Step},
    kinds::{job, pod},
    model::{
        blocker::CheckState,
        labels,
        object::{
            Kind, Manifest,
            json::{self, Json},
            references,
        },
        observed::{JobState, Pull},
    },
};

/// `node` is the canary to run on. The scheduler still places the pod, so that its claims are bound.
pub fn manifest(ctx: &Context, check: &JobCheck, run: &str, node: Option<&str>) -> Manifest {
    let mut spec = Value::from(check.spec.clone());
    for (field, default) in [
        ("/backoffLimit", json!(1)),
        ("/template/spec/restartPolicy", json!("Never")),
    ] {
        if spec.at(field).is_null() {
            spec.set(field, default);
        }
    }
    // With its TTL, it could complete and vanish unseen.
    spec.unset("/ttlSecondsAfterFinished");
    spec.set(
        &json::child("/template/metadata/labels", labels::CHECK),
        ctx.name,
    );
    if let Some(node) = node {
        let term =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        spec.set(
            &format!("/template/spec{}", references::NODE_TERMS),
            json!([term]),
        );
        spec.set(
            "/template/spec/tolerations",
            json!([{"operator": "Exists"}]),
        );
    }
    let namespace = check.namespace.as_ref().unwrap_or(&ctx.spec.namespace);
    helper::manifest(ctx, &helper::key(Kind::Job, namespace, run), spec)
}

pub fn check(ctx: &Context, name: &str, manifest: Manifest) -> Fact<Step> {
    let (key, pods) = (manifest.key.clone(), helper::existing(ctx, Kind::Pod));
    let live = match helper::ensure(ctx, manifest.clone())? {
        Helper::Made(live) => live,
        Helper::Coming(step) => {
            return Ok(step.and(not_passed(
                name,
                CheckState::Pending,
                format!("{key} has not completed"),
            )));
        }
        Helper::Refused(step, why) => {
            return Ok(step.and(not_passed(
                name,
                CheckState::Unavailable,
                format!("cannot create {key}: {why}"),
            )));
        }
    };
    let pods = pods?;
    let own = Vec::from_iter(
        pods.values()
            .filter_map(|it| it.pod())
            .filter(|it| it.is_of(&key)),
    );
    let trouble = job::trouble(ctx, &live)?;
    Ok(match live.workload().map(|it| &it.job) {
        Some(JobState::Complete) => helper::delete(ctx, &live),
        Some(JobState::Failed(cause)) => not_passed(
            name,
            CheckState::Failed,
            format!("{key} has failed ({cause}){trouble}"),
        ),
        _ if own
            .iter()
            .any(|it| it.unschedulable || matches!(it.pull, Pull::Failed(_))) =>
        {
            not_passed(
                name,
                CheckState::Unavailable,
                format!("{key} cannot start{trouble}"),
            )
        }
        _ => {
            let refusal = if own.is_empty() {
                pod::dry_run(ctx, &manifest)?
            } else {
                None
            };
            match refusal.filter(|it| !it.is_unauthorized()) {
                Some(it) => not_passed(
                    name,
                    CheckState::Unavailable,
                    format!("the pods of {key} are refused: {}", it.message),
                )
                .retrying(),
                None => not_passed(
                    name,
                    CheckState::Pending,
                    format!("{key} has not completed{trouble}"),
                ),
            }
        }
    })
}
