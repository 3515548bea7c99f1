//! 1,000 Installations, beside 1,000 of Flux's Kustomizations with the same objects.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use holdfast_e2e::{Cluster, Flux, RateLimits, Signal, eventually_within};
use jiff::Timestamp;
use serde_json::json;

use super::{figures::row, scale};

const PATIENCE: Duration = Duration::from_mins(30);
const COUNT: usize = 1000;
/// Flux unpacks its whole repository for each Kustomization, so a thousand folders would be unfair to it.
const VARIABLE: &str = "${name}";

pub async fn thousand() -> Result<()> {
    let programs = Flux::programs().context("there is no Flux to compare with")?;
    let (seconds, mib) = scale::thousand(&super::cluster(3, RateLimits::Lifted).await).await;
    let cluster = super::cluster(3, RateLimits::Lifted).await;
    let flux = Flux::start(&cluster, &programs).await;
    let their_seconds = under_flux(&cluster, &flux).await;
    let their_mib = flux.source.peak_mib() + flux.kustomize.peak_mib();
    let measured = format!(
        "{:.2} times Flux; {seconds:.0} s against {their_seconds:.0} s",
        seconds / their_seconds
    );
    row(
        "1,000 Installations, against 1,000 Kustomizations: time",
        measured,
        "at most 0.5",
        seconds <= their_seconds / 2.0,
    );
    let measured = format!(
        "{:.2} times Flux; {mib:.0} MiB against {their_mib:.0} MiB",
        mib / their_mib
    );
    row(
        "The same: peak memory",
        measured,
        "at most a third",
        mib <= their_mib / 3.0,
    );
    Ok(())
}

/// The controller is stopped while they are created, so that it too finds them waiting.
async fn under_flux(cluster: &Cluster, flux: &Flux<'_>) -> f64 {
    flux.git(&["clean", "--force", "-d"]).await;
    flux.commit_file("add-on/all.yaml", &scale::small_manifests(VARIABLE, "1"))
        .await;
    flux.follow().await;
    flux.kustomize.signal(Signal::STOP);
    let create = async |number| {
        let (name, source) = (
            format!("n{number}"),
            json!({"kind": "GitRepository", "name": Flux::NAMESPACE}),
        );
        let spec = json!({"sourceRef": source, "path": "add-on", "prune": true, "postBuild": {"substitute": {"name": name}}});
        cluster
            .apply(&Flux::object("Kustomization", &name, spec))
            .await;
    };
    stream::iter(0..COUNT).for_each_concurrent(8, &create).await;
    let (mut mark, began, mut written) = (cluster.mark().await, Timestamp::now(), Vec::new());
    flux.kustomize.signal(Signal::CONT);
    eventually_within(PATIENCE, "every Kustomization's objects", async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let next = cluster.mark().await;
        let audit = cluster
            .audit_since(std::mem::replace(&mut mark, next))
            .await;
        let created = audit
            .into_iter()
            .filter(|it| it.user == Flux::USER && it.changed_add_on() && it.code == 201);
        written.extend(created.map(|it| (it.answered, it.resource, it.name)));
        written.sort();
        written.dedup();
        (written.len() >= 4 * COUNT)
            .then_some(())
            .ok_or(written.len().to_string())
    })
    .await;
    written[written.len() - 1]
        .0
        .duration_since(began)
        .as_secs_f64()
}
