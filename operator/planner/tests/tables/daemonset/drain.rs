//! Draining a node before its agent restarts.

use crate::world::prelude::*;

const BUDGET: &str = "The disruption budget db needs 1 healthy pods";

fn user(node: &str) -> Value {
    let mut pod = neighbour("db", node);
    pod.set(
        "/spec/volumes",
        json!([{"csi": {"driver": "csi.example.com"}}]),
    );
    pod
}

/// Each of three nodes has `db`, which uses the driver, and `web`, which does not.
fn upgrading(nodes: Value) -> World {
    let mut world = World::running(3, &plugin("v1"));
    for node in ["n1", "n2", "n3"] {
        world.add(user(node));
        world.add(neighbour("web", node));
    }
    world.release_with(&plugin("v2"), json!({"nodes": nodes}));
    world
}

fn cordoned(world: &World) -> Vec<String> {
    let nodes = world.all(Kind::Node).into_iter();
    nodes
        .filter(|it| it.body["spec"]["unschedulable"] == true)
        .map(|it| it.live.key.name.clone())
        .collect()
}

fn cordon(world: &mut World, node: &str) {
    world.patch(
        &format!("Node {node}"),
        json!({"spec": {"unschedulable": true}}),
    );
}

fn is_marked(world: &World) -> bool {
    world.all(Kind::Node).iter().any(|it| {
        it.body["metadata"]["labels"]
            .to_string()
            .contains("holdfast.dev")
    })
}

#[test]
fn each_mode_evicts_its_pods_before_the_agent_restarts_one_node_at_a_time() {
    let web = json!({"matchLabels": {"app": "web"}});
    for (nodes, evicted) in [
        (json!({"drain": "Users", "drainSelector": {}}), vec!["db"]),
        (
            json!({"drain": "Users", "drainSelector": web}),
            vec!["db", "web"],
        ),
        (json!({"drain": "All"}), vec!["db", "web"]),
    ] {
        let mut world = upgrading(nodes);
        let mut steps = world.upgrade(&plugin("v2"));
        steps.retain(|it| !it.contains("DaemonSet") && !it.contains("controller"));
        let turn = |node| {
            let evictions = evicted
                .iter()
                .map(|app| format!("evict Pod csi/{app}-{node}"));
            let patch = format!("patch Node {node}");
            Vec::from_iter(
                [patch.clone()]
                    .into_iter()
                    .chain(evictions)
                    .chain([format!("delete Pod csi/agent-v1-{node}"), patch]),
            )
        };
        assert_eq!(steps, ["n1", "n2", "n3"].map(turn).concat());
        assert!(cordoned(&world).is_empty() && !is_marked(&world));
    }
}

#[test]
fn the_agent_waits_for_a_user_that_is_slow_to_stop_and_that_fails_nothing() {
    let mut world = upgrading(json!({"drain": "Users"}));
    world.pods("db n1", Pods::NeverStop);
    world.settle();
    world.assert_says(&["draining node n1: pod csi/db-n1 has not stopped"]);
    assert_eq!(world.tags("agent"), ["v1"; 3]);
    world.pods("db n1", Pods::Run);
    world.upgrade(&plugin("v2"));
}

#[test]
fn a_node_that_cannot_be_drained_is_named_and_the_others_go_first() {
    let safe: Change = |world| {
        world.patch("Pod csi/db-n1", json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}}))
    };
    let cases: [(Change, Change, &str); 3] = [
        (
            |world| world.refuse("evict Pod csi/db-n1", Cause::DisruptionBudget, BUDGET),
            World::stop_refusing,
            BUDGET,
        ),
        (
            |world| {
                world.patch(
                    "Pod csi/db-n1",
                    json!({"metadata": {"ownerReferences": null}}),
                )
            },
            safe,
            "has no controller",
        ),
        (
            |world| {
                world.patch("Pod csi/db-n1", json!({"spec": {"volumes": [{"emptyDir": {}}, {"csi": {"driver": "csi.example.com"}}]}}))
            },
            safe,
            "has local data",
        ),
    ];
    for (block, unblock, says) in cases {
        let mut world = upgrading(json!({"drain": "Users"}));
        block(&mut world);
        world.settle();
        world.assert_says(&["node n1 cannot be drained", "csi/db-n1", says]);

        world.assert_state("Stalled", "DrainBlocked");
        assert_eq!(world.tags("agent"), ["v1", "v2", "v2"]);
        assert!(world.times_of("patch Node n1").is_empty() && world.exists("Pod csi/db-n1"));
        unblock(&mut world);
        world.upgrade(&plugin("v2"));
    }
}

