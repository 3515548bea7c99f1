//! How long an upgrade waits for a new pod: the start limit and the time-out.

use crate::world::prelude::*;

/// Runs until the upgrade has failed, and checks that this took `seconds`, or a few more.
#[track_caller]
fn assert_fails_after(world: &mut World, seconds: i64, cause: &str) {
    let began = world.now;
    world.run_until(|world| world.status()["failure"].is_object());
    let took = world.now.duration_since(began).as_secs();
    assert!(
        (seconds..seconds + 10).contains(&took),
        "after {took} s: {}",
        world.message()
    );
    world.assert_says(&[cause]);
}

fn surging(tag: &str) -> Release {
    controller(tag).set(CONTROLLER, "/spec/strategy/type", "RollingUpdate")
}

#[test]
fn p9_the_start_limit_is_the_longest_of_its_three_measures_unless_it_is_stated() {
    let probe = json!({"failureThreshold": 30, "periodSeconds": 10});
    for (upgrade, startup_probe, old_pod_took, limit) in [
        (json!({}), json!(null), 0, 120),
        (json!({"timeout": "15m"}), json!(null), 0, 180),
        (json!({}), probe.clone(), 0, 300),
        (json!({}), json!(null), 80, 240),
        (json!({"startLimit": "30s"}), probe, 80, 30),
    ] {
        for workload in [CONTROLLER, AGENT] {
            let mut world = World::new(1);
            world.pods("v1", Pods::TurnReadyAfter(old_pod_took));
            world.upgrade(&v1());
            world.pods("v2", Pods::NeverTurnReady);
            let mut next = v1().tagged(workload, "v2");
            if !startup_probe.is_null() {
                next = next.set_pod(
                    workload,
                    "/containers/0/startupProbe",
                    startup_probe.clone(),
                );
            }
            world.release_with(&next, upgrade.clone());
            assert_fails_after(&mut world, limit, "start limit");
        }
    }
}

#[test]
fn a_pod_that_turns_ready_within_the_start_limit_is_no_failure() {
    let mut world = World::running(2, &v1());
    world.pods("v2", Pods::TurnReadyAfter(115));
    world.upgrade(&agent("v2").tagged(CONTROLLER, "v2"));
    assert_eq!(world.tags("agent"), ["v2"; 2]);
}

#[test]
fn where_no_pod_has_stopped_only_the_time_out_runs() {
    let mut world = World::running(1, &surging("v1"));
    world.pods("v2", Pods::NeverTurnReady);
    world.release(&surging("v2"));
    assert_fails_after(&mut world, 600, "no progress in 10m");
}

#[test]
fn the_start_limit_does_not_run_while_the_old_pod_is_still_stopping() {
    let mut world = World::running(1, &v1());
    world.pods("controller v1", Pods::NeverStop);
    world.release(&controller("v2"));
    assert_fails_after(&mut world, 600, "has not stopped yet");
}

#[test]
fn the_start_limit_does_not_run_while_an_image_is_being_pulled() {
    let mut world = World::running(1, &v1());
    world.pods("v2", Pods::Hang);
    world.release(&controller("v2"));
    world.run(5);
    let pod = json!({"uid": world.get("Pod csi/controller-v2-0", "/metadata/uid")});
    let event = |reason| {
        object(
            "v1",
            "Event",
            reason,
            json!({"reason": reason, "involvedObject": pod}),
        )
    };
    world.add(event("Pulling"));
    assert_eq!(world.run(300), NOTHING);
    world.add(event("Pulled"));
    assert_fails_after(&mut world, 120, "start limit");
}

#[test]
fn p9_a_pod_that_no_node_can_take_ends_the_wait_after_ten_seconds() {
    let mut world = World::running(2, &v1());
    world.release(&v1().set_pod(CONTROLLER, "/nodeSelector/name", "typo"));
    assert_fails_after(&mut world, 10, "no node can take");
}

#[test]
fn a_pod_that_an_autoscaler_has_promised_a_node_has_the_start_limit() {
    let mut world = World::running(2, &v1());
    world.release(&v1().set_pod(CONTROLLER, "/nodeSelector/name", "large"));
    world.run(2);
    let pod = json!({"uid": world.get("Pod csi/controller-v1-0", "/metadata/uid")});
    let promise = json!({"reason": "TriggeredScaleUp", "involvedObject": pod});
    world.add(object("v1", "Event", "promise", promise));
    assert_fails_after(&mut world, 118, "start limit");
}

