//! Pods whose ServiceAccount was deleted under them hold a dead token, and are restarted.

use std::{collections::BTreeSet, time::Instant};

use holdfast_e2e::{Sample, eventually};

use crate::support::*;

async fn wait_replaced(site: &Site, old: &BTreeSet<String>) {
    eventually("every pod to be replaced", async || {
        let now = site.pod_uids(Sample::NODE_PODS).await;
        now.is_disjoint(old).then_some(()).ok_or(format!("{now:?}"))
    })
    .await;
    site.wait_pods_ready(Sample::NODE_PODS, old.len()).await;
}

/// Waits until new pods are at work, and checks that none of their requests is refused.
async fn assert_healed(site: &Site, old: &BTreeSet<String>, since: Instant) {
    wait_replaced(site, old).await;
    let mark = site.mark().await;
    eventually("the pods to call the apiserver", async || {
        let audit = site.audit_since(mark).await;
        assert!(!audit.iter().any(|it| it.code == 401), "a token is dead");
        let calls = (audit.iter())
            .filter(|it| it.user == "system:serviceaccount:sample:sample-node" && it.succeeded())
            .count();
        (calls >= 8).then_some(()).ok_or(format!("{calls} calls"))
    })
    .await;
    println!("the pods worked again after {:.1?}", since.elapsed());
    site.ready().await;
}

#[tokio::test]
async fn p5_real_pods_work_again_after_their_account_is_deleted_with_the_operator_up_or_down() {
    let Some(mut site) = Site::real(2, &v1()).await else {
        return;
    };
    let controller = site.pod_uids(Sample::CONTROLLER_PODS).await;

    let (old, since) = (site.pod_uids(Sample::NODE_PODS).await, Instant::now());
    site.delete("ServiceAccount", DAEMON_SET).await;
    assert_healed(&site, &old, since).await;

    site.operator.kill();
    let (old, mark) = (site.pod_uids(Sample::NODE_PODS).await, site.mark().await);
    site.delete("ServiceAccount", DAEMON_SET).await;
    eventually("the tokens to die", async || {
        let refused = site.audit_since(mark).await.iter().any(|it| it.code == 401);
        refused.then_some(()).ok_or("no 401".into())
    })
    .await;
    let since = Instant::now();
    site.restart_operator().await;
    assert_healed(&site, &old, since).await;

    assert_eq!(site.pod_uids(Sample::CONTROLLER_PODS).await, controller);
}
