//! CRDs widen for a rollout, and never lose what objects need.

use crate::world::prelude::*;

fn served(world: &World) -> Vec<&str> {
    let versions = world.get(WIDGETS, "").items("/spec/versions").iter();
    let served = versions.filter(|it| it["served"] == true);
    let mut names = Vec::from_iter(served.map(|it| it.text("/name")));
    names.sort();
    names
}

/// It stores `v2`, to which a webhook converts.
fn converted() -> Value {
    let mut crd = widgets(&["v1", "v2"]);
    let client = json!({"service": {"namespace": "csi", "name": "hook"}});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"clientConfig": client}});
    crd
}

/// An upgrade from the version `v1` to this CRD, whose canary is about to fail.
fn failing_with(crd: Value) -> World {
    let mut world = World::running(2, &v1().with(widgets(&["v1"])));
    world.pods("agent v2", Pods::Crash);
    world.release(&agent("v2").with(crd));
    world.run(5);
    world
}

#[test]
fn p6_a_crd_serves_old_and_new_versions_until_the_last_old_pod_is_gone() {
    let mut world = World::running(2, &v1().with(widgets(&["v1"])));
    let manual = json!({"nodes": {"promotion": "Manual"}});
    world.release_with(&agent("v2").with(widgets(&["v2"])), manual);
    world.settle();
    assert_eq!(served(&world), ["v1", "v2"]);

    world.promote();
    world.settle();
    assert_eq!(served(&world), ["v2"]);
    assert_eq!(*world.get(WIDGETS, "/status/storedVersions"), json!(["v2"]));
}

#[test]
fn p6_an_old_version_is_held_if_an_object_appears_during_the_rollout() {
    let mut world = World::running(2, &v1().with(widgets(&["v1"])));
    world.release(&agent("v2").with(widgets(&["v2"])));
    world.run(5);
    world.add(widget("v1"));
    world.run(60);
    world.assert_state("Ready", "Installed");
    assert_eq!(served(&world), ["v1", "v2"]);
    assert_eq!(
        world.held(),
        [format!("{WIDGETS} by objects stored in version v1")]
    );
}

#[test]
fn p6_a_rollback_goes_on_serving_a_version_that_the_failed_release_added() {
    let mut world = failing_with(widgets(&["v1", "v2"]));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(served(&world), ["v1", "v2"]);
    assert_eq!(world.get(WIDGETS, "/spec/versions/0/storage"), true);
}

#[test]
fn p6_a_rollback_keeps_a_field_that_the_failed_release_added_to_the_schema() {
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/colour";
    let mut wider = widgets(&["v1"]);
    wider.set(field, json!({"type": "string"}));
    let mut world = failing_with(wider);
    world.add(widget("v1"));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(world.get(WIDGETS, field)["type"], "string");
}

#[test]
fn p9_a_conversion_webhook_is_rolled_back_with_its_version_if_no_object_was_written() {
    let mut world = failing_with(converted());
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(served(&world), ["v1"]);
}

#[test]
fn p6_neither_a_rollback_nor_a_revert_removes_a_conversion_webhook_that_an_object_needs() {
    let mut world = failing_with(converted());
    world.add(widget("v2"));
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "Halted");
    world.assert_says(&["would lose data", "Widget csi/one"]);

    world.release(&v1().with(widgets(&["v1"])));
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");

    world.delete("Widget csi/one");
    world.settle();
    world.assert_state("Ready", "Installed");
}

#[test]
fn p6_an_upgrade_that_drops_the_conversion_webhook_of_a_stored_version_is_refused() {
    let mut world = World::running(1, &v1().with(widgets(&["v1"])));
    world.add(widget("v1"));
    world.upgrade(&v1().with(converted()));
    world.release(&v1().with(widgets(&["v1", "v2"])));
    assert_eq!(world.run(10), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&[WIDGETS, "conversion webhook"]);
}

#[test]
fn p9_an_object_that_waits_for_its_conversion_webhook_does_not_hold_up_the_pods_that_serve_it() {
    let first = v1().with(widgets(&["v1"])).with(widget("v1"));
    let next = (first.clone().with(converted()).with(service("hook")))
        .set("Widget csi/one", "/spec/colour", "blue")
        .tagged(CONTROLLER, "v2");
    let mut world = World::running(1, &first);
    world.release(&next);
    world.run_until(|world| world.get(WIDGETS, "/spec/conversion").is_object());
    world.answers.unreadable.insert("Widget", 500);
    world.run(30);
    assert_eq!(world.tags("controller"), ["v2"]);
    world.assert_state("Reconciling", "Progressing");

    world.answers.unreadable.clear();
    assert_eq!(world.upgrade(&next), ["apply Widget csi/one"]);
}
