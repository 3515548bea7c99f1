//! How far the batch slides past a node that is slow.

use crate::world::prelude::*;

/// Nine nodes, with one canary and a batch of three.
fn sliding() -> World {
    let mut world = World::running(9, &v1());
    world.release_with(&agent("v2"), json!({"nodes": {"canary": 1, "batch": 3}}));
    world
}

#[test]
fn p3_a_pod_that_hangs_stops_the_rollout_within_one_batch() {
    for (hangs, last) in [("v2 n2", "n4"), ("v2 n3", "n5"), ("v2 n5", "n7")] {
        let mut world = sliding();
        world.pods(hangs, Pods::Hang);
        world.run(100);
        assert_eq!(world.reached("agent:v2").last(), Some(&last), "{hangs}");

        world.pods(hangs, Pods::Run);
        world.upgrade(&agent("v2"));
        assert_eq!(world.most_unserved("agent"), 3);
    }
}

#[test]
fn p3_no_node_is_begun_while_an_updated_pod_is_unwell() {
    for (fault, reached) in [
        (Pods::Hang, 6),
        (Pods::FailToPull, 4),
        (Pods::RestartAndHang, 4),
        (Pods::Crash, 4),
    ] {
        let mut world = sliding();
        world.set_spec(json!({"upgrade": {"onFailure": "Halt"}}));
        world.pods("v2 n4", fault);
        world.run(100);
        assert_eq!(world.reached("agent:v2").len(), reached, "{fault:?}");
    }
}

#[test]
fn p3_a_node_that_joins_takes_up_room_as_does_each_that_is_updated_before_its_pod_is_healthy() {
    let mut world = sliding();
    world.run(5);
    world.pods("joined", Pods::Hang);
    world.add_node("joined");
    world.run(100);
    assert_eq!(world.reached("agent:v2"), ["n1", "joined", "n2", "n3"]);
    assert_eq!(world.progress(), "3 updated, 1 soaking, 6 waiting");
    world.assert_says(&["joined"]);

    world.pods("joined", Pods::Run);
    world.upgrade(&agent("v2"));
}

#[test]
fn p3_a_node_that_joins_and_gets_no_pod_takes_up_room_too() {
    let mut world = sliding();
    world.run(5);
    world.refuse("create Pod csi/agent-v", Cause::Denied, "exceeded quota");
    world.add_node("joined");
    assert_eq!(
        world.run(30),
        [
            "apply DaemonSet csi/agent",
            "delete Pod csi/agent-v1-n2",
            "delete Pod csi/agent-v1-n3"
        ]
    );
    world.assert_says(&["3 of 10 nodes have no pod"]);
}

#[test]
fn p3_room_in_the_batch_is_freed_only_behind_the_slowest_node() {
    let mut world = sliding();
    world.pods("v2 n5", Pods::Hang);
    world.pods("v2 n7", Pods::Hang);
    world.run(40);
    assert_eq!(world.progress(), "5 updated, 2 soaking, 2 waiting");

    world.pods("v2 n5", Pods::Run);
    assert_eq!(
        world.run(40),
        [
            "delete Pod csi/agent-v1-n8",
            "delete Pod csi/agent-v1-n9",
            "apply DaemonSet csi/agent"
        ]
    );
}

#[test]
fn p3_the_room_behind_a_pod_that_has_restarted_or_is_no_longer_ready_is_not_used() {
    for (fault, said) in [
        (Pods::RestartAndHang, "has restarted once"),
        (Pods::NeverTurnReady, "not ready"),
    ] {
        let mut world = sliding();
        world.pods("v2 n5", Pods::Hang);
        world.run(40);
        world.pods("v2 n7", fault);
        world.run(5);
        world.pods("v2 n5", Pods::Run);
        assert_eq!(world.run(40), NOTHING, "{fault:?}");
        world.assert_says(&["n7", said]);

        world.pods("v2 n7", Pods::Run);
        world.upgrade(&agent("v2"));
        assert_eq!(world.most_unserved("agent"), 3);
    }
}

#[test]
fn p3_no_node_is_begun_while_one_that_was_taken_ahead_of_its_turn_has_no_healthy_pod() {
    let mut world = sliding();
    world.pods("v2 n9", Pods::Hang);
    world.run(5);
    world.pods("v1 n9", Pods::NeverTurnReady);
    world.run(100);
    assert_eq!(world.reached("agent:v2"), ["n1", "n2", "n3", "n9"]);
}

#[test]
fn a_large_batch_waits_until_a_tenth_of_it_is_free() {
    for (hangs, reached) in [("v2 n11", 21), ("v2 n12", 23)] {
        let mut world = World::running(23, &v1());
        world.pods(hangs, Pods::Hang);
        world.release_with(&agent("v2"), json!({"nodes": {"canary": 1, "batch": 20}}));
        // By name, `n1` is the canary, and `n10`, `n11` and `n12` come next.
        world.run(30);
        assert_eq!(world.reached("agent:v2").len(), reached, "{hangs}");
    }
}

#[test]
fn the_batch_slides_for_a_daemon_set_that_is_not_for_all_nodes() {
    let release = |tag| agent(tag).set_pod(AGENT, "/nodeSelector/pool", "gpu");
    let mut world = World::new(7);
    (1..=5).for_each(|it| world.label_node(&format!("n{it}"), "pool", "gpu"));
    world.upgrade(&release("v1"));
    // The third node is between two pods for good, and the second has made room.
    world.refuse("create Pod csi/agent-v2-n3", Cause::Denied, "no");
    world.release_with(&release("v2"), json!({"nodes": {"canary": 1, "batch": 2}}));
    world.run(20);
    assert_eq!(world.reached("agent:v2"), ["n1", "n2", "n4"]);
}
