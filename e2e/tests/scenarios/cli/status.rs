//! `status`, `history`, `show`, and the commands that steer a rollout.

use holdfast_e2e::{Behaviour, Cluster, Output, Sample, holdfast_binary};
use serde_json::json;

use crate::support::*;

const WATCH: &str = "status sample --watch";

async fn on_a_terminal(cluster: &Cluster, args: &str, no_color: &str) -> Output {
    let line = format!("\"$HOLDFAST\" {args}");
    let script = cluster.command("script").args(["-qec", &line, "/dev/null"]);
    let script = script.env("HOLDFAST", holdfast_binary());
    script
        .env("TERM", "xterm")
        .env("NO_COLOR", no_color)
        .output()
        .await
}

#[tokio::test]
async fn a_failed_upgrade_is_watched_explained_and_retried() {
    let site = Site::start().await;
    site.release(&Sample::version("v1")).await;
    assert_prints(
        &holdfast(&site, WATCH).await,
        0,
        "Installed: revision 1 is running",
    );

    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::Crashes);
    let mut v2 = sample_installation(&Sample::version("v1").node_version("v2"));
    v2["spec"]["upgrade"]["onFailure"] = json!("Halt");
    site.apply(&v2).await;
    let watched = holdfast(&site, WATCH).await;
    let expected = "Halted: revision 2 failed ... on node node-1
        DaemonSet sample/sample-node: 0/2 updated, 1 failed (node-1), 1 waiting";
    assert_prints(&watched, 3, expected);
    assert!(
        !watched.stdout.contains(['\u{1b}', '\r', '░']),
        "{watched:?}"
    );
    let expected = "Installation sample Stalled revision 1 -> 2
        Halted: revision 2 failed
        ├─ DaemonSet sample/sample-node Failed
        │ ├─ sample-node-... on node-1 Failed ...exit
        │ └─ sample-node-... on node-2 Old
        Deployment sample/sample-controller Healthy";
    assert_prints(&holdfast(&site, "status sample").await, 0, expected);
    assert_prints(
        &holdfast(&site, "status").await,
        0,
        "NAME STATE\nsample Stalled Halted 1 -> 2",
    );
    assert_prints(
        &holdfast(&site, "history sample").await,
        0,
        "1 Current\n2 Failed ...node-1",
    );

    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::Healthy);
    assert_prints(
        &holdfast(&site, "retry sample").await,
        0,
        "will be tried again",
    );
    assert_prints(
        &holdfast(&site, WATCH).await,
        0,
        "Installed: revision 3 is running",
    );
    let history = parse(&holdfast(&site, "history sample -o yaml").await);
    let states = [0, 1, 2].map(|at| &history["items"][at]["state"]);
    assert_eq!(states, ["Superseded", "Failed", "Current"]);
    for (options, version) in [("", "v2"), (" --revision 1", "v1")] {
        let shown = holdfast(&site, &format!("show sample{options}")).await;
        let objects = holdfast_e2e::documents(&shown.stdout);
        let agent = objects.iter().find(|it| it["kind"] == "DaemonSet").unwrap();
        assert_eq!(
            agent["spec"]["template"]["spec"]["containers"][0]["image"],
            Sample::image(version)
        );
    }
    assert_prints(
        &holdfast(&site, "show sample --revision 9").await,
        1,
        "no stored revision 9",
    );
}

#[tokio::test]
async fn promote_releases_the_revision_that_waits_after_its_canary() {
    let site = Site::with_nodes(3).await;
    site.release(&Sample::version("v1")).await;
    site.wait_ready("sample").await;
    assert_prints(
        &holdfast(&site, "promote sample").await,
        1,
        "has no upgrade to promote",
    );

    let mut v2 = sample_installation(&Sample::version("v1").node_version("v2"));
    v2["spec"]["upgrade"]["nodes"] = json!({"soak": "0s", "canary": 1, "promotion": "Manual"});
    site.apply(&v2).await;
    site.reason("AwaitingPromotion").await;
    let waited = holdfast(&site, "status sample --watch --timeout 3s").await;
    assert_prints(
        &waited,
        4,
        "error: Installation sample was not Ready in time",
    );
    let coloured = on_a_terminal(&site, "status sample", "").await;
    assert_prints(&coloured, 0, "\u{1b}[32m████████\u{1b}[0m...1/3 updated");
    let plain = on_a_terminal(&site, "status sample", "1").await;
    assert_prints(&plain, 0, "████████░░░░░░░░░░░░░░░░ 1/3 updated, 2 waiting");
    assert!(!plain.stdout.contains('\u{1b}'));

    let stale = holdfast(&site, "promote sample --revision 1").await;
    assert_prints(&stale, 1, "is rolling out revision 2, not 1");
    let watch = site.spawn("watch", site.holdfast(&["status", "sample", "-w"]));
    holdfast_e2e::eventually("the watch to begin", async || {
        let log = watch.log();
        log.contains("1/3 updated, 2 waiting")
            .then_some(())
            .ok_or(log)
    })
    .await;
    assert_prints(
        &holdfast(&site, "promote sample").await,
        0,
        "revision 2 past its canaries",
    );
    assert!(watch.wait_exit().await.success());
    assert!(watch.log().ends_with("revision 2 is running\n"));
    let installation = site.get("Installation", "sample").await;
    assert_eq!(
        installation["metadata"]["annotations"]["holdfast.dev/promote"],
        "2"
    );
    for pod in site.wait_pods_ready(Sample::NODE_PODS, 3).await {
        assert_eq!(pod["spec"]["containers"][0]["image"], Sample::image("v2"));
    }
}

#[tokio::test]
async fn what_is_broken_while_suspended_is_shown_and_mended_on_resume() {
    let site = Site::start().await;
    site.release(&Sample::version("v1")).await;
    site.wait_ready("sample").await;
    assert_prints(&holdfast(&site, "suspend sample").await, 0, "is suspended");
    site.wait_ready("sample").await;
    assert_prints(
        &holdfast(&site, "status").await,
        0,
        "sample Ready,Suspended",
    );

    site.delete("ClusterRoleBinding", "sample-node").await;
    site.patch("ClusterRole", "sample-node", json!({"rules": []}))
        .await;
    site.reason("Suspended").await;
    let expected = "Installation sample Suspended revision 1
        ├─ ClusterRoleBinding sample-node Missing
        ├─ ClusterRole sample-node Drifted";
    assert_prints(&holdfast(&site, "status sample").await, 0, expected);
    let tree = parse(&holdfast(&site, "status sample -o json").await);
    assert_eq!(
        [&tree["state"], &tree["objects"][0]["health"]],
        ["Suspended", "Missing"]
    );

    assert_prints(&holdfast(&site, "resume sample").await, 0, "is resumed");
    let watched = holdfast(&site, "status sample --watch -o yaml").await;
    assert_prints(&watched, 0, "---\nstate: Ready");
    site.get("ClusterRoleBinding", "sample-node").await;
}
