//! Others' pods on an updated node, which also break for reasons of their own.

use crate::world::prelude::*;

/// `web` and `db` run on each of three nodes, `cache` and `mail` on the last, and the canary's new pod has just been made.
fn canary_among_neighbours(edit: impl Fn(&mut Value)) -> World {
    let mut world = World::running(3, &plugin("v1"));
    for (name, node) in ["web", "db"]
        .into_iter()
        .flat_map(|it| ["n1", "n2", "n3"].map(|node| (it, node)))
    {
        let mut pod = neighbour(name, node);
        edit(&mut pod);
        world.add(pod);
    }
    ["cache", "mail"]
        .into_iter()
        .for_each(|it| world.add(neighbour(it, "n3")));
    world.run(60);
    world.release(&plugin("v2"));
    world.run_until(|world| world.exists("Pod csi/agent-v2-n1"));
    world
}

fn break_both(world: &mut World, how: Pods) {
    world.pods("web n1", how);
    world.pods("db n1", how);
}

#[test]
fn p3_a_release_that_breaks_its_neighbours_reaches_one_node() {
    for how in [Pods::NeverTurnReady, Pods::Crash, Pods::CrashAfter(3)] {
        let mut world = canary_among_neighbours(|_| {});
        break_both(&mut world, how);
        world.settle();
        world.assert_says(&["Neighbours has failed", "csi/db-n1, csi/web-n1"]);
        assert_eq!(
            (world.reason(), world.reached("agent:v2")),
            ("RolledBack", vec!["n1"])
        );
    }
}

#[test]
fn p3_a_canary_is_watched_for_as_long_as_its_neighbours_probes_take() {
    let probe = json!({"periodSeconds": 10, "failureThreshold": 3, "timeoutSeconds": 1});
    let mut world =
        canary_among_neighbours(|pod| pod.set("/spec/containers/0/readinessProbe", probe.clone()));
    world.run(29);
    break_both(&mut world, Pods::NeverTurnReady);
    world.settle();
    assert_eq!(
        (world.reason(), world.reached("agent:v2")),
        ("RolledBack", vec!["n1"])
    );
}

#[test]
fn what_is_not_the_releases_doing_raises_no_alarm() {
    let happenings: [(&str, Change); 6] = [
        ("one owner", |world| world.pods("web n1", Pods::Crash)),
        ("they recover", |world| {
            break_both(world, Pods::TurnReadyAfter(90))
        }),
        ("an outage on all nodes", |world| {
            ["web", "db"]
                .into_iter()
                .for_each(|it| world.pods(it, Pods::NeverTurnReady))
        }),
        ("one has a bad release of its own", |world| {
            world.pods("web", Pods::Crash);
            world.pods("db n1", Pods::Crash);
        }),
        (
            "a drain or a scale-down, with pods that are slow to stop",
            |world| {
                break_both(world, Pods::NeverTurnReady);
                world.run(2);
                break_both(world, Pods::NeverStop);
                ["Pod csi/web-n1", "Pod csi/db-n1"]
                    .into_iter()
                    .for_each(|it| world.delete(it));
            },
        ),
        ("rollouts whose new pods never start", |world| {
            for name in ["api", "queue"] {
                world.add(neighbour(name, "n1"));
                world.pods(name, Pods::NeverTurnReady);
            }
        }),
    ];
    for (what, happen) in happenings {
        println!("{what}");
        let mut world = canary_among_neighbours(|_| {});
        happen(&mut world);
        world.upgrade(&plugin("v2"));
    }
}

#[test]
fn pods_that_flap_anyway_do_not_count() {
    let mut world = World::running(2, &v1());
    ["web", "db"]
        .into_iter()
        .for_each(|it| world.add(neighbour(it, "n1")));
    world.run(60);
    break_both(&mut world, Pods::CrashAfter(40));
    world.run(125);
    world.upgrade(&agent("v2"));
}

fn canary_among_users() -> World {
    let mut world = canary_among_neighbours(|pod| {
        pod.set(
            "/spec/volumes",
            json!([{"persistentVolumeClaim": {"claimName": "data"}}]),
        );
        pod.set(
            "/spec/containers/0/readinessProbe",
            json!({"periodSeconds": 10, "failureThreshold": 3}),
        );
    });
    let mut claim = claim("fast");
    claim.set("/spec/volumeName", "one");
    world.add(claim);
    world.add(volume());
    world
}

#[test]
fn p3_an_outage_of_other_owners_elsewhere_lets_no_node_pass() {
    for (mut world, reason) in [
        (canary_among_neighbours(|_| {}), "CheckUnavailable"),
        (canary_among_users(), "Halted"),
    ] {
        world.run(2);
        ["cache", "mail"]
            .into_iter()
            .for_each(|it| world.pods(it, Pods::NeverTurnReady));
        break_both(&mut world, Pods::NeverTurnReady);
        world.settle();
        world.assert_state("Stalled", reason);
        assert_eq!(world.reached("agent:v2"), ["n1"]);
    }
}

#[test]
fn users_of_a_driver_that_another_installation_restarts_there_are_not_held_against_this_one() {
    let mut world = canary_among_neighbours(|pod| {
        pod.set("/spec/volumes", json!([{"csi": {"driver": "theirs"}}]))
    });
    let record =
        json!({"name": "n1", "daemonSet": "other/node", "pod": "uid", "drivers": ["theirs"]});
    world.add(installation(
        "other",
        json!({"spec": {"sources": []}, "status": {"ledger": {"checks": {"nodes": [record]}}}}),
    ));
    break_both(&mut world, Pods::NeverTurnReady);
    world.upgrade(&plugin("v2"));
}

#[test]
fn p9_users_of_the_driver_that_break_halt_the_upgrade_and_name_the_drain() {
    let mut world = canary_among_users();
    break_both(&mut world, Pods::NeverTurnReady);
    world.settle();
    world.assert_state("Stalled", "Halted");
    world.assert_says(&["upgrade.nodes.drain"]);
    assert_eq!(world.tags("agent"), ["v2", "v1", "v1"]);

    // A retry watches the next node as it did the canary.
    world.retry();
    world.run_until(|world| world.exists("Pod csi/agent-v2-n2"));
    world.run(25);
    ["web n2", "db n2"]
        .into_iter()
        .for_each(|it| world.pods(it, Pods::NeverTurnReady));
    world.settle();
    world.assert_state("Stalled", "Halted");
    assert_eq!(world.tags("agent"), ["v2", "v2", "v1"]);
    world.retry();
    world.upgrade(&plugin("v2"));
}