#[test]
fn p9_a_controller_that_is_refused_its_pods_ends_the_wait_after_ten_seconds() {
    for workload in [CONTROLLER, AGENT] {
        let mut world = World::running(1, &v1());
        world.release(&v1().tagged(workload, "v2"));
        world.run_until(|world| world.status()["target"]["number"] == 2);
        world.refuse_if(Cause::Denied, "a new policy", |_, _, pod| {
            pod.text("/spec/containers/0/image").ends_with(":v2")
        });
        assert_fails_after(&mut world, 10, "a new policy");
    }
}

#[test]
fn p3_the_time_out_survives_a_restart_of_the_operator() {
    let mut world = World::running(2, &v1());
    world.pods("v2", Pods::NeverTurnReady);
    world.release_with(&agent("v2"), json!({"timeout": "5m", "startLimit": "1h"}));
    world.run(200);
    let timers = world.status()["rollout"].clone();
    world.restart_operator();
    assert_eq!(world.run(10), NOTHING);
    assert_eq!(world.status()["rollout"], timers);

    assert_fails_after(&mut world, 90, "no progress in 5m");
    world.settle();
    assert_eq!(world.tags("agent"), ["v1"; 2]);
    assert_eq!(world.reached("agent:v2"), ["n1"]);
}

#[test]
fn the_time_out_begins_again_with_each_node() {
    let mut world = World::running(5, &v1());
    world.pods("v2", Pods::TurnReadyAfter(40));
    world.set_spec(json!({"upgrade": {"timeout": "1m", "startLimit": "1m"}}));
    world.upgrade(&agent("v2"));
    assert_eq!(world.tags("agent"), ["v2"; 5]);
}

#[test]
fn p4_the_time_that_no_operator_ran_fails_no_upgrade() {
    let mut world = World::running(3, &v1());
    world.release(&agent("v2"));
    world.run(5);
    world.stop_operator();
    world.run(3600);
    world.restart_operator();
    world.upgrade(&agent("v2"));
    assert_eq!(world.tags("agent"), ["v2"; 3]);
}

#[test]
fn the_start_limit_begins_again_when_a_node_comes_back() {
    let mut world = World::running(3, &v1());
    world.release(&agent("v2"));
    world.run(8);
    world.take_down("n1");
    world.run(180);
    world.bring_back("n1");
    world.settle();
    world.assert_state("Ready", "Installed");
}

#[test]
fn p9_the_start_limit_holds_on_a_node_whose_old_pod_has_recovered_since_the_upgrade_began() {
    let mut world = World::running(3, &v1());
    world.pods("agent v1 n1", Pods::NeverTurnReady);
    world.pods("agent v2", Pods::NeverTurnReady);
    world.refuse("ConfigMap csi/next", Cause::Later, "try again");
    world.run(5);
    world.release(&agent("v2").with(config_map("next", "a")));
    world.run(10);
    world.pods("agent v1 n1", Pods::Run);
    world.run(10);
    world.stop_refusing();
    world.run_until(|world| world.reached("agent:v2") == ["n1"]);
    assert_fails_after(&mut world, 120, "start limit");
}

#[test]
fn p9_a_daemon_set_that_was_deleted_just_before_the_upgrade_still_has_a_start_limit() {
    let mut world = World::running(2, &v1());
    world.stop_operator();
    world.delete(AGENT);
    world.run(60);
    world.restart_operator();
    // With no new image there is no pull check, so the upgrade begins before the repair.
    world.release(&v1().with(config_map("config", "b")));
    world.run_until(|world| !world.times_of("delete Pod csi/agent").is_empty());
    world.pods("agent", Pods::NeverTurnReady);
    world.run(150);
    world.assert_says(&["start limit"]);
}

#[test]
fn p9_a_daemon_set_that_takes_a_deployments_place_has_a_start_limit() {
    let first = v1().without(AGENT);
    let mut world = World::running(1, &first);
    world.pods("server v2", Pods::NeverTurnReady);
    world.release(
        &first
            .without(CONTROLLER)
            .with(workload("DaemonSet", "server", "v2")),
    );
    world.run(150);
    world.assert_state("Stalled", "RolledBack");
    world.assert_says(&["start limit"]);
}
