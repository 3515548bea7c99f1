//! A rollback that a person asks for, and what is saved before any rollback.

use holdfast_planner::Blocker;

use crate::world::prelude::*;

fn ask(world: &mut World, number: i64) {
    world.annotate("holdfast.dev/rollback", &format!("{number}@{}", world.now));
}

#[test]
fn p9_it_goes_back_with_no_soak_and_holds_until_the_input_changes_or_a_retry() {
    let mut world = World::running(3, &v1());
    world.upgrade(&renamed("v2", "pods"));
    world.upgrade(&renamed("v3", "services"));
    world.set_spec(json!({"upgrade": {"nodes": {"soak": "1m"}}}));
    for (number, tag) in [(2, "v2"), (1, "v1")] {
        ask(&mut world, number);
        world.run(10);
        assert_eq!(world.tags("agent"), [tag; 3]);
        world.restart_operator();
        assert_eq!(world.settle(), NOTHING);
        world.assert_state("Stalled", "RolledBack");
        world.assert_says(&["revision 3", "on request"]);
    }
    assert_eq!(world.most_unserved("agent"), 1);
    world.retry();
    world.upgrade(&renamed("v3", "services"));
    ask(&mut world, 1);
    world.settle();
    world.upgrade(&agent("v4"));
}

#[test]
fn p9_it_works_in_mid_rollout_after_a_halt_and_with_no_source() {
    let states: [fn(&mut World); 3] = [
        |world| drop(world.run(5)),
        |world| {
            world.pods("v2", Pods::Crash);
            world.run_until_reason("Halted");
        },
        |world| {
            world.settle();
            world.sources_give(Err(Blocker::SourceUnavailable("down".into())));
        },
    ];
    for reach in states {
        let mut world = World::running(2, &v1());
        world.release_with(&agent("v2"), json!({"onFailure": "Halt"}));
        reach(&mut world);
        ask(&mut world, 1);
        world.settle();
        assert_eq!(world.tags("agent"), ["v1"; 2]);
    }
}

#[test]
fn p9_the_revision_before_outlasts_any_number_of_failed_ones() {
    let mut world = World::running(1, &v1());
    world.upgrade(&agent("v2"));
    world.pods("bad", Pods::Crash);
    for attempt in 0..12 {
        world.release(&agent("bad").set(AGENT, "/spec/minReadySeconds", attempt));
        world.settle();
    }
    ask(&mut world, 1);
    world.settle();
    assert_eq!(world.tags("agent"), ["v1"]);
}

#[test]
fn a_request_that_cannot_be_met_says_why_and_changes_nothing() {
    let mut world = World::running(1, &v1());
    world.pods("bad", Pods::Crash);
    world.release(&agent("bad"));
    world.settle();
    world.upgrade(&agent("v3"));
    for (request, says) in [
        ("9", "not stored"),
        ("2", "never been healthy"),
        ("3", "the one that runs"),
        ("now", "not a revision's number"),
    ] {
        world.annotate("holdfast.dev/rollback", request);
        assert_eq!(world.settle(), NOTHING);
        world.assert_state("Ready", "Installed");
        world.assert_says(&[says]);
    }
}

#[test]
fn p4_a_request_from_before_a_lost_status_is_not_acted_on() {
    let mut world = World::running(1, &v1());
    world.upgrade(&agent("v2"));
    ask(&mut world, 1);
    world.settle();
    world.upgrade(&agent("v3"));
    world.lose_the_status();
    world.upgrade(&agent("v3"));
    world.upgrade(&agent("v4"));
}

#[test]
fn the_pod_that_failed_is_saved_by_the_plan_that_first_tells_of_it() {
    let mut world = World::running(3, &v1());
    world.pods("v2 n2", Pods::Crash);
    world.release_with(&agent("v2"), json!({"nodes": {"batch": 2}}));
    world.run_until(|world| world.plan().is_some_and(|it| it.evidence.is_some()));
    let evidence = world.plan().unwrap().evidence.unwrap();
    let names = Vec::from_iter(evidence.objects.iter().map(|it| &*it.key.name));
    assert_eq!(
        (evidence.revision.number, names),
        (2, vec!["agent-v2-n2", "agent-v2-n1"])
    );
    world.run_until_reason("RollingBack");
    assert!(world.plan().unwrap().evidence.is_none());
}

#[test]
fn p8_a_rollback_that_was_asked_for_is_told_of_whatever_else_is_the_matter() {
    let mut world = World::running(1, &v1());
    world.upgrade(&agent("v2"));
    world.set_spec(json!({"suspend": true}));
    world.annotate("holdfast.dev/rollback", "1");
    world.run(5);
    world.assert_says(&["a rollback has been asked for"]);

    world.sources_give(Err(Blocker::InvalidSource("not found".into())));
    world.set_spec(json!({"suspend": false}));
    world.settle();
    world.assert_says(&["not found", "revision 2 was rolled back to revision 1"]);
}
