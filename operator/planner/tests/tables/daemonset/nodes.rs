//! Nodes that come and go during a rollout.

use crate::world::prelude::*;

/// The canaries have their new pods, and soak for a minute.
fn soaking(nodes: usize, canaries: usize) -> World {
    let mut world = World::running(nodes, &v1());
    let settings = json!({"soak": "60s", "canary": canaries, "batch": canaries});
    world.release_with(&agent("v2"), json!({"nodes": settings}));
    world.run(10);
    world
}

#[test]
fn p2_a_dead_node_is_skipped_and_keeps_what_its_pod_uses_until_it_returns() {
    let mut world = World::running(3, &v1());
    world.take_down("n3");
    world.upgrade(&renamed("v2", "services"));
    world.assert_says(&["skipped", "n3"]);
    assert_eq!(world.progress(), "2 updated, 1 skipped");
    assert_eq!(
        world.status()["daemonSets"][0]["skippedNodes"],
        json!(["n3"])
    );
    assert_eq!(world.get(AGENT, "/spec/updateStrategy/type"), "OnDelete");
    assert!(
        world
            .held()
            .contains(&format!("{ACCOUNT} by pod csi/agent-v1-n3 on node n3"))
    );
    assert!(world.exists(CONFIG));
    assert_eq!(
        listed(&world, ROLE, "/rules", "/resources/0"),
        ["nodes", "services"]
    );

    world.bring_back("n3");
    assert_eq!(world.run(1), ["delete Pod csi/agent-v1-n3"]);
    world.settle();
    assert_eq!(world.tags("agent"), ["v2"; 3]);
    assert!(!world.exists(ACCOUNT) && !world.message().contains("n3"));
    assert_eq!(world.status()["daemonSets"], Value::Null);
}

#[test]
fn p3_more_dead_nodes_than_max_unreachable_refuse_a_rollout_or_stop_one_that_has_begun() {
    let mut world = World::running(3, &v1());
    world.take_down("n3");
    world.release_with(&agent("v2"), json!({"nodes": {"maxUnreachable": 0}}));
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.bring_back("n3");
    world.run_until_reason("Progressing");
    world.take_down("n3");
    world.run(500);
    world.assert_says(&["n3", "maxUnreachable allows 0"]);
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(world.reached("agent:v2"), NOTHING);
}

#[test]
fn p3_a_node_that_goes_down_after_its_update_pauses_the_rollout_and_fails_it_at_the_time_out() {
    let on_n2 = json!({"soak": "1h", "canarySelector": {"matchLabels": {"name": "n2"}}});
    let mut world = World::running(3, &v1());
    world.release_with(&agent("v2"), json!({"nodes": on_n2}));
    world.run(10);
    world.take_down("n2");
    assert_eq!(world.run(500), NOTHING);
    world.assert_state("Reconciling", "Progressing");
    world.assert_says(&["n2", "went down after its update"]);

    world.settle();
    world.assert_state("Stalled", "RolledBack");
    world.assert_says(&["went down after its update"]);
    world.bring_back("n2");
    world.settle();
    assert_eq!(world.tags("agent"), ["v1"; 3]);
    assert_eq!(world.reached("agent:v2"), ["n2"]);
}

#[test]
fn p3_a_second_node_that_goes_down_after_its_update_fails_the_upgrade_at_once() {
    let mut world = soaking(4, 2);
    world.take_down("n1");
    world.take_down("n2");
    world.run(1);
    let failure = world.status().text("/failure/message");
    assert!(
        failure.contains("n1") && failure.contains("n2"),
        "{failure}"
    );
}

#[test]
fn a_canary_that_is_drained_removed_or_back_in_time_fails_no_release() {
    for fate in ["deleted", "drained", "scaled down", "back"] {
        let mut world = soaking(4, 2);
        world.take_down("n2");
        match fate {
            "deleted" => world.delete("Node n2"),
            "drained" => world.patch("Node n2", json!({"spec": {"unschedulable": true}})),
            "scaled down" => world.taint_node("n2", "ToBeDeletedByClusterAutoscaler"),
            _ => {
                world.run(60);
                world.bring_back("n2");
            }
        }
        world.settle();
        assert_eq!(world.reason(), "Installed", "{fate}: {}", world.message());
    }
}

#[test]
fn p3_another_node_takes_the_place_of_a_canary_that_is_deleted() {
    let mut world = soaking(4, 1);
    world.delete("Node n1");
    world.run(55);
    assert_eq!(world.reached("agent:v2"), ["n1", "n2"]);
}

#[test]
fn a_node_with_a_taint_that_the_daemon_set_has_never_tolerated_is_skipped() {
    let mut world = World::running(3, &v1());
    world.taint_node("n2", "gpu");
    world.upgrade(&agent("v2"));
    assert_eq!(world.tags("agent"), ["v2", "v1", "v2"]);
    world.assert_says(&["skipped", "n2"]);
}

#[test]
fn a_node_that_only_lacks_a_network_is_updated_in_its_turn() {
    let mut world = World::running(2, &v1());
    world.cut_the_network("n2");
    world.upgrade(&agent("v2"));
    assert_eq!(world.tags("agent"), ["v2"; 2]);
}

#[test]
fn p3_a_canary_whose_node_loses_its_network_is_not_healthy() {
    let mut world = soaking(3, 1);
    world.cut_the_network("n1");
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(world.reached("agent:v2"), ["n1"]);
}

#[test]
fn p3_a_canary_that_goes_down_in_the_second_of_its_update_pauses_the_rollout() {
    let mut world = World::running(3, &v1());
    world.release_with(&agent("v2"), json!({"nodes": {"maxUnreachable": "100%"}}));
    world.run_until(|world| world.reached("agent:v2") == ["n1"]);
    world.run(0);
    world.take_down("n1");
    world.run(60);
    assert_eq!(world.reached("agent:v2"), ["n1"]);
    world.assert_says(&["went down after its update"]);
}
