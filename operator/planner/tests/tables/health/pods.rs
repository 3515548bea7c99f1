//! Workloads are judged by their pods.

use crate::world::prelude::*;

#[test]
fn p3_a_new_controller_must_last_for_the_soak() {
    let mut world = World::running(1, &v1());
    world.release_with(&controller("v2"), json!({"nodes": {"soak": "60s"}}));
    world.run(60);
    world.assert_state("Reconciling", "Progressing");
    world.assert_says(&[CONTROLLER, "must stay up until"]);
    world.run(10);
    world.assert_state("Ready", "Installed");
}

#[test]
fn p3_a_controller_that_is_ready_between_its_crashes_is_rolled_back() {
    let mut world = World::running(1, &v1());
    world.pods("controller v2", Pods::CrashAfter(3));
    world.release(&controller("v2"));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(world.tags("controller"), ["v1"]);
}

#[test]
fn a_container_that_restarts_once_is_no_failure() {
    let mut world = World::running(2, &v1());
    world.pods("v2", Pods::RestartOnceAfter(1));
    world.upgrade(&agent("v2").tagged(CONTROLLER, "v2"));
    assert_eq!(world.reached("agent:v2"), ["n1", "n2"]);
}

#[test]
fn p8_a_workload_that_is_unhealthy_outside_a_rollout_is_degraded_and_nothing_is_rolled_back() {
    for (fault, holds) in [
        (Pods::NeverTurnReady, "Reconciling"),
        (Pods::Crash, "Stalled"),
    ] {
        let mut world = World::running(2, &v1());
        world.upgrade(&agent("v2"));
        world.pods("agent n2", fault);
        assert_eq!(world.run(300), NOTHING);
        world.assert_state(holds, "Degraded");
        world.assert_says(&["pod csi/agent-v2-n2 on node n2"]);

        world.pods("agent n2", Pods::Run);
        world.upgrade(&agent("v2"));
    }
}

#[test]
fn a_pod_that_was_sick_before_and_is_not_touched_is_named_and_fails_no_upgrade() {
    let mut world = World::running(2, &v1());
    world.pods("agent n2", Pods::Crash);
    world.run(60);
    world.release(&controller("v2"));
    world.run(5);
    world.assert_says(&[AGENT, "n2", "not waited for"]);
    world.settle();
    assert_eq!(world.status()["current"]["number"], 2);
    world.assert_state("Stalled", "Degraded");
}

#[test]
fn p9_no_rollback_waits_for_a_pod_that_was_sick_before() {
    let mut world = World::running(2, &v1());
    world.pods("agent n2", Pods::Crash);
    world.pods("controller v2", Pods::Crash);
    world.run(60);
    world.release(&controller("v2"));
    world.run(60);
    world.assert_state("Stalled", "RolledBack");
    assert!(world.reasons().iter().all(|it| it != "RollbackFailed"));
}

#[test]
fn a_sidecar_is_judged_as_the_main_container_is() {
    let containers =
        json!([{"name": "main", "image": "agent:v2"}, {"name": "helper", "image": "helper:v1"}]);
    for (sidecar, reason) in [
        (Pods::RestartOnceAfter(1), "Installed"),
        (Pods::Crash, "RolledBack"),
    ] {
        let mut world = World::running(2, &v1());
        world.pods("helper", sidecar);
        world.release(&v1().set_pod(AGENT, "/containers", containers.clone()));
        world.settle();
        assert_eq!(world.reason(), reason, "{}", world.message());
    }
}
