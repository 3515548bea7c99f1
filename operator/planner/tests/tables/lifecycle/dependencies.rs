//! `spec.dependsOn`.

use crate::world::prelude::*;

/// The Installation `network`, with this status of its condition Ready.
fn network(ready: &str) -> Value {
    let mut ready = json!({"type": "Ready", "status": ready, "reason": "", "message": ""});
    ready["lastTransitionTime"] = json!("2030-01-01T00:00:00Z");
    let status = json!({"observedGeneration": 1, "conditions": [ready]});
    installation(
        "network",
        json!({"spec": {"sources": []}, "status": status}),
    )
}

fn depending(mut world: World, release: &Release) -> World {
    world.set_spec(json!({"dependsOn": [{"name": "network"}]}));
    world.release(release);
    world
}

#[test]
fn an_install_waits_until_its_dependency_exists_and_is_ready() {
    let mut world = depending(World::new(1), &v1());
    assert_eq!(world.run(300), NOTHING);
    world.assert_state("Reconciling", "DependencyNotReady");
    world.assert_says(&["network", "does not exist"]);

    world.add(network("True"));
    world.settle();
    world.assert_state("Ready", "Installed");
}

#[test]
fn a_dependency_gates_upgrades_but_not_repairs() {
    let mut world = depending(World::running(1, &v1()), &agent("v2"));
    world.add(network("False"));
    world.delete(ROLE);
    assert_eq!(world.run(300), ["create ClusterRole agent"]);
    world.assert_state("Reconciling", "DependencyNotReady");
    world.assert_says(&["network", "is not Ready"]);

    world.add(network("True"));
    world.settle();
    assert_eq!(world.tags("agent"), ["v2"]);
}

#[test]
fn a_dependency_that_is_ready_for_an_earlier_spec_is_not_ready() {
    let mut world = depending(World::new(1), &v1());
    world.add(network("True"));
    world.patch(
        "Installation network",
        json!({"spec": {"namespace": "other"}}),
    );
    assert_eq!(world.run(300), NOTHING);
    world.assert_state("Reconciling", "DependencyNotReady");
}

#[test]
fn a_cycle_is_named() {
    let mut world = depending(World::new(1), &v1());
    world.add(network("True"));
    world.patch(
        "Installation network",
        json!({"spec": {"dependsOn": [{"name": "csi"}]}}),
    );
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("Stalled", "DependencyCycle");
    world.assert_says(&["csi -> network -> csi"]);
}
