//! The election: a Lease that is handed over, lost, fought over or judged by a wrong clock.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use holdfast_e2e::{Cluster, Match, Operator, Signal, consistently, eventually, skip, soaking};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

/// The Lease is longer than the test's patience, so only stepping down can hand it over.
#[tokio::test]
async fn p7_a_ready_standby_takes_over_on_sigterm_with_one_status_write() {
    let cluster = Cluster::start().await;
    let leader = cluster.operator().lease_duration(LONG_LEASE).start().await;
    run_version(&cluster, "addon", "v1").await;
    let first = wait_taken_over(&cluster, "addon", &leader).await;

    let mark = cluster.mark().await;
    let standby = cluster.operator().lease_duration(LONG_LEASE).start().await;
    for path in ["/readyz", "/healthz"] {
        assert_eq!(standby.http(path).await.unwrap().0, 200);
    }
    assert!(!leads(&standby));

    leader.signal(Signal::TERM);
    assert!(leader.wait_exit().await.success());
    assert!(wait_taken_over(&cluster, "addon", &standby).await > first);
    consistently(Duration::from_secs(2), "one status write", async || {
        let changes = changes_by(&cluster, &standby, mark).await;
        holds(
            matches!(&changes[..], [only] if only.subresource == "status"),
            changes,
        )
    })
    .await;
    run_version(&cluster, "addon", "v2").await;
}

#[tokio::test]
async fn p1_terms_keep_rising_when_the_lease_is_deleted_or_empty() {
    let cluster = Cluster::start().await;
    cluster.install_crd().await;
    let metadata = json!({"namespace": "holdfast-system", "name": "holdfast"});
    cluster
        .apply(
            &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}),
        )
        .await;
    let operators = [
        cluster.start_operator().await,
        cluster.start_operator().await,
    ];
    run_version(&cluster, "addon", "v1").await;
    let terms = Trail::follow(&cluster, "Installation", "addon", "/status/term").await;
    let mut term = wait_one_leader(&cluster, &operators, 0).await;

    cluster.delete("Lease", LEASE).await;
    term = wait_one_leader(&cluster, &operators, term).await;
    run_version(&cluster, "addon", "v2").await;

    cluster
        .patch(
            "Lease",
            LEASE,
            json!({"metadata": {"annotations": null}, "spec": null}),
        )
        .await;
    term = wait_one_leader(&cluster, &operators, term).await;
    run_version(&cluster, "addon", "v3").await;

    assert_rising(&terms, term).await;
}

/// The proxies hold both candidates' claims until both are made, so both are nominated each time.
#[tokio::test]
async fn p1_two_nominees_for_one_expired_lease_never_share_a_term() {
    let cluster = Cluster::start().await;
    let candidate = async || {
        cluster
            .operator()
            .lease_duration("1m")
            .proxied()
            .start()
            .await
    };
    let operators = [candidate().await, candidate().await];
    run_version(&cluster, "addon", "v1").await;
    let terms = Trail::follow(&cluster, "Installation", "addon", "/status/term").await;
    let mut term = wait_one_leader(&cluster, &operators, 0).await;
    let mark = cluster.mark().await;

    let rounds = if soaking() { 100 } else { 10 };
    for round in 0..rounds {
        let claim = || Match::writes().path("/leases/").body("acquireTime");
        let [mut a, mut b] = operators.each_ref().map(|it| it.proxy().hold(claim()));
        // With no duration, there is none to sit out.
        let expired = json!({"holderIdentity": "gone", "renewTime": "2020-01-01T00:00:00.000000Z", "leaseDurationSeconds": null});
        let metadata = json!({"annotations": {"holdfast.dev/term-holder": "gone"}});
        cluster
            .patch(
                "Lease",
                LEASE,
                json!({"metadata": metadata, "spec": expired}),
            )
            .await;
        tokio::join!(a.arrived(), b.arrived());
        let answers = if round % 2 == 0 {
            tokio::join!(a.release(), b.release())
        } else {
            // The second claim lands on a leader that is already at work.
            let first = a.release().await;
            term = wait_one_leader(&cluster, &operators, term).await;
            (first, b.release().await)
        };
        assert_eq!((answers.0.code, answers.1.code), (200, 200));
        term = wait_one_leader(&cluster, &operators, term).await;
    }

    assert_rising(&terms, term).await;
    let [a, b] = operators.each_ref().map(terms_announced);
    assert!(
        a.is_disjoint(&b) && a.len() + b.len() >= rounds,
        "{a:?} {b:?}"
    );
    for operator in &operators {
        let changes = changes_by(&cluster, operator, mark).await;
        assert!(
            changes.iter().all(|it| it.subresource == "status"),
            "{changes:#?}"
        );
    }
}

