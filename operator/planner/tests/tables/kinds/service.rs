//! A Service's selector changes once the new one selects a pod that is Ready.

use crate::world::prelude::*;

const SERVICE: &str = "Service csi/api";

fn tracking(tag: &str) -> Release {
    (controller(tag).with(service("api")))
        .set(CONTROLLER, "/spec/strategy/type", "RollingUpdate")
        .set(CONTROLLER, "/spec/template/metadata/labels/track", tag)
        .set(SERVICE, "/spec/selector/track", tag)
}

#[test]
fn p2_a_service_goes_over_to_the_new_pods_after_they_have_turned_ready() {
    let mut world = World::running(1, &tracking("v1"));
    world.pods("controller v2", Pods::TurnReadyAfter(20));
    world.release(&tracking("v2"));
    assert_eq!(world.run(15), ["apply Deployment csi/controller"]);
    assert_eq!(world.settle(), ["apply Service csi/api"]);
    world.assert_state("Ready", "Installed");
}

#[test]
fn p2_a_service_stays_with_the_old_pods_if_the_new_ones_never_turn_ready() {
    let mut world = World::running(1, &tracking("v1"));
    world.pods("controller v2", Pods::NeverTurnReady);
    world.release(&tracking("v2"));
    assert_eq!(world.settle(), ["apply Deployment csi/controller"; 2]);
    world.assert_state("Stalled", "RolledBack");
}

#[test]
fn p3_a_service_does_not_go_over_to_a_canary_that_has_yet_to_soak() {
    let release = |tag| {
        (agent(tag).with(service("api")))
            .set(AGENT, "/spec/template/metadata/labels/track", tag)
            .set(SERVICE, "/spec/selector", json!({"track": tag}))
    };
    let mut world = World::running(2, &release("v1"));
    world.pods("agent v2", Pods::CrashAfter(6));
    world.release(&release("v2"));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert!(world.times_of("apply Service").is_empty());
}

#[test]
fn a_service_by_which_pods_find_each_other_does_not_wait_for_them() {
    for (field, value) in [
        ("/spec/clusterIP", json!("None")),
        ("/spec/publishNotReadyAddresses", json!(true)),
    ] {
        let release = |tag| tracking(tag).set(SERVICE, field, value.clone());
        let mut world = World::running(1, &release("v1"));
        assert_eq!(world.upgrade(&release("v2"))[0], "apply Service csi/api");
    }
}

/// The Services `a` and `b`, with these node ports.
fn exposing(ports: [Option<u16>; 2]) -> Release {
    let services = ["a", "b"]
        .into_iter()
        .zip(ports)
        .filter_map(|(name, port)| {
            let spec = json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port?}]});
            Some(object("v1", "Service", name, json!({"spec": spec})))
        });
    services.fold(v1(), Release::with)
}

#[test]
fn a_node_port_is_given_up_before_it_is_taken() {
    let (before, renamed) = (exposing([None, Some(30001)]), exposing([Some(30001), None]));
    let mut world = World::running(1, &before);
    let steps = world.upgrade(&exposing([Some(30001), Some(30002)]));
    assert_eq!(steps, ["apply Service csi/b", "create Service csi/a"]);

    let mut world = World::running(1, &before);
    world.release(&renamed);
    assert_eq!(world.run(60), NOTHING);
    world.assert_says(&["node port 30001", "old Service csi/b", "replace: Always"]);
    world.release_with(&renamed, json!({"replace": "Always"}));
    let steps = world.settle();
    assert_eq!(
        steps,
        [
            "apply Service csi/b",
            "create Service csi/a",
            "delete Service csi/b"
        ]
    );
}
