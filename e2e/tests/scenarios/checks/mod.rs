//! Releases that are Ready and broken, and the way back.

mod accidents;
mod churn;
mod stated;
mod way_back;

use holdfast_e2e::{Cluster, condition, eventually, json::text};
use jiff::{SignedDuration, Timestamp};

use crate::support::holds;

/// Waits until these pods have been Ready for long enough to count as neighbours.
async fn wait_steady(cluster: &Cluster, selector: &str, count: usize) {
    eventually("steady neighbours", async || {
        let pods = cluster.wait_pods_ready(selector, count).await;
        let since = pods.iter().map(|it| {
            text(&condition(it, "Ready")["lastTransitionTime"])
                .parse::<Timestamp>()
                .unwrap()
        });
        let youngest = Timestamp::now().duration_since(since.max().unwrap());
        holds(youngest > SignedDuration::from_secs(33), youngest)
    })
    .await;
}
