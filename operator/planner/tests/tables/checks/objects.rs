//! Custom resources, by kstatus and by CEL.

use holdfast_planner::ObjectHealth;

use crate::world::prelude::*;

const WIDGET: &str = "Widget csi/one";

fn with_widget(tag: &str) -> Release {
    agent(tag).with(widgets(&["v1"])).with(widget("v1"))
}

fn report(world: &mut World, condition: &str, status: &str) {
    let condition = json!({"type": condition, "status": status, "message": "no disk", "lastTransitionTime": world.now});
    world.patch(WIDGET, json!({"status": {"conditions": [condition]}}));
}

fn check(healthy: &str, failed: Option<&str>) -> Value {
    json!({"checks": [{"name": "widget", "object": {"target": {"kind": "Widget"}, "healthy": healthy, "failed": failed}}]})
}

#[test]
fn p8_a_resource_that_follows_kstatus_is_judged_with_no_setting() {
    for (condition, status, state, health) in [
        ("Stalled", "True", "Stalled", ObjectHealth::Failed),
        ("Reconciling", "True", "Reconciling", ObjectHealth::Waiting),
        ("Ready", "False", "Reconciling", ObjectHealth::Waiting),
    ] {
        let mut world = World::running(1, &with_widget("v1"));
        report(&mut world, condition, status);
        world.run(1);
        world.assert_state(state, "Degraded");
        world.assert_says(&[WIDGET, "no disk"]);
        assert_eq!(
            (&*world.tree()[0].object, world.tree()[0].health),
            (WIDGET, health)
        );
        report(&mut world, "Ready", "True");
        world.run(1);
        world.assert_state("Ready", "Installed");
    }
}

#[test]
fn p3_a_resource_fails_an_upgrade_only_if_it_was_well_before() {
    let mut world = World::running(1, &with_widget("v1"));
    world.release(&with_widget("v2"));
    world.run(3);
    report(&mut world, "Stalled", "True");
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    world.release(&with_widget("v3"));
    world.settle();
    assert_eq!(
        (world.reason(), world.tags("agent")),
        ("Degraded", vec!["v3".into()])
    );
}

#[test]
fn p3_an_upgrade_ends_as_its_expressions_say() {
    for (phase, state, reason) in [
        (json!("Installed"), "Ready", "Installed"),
        (json!("Failed"), "Stalled", "RolledBack"),
        (json!("Installing"), "Stalled", "RolledBack"),
        (json!(null), "Stalled", "CheckUnavailable"),
    ] {
        let mut world = World::running(1, &with_widget("v1"));
        world.set_spec(check(
            "status.phase == 'Installed'",
            Some("status.phase == 'Failed'"),
        ));
        world.release(&with_widget("v2"));
        world.run(3);
        world.patch(WIDGET, json!({"status": {"phase": phase}}));
        world.run(60);
        assert_eq!(world.status()["failure"].is_object(), phase == "Failed");
        world.settle();
        world.assert_state(state, reason);
    }
}

#[test]
fn p3_a_check_that_cannot_work_is_refused_with_or_without_a_new_release() {
    for (spec, says) in [
        (
            check("status.phase = 'x'", None),
            "`healthy` does not compile",
        ),
        (check("true", Some("(")), "`failed` does not compile"),
        (check("stauts.ready", None), "uses stauts"),
        (check("'yes'", None), "neither true nor false"),
        (check(&"(".repeat(1024), None), "does not compile"),
        (check(&("1+".repeat(511) + "1"), None), "`healthy`"),
        (
            check(&("spec".to_owned() + &".a".repeat(500) + "()"), Some("1")),
            "`",
        ),
        (
            json!({"checks": [{"name": "a", "object": {"target": {"kind": "Gadget"}, "healthy": "true"}}]}),
            "matches no object",
        ),
        (
            json!({"checks": [{"name": "a", "prometheus": {"address": "http://p", "query": "up{a=$node}", "max": 0}}]}),
            "between quotes",
        ),
        (
            json!({"checks": [{"name": "a", "helmTests": {}}]}),
            "no `test` hook",
        ),
    ] {
        for tag in ["v1", "v2"] {
            let mut world = World::running(1, &with_widget("v1"));
            world.set_spec(spec.clone());
            world.release(&with_widget(tag));
            assert!(world.preview().refusals.concat().contains(says), "{says}");
            assert_eq!(world.run(5), NOTHING);
            world.assert_state("Stalled", "PreflightFailed");
        }
    }
}
