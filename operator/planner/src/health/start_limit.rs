//! How long a workload's pods may take to start (P9).

use jiff::SignedDuration;
use serde_json::Value;

use super::before;
use crate::{
    context::Context,
    model::{
        object::{Manifest, references},
        time::duration,
    },
};

/// The longest that a rollback waits for one node, unless its pods are known to need longer.
const HUNG: SignedDuration = SignedDuration::from_mins(1);

pub fn of(ctx: &Context, workload: &Manifest) -> SignedDuration {
    at_least(ctx, workload, duration(ctx.spec.upgrade.timeout) / 5)
}

/// The start limit of what has no probes and no earlier pod.
pub fn least(ctx: &Context) -> SignedDuration {
    let upgrade = &ctx.spec.upgrade;
    upgrade
        .start_limit
        .map_or(duration(upgrade.timeout) / 5, duration)
}

/// After this, a rollback takes a node for hung, and goes on without it.
pub fn of_rollback(ctx: &Context, workload: &Manifest) -> SignedDuration {
    at_least(
        ctx,
        workload,
        HUNG.min(duration(ctx.spec.upgrade.timeout) / 5),
    )
}

fn at_least(ctx: &Context, workload: &Manifest, least: SignedDuration) -> SignedDuration {
    if let Some(stated) = ctx.spec.upgrade.start_limit {
        return duration(stated);
    }
    let took = before::of(ctx, &workload.key).map_or(0, |record| record.start_seconds);
    let containers = workload
        .pod_spec()
        .into_iter()
        .flat_map(references::containers);
    let probes = containers.map(allowed_by_probes).max().unwrap_or(0);
    least.max(SignedDuration::from_secs(
        probes.max(took.saturating_mul(3)),
    ))
}

/// The seconds that a container may take to start before its own probes give up on it.
fn allowed_by_probes(container: &Value) -> i64 {
    let span = |probe: &str, tries: &str, by_default: i64| {
        let setting = |name, default: i64| {
            container[probe][name]
                .as_i64()
                .filter(|it| *it > 0)
                .unwrap_or(default)
        };
        let probing = setting("periodSeconds", 10).saturating_mul(setting(tries, by_default));
        container.get(probe).map_or(0, |_| {
            probing.saturating_add(setting("initialDelaySeconds", 0))
        })
    };
    let running = span("readinessProbe", "successThreshold", 1).max(span(
        "livenessProbe",
        "failureThreshold",
        3,
    ));
    span("startupProbe", "failureThreshold", 3).saturating_add(running)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_has_as_long_as_its_probes_give_it() {
        for (container, seconds) in [
            (json!({}), 0),
            (json!({"readinessProbe": {"initialDelaySeconds": 200}}), 210),
            (
                json!({"startupProbe": {"failureThreshold": 60, "periodSeconds": 5}, "livenessProbe": {}}),
                330,
            ),
        ] {
            assert_eq!(allowed_by_probes(&container), seconds, "{container}");
        }
    }
}
