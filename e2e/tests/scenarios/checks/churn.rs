//! Good releases in a cluster that never stands still.

use std::time::Duration;

use holdfast_e2e::{Behaviour, soaking};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

const NODES: usize = 4;
const APPS: usize = 8;

fn app(name: &str, tag: &str, replicas: usize) -> serde_json::Value {
    let app = workload(
        "Deployment",
        name,
        json!({"neighbour": name}),
        &format!("holdfast.invalid/app:{tag}"),
    );
    with(
        with(app, "/metadata/namespace", json!("default")),
        "/spec/replicas",
        json!(replicas),
    )
}

/// Rollouts, good and bad, scaling and drains. Half of the apps are only ever moved by a drain.
async fn churn(site: &Site) {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0.. {
        let name = format!("app{}", random.usize(..APPS / 2));
        match round % 20 {
            19 => {
                let node = format!("node-{}", random.usize(2..=NODES));
                site.kubectl(&[
                    "drain",
                    &node,
                    "--ignore-daemonsets",
                    "--pod-selector=neighbour",
                ])
                .await;
                site.kubectl(&["uncordon", &node]).await;
            }
            turn => {
                let tag = if turn % 5 == 0 {
                    "crashes".into()
                } else {
                    format!("v{}", round / 3)
                };
                site.apply(&app(&name, &tag, random.usize(..=NODES))).await;
            }
        }
        sleep(Duration::from_millis(700)).await;
    }
}

#[tokio::test]
async fn p3_good_upgrades_amid_churn_raise_no_alarm() {
    let site = Site::running(NODES, &v1()).await;
    site.simulated()
        .set_image("holdfast.invalid/app:crashes", Behaviour::Crashes);
    site.simulated().set_image(
        "holdfast.invalid/app:flaps",
        Behaviour::CrashesAfter(Duration::from_secs(7)),
    );
    for number in 0..APPS {
        site.apply(&app(&format!("app{number}"), "v0", NODES)).await;
    }
    for name in ["flaps0", "flaps1"] {
        site.apply(&app(name, "flaps", NODES)).await;
    }
    super::wait_steady(
        &site,
        "neighbour,neighbour notin (flaps0,flaps1)",
        APPS * NODES,
    )
    .await;

    let (mark, count) = (site.mark().await, if soaking() { 100 } else { 5 });
    let upgrades = async {
        for number in 2..count + 2 {
            site.release_with(&node_release(&format!("v{number}")), soak_for("1s"))
                .await;
            assert_eq!(site.ready().await, format!("revision {number} is running"));
        }
    };
    tokio::select! {
        () = upgrades => {}
        () = churn(&site) => unreachable!("the churn has no end"),
    }
    let mut looks = site.audit_since(mark).await;
    looks.retain(|it| {
        it.user == site.operator.user() && it.verb == "watch" && it.uri.contains("spec.nodeName")
    });
    assert!(
        looks.len() >= count,
        "the neighbours were watched only {} times",
        looks.len()
    );
}
