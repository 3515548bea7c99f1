//! One value of a real chart is changed, under Holdfast, Flux and Helm. Each has a cluster of its own.

use anyhow::{Context, Result};
use holdfast_e2e::{AuditEvent, Chart, Cluster, Flux, inline, json::with};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    charts,
    figures::{Samples, row},
};
use crate::tool::{self, USER};

const ROUNDS: usize = 5;
/// The value changes its Deployment of the same name, and nothing else.
const CHART: &str = "cert-manager";

#[derive(Default)]
struct Work {
    seconds: Samples,
    requests: Samples,
}

impl Work {
    /// Helm and Flux also send the objects that do not change, and those writes are not waited for.
    async fn measure(&mut self, cluster: &Cluster, user: &str, change: impl Future<Output = ()>) {
        let (mark, began) = (cluster.mark().await, Timestamp::now());
        change.await;
        let mut audit = cluster.audit_since(mark).await;
        audit.retain(|it| it.user == user && it.resource != "leases");
        let is_it = |it: &&AuditEvent| {
            it.changed_add_on() && it.resource == "deployments" && it.name == CHART
        };
        let write = audit.iter().rfind(is_it).expect("a write");
        self.seconds
            .push(write.answered.duration_since(began).as_secs_f64());
        self.requests.push(audit.len() as f64);
    }
}

pub async fn one_changed() -> Result<()> {
    let mut all = Chart::all()
        .context("set HOLDFAST_CHARTS to a folder of charts")?
        .into_iter();
    let chart = all
        .find(|it| it.name == CHART)
        .context("there is no cert-manager among the charts")?;
    let programs = Flux::programs().context("there is no Flux to compare with")?;
    let (ours, fluxs, helms) = (
        charts::cluster().await,
        charts::cluster().await,
        charts::cluster().await,
    );
    let operator = ours
        .operator()
        .bundle_dir(&ours.dir().join("bundles"))
        .start()
        .await;
    let flux = Flux::start(&fluxs, &programs).await;
    flux.publish(&[chart.archive("new")]).await;
    tool::authorize_user(&helms).await;

    let source = chart.bundle(&ours, "new");
    let mut works: [Work; 3] = Default::default();
    // The first round installs, and the second fills the caches.
    for round in 0..ROUNDS + 2 {
        if round == 2 {
            works = Default::default();
        }
        let values: Value = with(
            source["helm"]["values"].clone(),
            "/podAnnotations/round",
            json!(round.to_string()),
        );
        let [holdfast_work, flux_work, helm_work] = &mut works;
        let spec = json!({"namespace": CHART, "sources": [with(source.clone(), "/helm/values", values.clone())]});
        let change = async {
            ours.apply(&inline(CHART, "", spec)).await;
            ours.wait_ready(CHART).await;
        };
        holdfast_work.measure(&ours, operator.user(), change).await;

        let release = charts::helm_release(&fluxs, &chart, &values).await;
        let change = async {
            fluxs.apply(&release).await;
            flux.wait_ready("HelmRelease", CHART).await;
        };
        flux_work.measure(&fluxs, Flux::USER, change).await;

        let upgrade = helms
            .program("helm")
            .await
            .env("KUBECONFIG", helms.kubeconfig_for(USER));
        let upgrade = upgrade.args([
            "upgrade",
            "--install",
            "--create-namespace",
            "--values=-",
            "--namespace",
            CHART,
            CHART,
        ]);
        let upgrade = upgrade
            .args([chart.archive("new")])
            .stdin(values.to_string());
        helm_work
            .measure(&helms, USER, async { drop(upgrade.success().await) })
            .await;
    }

    let [ours, flux, helm] = works;
    for (what, digits, most, [ours, flux, helm]) in [
        (
            "seconds until the write",
            2,
            0.5,
            [ours.seconds, flux.seconds, helm.seconds],
        ),
        (
            "requests",
            0,
            0.2,
            [ours.requests, flux.requests, helm.requests],
        ),
    ] {
        let (of_flux, of_helm) = (ours.over(&flux), ours.over(&helm));
        let measured = format!(
            "{of_flux} times Flux, {of_helm} times Helm; {ours:.digits$}, Flux {flux:.digits$}, Helm {helm:.digits$}"
        );
        let is_met = of_flux.median().max(of_helm.median()) <= most;
        row(
            &format!("One value of {CHART} changed: {what}"),
            measured,
            &format!("at most {most}"),
            is_met,
        );
    }
    Ok(())
}
