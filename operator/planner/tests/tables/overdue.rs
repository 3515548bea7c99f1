//! Whatever has been wrong for longer than the time-out is `Stalled`.

use holdfast_planner::Blocker;

use crate::world::prelude::*;

#[test]
fn p8_what_lasts_is_stalled_with_a_new_event() {
    let troubles: [(Change, &str); 4] = [
        (
            |world| world.pods("agent", Pods::NeverTurnReady),
            "Degraded",
        ),
        (
            |world| world.sources_give(Err(Blocker::SourceUnavailable("down".into()))),
            "SourceUnavailable",
        ),
        (
            |world| world.set_spec(json!({"dependsOn": [{"name": "deleted"}]})),
            "DependencyNotReady",
        ),
        (
            |world| {
                world.pods("agent", Pods::NeverStop);
                world.delete(INSTALLATION);
            },
            "Uninstalling",
        ),
    ];
    for (begin, reason) in troubles {
        let mut world = World::running(2, &v1());
        begin(&mut world);
        world.run(300);
        world.restart_operator();
        world.run(290);
        world.assert_state("Reconciling", reason);
        let event = world.status().at("/ledger/event").clone();
        world.run(20);
        world.assert_state("Stalled", reason);
        world.assert_says(&["for more than 10m"]);
        assert_ne!(*world.status().at("/ledger/event"), event);
    }
}

#[test]
fn nodes_that_keep_joining_are_nothing_wrong() {
    let mut world = World::running(1, &v1());
    world.pods("agent", Pods::TurnReadyAfter(60));
    for number in 2..20 {
        world.add_node(&format!("n{number}"));
        world.run(50);
        world.assert_state("Reconciling", "Degraded");
    }
}

#[test]
fn a_dependency_that_is_at_work_is_waited_for_as_long_as_it_takes() {
    let mut world = World::new(1);
    let busy = json!({"type": "Reconciling", "status": "True", "reason": "Progressing", "message": "", "lastTransitionTime": world.now});
    world.add(installation(
        "cni",
        json!({"spec": {"sources": []}, "status": {"conditions": [busy]}}),
    ));
    world.set_spec(json!({"dependsOn": [{"name": "cni"}]}));
    world.release(&v1());
    world.settle();
    world.assert_state("Reconciling", "DependencyNotReady");
}
