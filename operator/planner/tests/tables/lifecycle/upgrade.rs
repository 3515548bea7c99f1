//! An upgrade that goes well.

use crate::world::prelude::*;

#[test]
fn an_upgrade_expands_rolls_the_controller_then_the_nodes_and_prunes_last() {
    let mut world = World::running(2, &v1());
    assert_eq!(
        world.upgrade(&renamed("v2", "services").tagged(CONTROLLER, "v2")),
        [
            "create ServiceAccount csi/agent-v2",
            "apply ClusterRole agent",
            "apply ClusterRoleBinding agent",
            "create ConfigMap csi/config-v2",
            "apply Deployment csi/controller",
            "apply DaemonSet csi/agent",
            "delete Pod csi/agent-v1-n1",
            // The proven template stands during the soak.
            "apply DaemonSet csi/agent",
            "apply DaemonSet csi/agent",
            "delete Pod csi/agent-v1-n2",
            "apply DaemonSet csi/agent",
            "apply ClusterRole agent",
            "apply ClusterRoleBinding agent",
            "delete ConfigMap csi/config",
            "delete ServiceAccount csi/agent",
        ]
    );
    assert_eq!(world.status()["current"]["number"], 2);
}

#[test]
fn p7_only_what_has_changed_is_written() {
    let mut world = World::running(2, &v1());
    let next = v1().with(service("api"));
    assert_eq!(world.upgrade(&next), ["create Service csi/api"]);
    assert_eq!(world.upgrade(&next), NOTHING);
    assert_eq!(world.status()["current"]["number"], 2);
}

#[test]
fn the_current_revision_is_the_last_healthy_one_and_the_target_is_being_rolled_out() {
    let mut world = World::running(2, &v1());
    world.release(&agent("v2"));
    world.run(5);
    world.assert_state("Reconciling", "Progressing");
    assert_eq!(world.status()["current"]["number"], 1);
    assert_eq!(world.status()["target"]["number"], 2);
}

#[test]
fn p4_a_revision_is_stored_by_the_plan_that_makes_its_first_write() {
    let mut world = World::running(1, &v1());
    let next = v1().with(service("api"));
    world.release(&next);
    let plan = world.plan().unwrap();
    let stored = Vec::from_iter(plan.record.iter().map(|(at, it)| (at.number, it.digest)));
    assert_eq!(stored, [(2, next.revision().digest)]);
}

#[test]
fn the_agents_wait_until_the_changed_controller_serves_and_the_job_has_completed() {
    for (next, slow) in [
        (agent("v2").tagged(CONTROLLER, "v2"), "controller v2"),
        (agent("v2").with(job("v2")), "migrate"),
    ] {
        let mut world = World::running(2, &v1());
        world.pods(slow, Pods::Hang);
        world.release(&next);
        world.run(60);
        assert_eq!(world.reached("agent:v2"), NOTHING, "{slow}");

        world.pods(slow, Pods::Run);
        world.settle();
        assert_eq!(world.tags("agent"), ["v2"; 2], "{slow}");
    }
}

#[test]
fn agents_that_are_already_unready_do_not_wait_for_the_controller() {
    let mut world = World::running(1, &v1());
    world.pods("agent v1", Pods::NeverTurnReady);
    world.pods("controller v2", Pods::Hang);
    world.run(10);
    world.release(&agent("v2").tagged(CONTROLLER, "v2"));
    world.run(30);
    assert_eq!(world.tags("agent"), ["v2"]);
}

#[test]
fn the_last_ten_revisions_are_listed_and_no_number_is_used_twice() {
    let mut world = World::new(1);
    for value in (1..=12).chain([1]) {
        world.upgrade(&Release::default().with(config_map("config", &value.to_string())));
    }
    let listed = world.status().items("/revisions").iter();
    let numbers = Vec::from_iter(listed.map(|it| it.count("/number")));
    assert_eq!(numbers, Vec::from_iter(4..=13));
}
