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
