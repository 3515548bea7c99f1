//! A DaemonSet with a new name or selector, and a Deployment with a new selector.

use crate::world::prelude::*;

const NODE: &str = "DaemonSet csi/node";

fn renamed_agent() -> Release {
    let mut node = agent("v2").0[AGENT].clone();
    node.set("/metadata/name", "node");
    node.set("/spec/selector/matchLabels", json!({"component": "node"}));
    node.set("/spec/template/metadata/labels/component", "node");
    v1().without(AGENT).with(node)
}

fn successors() -> [(Release, &'static str); 2] {
    [
        (renamed_agent(), NODE),
        (agent("v2").reselected(AGENT), AGENT),
    ]
}

fn assert_one_agent_a_node(world: &World) {
    assert!(world.tags("agent").len() <= world.all(Kind::Node).len());
}

#[test]
fn p3_it_takes_over_node_by_node_wherever_the_operator_restarts() {
    for (next, name) in successors() {
        let mut world = World::running(3, &v1());
        world.release(&next);
        for steps in 1..12 {
            world.run_until(|world| {
                assert_one_agent_a_node(world);
                world.times_of("").len() >= steps + 6 || world.status().at("/current/number") == 2
            });
            world.restart_operator();
        }
        world.upgrade(&next);
        assert_eq!(
            (world.reached("agent:v2"), world.most_unserved(&name[14..])),
            (vec!["n1", "n2", "n3"], 1)
        );
        assert_eq!(
            (world.all(Kind::DaemonSet).len(), world.exists(name)),
            (1, true)
        );
    }
}

#[test]
fn p3_a_bad_one_reaches_its_canary_and_the_rollback_restarts_no_other_node() {
    for (next, _) in successors() {
        let mut world = World::running(3, &v1());
        let before = world.uids("agent");
        world.pods("agent v2", Pods::Crash);
        world.release(&next);
        world.run(6);
        world.add_node("n4");
        world.settle();
        world.assert_state("Stalled", "RolledBack");
        assert_eq!(
            (world.reached("agent:v2"), world.tags("agent")),
            (vec!["n1"], vec!["v1".into(); 4])
        );
        assert_eq!(world.uids("agent").intersection(&before).count(), 2);
        assert_eq!(
            (
                world.all(Kind::DaemonSet).len(),
                world.get(AGENT, "/spec/selector")
            ),
            (1, &v1().0[AGENT]["spec"]["selector"])
        );
    }
}

#[test]
fn p9_a_revert_between_the_two_daemon_sets_restarts_no_pod() {
    for (next, _) in successors() {
        let mut world = World::running(2, &v1());
        let before = world.uids("agent");
        world.release(&next);
        world.run_until(|world| !world.times_of("patch Pod").is_empty());
        world.upgrade(&v1());
        assert_eq!(world.uids("agent"), before);
    }
}

#[test]
fn each_of_several_is_paired_with_its_like_and_a_new_namespace_needs_always() {
    let pair = |suffix: &str| {
        ["linux", "windows"]
            .into_iter()
            .fold(v1().without(AGENT), |release, os| {
                let name = format!("{os}{suffix}");
                release.with(workload("DaemonSet", &name, "v1")).set_pod(
                    &format!("DaemonSet csi/{name}"),
                    "/nodeSelector/os",
                    os,
                )
            })
    };
    let mut world = World::new(2);
    world.label_node("n1", "os", "linux");
    world.label_node("n2", "os", "windows");
    world.upgrade(&pair(""));
    world.upgrade(&pair("2"));
    assert_eq!(
        (world.reached("linux2:v1"), world.reached("windows2:v1")),
        (vec!["n1"], vec!["n2"])
    );

    let mut world = World::running(1, &v1());
    let mut moved = v1().0[AGENT].clone();
    moved.set("/metadata/namespace", "other");
    world.release(&v1().without(AGENT).with(moved));
    assert_eq!(world.run(10), NOTHING);
    world.assert_says(&["upgrade.replace: Always"]);
}

#[test]
fn p3_a_rolling_deployments_old_pods_serve_until_those_with_the_new_selector_have_soaked() {
    for how in [Pods::Run, Pods::Crash] {
        let rolling = |tag| controller(tag).set(CONTROLLER, "/spec/strategy/type", "RollingUpdate");
        let mut world = World::running(1, &rolling("v1"));
        let before = world.uids("controller");
        world.pods("controller v2", how);
        world.release(&rolling("v2").reselected(CONTROLLER));
        world.run(8);
        assert_eq!(world.tags("controller"), ["v1", "v2"]);
        world.settle();
        match how {
            Pods::Run => assert_eq!(
                (world.reason(), world.tags("controller")),
                ("Installed", vec!["v2".into()])
            ),
            _ => assert_eq!(
                (world.reason(), world.uids("controller")),
                ("RolledBack", before)
            ),
        }
    }
}

#[test]
fn p3_new_labels_that_would_empty_someone_elses_service_are_refused() {
    let mut world = World::running(2, &v1());
    let mut theirs = service("metrics");
    theirs.set("/spec/selector", json!({"app": "agent"}));
    world.add(theirs);
    let next = [
        "/spec/selector/matchLabels/app",
        "/spec/template/metadata/labels/app",
    ]
    .into_iter()
    .fold(v1(), |it, at| it.set(AGENT, at, "node"));
    world.release(&next);
    assert_eq!(world.run(10), NOTHING);
    world.assert_says(&["Service csi/metrics", "upgrade.replace: Always"]);
    world.upgrade(&v1().reselected(AGENT));
}

#[test]
fn p3_a_third_release_in_mid_handover_never_runs_beside_the_second() {
    let mut world = World::running(3, &v1());
    world.release(&renamed_agent());
    world.run_until(|world| world.reached("agent:v2").len() == 1);
    world.release(&agent("v3").tagged(CONTROLLER, "v3"));
    world.run_until(|world| {
        assert_one_agent_a_node(world);
        world.status().at("/current/number") == 3
    });
}

#[test]
fn p3_new_labels_that_would_take_the_pods_out_of_others_selectors_are_refused() {
    let labels = json!({"app": "agent"});
    for other in [
        object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "theirs",
            json!({"spec": {"podSelector": {"matchLabels": labels}}}),
        ),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "theirs",
            json!({"spec": {"selector": {"matchLabels": labels}}}),
        ),
        object(
            "v1",
            "Service",
            "theirs",
            json!({"spec": {"selector": labels}}),
        ),
    ] {
        let mut world = World::running(2, &v1());
        world.add(other.clone());
        let relabelled = v1()
            .set(AGENT, "/spec/selector/matchLabels/app", "node")
            .set(AGENT, "/spec/template/metadata/labels/app", "node");
        world.release(&relabelled);
        world.run(5);
        world.assert_state("Stalled", "PreflightFailed");
        world.assert_says(&[&name_of(&other), "would lose them all"]);
    }
}

#[test]
fn p4_an_uninstall_in_mid_handover_leaves_no_pod_without_a_daemon_set() {
    for (policy, left) in [("Delete", 0), ("Orphan", 3)] {
        let mut world = World::running(3, &v1());
        world.set_spec(json!({"deletionPolicy": policy}));
        world.release(&renamed_agent());
        world.run_until(|world| !world.exists(AGENT));
        world.delete(INSTALLATION);
        world.settle();
        assert!(!world.exists(INSTALLATION), "{}", world.message());
        assert_eq!(
            (world.tags("agent"), world.exists(NODE)),
            (vec!["v1".to_owned(); left], left > 0)
        );
    }
}
