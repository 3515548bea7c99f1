//! The way back across the nodes.

use crate::world::prelude::*;

/// Every node has been reached, and the upgrade waits for the last, which hangs.
fn hanging_on_the_last_node(batch: usize) -> World {
    let mut world = World::running(5, &v1());
    world.pods("v2 n5", Pods::Hang);
    world.release_with(
        &agent("v2"),
        json!({"nodes": {"canary": 1, "batch": batch}}),
    );
    world.run(40);
    assert_eq!(world.progress(), "4 updated, 1 soaking");
    world
}

#[test]
fn a_revert_takes_back_only_the_nodes_that_were_reached_and_does_not_soak() {
    let mut world = World::running(4, &v1());
    world.release_with(&agent("v2"), json!({"nodes": {"soak": "1h"}}));
    world.run(10);
    world.release(&v1());
    assert_eq!(
        world.run(5),
        [
            "apply DaemonSet csi/agent",
            "delete Pod csi/agent-v2-n1",
            "apply DaemonSet csi/agent",
        ]
    );
    world.assert_state("Ready", "Installed");
    assert_eq!(world.tags("agent"), ["v1"; 4]);
}

#[test]
fn p3_a_node_that_hangs_takes_one_place_in_a_rollback_and_holds_up_no_other() {
    let mut world = hanging_on_the_last_node(2);
    world.pods("v1 n5", Pods::Hang);
    world.release(&v1());
    world.run(30);
    assert_eq!(world.tags("agent"), ["v1"; 5]);
    assert_eq!(world.progress(), "4 updated, 1 soaking");

    world.pods("v1 n5", Pods::Run);
    world.upgrade(&v1());
    assert_eq!(world.most_unserved("agent"), 2);
}

#[test]
fn p9_with_a_batch_of_one_a_rollback_passes_over_a_hung_node_after_a_minute() {
    let mut world = hanging_on_the_last_node(1);
    world.pods("v1 n5", Pods::Hang);
    world.release(&v1());
    world.run(55);
    assert_eq!(world.tags("agent"), ["v2", "v2", "v2", "v2", "v1"]);
    world.run(30);
    assert_eq!(world.tags("agent"), ["v1"; 5]);
}

#[test]
fn p9_a_rollback_passes_over_at_most_one_batch_of_hung_nodes() {
    let mut world = hanging_on_the_last_node(1);
    world.pods("agent v1", Pods::Hang);
    world.release(&v1());
    world.settle();
    assert_eq!(world.tags("agent"), ["v1", "v2", "v2", "v2", "v1"]);
    world.assert_state("Stalled", "RollbackFailed");
}

#[test]
fn p3_a_pod_that_an_earlier_rollout_left_starting_takes_a_place_in_a_rollback() {
    let mut world = hanging_on_the_last_node(1);
    world.pods("v1 n5", Pods::Hang);
    // After the first, two more rollouts begin, to the same agent. The last is a rollback.
    for release in [v1(), v1().with(claim("a")), v1()] {
        world.release(&release);
        world.run(10);
        world.assert_says(&["n5", "not ready"]);
        assert_eq!(world.most_unserved("agent"), 1);
    }
    world.pods("v1 n5", Pods::Run);
    world.upgrade(&v1());
    assert_eq!(world.tags("agent"), ["v1"; 5]);
}

#[test]
fn p9_a_crashing_pod_of_a_failed_release_is_replaced_even_under_on_delete() {
    let release = |tag| agent(tag).set(AGENT, "/spec/updateStrategy/type", "OnDelete");
    let mut world = World::running(2, &release("v1"));
    world.pods("agent v2", Pods::Crash);
    world.release(&release("v2"));
    world.run(10);
    world.delete("Pod csi/agent-v1-n2");
    assert_eq!(
        world.settle(),
        ["apply DaemonSet csi/agent", "delete Pod csi/agent-v2-n2"]
    );
    world.assert_state("Stalled", "RolledBack");
}

#[test]
fn p3_a_node_that_was_unhealthy_and_has_recovered_takes_a_place_in_a_rollback() {
    let mut world = World::running(4, &v1());
    world.pods("agent v1 n1", Pods::NeverTurnReady);
    world.run(5);
    world.pods("v2 n4", Pods::Hang);
    world.release(&agent("v2"));
    world.run(40);
    assert_eq!(world.progress(), "3 updated, 1 soaking");

    world.pods("agent v1 n1", Pods::TurnReadyAfter(20));
    world.release(&v1());
    world.run(15);
    assert_eq!(world.tags("agent"), ["v1", "v2", "v2", "v1"]);
    world.run(30);
    assert_eq!(world.tags("agent"), ["v1"; 4]);
}
