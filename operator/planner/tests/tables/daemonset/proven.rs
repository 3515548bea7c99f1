//! Until the canaries have passed, every other pod is of the proven release.

use crate::world::prelude::*;

fn awaiting_promotion() -> World {
    let mut world = World::running(3, &v1());
    world.release_with(
        &agent("v2"),
        json!({"nodes": {"promotion": "Manual"}, "onFailure": "Halt"}),
    );
    world.settle();
    world
}

#[test]
fn p3_a_node_that_joins_a_deleted_pod_and_token_healing_get_the_proven_release() {
    let states: [fn(&mut World); 4] = [
        |_| {},
        |world| world.pods("agent v2", Pods::Crash),
        |world| world.set_spec(json!({"suspend": true})),
        |world| {
            world.pods("controller v3", Pods::TurnReadyAfter(100));
            world.release(&agent("v3").tagged(CONTROLLER, "v3"));
        },
    ];
    for reach in states {
        let mut world = awaiting_promotion();
        reach(&mut world);
        world.run(30);
        world.add_node("n4");
        world.delete("Pod csi/agent-v1-n2");
        world.run(10);
        world.delete(ACCOUNT);
        world.run(30);
        assert_eq!(world.tags("agent")[1..], ["v1"; 3]);
        assert!(world.reached("agent:v2").iter().all(|it| *it == "n1"));
    }
}

#[test]
fn p3_a_halt_after_the_canaries_puts_the_proven_template_back_and_restarts_nothing() {
    let mut world = awaiting_promotion();
    world.pods("v2 n2", Pods::Crash);
    world.promote();
    world.settle();
    world.add_node("n4");
    assert_eq!(world.settle(), NOTHING);
    assert_eq!(
        (world.reason(), world.tags("agent")),
        ("Halted", ["v2", "v2", "v1", "v1"].map(String::from).into())
    );
}

#[test]
fn p3_a_pod_that_is_made_while_the_new_template_stands_is_replaced_at_once() {
    let mut world = World::running(3, &v1());
    world.pods("agent v1 n1", Pods::NeverStop);
    world.release_with(&agent("v2"), json!({"nodes": {"soak": "1h"}}));
    world.run(10);
    world.add_node("a-joiner");
    world.run(10);
    world.pods("agent v1 n1", Pods::Run);
    world.run(5);
    assert_eq!(world.tags("agent"), ["v1", "v2", "v1", "v1"]);
}

#[test]
fn p3_a_canary_whose_pod_is_deleted_is_a_canary_again() {
    let mut world = awaiting_promotion();
    world.add_node("a-joiner");
    world.delete("Pod csi/agent-v2-n1");
    world.settle();
    assert_eq!(
        (world.reason(), world.reached("agent:v2")),
        ("AwaitingPromotion", vec!["n1", "n1"])
    );
}

#[test]
fn p3_orphaning_or_suspending_at_any_moment_before_the_promotion_leaves_the_proven_template() {
    for (seconds, orphans) in [0, 1, 2, 30]
        .into_iter()
        .flat_map(|it| [(it, true), (it, false)])
    {
        let mut world = World::running(3, &v1());
        world.set_spec(
            json!({"deletionPolicy": "Orphan", "upgrade": {"nodes": {"promotion": "Manual"}}}),
        );
        world.release(&agent("v2"));
        world.run_until(|world| !world.times_of("apply DaemonSet").is_empty());
        world.run(seconds);
        match orphans {
            true => world.delete(INSTALLATION),
            false => world.set_spec(json!({"suspend": true})),
        }
        world.settle();
        assert_eq!(
            world.get(AGENT, "/spec/template/spec/containers/0/image"),
            "agent:v1"
        );
        assert_eq!(world.tags("agent")[1..], ["v1"; 2]);
        assert_eq!(world.exists(INSTALLATION), !orphans);
    }
}

#[test]
fn p3_a_new_node_selector_is_written_only_after_the_canaries() {
    for how in [Pods::Crash, Pods::Run] {
        let on = |tag, pool: &str| agent(tag).set_pod(AGENT, "/nodeSelector", json!({pool: "yes"}));
        let mut world = World::new(4);
        for (node, pool) in [
            ("n1", "a"),
            ("n2", "a"),
            ("n3", "a"),
            ("n2", "b"),
            ("n3", "b"),
            ("n4", "b"),
        ] {
            world.label_node(node, pool, "yes");
        }
        world.upgrade(&on("v1", "a"));
        world.pods("agent v2", how);
        world.release(&on("v2", "b"));
        world.run(5);
        assert_eq!(world.tags("agent"), ["v1", "v2", "v1"]);
        world.settle();
        match how {
            Pods::Run => assert_eq!(
                (world.reason(), world.tags("agent")),
                ("Installed", vec!["v2".into(); 3])
            ),
            _ => assert_eq!(
                (world.reason(), world.reached("agent:v2")),
                ("RolledBack", vec!["n2"])
            ),
        }
    }
}

#[test]
fn p3_deleting_the_last_old_pod_is_no_promotion() {
    let mut world = World::running(2, &v1());
    world.release_with(&agent("v2"), json!({"nodes": {"promotion": "Manual"}}));
    world.settle();
    world.delete("Pod csi/agent-v1-n2");
    world.settle();
    world.assert_state("Reconciling", "AwaitingPromotion");
    assert_eq!(world.reached("agent:v2"), ["n1"]);
}

#[test]
fn p3_an_orphaning_waits_until_the_proven_template_is_back() {
    let mut world = World::running(3, &v1());
    world.set_spec(json!({"deletionPolicy": "Orphan"}));
    world.refuse("delete Pod", Cause::Later, "try again");
    world.release(&agent("v2"));
    world.run(5);
    world.refuse("apply DaemonSet", Cause::Later, "try again");
    world.delete(INSTALLATION);
    world.run(30);
    world.stop_refusing();
    world.settle();
    assert_eq!(world.tags("agent"), ["v1"; 3]);
}
