//! A release that fails soon after its rollout.

use crate::world::prelude::*;

fn upgraded(nodes: usize, from: &Release, to: &Release, upgrade: Value) -> World {
    let mut world = World::running(nodes, from);
    world.release_with(to, upgrade);
    world.run_until_reason("Progressing");
    world.run_until_reason("Installed");
    world
}

#[test]
fn p3_a_release_that_crashes_after_its_soak_is_ready_first_and_then_rolled_back() {
    for (release, which) in [
        (renamed("v2", "pods"), "agent"),
        (controller("v2"), "controller"),
    ] {
        let mut world = World::running(3, &v1());
        world.pods("v2", Pods::CrashAfter(25));
        world.release(&release);
        world.run(24);
        world.assert_state("Ready", "Installed");
        world.restart_operator();
        world.settle();
        world.assert_state("Stalled", "RolledBack");
        world.assert_says(&["in probation", "to revision 1"]);
        assert!(world.tags(which).iter().all(|it| it == "v1"));
        assert!(
            world.exists(ACCOUNT)
                && world.exists(CONFIG)
                && !world.exists("ServiceAccount csi/agent-v2")
        );
        world.upgrade(&v1());
    }
}

#[test]
fn p3_it_takes_two_nodes_within_the_probation() {
    for (probation, wait, sick, how, reason) in [
        ("10m", 0, vec!["v2 n1"], Pods::Crash, "Degraded"),
        ("10m", 0, vec!["v2 n1", "v2 n4"], Pods::Crash, "RolledBack"),
        (
            "10m",
            0,
            vec!["v2 n1", "v2 n4"],
            Pods::NeverTurnReady,
            "RolledBack",
        ),
        ("10m", 0, vec!["v2"], Pods::TurnReadyAfter(60), "Installed"),
        ("10m", 0, vec!["v2"], Pods::RestartOnceAfter(1), "Installed"),
        ("10m", 600, vec!["v2"], Pods::Crash, "Degraded"),
        ("0s", 0, vec!["v2"], Pods::Crash, "Degraded"),
    ] {
        let mut world = upgraded(5, &v1(), &agent("v2"), json!({"probation": probation}));
        world.run(wait);
        sick.iter().for_each(|which| world.pods(which, how));
        world.settle();
        assert_eq!(world.reason(), reason, "{sick:?} {how:?}");
    }
}

#[test]
fn nodes_that_go_down_and_workloads_that_were_not_changed_do_not_count() {
    let mut world = upgraded(4, &v1(), &agent("v2"), json!({}));
    world.take_down("n2");
    world.take_down("n3");
    world.pods("controller", Pods::Crash);
    world.settle();
    assert_eq!(world.status().at("/current/number"), 2);
}

#[test]
fn p9_it_only_stalls_where_going_back_is_not_wanted_or_not_safe() {
    let first = v1().with(widgets(&["v1"]));
    let next = first.clone().tagged(AGENT, "v2");
    let hooked =
        next.clone()
            .with(job("v1"))
            .set(JOB, "/metadata/annotations/helm.sh~1hook", "pre-upgrade");
    for (release, on_failure, says) in [
        (next.clone(), "Halt", "onFailure is Halt"),
        (
            hooked,
            "Rollback",
            "the upgrade hook Job csi/migrate has run",
        ),
        (
            next.with(widgets(&["v1", "v2"])),
            "Rollback",
            "storage version",
        ),
    ] {
        let mut world = upgraded(2, &first, &release, json!({"onFailure": on_failure}));
        world.pods("agent v2", Pods::Crash);
        world.run(60);
        world.assert_state("Stalled", "Degraded");
        world.assert_says(&[says, "holdfast rollback csi"]);
        world.annotate("holdfast.dev/rollback", "1");
        world.settle();
        assert_eq!(world.tags("agent"), ["v1"; 2]);
    }
}
