//! A node must get back its drivers, its devices and its pod network.

use crate::world::prelude::*;

fn device_plugin(tag: &str) -> Release {
    let sockets = json!([{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]);
    let release = agent(tag).set_pod(AGENT, "/volumes", sockets);
    release.set(
        AGENT,
        "/spec/template/metadata/annotations/device",
        (tag != "bad").then_some("gpu"),
    )
}

fn cni(tag: &str) -> Release {
    agent(tag).set_pod(
        AGENT,
        "/volumes",
        json!([{"hostPath": {"path": "/etc/cni/net.d"}}]),
    )
}

#[test]
fn p3_a_plugin_that_is_ready_and_offers_nothing_reaches_one_node() {
    type Releases = fn(&str) -> Release;
    for (release, says) in [
        (
            plugin as Releases,
            ["CsiRegistration has failed", "csi.example.com"],
        ),
        (
            device_plugin,
            ["DevicePlugin has failed", "example.com/gpu"],
        ),
    ] {
        for soak in ["0s", "10s", "1h"] {
            let mut world = World::running(3, &release("v1"));
            world.release_with(&release("bad"), json!({"nodes": {"soak": soak}}));
            world.run_until_reason("RollingBack");
            assert!(
                world.seconds_since("delete Pod csi/agent-v1-n1") <= 125,
                "{soak}"
            );
            world.settle();
            world.assert_state("Stalled", "RolledBack");
            world.assert_says(&says);
            assert_eq!(world.reached("agent:bad"), ["n1"]);
            world.release_with(&release("v2"), json!({}));
            world.upgrade(&release("v2"));
            assert!(world.status().at("/ledger/checks").is_null());
        }
    }
}

#[test]
fn p3_a_later_node_is_checked_too() {
    let mut world = World::running(4, &plugin("v1"));
    world.release(&plugin("v2"));
    world.run_until(|world| world.exists("Pod csi/agent-v2-n2"));
    world.freeze_registrations();
    world.settle();
    world.assert_says(&["CsiRegistration has failed", "node n2"]);
    assert_eq!(world.reached("agent:v2"), ["n1", "n2"]);
}

#[test]
fn an_entry_that_the_old_pod_has_left_is_said_to_be_unverified() {
    let mut world = World::running(2, &plugin("v1"));
    world.freeze_registrations();
    world.upgrade(&plugin("v2"));
    world.assert_says(&["CsiRegistration is unverified"]);
}

#[test]
fn p3_an_entry_that_leaves_late_does_not_pass_for_the_new_pods() {
    let mut world = World::running(2, &plugin("v1"));
    world.freeze_registrations();
    world.release_with(&plugin("bad"), json!({"nodes": {"soak": "0s"}}));
    world.run_until_it_says("may be the old pod's");
    world.run(1);
    world.patch("CSINode n1", json!({"spec": {"drivers": []}}));
    world.settle();
    assert_eq!(
        (world.reason(), world.reached("agent:bad")),
        ("RolledBack", vec!["n1"])
    );
}

#[test]
fn a_check_applies_only_where_the_fact_held_and_is_wanted() {
    World::running(2, &plugin("bad")).upgrade(&plugin("bad").tagged(AGENT, "v2"));
    World::running(2, &plugin("v1")).upgrade(&plugin("bad").without(DRIVER));
    let mut world = World::running(2, &plugin("v1"));
    world.set_spec(json!({"upgrade": {"skipChecks": ["CsiRegistration"]}}));
    world.upgrade(&plugin("bad"));
}

#[test]
fn p3_a_second_bad_release_is_held_to_what_the_node_did_before_the_first() {
    let mut world = World::running(3, &plugin("v1"));
    world.release_with(&plugin("bad"), json!({"onFailure": "Halt"}));
    world.settle();
    world.restart_operator();
    world.release(&plugin("bad").tagged(AGENT, "worse"));
    world.settle();
    assert_eq!(
        (world.reason(), world.reached("agent:worse")),
        ("Halted", vec!["n1"])
    );
}

#[test]
fn a_node_that_is_removed_while_it_is_checked_fails_nothing() {
    let mut world = World::running(3, &plugin("v1"));
    world.release(&plugin("v2"));
    world.run_until_it_says("must stay up");
    world.delete("Node n1");
    world.upgrade(&plugin("v2"));
}

#[test]
fn p3_a_cni_under_which_no_pod_gets_a_sandbox_reaches_one_node() {
    for soak in ["10s", "1h"] {
        let mut world = World::running(3, &cni("v1"));
        world.release_with(&cni("v2"), json!({"nodes": {"soak": soak}}));
        world.run_until_it_says("must stay up");
        world.pods("pull-check v2", Pods::Hang);
        world.settle();
        world.assert_says(&["PodNetwork has failed", "node n1"]);
        assert_eq!(
            (world.reason(), world.reached("agent:v2")),
            ("RolledBack", vec!["n1"])
        );
        assert_eq!(world.all(Kind::Pod).len(), 4);
    }
}

#[test]
fn a_good_cni_is_tried_before_and_after_on_each_node_and_leaves_no_pod() {
    let mut world = World::running(2, &cni("v1"));
    let steps = world.upgrade(&cni("v2"));
    assert_eq!(
        steps
            .iter()
            .filter(|it| it.starts_with("create Pod csi/holdfast-check"))
            .count(),
        4
    );
    assert_eq!(world.all(Kind::Pod).len(), 3);
    assert!(world.status().at("/warnings").is_null());
}

#[test]
fn a_node_that_gave_no_sandbox_before_does_not_fail_a_cni() {
    let mut world = World::running(2, &cni("v1"));
    world.pods("pull-check n2", Pods::Hang);
    world.upgrade(&cni("v2"));
    world.assert_says(&["PodNetwork is unverified"]);
}