#[tokio::test]
async fn p1_a_clock_ten_minutes_off_neither_holds_the_lease_nor_lowers_the_term() {
    let Some(library) = libfaketime() else { return };
    let cluster = Cluster::start().await;
    let mut term = 0;
    for minutes in [10, -10] {
        let skewed = (cluster.operator().lease_duration(SHORT_LEASE).proxied())
            .env("LD_PRELOAD", &library)
            .env("FAKETIME", format!("{minutes:+}m"))
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        let skewed = skewed.start().await;
        run_version(&cluster, "addon", &format!("skewed {minutes}")).await;
        let lease = cluster.get("Lease", LEASE).await;
        let renewed: Timestamp = lease["spec"]["renewTime"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        let off = renewed.duration_since(Timestamp::now()).as_secs();
        assert!((off - minutes * 60).abs() < 60, "its clock is {off} s off");

        let operators = [
            skewed,
            cluster.operator().lease_duration(SHORT_LEASE).start().await,
        ];
        wait_one_leader(&cluster, &operators, term).await;
        let terms = Trail::follow(&cluster, "Installation", "addon", "/status/term").await;
        run_version(&cluster, "addon", &format!("both {minutes}")).await;

        operators[0].kill();
        run_version(&cluster, "addon", &format!("alone {minutes}")).await;
        term = wait_taken_over(&cluster, "addon", &operators[1]).await;
        assert_rising(&terms, term).await;
    }
}

/// Waits until one replica leads, in a term above `last` that the Lease and the status agree on.
async fn wait_one_leader(cluster: &Cluster, operators: &[Operator; 2], last: i64) -> i64 {
    eventually(&format!("one leader in a term above {last}"), async || {
        let status = cluster.get("Installation", "addon").await["status"].take();
        let lease = cluster.try_get("Lease", LEASE).await.ok_or("no Lease")?;
        let (term, leaders) = (
            status["term"].as_i64().unwrap_or(0),
            operators.each_ref().map(leads),
        );
        let agreed = status["leader"] == lease["spec"]["holderIdentity"]
            && lease["metadata"]["annotations"]["holdfast.dev/term"] == json!(term.to_string());
        holds(
            agreed && term > last && leaders[0] != leaders[1],
            (term, leaders, lease),
        )
        .map(|()| term)
    })
    .await
}

async fn assert_rising(terms: &Trail, last: i64) {
    let terms = terms.up_to(&json!(last)).await;
    assert!(terms.iter().map(Value::as_i64).is_sorted(), "{terms:?}");
}

fn terms_announced(operator: &Operator) -> BTreeSet<i64> {
    let writes = operator.proxy().requests(&Match::writes().path("/status"));
    writes
        .iter()
        .filter_map(|it| it.json()["status"]["term"].as_i64())
        .collect()
}

fn libfaketime() -> Option<PathBuf> {
    let arch = std::env::consts::ARCH;
    let path = PathBuf::from(format!(
        "/usr/lib/{arch}-linux-gnu/faketime/libfaketimeMT.so.1"
    ));
    if path.exists() {
        Some(path)
    } else {
        skip("a wrong clock needs Debian's libfaketime")
    }
}
