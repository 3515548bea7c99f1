//! A DaemonSet that an upgrade adds.

use crate::world::prelude::*;

const ADDED: &str = "DaemonSet csi/proxy";

fn with_proxy(tag: &str) -> Release {
    v1().with(workload("DaemonSet", "proxy", tag))
}

fn with_strategy(tag: &str, strategy: &str) -> Release {
    with_proxy(tag).set(ADDED, "/spec/updateStrategy/type", strategy)
}

fn awaiting_promotion() -> World {
    let mut world = World::running(3, &v1());
    world.release_with(&with_proxy("v1"), json!({"nodes": {"promotion": "Manual"}}));
    world.settle();
    world.assert_state("Reconciling", "AwaitingPromotion");
    world
}

#[test]
fn p3_a_bad_one_reaches_only_its_canaries() {
    let settings = [
        (json!({}), vec!["n1"]),
        (json!({"canary": 2}), vec!["n1", "n2"]),
        (
            json!({"canarySelector": {"matchLabels": {"pool": "test"}}}),
            vec!["n3"],
        ),
    ];
    for (nodes, reached) in settings {
        let mut world = World::running(3, &v1());
        world.label_node("n3", "pool", "test");
        world.pods("proxy", Pods::CrashAfter(3));
        world.release_with(&with_proxy("bad"), json!({"nodes": nodes}));
        world.settle();
        assert_eq!(
            (world.reason(), world.reached("proxy:bad")),
            ("RolledBack", reached)
        );
        assert!(!world.exists(ADDED));
    }
}

#[test]
fn p3_one_that_breaks_its_neighbours_reaches_one_node() {
    let mut world = World::running(3, &v1());
    ["web", "db"]
        .into_iter()
        .for_each(|it| world.add(neighbour(it, "n1")));
    world.run(60);
    world.release(&with_proxy("v1"));
    world.run_until(|world| world.exists("Pod csi/proxy-v1-n1"));
    world.pods("web", Pods::Crash);
    world.pods("db", Pods::Crash);
    world.settle();
    world.assert_says(&["Neighbours has failed"]);
    assert_eq!(
        (world.reason(), world.reached("proxy:v1")),
        ("RolledBack", vec!["n1"])
    );
}

#[test]
fn p3_it_keeps_to_its_canaries_until_they_have_passed() {
    let happenings: [(&str, Change); 5] = [
        ("a node joins", |world| world.add_node("n4")),
        ("it is deleted", |world| world.delete(ADDED)),
        ("a new leader", World::restart_operator),
        ("it is edited", |world| {
            world.patch(
                ADDED,
                json!({"spec": {"template": {"spec": {"dnsPolicy": "Default"}}}}),
            )
        }),
        ("another release", |world| {
            world.release(&with_proxy("v1").tagged(CONTROLLER, "v2"))
        }),
    ];
    for (name, happen) in happenings {
        let mut world = awaiting_promotion();
        happen(&mut world);
        world.settle();
        assert_eq!(
            (world.reason(), world.tags("proxy").len()),
            ("AwaitingPromotion", 1),
            "{name}"
        );
        world.promote();
        world.settle();
        assert_eq!(
            (world.reason(), world.tags("proxy").len()),
            ("Installed", world.all(Kind::Node).len()),
            "{name}"
        );
        assert_eq!(
            world.get(ADDED, "/spec/template/spec/affinity"),
            &Value::Null
        );
    }
}

#[test]
fn p3_another_node_takes_the_place_of_a_canary_that_is_deleted() {
    let mut world = awaiting_promotion();
    world.delete("Node n1");
    world.settle();
    assert_eq!(
        (world.reason(), world.reached("proxy:v1")),
        ("AwaitingPromotion", vec!["n1", "n2"])
    );
}

#[test]
fn it_begins_on_the_nodes_of_the_releases_other_canaries() {
    let mut world = World::running(3, &v1());
    let next = with_proxy("v1").tagged(AGENT, "v2").set(
        AGENT,
        "/spec/updateStrategy/rollingUpdate/maxUnavailable",
        2,
    );
    world.release_with(&next, json!({"nodes": {"promotion": "Manual"}}));
    world.settle();
    assert_eq!(
        [world.reached("proxy:v1"), world.reached("agent:v2")],
        [["n1", "n2"]; 2]
    );
}

#[test]
fn p3_no_daemon_set_goes_past_its_canaries_while_anothers_are_unwell() {
    for first in [v1(), with_proxy("v1")] {
        for fault in [Pods::NeverTurnReady, Pods::CrashAfter(8)] {
            let mut world = World::running(3, &first);
            world.pods("proxy bad", fault);
            world.release(&with_proxy("bad").tagged(AGENT, "v2"));
            world.settle();
            assert_eq!(
                (world.reason(), world.reached("agent:v2")),
                ("RolledBack", vec!["n1"])
            );
        }
    }
}