#[test]
fn a_node_whose_budget_closes_after_the_cordon_is_given_back() {
    let mut world = upgrading(json!({"drain": "Users"}));
    world.run_until(|world| !cordoned(world).is_empty());
    world.refuse("evict Pod csi/db-n1", Cause::DisruptionBudget, BUDGET);
    world.run(100);
    assert_eq!(cordoned(&world), ["n1"]);
    world.settle();
    assert_eq!(
        (world.tags("agent"), world.times_of("patch Node n1").len()),
        (["v1", "v2", "v2"].map(String::from).into(), 2)
    );
    assert!(!is_marked(&world));
}

#[test]
fn whatever_ends_the_rollout_uncordons_just_what_holdfast_has_cordoned() {
    let endings: [fn(&mut World); 8] = [
        |_| {},
        |world| world.pods("agent v2", Pods::Crash),
        |world| world.release(&plugin("v1")),
        |world| world.set_spec(json!({"suspend": true})),
        |world| world.set_spec(json!({"upgrade": {"nodes": {"drain": "Never"}}})),
        |world| {
            world.lose_the_status();
            world.restart_operator();
        },
        |world| {
            world.set_spec(json!({"deletionPolicy": "Orphan"}));
            world.delete(INSTALLATION);
        },
        |world| world.delete(INSTALLATION),
    ];
    for (index, end) in endings.iter().enumerate() {
        for (seconds, theirs) in [(0, "n1"), (0, "n2"), (3, "n2"), (8, "n2")] {
            let mut world = upgrading(json!({"drain": "Users"}));
            cordon(&mut world, theirs);
            world.run_until(is_marked);
            world.run(seconds);
            end(&mut world);
            world.settle();
            assert_eq!(
                (cordoned(&world), is_marked(&world)),
                (vec![theirs.into()], false),
                "{index} after {seconds} s"
            );
        }
    }
}

#[test]
fn a_rollback_drains_the_nodes_that_users_have_come_back_to() {
    let mut world = upgrading(json!({"drain": "Users", "promotion": "Manual"}));
    world.settle();
    assert_eq!(cordoned(&world), NOTHING);
    world.add(user("n1"));
    let mut steps = world.upgrade(&plugin("v1"));
    steps.retain(|it| !it.contains("DaemonSet"));
    assert_eq!(
        steps,
        [
            "patch Node n1",
            "evict Pod csi/db-n1",
            "delete Pod csi/agent-v2-n1",
            "patch Node n1"
        ]
    );
}

#[test]
fn nodes_that_other_installations_drain_count_against_the_batch() {
    for (batch, taken) in [(1, vec![]), (2, vec!["n2"])] {
        let mut world = upgrading(json!({"drain": "Users", "batch": batch, "soak": "1h"}));
        world.add(installation("gpu", json!({"spec": {"sources": []}})));
        world.label_node("n1", "holdfast.dev/draining", "gpu");
        world.settle();
        world.assert_state("Reconciling", "Progressing");
        assert_eq!(cordoned(&world), taken);
        world.delete("Installation gpu");
        world.set_spec(json!({"upgrade": {"nodes": {"soak": "10s"}}}));
        world.upgrade(&plugin("v2"));
        assert!(!is_marked(&world));
    }
}

#[test]
fn two_daemon_sets_share_one_budget() {
    let both = |tag| {
        agent(tag)
            .with(workload("DaemonSet", "other", tag))
            .set_pod("DaemonSet csi/other", "/nodeSelector/name", "n3")
    };
    let mut world = World::running(3, &both("v1"));
    world.release_with(&both("v2"), json!({"nodes": {"drain": "All"}}));
    world.run_until(|world| {
        assert!(cordoned(world).len() <= 1);
        world.status().at("/current/number") == 2
    });
}

#[test]
fn the_operators_own_pod_stays() {
    let mut world = upgrading(json!({"drain": "All"}));
    world.add(neighbour("holdfast", "n1"));
    world.upgrade(&plugin("v2"));
    assert!(world.exists("Pod csi/holdfast-n1"));
}

#[test]
fn under_wait_it_is_ready_and_updates_a_node_once_others_have_drained_it() {
    let mut world = upgrading(json!({"drain": "Wait"}));
    world.run(14 * 86_400);
    world.assert_state("Ready", "Installed");
    world.assert_says(&["3 of 3 nodes still have an old pod"]);
    cordon(&mut world, "n2");
    assert_eq!(world.settle(), NOTHING);
    world.delete("Pod csi/db-n2");
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.tags("agent"), ["v1", "v2", "v1"]);
    for node in ["n1", "n3"] {
        cordon(&mut world, node);
        world.delete(&format!("Pod csi/db-{node}"));
    }
    world.settle();
    assert_eq!(world.message(), "revision 2 is running");
    assert!(world.times_of("patch Node").is_empty() && world.times_of("evict").is_empty());
}

