//! Deployments and StatefulSets, which Kubernetes rolls by itself.

use crate::world::prelude::*;

fn with_store(tag: &str) -> Release {
    (v1().with(workload("StatefulSet", "store", tag))).set(STORE, "/spec/replicas", 2)
}

#[test]
fn p3_a_rollback_frees_a_stateful_set_that_is_stuck_on_the_bad_revision() {
    let mut world = World::running(1, &with_store("v1"));
    world.pods("store v2", Pods::Crash);
    world.release(&with_store("v2"));
    let apply = "apply StatefulSet csi/store";
    assert_eq!(world.settle(), [apply, apply, "delete Pod csi/store-1"]);
    world.assert_state("Stalled", "RolledBack");
    world.assert_says(&["store-1"]);
    assert_eq!(world.tags("store"), ["v1"; 2]);
}

#[test]
fn a_fix_reaches_a_stateful_set_that_was_halted_on_a_bad_revision() {
    let mut world = World::running(1, &with_store("v1"));
    world.pods("store v2", Pods::Crash);
    world.release_with(&with_store("v2"), json!({"onFailure": "Halt"}));
    assert_eq!(world.settle(), ["apply StatefulSet csi/store"]);
    world.upgrade(&with_store("v3"));
    assert_eq!(world.tags("store"), ["v3"; 2]);
}

#[test]
fn a_stateful_set_that_says_on_delete_is_left_to_its_owner() {
    let release = |tag| with_store(tag).set(STORE, "/spec/updateStrategy/type", "OnDelete");
    let mut world = World::running(1, &release("v1"));
    world.release(&release("v2"));
    assert_eq!(world.run(3600), ["apply StatefulSet csi/store"]);
    world.assert_state("Reconciling", "AwaitingOwner");
}

#[test]
fn p8_a_recreate_deployment_that_waits_on_a_dead_node_names_that_node() {
    let on = |release: Release, node| release.set_pod(CONTROLLER, "/nodeSelector/name", node);
    let mut world = World::running(2, &on(v1(), "n2"));
    world.take_down("n2");
    world.release(&on(controller("v2"), "n1"));
    world.run(30);
    world.assert_says(&[CONTROLLER, "n2", "the node is down"]);

    world.delete("Node n2");
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.reached("controller:v2"), ["n1"]);
}

#[test]
fn a_renamed_controller_is_created_once_the_old_ones_pods_have_stopped() {
    let next = v1()
        .without(CONTROLLER)
        .with(workload("Deployment", "manager", "v2"));
    let mut world = World::running(1, &v1());
    world.pods("controller", Pods::NeverStop);
    world.release(&next);
    assert_eq!(world.run(30), ["delete Deployment csi/controller"]);
    world.pods("controller", Pods::Run);
    assert_eq!(world.upgrade(&next), ["create Deployment csi/manager"]);
}

#[test]
fn a_deployment_that_a_disruption_budget_covers_does_not_get_recreate_by_default() {
    for (covered, strategy) in [("controller", json!(null)), ("other", json!("Recreate"))] {
        let spec = json!({"spec": {"selector": {"matchLabels": {"app": covered}}}});
        let mut revision = v1().revision();
        let deployments = revision.objects.keys().filter(|it| it.kind == "Deployment");
        revision.recreate_by_default = deployments.cloned().collect();
        let mut world = World::new(1);
        world.add(object("policy/v1", "PodDisruptionBudget", "theirs", spec));
        world.sources_give(Ok(revision));
        world.settle();
        assert_eq!(*world.get(CONTROLLER, "/spec/strategy/type"), strategy);
    }
}