#[test]
fn p3_a_bad_one_that_is_on_delete_reaches_only_its_canaries() {
    let mut world = World::running(3, &v1());
    world.pods("proxy", Pods::CrashAfter(3));
    world.release(&with_strategy("bad", "OnDelete"));
    world.settle();
    assert_eq!(
        (world.reason(), world.reached("proxy:bad")),
        ("RolledBack", vec!["n1"])
    );
}

#[test]
fn its_canaries_keep_their_pods_when_it_spreads() {
    for (strategy, restarts) in ["RollingUpdate", "OnDelete"]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let mut world = World::running(3, &v1());
        world.release(&with_strategy("v1", strategy));
        world.run_until(|world| world.exists(ADDED));
        world.run_until(|world| world.get(ADDED, "/spec/template/spec/affinity").is_null());
        assert_eq!(world.reached("proxy:v1"), ["n1"]);
        if restarts {
            world.restart_operator();
        }
        world.settle();
        world.assert_state("Ready", "Installed");
        assert_eq!(world.reached("proxy:v1"), ["n1", "n2", "n3"]);
        assert_eq!(world.get(ADDED, "/spec/updateStrategy/type"), strategy);
    }
}

#[test]
fn one_that_is_on_delete_stays_so_when_it_is_orphaned_on_its_canaries() {
    let mut world = World::running(3, &v1());
    world.release_with(
        &with_strategy("v1", "OnDelete"),
        json!({"nodes": {"promotion": "Manual"}}),
    );
    world.run_until_reason("AwaitingPromotion");
    world.set_spec(json!({"deletionPolicy": "Orphan"}));
    world.delete(INSTALLATION);
    world.settle();
    assert_eq!(world.reached("proxy:v1"), ["n1"]);
    assert_eq!(world.get(ADDED, "/spec/updateStrategy/type"), "OnDelete");
}

#[test]
fn p3_no_daemon_set_goes_past_its_canaries_before_another_has_reached_a_node() {
    let mut world = World::running(3, &v1());
    world.refuse(
        "create DaemonSet csi/proxy",
        Cause::Later,
        "a webhook has timed out",
    );
    world.release(&with_proxy("v1").tagged(AGENT, "v2"));
    world.run(60);
    assert_eq!(
        (world.reached("agent:v2"), world.exists(ADDED)),
        (vec!["n1"], false)
    );
    world.stop_refusing();
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.tags("agent"), ["v2"; 3]);
}

#[track_caller]
fn assert_promotion_spreads_to(world: &mut World, nodes: usize) {
    world.promote();
    world.settle();
    assert_eq!(
        (world.reason(), world.tags("proxy").len()),
        ("Installed", nodes)
    );
}

fn two_pools() -> World {
    let mut world = World::new(3);
    for (node, pool) in [("n1", "a"), ("n2", "b"), ("n3", "b")] {
        world.label_node(node, "pool", pool);
    }
    world
}

fn on_pool(release: Release, pool: &str) -> Release {
    release.set(
        ADDED,
        "/spec/template/spec/nodeSelector",
        json!({"pool": pool}),
    )
}

#[test]
fn p3_one_that_was_for_no_node_has_canaries_when_it_gets_some() {
    let mistyped = || on_pool(with_proxy("v1"), "mistyped");
    for is_in_mid_rollout in [false, true] {
        for (tag, reason, reached) in [("bad", "RolledBack", 1), ("v2", "Installed", 3)] {
            let mut world = World::running(3, &if is_in_mid_rollout { v1() } else { mistyped() });
            if is_in_mid_rollout {
                world.release_with(
                    &mistyped().tagged(AGENT, "v2"),
                    json!({"nodes": {"promotion": "Manual"}}),
                );
                world.run_until_reason("AwaitingPromotion");
                world.run(60);
            }
            world.pods("proxy bad", Pods::CrashAfter(3));
            world.release_with(&with_proxy(tag), json!({}));
            world.settle();
            assert_eq!(
                (world.reason(), world.reached(&format!("proxy:{tag}")).len()),
                (reason, reached)
            );
        }
    }
}

#[test]
fn p3_new_nodes_wait_for_a_promotion_though_the_canaries_are_all_of_the_old_ones() {
    for (next, nodes) in [(with_proxy("v2"), 3), (on_pool(with_proxy("v2"), "b"), 2)] {
        let mut world = two_pools();
        world.upgrade(&on_pool(with_proxy("v1"), "a"));
        world.release_with(&next, json!({"nodes": {"promotion": "Manual"}}));
        world.settle();
        assert_eq!(
            (world.reason(), world.reached("proxy:v2")),
            ("AwaitingPromotion", vec!["n1"])
        );
        assert_promotion_spreads_to(&mut world, nodes);
    }
}

