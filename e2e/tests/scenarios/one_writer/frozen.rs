//! The frozen leader: its requests arrive after another has taken over and upgraded.
//!
//! Each held request has a control, in which the proxy strips its preconditions and the same
//! reading of the audit log finds the late change.

use std::time::Duration;

use holdfast_e2e::{
    Cluster, Fault, Hold, Mark, Match, Operator, OperatorBuilder, Signal, condition, consistently,
    is_current, strip_preconditions,
};
use serde_json::{Value, json};

use crate::support::*;

/// The successor has no reason to write to `kept`, so only the takeover voids the apply.
#[tokio::test]
async fn p1_a_late_apply_changes_nothing() {
    let cluster = Cluster::start().await;
    let story = Story {
        running: config_maps("v1", &["kept"]),
        interrupted: config_maps("v2", &["kept"]),
        held: || Match::writes().path("/configmaps/kept").body("v2"),
        successor: config_maps("v1", &["kept", "added"]),
    };
    assert_eq!(story.play(&cluster, Delivery::AsSent).await, (409, vec![]));
    assert_eq!(
        cluster.get("ConfigMap", "default/kept").await["data"]["version"],
        "v1"
    );

    let control = story.play(&cluster, Delivery::Unconditional).await;
    assert_eq!(control, (200, vec!["patch kept".into()]));
}

#[tokio::test]
async fn p1_a_late_delete_removes_nothing() {
    let cluster = Cluster::start().await;
    let story = Story {
        running: config_maps("v1", &["kept", "wanted-again"]),
        interrupted: config_maps("v1", &["kept"]),
        held: || {
            Match::writes()
                .method("DELETE")
                .path("/configmaps/wanted-again")
        },
        successor: config_maps("v1", &["kept", "wanted-again", "added"]),
    };
    assert_eq!(story.play(&cluster, Delivery::AsSent).await, (409, vec![]));

    let control = story.play(&cluster, Delivery::Unconditional).await;
    assert_eq!(control, (200, vec!["delete wanted-again".into()]));
}

#[tokio::test]
async fn p1_nothing_is_built_on_an_object_that_a_late_delete_can_still_reach() {
    let cluster = Cluster::start().await;
    let addon = cluster.installation("addon");
    let replica = || cluster.operator().lease_duration(SHORT_LEASE).proxied();
    let old = replica().start().await;
    let both = config_maps("v1", &["kept", "wanted-again"]);
    addon.release(&both).await;
    cluster.wait_ready("addon").await;
    let new = replica().start().await;
    let stamps = Match::writes().path("/configmaps/wanted-again");
    (new.proxy()).fail(stamps.body("holdfast.dev/voided"), Fault::InternalError);

    let mut hold = old
        .proxy()
        .hold(Match::writes().method("DELETE").path("/configmaps/"));
    addon.release(&config_maps("v1", &["kept"])).await;
    hold.arrived().await;
    old.signal(Signal::STOP);
    let later_stage =
        "{apiVersion: v1, kind: LimitRange, metadata: {name: later, namespace: default}}";
    addon.release(&format!("{both}---\n{later_stage}")).await;
    let names_it = |it: &Value| {
        let message = condition(it, "Ready")["message"].to_string();
        is_current(it) && message.contains("wanted-again")
    };
    cluster
        .wait_for("Installation", "addon", "to wait", names_it)
        .await;
    assert_eq!(cluster.try_get("LimitRange", "default/later").await, None);

    assert_eq!(hold.release().await.code, 200);
    cluster.wait_ready("addon").await;
    cluster.get("ConfigMap", "default/wanted-again").await;
    cluster.get("LimitRange", "default/later").await;
}

#[tokio::test]
async fn p1_a_late_create_overwrites_nothing() {
    let cluster = Cluster::start().await;
    let story = Story {
        running: config_maps("v1", &["kept"]),
        interrupted: config_maps("v2", &["kept", "added"]),
        held: || Match::writes().path("/configmaps/added"),
        successor: config_maps("v3", &["kept", "added"]),
    };
    assert_eq!(story.play(&cluster, Delivery::AsSent).await, (409, vec![]));
    assert_eq!(
        cluster.get("ConfigMap", "default/added").await["data"]["version"],
        "v3"
    );

    let control = story.play(&cluster, Delivery::Unconditional).await;
    assert_eq!(control, (200, vec!["patch added".into()]));
}

/// The exception to P1. No revision that is left has a ServiceAccount, so only a tombstone knows of it.
#[tokio::test]
async fn p1_a_late_create_that_lands_is_collected() {
    let cluster = Cluster::start().await;
    let metadata = json!({"namespace": "default", "name": "late"});
    let late = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let story = Story {
        running: config_maps("v1", &["kept"]),
        interrupted: format!("{}---\n{late}\n", config_maps("v1", &["kept"])),
        held: || Match::writes().path("/serviceaccounts/late"),
        successor: config_maps("v3", &["kept"]),
    };
    let (_operators, hold) = story.until_the_takeover(&cluster).await;

    assert_eq!(hold.release().await.code, 201);
    cluster.wait_gone("ServiceAccount", "default/late").await;
}

