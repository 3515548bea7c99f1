//! `upgrade.windows`. A world begins at midnight, and takes twenty minutes to install.

use crate::world::prelude::*;

const HOUR: i64 = 3600;

fn nightly(nodes: usize) -> World {
    let mut world = World::new(nodes);
    world.set_spec(json!({"upgrade": {"windows": [{"from": "02:00", "to": "03:00"}]}}));
    world.upgrade(&v1());
    world
}

#[test]
fn an_upgrade_waits_for_the_window_while_preflight_and_repairs_do_not() {
    let mut world = nightly(2);
    world.pods("typo", Pods::FailToPull);
    world.release(&agent("typo"));
    world.run(10);
    world.assert_state("Stalled", "PreflightFailed");

    world.release(&agent("v2"));
    world.delete(ROLE);
    assert_eq!(world.run(HOUR), ["create ClusterRole agent"]);
    world.assert_state("Reconciling", "AwaitingWindow");
    world.assert_says(&["Tue 2030-01-01 at 02:00 UTC"]);
    world.run(HOUR);
    world.assert_state("Ready", "Installed");
    assert_eq!(world.times_of("apply DaemonSet")[0] % 86_400, 2 * HOUR);
}

#[test]
fn when_it_closes_the_node_in_hand_finishes_and_no_time_out_runs() {
    let mut world = nightly(3);
    world.set_spec(json!({"upgrade": {"nodes": {"soak": "70m"}}}));
    world.release(&agent("v2"));
    world.run(12 * HOUR);
    world.assert_state("Reconciling", "AwaitingWindow");
    world.assert_says(&["Wed 2030-01-02 at 02:00"]);
    assert_eq!(world.tags("agent"), ["v2", "v1", "v1"]);
    world.run(14 * HOUR);
    assert_eq!(
        (world.reason(), world.tags("agent")),
        ("Installed", vec!["v2".into(); 3])
    );
}

#[test]
fn p9_a_rollback_never_waits() {
    let ways: [fn(&mut World); 3] = [
        |world| world.pods("agent v2", Pods::Crash),
        |world| world.release(&v1()),
        |world| world.annotate("holdfast.dev/rollback", "1"),
    ];
    for go_back in ways {
        let mut world = nightly(2);
        world.set_spec(json!({"upgrade": {"nodes": {"soak": "70m"}}}));
        world.release(&agent("v2"));
        world.run(4 * HOUR);
        go_back(&mut world);
        world.run(60);
        assert_eq!(world.tags("agent"), ["v1"; 2]);
    }
}

#[test]
fn a_time_zone_that_does_not_exist_is_refused() {
    let mut world = World::running(1, &v1());
    world.set_spec(json!({"upgrade": {"windows": [{"from": "02:00", "to": "03:00", "timeZone": "Europe/Berln"}]}}));
    world.run(1);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&["Europe/Berln is not a time zone"]);
}

#[test]
fn p9_a_rollback_holds_against_a_release_that_was_waiting_for_the_window() {
    let mut world = nightly(1);
    world.release(&agent("v2"));
    world.run(4 * HOUR);
    world.release(&agent("v3"));
    world.run(60);
    world.annotate("holdfast.dev/rollback", "1");
    world.run(24 * HOUR);
    assert_eq!(
        (world.reason(), world.tags("agent")),
        ("RolledBack", vec!["v1".into()])
    );
    world.retry();
    world.run(24 * HOUR);
    assert_eq!(
        (world.reason(), world.tags("agent")),
        ("Installed", vec!["v3".into()])
    );
}

#[test]
fn p8_it_stays_ready_outside_the_windows_while_others_are_to_drain() {
    let mut world = World::running(2, &plugin("v1"));
    world.set_spec(json!({"upgrade": {"windows": [{"from": "02:00", "to": "03:00"}], "nodes": {"drain": "Wait"}}}));
    world.release(&plugin("v2"));
    world.run(6 * HOUR);
    assert_eq!(world.condition("Ready")["status"], "True");
    world.assert_says(&["2 of 2 nodes still have an old pod"]);
}