#[test]
fn p3_a_selector_that_changes_by_itself_waits_for_a_promotion_and_names_the_nodes_it_leaves() {
    let (everywhere, pool) = (|| with_proxy("v1"), |name| on_pool(with_proxy("v1"), name));
    for (first, next, left, nodes) in [
        (everywhere(), pool("a"), Some("node n2 and 1 more,"), 1),
        (pool("a"), pool("b"), Some("node n1,"), 2),
        (pool("a"), everywhere(), None, 3),
    ] {
        let mut world = two_pools();
        world.upgrade(&first);
        let pods = world.uids("proxy");
        world.release_with(&next, json!({"nodes": {"promotion": "Manual"}}));
        world.settle();
        assert_eq!(
            (world.reason(), world.uids("proxy")),
            ("AwaitingPromotion", pods)
        );
        let warning = world.status().at("/warnings/0").as_str();
        assert_eq!(warning.is_some(), left.is_some(), "{warning:?}");
        assert!(
            warning.zip(left).is_none_or(|(it, left)| it.contains(left)),
            "{warning:?}"
        );
        assert_promotion_spreads_to(&mut world, nodes);
    }
}

#[test]
fn p8_ready_says_that_it_is_still_on_its_canaries_while_their_drain_is_left_to_others() {
    let mut world = awaiting_promotion();
    world.release_with(
        &with_proxy("v2"),
        json!({"nodes": {"drain": "Wait", "promotion": "Manual"}}),
    );
    world.settle();
    world.assert_says(&["DaemonSet csi/proxy is new, and runs only on its canaries"]);
}

#[test]
fn p3_new_nodes_wait_for_a_window() {
    let mut world = World::new(2);
    world.label_node("n1", "pool", "a");
    world.upgrade(&on_pool(with_proxy("v1"), "a"));
    let upgrade = json!({"nodes": {"soak": "2h"}, "windows": [{"from": "00:00", "to": "01:00"}]});
    world.release_with(&with_proxy("v2"), upgrade);
    world.run(4 * 3600);
    assert_eq!(
        (world.reason(), world.reached("proxy:v2")),
        ("AwaitingWindow", vec!["n1"])
    );
    world.run(86_400);
    world.assert_state("Ready", "Installed");
    assert_eq!(world.tags("proxy"), ["v2"; 2]);
}

#[test]
fn p3_once_it_has_passed_its_template_is_the_proven_one_for_the_rest_of_the_rollout() {
    let release = |tag| with_proxy(tag).tagged(AGENT, "v2");
    let mut world = World::running(3, &v1());
    world.release_with(&release("v1"), json!({"nodes": {"drain": "Wait"}}));
    world.settle();
    world.assert_says(&["DaemonSet csi/proxy goes no further until"]);
    let shown = world
        .tree()
        .into_iter()
        .find(|it| it.object == ADDED)
        .unwrap();
    assert!(
        shown.message.starts_with("it goes no further"),
        "{}",
        shown.message
    );

    world.patch("Node n1", json!({"spec": {"unschedulable": true}}));
    world.settle();
    assert_eq!(world.tags("proxy"), ["v1"; 3]);
    world.patch("Node n1", json!({"spec": {"unschedulable": null}}));
    world.release(&release("v2"));
    world.settle();
    world.delete("Pod csi/proxy-v1-n3");
    world.add_node("n4");
    world.settle();
    assert_eq!(world.reached("proxy:v1"), ["n1", "n2", "n3", "n4", "n3"]);
    // A pod that is not up yet has no users to wait for, and so its node may be the canary.
    assert_eq!(world.reached("proxy:v2"), ["n3"]);
}

#[test]
fn p4_it_stays_on_its_canaries_when_its_installation_is_lost_or_renamed() {
    let losses: [(&str, Change); 3] = [
        ("status", World::lose_the_status),
        ("restored", World::create_installation),
        ("renamed", |world| {
            let labels =
                json!({"holdfast.dev/installation": "old", "holdfast.dev/applied": "other"});
            world.patch(ADDED, json!({"metadata": {"labels": labels}}));
            world.create_installation();
            world.set_spec(json!({"adopt": "Unowned"}));
        }),
    ];
    for (name, lose) in losses {
        for (pods, reason) in [
            (Pods::Run, "AwaitingPromotion"),
            (Pods::Crash, "RolledBack"),
        ] {
            let mut world = awaiting_promotion();
            lose(&mut world);
            world.restart_operator();
            world.pods("proxy", pods);
            world.release_with(&with_proxy("v1"), json!({"nodes": {"promotion": "Manual"}}));
            world.settle();
            let mut reached = world.reached("proxy:v1");
            reached.dedup();
            assert_eq!((world.reason(), reached), (reason, vec!["n1"]), "{name}");
        }
    }
}
