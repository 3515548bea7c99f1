//! What the dry runs of the objects, and the rights of the account, show.

use crate::world::prelude::*;

#[test]
fn p3_every_finding_is_reported_together_before_the_first_write() {
    let mut world = World::running(2, &v1().with(widgets(&["v1alpha1"])));
    world.add(widget("v1alpha1"));
    world.refuse(CONTROLLER, Cause::Invalid, "spec.replica is unknown");
    world.refuse("ConfigMap csi/banned", Cause::Denied, "house rules");
    world.pods("typo", Pods::FailToPull);
    let bad = (controller("typo").reselected(AGENT).with(widgets(&["v1"])))
        .with(object(
            "policy/v1beta1",
            "PodDisruptionBudget",
            "old",
            json!({}),
        ))
        .with(config_map("banned", "a"))
        .with(service("harmless"));
    world.release_with(&bad, json!({"replace": "Never"}));
    assert_eq!(world.run(30), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&[
        "spec.replica is unknown",
        "house rules",
        "controller:typo",
        "does not serve PodDisruptionBudget in policy/v1beta1",
        "upgrade.replace: Safe",
        "version v1alpha1 is dropped",
    ]);
    assert_eq!(world.status()["target"]["number"], 1);
}

#[test]
fn only_a_definite_no_refuses() {
    for (cause, refuses) in [
        (Cause::Invalid, true),
        (Cause::Denied, true),
        (Cause::WebhookDown, false),
        (Cause::Later, false),
    ] {
        let mut world = World::running(1, &v1());
        world.refuse("Service csi/api", cause, "no");
        world.release(&v1().with(service("api")));
        world.run(1);
        assert_eq!(world.reason() == "PreflightFailed", refuses, "{cause:?}");
    }
}

#[test]
fn a_refused_revision_is_checked_again_and_the_running_one_is_repaired_meanwhile() {
    let mut world = World::running(1, &v1());
    world.refuse("Service csi/api", Cause::Denied, "no");
    world.release(&v1().with(service("api")));
    world.delete(CONFIG);
    assert_eq!(world.run(60), ["create ConfigMap csi/config"]);
    assert!(world.plan().unwrap().retry);

    world.stop_refusing();
    assert_eq!(world.settle(), ["create Service csi/api"]);
    world.assert_state("Ready", "Installed");
}

#[test]
fn every_right_that_the_account_lacks_is_listed() {
    let mut world = World::new(1);
    world.set_spec(json!({"serviceAccount": {"namespace": "csi", "name": "installer"}}));
    world.answers.forbidden = vec![("create", "clusterroles"), ("delete", "pods")];
    world.release(&v1());
    assert_eq!(world.run(10), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&["csi/installer", "create clusterroles", "delete pods"]);
}

#[test]
fn p3_a_release_that_drops_a_toleration_which_a_node_needs_is_refused() {
    let tolerant = v1().set_pod(AGENT, "/tolerations", json!([{"operator": "Exists"}]));
    let mut world = World::running(2, &tolerant);
    world.taint_node("n2", "gpu");
    world.release(&v1());
    assert_eq!(world.run(10), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&["node n2", "gpu"]);
}

#[test]
fn p3_a_selector_may_leave_some_nodes_out_and_all_only_under_replace_always() {
    for (node, replace, reason, agents) in [
        ("n1", "Safe", "Installed", 1),
        ("typo", "Safe", "PreflightFailed", 2),
        ("typo", "Always", "Installed", 0),
    ] {
        let mut world = World::running(2, &v1());
        let narrower = v1().set_pod(AGENT, "/nodeSelector/name", node);
        world.release_with(&narrower, json!({"replace": replace}));
        world.run(60);
        assert_eq!(
            (world.reason(), world.tags("agent").len()),
            (reason, agents)
        );
    }
}

#[test]
fn p2_a_release_that_drops_part_of_a_csi_driver_is_refused_while_it_has_volumes() {
    let full =
        (node_plugin().with(driver())).set_pod(CONTROLLER, "/containers/0/name", "csi-provisioner");
    for part in [AGENT, CONTROLLER] {
        let mut world = World::running(1, &full);
        world.add(volume());
        world.release(&full.clone().without(part));
        assert_eq!(world.run(10), NOTHING);
        world.assert_state("Stalled", "PreflightFailed");
        world.assert_says(&[part, "PersistentVolume one"]);

        world.delete("PersistentVolume one");
        assert_eq!(world.settle(), [format!("delete {part}")]);
    }
}
