//! `spec.suspend`.

use crate::world::prelude::*;

#[test]
fn suspend_holds_back_upgrades_and_repairs_until_it_is_lifted() {
    let mut world = World::running(2, &v1());
    world.set_spec(json!({"suspend": true}));
    world.settle();
    world.assert_state("Ready", "Installed");

    world.delete(ROLE);
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("None", "Suspended");
    world.release(&agent("v2"));
    assert_eq!(world.settle(), NOTHING);
    assert_eq!(world.status()["target"]["number"], 1);

    world.set_spec(json!({"suspend": false}));
    world.settle();
    world.assert_state("Ready", "Installed");
    assert!(world.exists(ROLE));
    assert_eq!(world.tags("agent"), ["v2"; 2]);
}

#[test]
fn a_suspended_rollout_begins_no_node_and_does_not_time_out() {
    let mut world = World::running(4, &v1());
    world.release(&agent("v2"));
    world.run(5);
    world.set_spec(json!({"suspend": true}));
    assert_eq!(world.run(3600), NOTHING);
    world.assert_state("None", "Suspended");
    assert_eq!(world.progress(), "1 updated, 3 waiting");

    world.set_spec(json!({"suspend": false}));
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.tags("agent"), ["v2"; 4]);
}

#[test]
fn a_canary_that_crashes_under_suspend_is_named_and_rolled_back_on_resume() {
    let mut world = World::running(2, &v1());
    world.pods("agent v2", Pods::Crash);
    world.release(&agent("v2"));
    world.run(5);
    world.set_spec(json!({"suspend": true}));
    assert_eq!(world.settle(), NOTHING);
    world.assert_says(&["suspend", "CrashLoopBackOff"]);

    world.set_spec(json!({"suspend": false}));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
}

#[test]
fn an_installation_that_is_created_suspended_installs_nothing() {
    let mut world = World::new(1);
    world.set_spec(json!({"suspend": true}));
    world.release(&v1());
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("None", "Suspended");
}