#[test]
fn p9_an_agent_whose_sidecar_crashes_is_drained_on_the_way_back_unless_its_users_are_down() {
    for (users, evictions) in [
        (Pods::Run, 3),
        (Pods::NeverTurnReady, 0),
        (Pods::NeverStop, 3),
    ] {
        let mut next = plugin("v2");
        let mut containers = next.0[AGENT]
            .items("/spec/template/spec/containers")
            .to_vec();
        containers.push(json!({"name": "sidecar", "image": "agent:v2"}));
        next = next.set_pod(AGENT, "/containers", containers);
        let mut world = World::running(3, &plugin("v1"));
        world.release_with(&next, json!({"nodes": {"drain": "Users"}}));
        world.run_until(|world| world.status().at("/current/number") == 2);
        ["n1", "n2", "n3"]
            .into_iter()
            .for_each(|it| world.add(user(it)));
        world.run(5);
        world.pods("db", users);
        world.pods("agent v2", Pods::Crash);
        world.run_until(|world| {
            assert!(cordoned(world).len() <= 1);
            world.reason() == "RolledBack"
        });
        assert_eq!(
            (world.times_of("evict").len(), world.tags("agent")),
            (evictions, vec!["v1".into(); 3])
        );
    }
}

#[test]
fn p2_orphaning_in_mid_rollout_restarts_no_node_that_was_to_be_drained() {
    let mut world = upgrading(json!({"drain": "Users"}));
    world.run_until(|world| world.exists("Pod csi/agent-v2-n2"));
    world.set_spec(json!({"deletionPolicy": "Orphan"}));
    world.delete(INSTALLATION);
    world.settle();
    assert!(!world.exists(INSTALLATION) && !is_marked(&world));
    assert_eq!(world.tags("agent"), ["v2", "v2", "v1"]);
}

#[test]
fn p8_users_that_no_drain_would_move_are_warned_of() {
    let mut world =
        upgrading(json!({"drain": "Users", "drainSelector": {"matchLabels": {"app": "wbe"}}}));
    let mut logger = user("n1");
    logger.set("/metadata/name", "logs-n1");
    logger.set("/metadata/ownerReferences/0/kind", "DaemonSet");
    logger.set("/metadata/ownerReferences/0/name", "logs");
    world.add(logger);
    world.settle();
    world.assert_state("Ready", "Installed");
    world.assert_says(&[
        "drainSelector matches no pod",
        "DaemonSet csi/logs uses this add-on",
    ]);
}

#[test]
fn wait_takes_no_cordon_of_another_installations_for_its_signal() {
    let mut world = World::running(1, &plugin("v1"));
    world.add(installation("other", json!({})));
    cordon(&mut world, "n1");
    world.label_node("n1", "holdfast.dev/draining", "other");
    world.label_node("n1", "holdfast.dev/cordoned", "true");
    world.release_with(&plugin("v2"), json!({"nodes": {"drain": "Wait"}}));
    world.settle();
    assert_eq!(world.tags("agent"), ["v1"]);
}

#[test]
fn p8_a_suspension_in_mid_drain_speaks_of_no_drain() {
    let mut world = upgrading(json!({"drain": "Users"}));
    world.run_until_it_says("draining node n1");
    world.set_spec(json!({"suspend": true}));
    world.run(30);
    assert_eq!(world.reason(), "Suspended");
    let shown = world.tree().into_iter().map(|it| it.message);
    for message in shown.chain([world.message().into()]) {
        assert!(!message.contains("draining"), "{message}");
    }
}

#[test]
fn the_preview_tells_of_the_drain() {
    let warnings = upgrading(json!({"drain": "All"})).preview().warnings;
    assert_eq!(
        warnings,
        [
            "before a pod of DaemonSet csi/agent restarts, its node is cordoned and its pods are evicted"
        ]
    );
}

#[test]
fn p2_an_evicted_pod_keeps_its_agent_until_it_is_gone_though_its_containers_have_ended() {
    let mut world = upgrading(json!({"drain": "Users"}));
    world.pods("db", Pods::NeverStop);
    world.run_until(|world| world.object("Pod csi/db-n1").live.deleting);
    world.patch("Pod csi/db-n1", json!({"status": {"phase": "Succeeded"}}));
    world.run(20);
    assert_eq!(world.tags("agent"), ["v1"; 3]);
    world.pods("db", Pods::Run);
    world.settle();
    assert_eq!(world.tags("agent"), ["v2"; 3]);
}
