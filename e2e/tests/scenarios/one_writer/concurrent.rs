//! Concurrent installs: several operators for one add-on, and several Installations for one object.

use std::time::Duration;

use futures::future::join_all;
use holdfast_e2e::{Cluster, Corpus, Signal, consistently, soaking};

use crate::support::*;

/// Parallel `kubectl apply`s of this manifest fail with AlreadyExists.
#[tokio::test]
async fn p1_three_operators_started_together_install_weave_net_without_an_error() {
    let Some(corpus) = Corpus::open() else { return };
    let manifests = corpus.addon("weave-net").new_manifests();
    let cluster = Cluster::start().await;
    cluster.install_crd().await;
    for _ in 0..if soaking() { 15 } else { 3 } {
        cluster.installation("weave-net").release(&manifests).await;
        let reasons = Trail::follow(
            &cluster,
            "Installation",
            "weave-net",
            "/status/conditions/0/reason",
        )
        .await;
        let mark = cluster.mark().await;

        let operators = join_all([(); 3].map(|()| cluster.start_operator())).await;
        cluster.wait_ready("weave-net").await;
        cluster.wait_pods_ready("name=weave-net", 2).await;

        let shown = reasons.up_to(&"Installed".into()).await;
        assert!(
            shown[1..]
                .iter()
                .all(|it| it == "Progressing" || it == "Installed"),
            "{shown:?}"
        );
        let mut writes = cluster.audit_since(mark).await;
        writes.retain(|it| {
            it.user.starts_with("operator-") && it.is_write() && it.name == "weave-net"
        });
        writes.retain(|it| it.resource != "installations");
        assert!(writes.iter().all(|it| it.succeeded()), "{writes:#?}");
        assert_eq!(
            writes.iter().filter(|it| it.code == 201).count(),
            6,
            "{writes:#?}"
        );
        operators.iter().for_each(assert_logged_nothing_above_info);

        cluster.delete("Installation", "weave-net").await;
        cluster.wait_gone("Installation", "weave-net").await;
        drop(operators);
        cluster.delete("Lease", LEASE).await;
    }
    let events = cluster.list("Event", "").await;
    let ours = events
        .iter()
        .filter(|it| it["involvedObject"]["kind"] == "Installation");
    let warnings: Vec<_> = ours.filter(|it| it["type"] != "Normal").collect();
    assert!(warnings.is_empty(), "{warnings:#?}");
}

#[tokio::test]
async fn p1_two_installations_that_claim_one_object_never_take_turns() {
    let cluster = Cluster::start().await;
    cluster.install_crd().await;
    for name in ["left", "right"] {
        cluster
            .installation(name)
            .release(&config_maps(name, &["contested", name]))
            .await;
    }
    let first = cluster.start_operator().await;
    let owner = cluster
        .wait_for("ConfigMap", "default/contested", "to exist", |_| true)
        .await;
    let (winner, loser) = if owner["data"]["version"] == "left" {
        ("left", "right")
    } else {
        ("right", "left")
    };
    cluster.wait_ready(winner).await;
    let message = cluster
        .installation(loser)
        .wait_reason("Stalled", "NotOwned")
        .await;
    assert!(
        message.contains("contested") && message.contains(&format!("Installation {winner}")),
        "{message}"
    );
    let versions = Trail::follow(&cluster, "ConfigMap", "default/contested", "/data/version").await;

    // Neither the object's absence nor a leader that remembers nothing gives the loser its turn.
    first.signal(Signal::TERM);
    first.wait_exit().await;
    cluster.delete("ConfigMap", "default/contested").await;
    let second = cluster.start_operator().await;
    wait_taken_over(&cluster, loser, &second).await;
    wait_version(&cluster, "contested", winner).await;
    consistently(Duration::from_secs(3), "one owner", async || {
        let versions = versions.so_far();
        holds(
            versions == [winner]
                && cluster
                    .try_get("ConfigMap", &format!("default/{loser}"))
                    .await
                    .is_none(),
            versions,
        )
    })
    .await;

    cluster.delete("Installation", winner).await;
    wait_version(&cluster, "contested", loser).await;
    cluster.wait_ready(loser).await;
}