#[tokio::test]
async fn p1_a_late_status_write_announces_nothing() {
    let cluster = Cluster::start().await;
    let story = Story {
        running: config_maps("v1", &["kept"]),
        interrupted: config_maps("v2", &["kept"]),
        held: || {
            Match::writes()
                .path("/installations/addon/status")
                .body("\"kept\"")
        },
        successor: config_maps("v3", &["kept"]),
    };
    assert_eq!(story.play(&cluster, Delivery::AsSent).await, (409, vec![]));

    let control = story.play(&cluster, Delivery::Unconditional).await;
    assert_eq!(control, (200, vec!["patch addon".into()]));
}

#[tokio::test]
async fn p1_a_leader_that_wakes_does_not_put_its_own_version_back() {
    let cluster = Cluster::start().await;
    let (old, versions) = lead_with_bundle_v1(&cluster).await;

    old.signal(Signal::STOP);
    let (_new, mark) = succeed_with_bundle_v2(&cluster).await;
    old.signal(Signal::CONT);

    wait_deposed(&old).await;
    assert_stands_by(&cluster, &old, mark).await;
    assert_eq!(versions.up_to(&json!("v2")).await, ["v1", "v2"]);
}

#[tokio::test]
async fn p1_a_leader_that_is_cut_off_gives_up_by_itself_and_returns_as_a_standby() {
    let cluster = Cluster::start().await;
    let (old, versions) = lead_with_bundle_v1(&cluster).await;

    old.proxy().cut();
    wait_deposed(&old).await;
    let (_new, mark) = succeed_with_bundle_v2(&cluster).await;
    old.proxy().restore();

    assert_stands_by(&cluster, &old, mark).await;
    assert_eq!(versions.up_to(&json!("v2")).await, ["v1", "v2"]);
}

/// Three releases, and the request of the second that the first leader freezes on.
struct Story {
    running: String,
    interrupted: String,
    held: fn() -> Match,
    successor: String,
}

enum Delivery {
    AsSent,
    Unconditional,
}

impl Story {
    /// The answer to the held request, and all that the old leader changed after the takeover.
    async fn play(&self, cluster: &Cluster, delivery: Delivery) -> (u16, Vec<String>) {
        let ([old, new], hold) = self.until_the_takeover(cluster).await;
        let mark = cluster.mark().await;
        let answer = match delivery {
            Delivery::AsSent => hold.release().await,
            Delivery::Unconditional => hold.release_edited(strip_preconditions).await,
        };
        old.signal(Signal::CONT);
        wait_deposed(&old).await;

        let late = changes_by(cluster, &old, mark).await;
        drop((old, new));
        cluster.delete("Lease", LEASE).await;
        (
            answer.code,
            late.iter()
                .map(|it| format!("{} {}", it.verb, it.name))
                .collect(),
        )
    }

    async fn until_the_takeover(&self, cluster: &Cluster) -> ([Operator; 2], Hold) {
        let addon = cluster.installation("addon");
        let old = cluster
            .operator()
            .lease_duration(SHORT_LEASE)
            .proxied()
            .start()
            .await;
        addon.release(&self.running).await;
        cluster.wait_ready("addon").await;

        let mut hold = old.proxy().hold((self.held)());
        addon.release(&self.interrupted).await;
        hold.arrived().await;
        old.signal(Signal::STOP);

        addon.release(&self.successor).await;
        let new = cluster.start_operator().await;
        cluster.wait_ready("addon").await;
        wait_taken_over(cluster, "addon", &new).await;
        ([old, new], hold)
    }
}

fn with_bundle<'a>(cluster: &'a Cluster, version: &str) -> OperatorBuilder<'a> {
    cluster.write_file(
        &format!("{version}/addon/addon.yaml"),
        config_maps(version, &["addon"]),
    );
    cluster.operator().bundle_dir(&cluster.dir().join(version))
}

async fn lead_with_bundle_v1(cluster: &Cluster) -> (Operator, Trail) {
    let old = with_bundle(cluster, "v1")
        .lease_duration(SHORT_LEASE)
        .proxied()
        .start()
        .await;
    cluster.apply(&bundled("addon")).await;
    cluster.wait_ready("addon").await;
    (
        old,
        Trail::follow(cluster, "ConfigMap", "default/addon", "/data/version").await,
    )
}

async fn succeed_with_bundle_v2(cluster: &Cluster) -> (Operator, Mark) {
    let new = with_bundle(cluster, "v2").start().await;
    wait_version(cluster, "addon", "v2").await;
    (new, cluster.mark().await)
}

async fn assert_stands_by(cluster: &Cluster, old: &Operator, mark: Mark) {
    consistently(Duration::from_secs(3), "no late change", async || {
        let late = changes_by(cluster, old, mark).await;
        holds(late.is_empty(), late)
    })
    .await;
    old.wait_ready().await;
}
