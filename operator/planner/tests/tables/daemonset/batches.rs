//! How many nodes are updated at a time, and in which order.

use crate::world::prelude::*;

fn rolling(release: Release, settings: Value) -> Release {
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": settings});
    release.set(AGENT, "/spec/updateStrategy", strategy)
}

#[test]
fn p3_the_batch_is_the_specs_or_else_the_daemon_sets_or_else_one() {
    for (batch, max_unavailable, size) in [
        (json!(null), json!(null), 1),
        (json!(null), json!(2), 2),
        (json!(null), json!("50%"), 3),
        (json!(3), json!(2), 3),
        (json!("21%"), json!(1), 2),
    ] {
        let release = |tag| rolling(agent(tag), json!({"maxUnavailable": max_unavailable}));
        let mut world = World::running(5, &release("v1"));
        world.set_spec(json!({"upgrade": {"nodes": {"batch": batch}}}));
        world.upgrade(&release("v2"));
        assert_eq!(world.reached("agent:v2"), ["n1", "n2", "n3", "n4", "n5"]);
        assert_eq!(
            world.most_unserved("agent"),
            size,
            "{batch}, {max_unavailable}"
        );
    }
}

#[test]
fn broken_pods_go_first_and_cost_no_budget() {
    let mut world = World::running(4, &v1());
    world.pods("v1 n3", Pods::NeverTurnReady);
    world.pods("v1 n4", Pods::Crash);
    world.run(60);
    world.release_with(&agent("v2"), json!({"nodes": {"batch": 1, "soak": "1h"}}));
    assert_eq!(
        world.settle(),
        [
            "apply DaemonSet csi/agent",
            "delete Pod csi/agent-v1-n3",
            "delete Pod csi/agent-v1-n4",
            "apply DaemonSet csi/agent",
        ]
    );
}

#[test]
fn an_old_pod_that_turns_unready_during_the_rollout_goes_early_but_within_the_budget() {
    let mut world = World::running(4, &v1());
    world.release(&agent("v2"));
    world.run(5);
    world.pods("v1 n4", Pods::NeverTurnReady);
    assert_eq!(world.run(5), NOTHING);
    world.settle();
    assert_eq!(world.reached("agent:v2"), ["n1", "n4", "n2", "n3"]);
}

#[test]
fn one_zone_finishes_before_the_next_begins_and_nodes_in_none_go_first() {
    let mut world = World::running(7, &v1());
    for (node, zone) in [
        ("n1", "b"),
        ("n2", "a"),
        ("n3", "b"),
        ("n4", "a"),
        ("n5", "b"),
        ("n6", "a"),
    ] {
        world.label_node(node, "zone", zone);
    }
    world.pods("v2 n6", Pods::Hang);
    let nodes = json!({"canary": 1, "batch": 2, "topologyKey": "zone"});
    world.release_with(&agent("v2"), json!({"nodes": nodes}));
    world.run(100);
    assert_eq!(world.reached("agent:v2"), ["n7", "n2", "n4", "n6"]);

    world.pods("v2 n6", Pods::Run);
    world.upgrade(&agent("v2"));
    assert_eq!(world.most_unserved("agent"), 2);
}

#[test]
fn min_ready_seconds_paces_the_nodes() {
    let mut world = World::running(3, &v1());
    world.upgrade(&agent("v2").set(AGENT, "/spec/minReadySeconds", 30));
    let deletes = world.times_of("delete Pod csi/agent");
    assert!(
        deletes[1] - deletes[0] >= 30 && deletes[2] - deletes[1] >= 30,
        "{deletes:?}"
    );
}

#[test]
fn several_daemon_sets_each_keep_their_budget_and_one_with_no_node_holds_nothing_up() {
    let release = |tag| {
        rolling(agent(tag), json!({"maxUnavailable": "50%"}))
            .with(workload("DaemonSet", "logs", tag))
            .with(workload("DaemonSet", "windows", tag))
            .set_pod("DaemonSet csi/windows", "/nodeSelector/os", "windows")
    };
    let mut world = World::running(4, &release("v1"));
    world.upgrade(&release("v2"));
    assert_eq!([world.tags("agent"), world.tags("logs")], [["v2"; 4]; 2]);
    assert_eq!(
        [world.most_unserved("agent"), world.most_unserved("logs")],
        [2, 1]
    );
    assert_eq!(
        world.times_of("delete Pod csi/agent")[0],
        world.times_of("delete Pod csi/logs")[0]
    );
    for name in [AGENT, "DaemonSet csi/logs", "DaemonSet csi/windows"] {
        assert_ne!(world.get(name, "/spec/updateStrategy/type"), "OnDelete");
    }
}

#[test]
fn with_max_surge_an_old_pod_is_deleted_once_the_new_one_beside_it_is_healthy() {
    let release = |tag| rolling(agent(tag), json!({"maxSurge": 1, "maxUnavailable": 0}));
    let mut world = World::running(2, &release("v1"));
    world.release(&release("v2"));
    assert_eq!(
        world.run(10),
        [
            "apply DaemonSet csi/agent",
            "patch Pod csi/agent-v1-n1",
            "apply DaemonSet csi/agent",
        ]
    );
    assert_eq!(world.tags("agent"), ["v1", "v2", "v1"]);
    world.upgrade(&release("v2"));
    assert_eq!(world.tags("agent"), ["v2"; 2]);

    world.pods("agent v3", Pods::Crash);
    world.release(&release("v3"));
    world.settle();
    assert_eq!(world.tags("agent"), ["v2"; 2]);
    assert_eq!(world.most_unserved("agent"), 0);
}

#[test]
fn a_manifest_that_says_on_delete_is_left_to_its_owner() {
    let release = |tag| agent(tag).set(AGENT, "/spec/updateStrategy/type", "OnDelete");
    let mut world = World::running(2, &release("v1"));
    world.release(&release("v2"));
    assert_eq!(world.run(3600), ["apply DaemonSet csi/agent"]);
    world.assert_state("Reconciling", "AwaitingOwner");

    world.delete("Pod csi/agent-v1-n1");
    world.delete("Pod csi/agent-v1-n2");
    assert_eq!(world.upgrade(&release("v2")), NOTHING);
    assert_eq!(world.tags("agent"), ["v2"; 2]);
    assert_eq!(world.get(AGENT, "/spec/updateStrategy/type"), "OnDelete");
}

#[test]
fn with_max_surge_above_one_no_node_is_unserved_and_no_more_than_so_many_have_two_pods() {
    let release = |tag| rolling(agent(tag), json!({"maxSurge": 3, "maxUnavailable": 0}));
    let mut world = World::running(8, &release("v1"));
    world.pods("v2", Pods::TurnReadyAfter(5));
    world.release(&release("v2"));
    let most = std::cell::Cell::new(0);
    world.run_until(|world| {
        most.set(most.get().max(world.tags("agent").len()));
        world.status().at("/current/number") == 2
    });
    assert_eq!((most.get(), world.most_unserved("agent")), (11, 0));
    assert_eq!(world.tags("agent"), ["v2"; 8]);
}
