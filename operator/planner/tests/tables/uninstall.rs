//! Deleting an Installation, under each `deletionPolicy`.

use crate::world::prelude::*;

const NAMESPACE: &str = "Namespace csi";

fn with_data() -> Release {
    v1().with(widgets(&["v1"]))
        .with(widget("v1"))
        .with(claim("a"))
}

fn uninstall(world: &mut World, policy: &str) -> Vec<String> {
    world.set_spec(json!({"deletionPolicy": policy}));
    world.run(1);
    world.delete(INSTALLATION);
    world.run(60)
}

fn in_mid_rollout() -> World {
    let mut world = World::running(2, &v1());
    world.release_with(&agent("v2"), json!({"nodes": {"promotion": "Manual"}}));
    world.settle();
    world
}

#[test]
fn p6_delete_removes_the_add_on_in_order_and_leaves_its_data() {
    let mut world = World::running(
        2,
        &with_data().with(service("hook")).with(webhook("widgets")),
    );
    assert_eq!(
        uninstall(&mut world, "Delete"),
        [
            "delete ValidatingWebhookConfiguration guard",
            "delete Widget csi/one",
            "delete Deployment csi/controller",
            "delete DaemonSet csi/agent",
            "delete ServiceAccount csi/agent",
            "delete ConfigMap csi/config",
            "delete Service csi/hook",
            "delete ClusterRole agent",
            "delete ClusterRoleBinding agent",
        ]
    );
    assert!(!world.exists(INSTALLATION));
}

#[test]
fn the_controller_runs_on_until_it_has_released_its_custom_resources() {
    let finalizers = |list| json!({"metadata": {"finalizers": list}});
    let mut world = World::running(1, &with_data());
    world.patch(
        "Widget csi/one",
        finalizers(json!(["example.com/clean-up"])),
    );
    assert_eq!(uninstall(&mut world, "Delete"), ["delete Widget csi/one"]);
    world.assert_state("Reconciling", "Uninstalling");
    world.assert_says(&["Widget csi/one"]);

    world.patch("Widget csi/one", finalizers(json!(null)));
    world.settle();
    assert!(!world.exists(INSTALLATION));
}

#[test]
fn p2_the_account_and_its_rights_outlast_the_last_agent() {
    let mut world = World::running(2, &v1());
    world.pods("agent n2", Pods::NeverStop);
    assert_eq!(
        uninstall(&mut world, "Delete"),
        [
            "delete Deployment csi/controller",
            "delete DaemonSet csi/agent"
        ]
    );
}

#[test]
fn p2_an_object_that_a_foreign_pod_uses_holds_the_uninstall() {
    let mut world = World::running(1, &v1());
    world.add(guest(json!({"serviceAccountName": "agent"})));
    uninstall(&mut world, "Delete");
    world.assert_state("Stalled", "InUse");
    world.assert_says(&[ACCOUNT, "pod csi/guest"]);
    assert!(world.exists(ROLE));

    world.delete("Pod csi/guest");
    world.settle();
    assert!(!world.exists(INSTALLATION) && !world.exists(ACCOUNT));
}

#[test]
fn p2_a_storage_class_in_use_stays_and_holds_up_no_uninstall() {
    let mut world = World::running(1, &v1().with(storage_class("a")));
    world.add(claim("fast"));
    uninstall(&mut world, "Delete");
    assert!(!world.exists(INSTALLATION) && world.exists("StorageClass fast"));
}

#[test]
fn p2_a_driver_that_a_volume_uses_stays_whole_and_is_repaired() {
    let mut world = World::running(2, &v1().with(driver()));
    world.add(volume());
    assert_eq!(uninstall(&mut world, "Purge"), NOTHING);
    world.assert_state("Stalled", "InUse");
    world.assert_says(&["PersistentVolume one"]);
    world.delete(AGENT);
    assert_eq!(world.run(60), ["create DaemonSet csi/agent"]);

    world.delete("PersistentVolume one");
    world.settle();
    assert!(!world.exists(INSTALLATION) && !world.exists(DRIVER));
}

#[test]
fn p6_only_purge_removes_data_and_generated_secrets() {
    for (policy, stays) in [("Delete", true), ("Purge", false)] {
        let mut world = World::new(1);
        world.set_spec(json!({"generatedSecrets": [{"name": "keys", "random": [{"key": "key"}]}]}));
        world.upgrade(&with_data());
        uninstall(&mut world, policy);
        for name in [WIDGETS, CLAIM, NAMESPACE, "Secret csi/keys"] {
            assert_eq!(world.exists(name), stays, "{policy}: {name}");
        }
    }
}

#[test]
fn p6_purge_leaves_a_namespace_that_holds_anything_of_anothers() {
    for (inside, stays) in [
        (claim("a"), true),
        (config_map("theirs", "a"), true),
        (config_map("kube-root-ca.crt", "a"), false),
        (
            object("coordination.k8s.io/v1", "Lease", "leader", json!({})),
            false,
        ),
    ] {
        let name = name_of(&inside);
        let mut world = World::running(1, &v1());
        world.add(inside);
        uninstall(&mut world, "Purge");
        assert_eq!(world.exists(NAMESPACE), stays, "{name}");
        assert!(!world.exists(INSTALLATION));
    }
}

#[test]
fn p6_purge_leaves_a_crd_that_has_another_installations_object_and_says_so() {
    let mut theirs = widget("v1");
    theirs["metadata"]["labels"] = json!({"holdfast.dev/installation": "other"});
    let mut world = World::running(1, &v1().with(widgets(&["v1"])));
    world.add(installation("other", json!({"spec": {"sources": []}})));
    world.add(theirs);
    world.set_spec(json!({"deletionPolicy": "Purge"}));
    world.delete(INSTALLATION);
    world.run_until_it_says(&format!("{WIDGETS} is kept"));
    world.settle();
    assert!(world.exists(WIDGETS) && !world.exists(INSTALLATION));
}

#[test]
fn p6_an_installation_that_orphans_needs_no_finalizer_at_rest() {
    let mut world = World::running(1, &v1());
    assert!(world.plan().unwrap().finalizer);
    world.set_spec(json!({"deletionPolicy": "Orphan"}));
    assert!(!world.plan().unwrap().finalizer);
}

#[test]
fn p6_orphan_leaves_everything_and_gives_a_daemon_set_its_strategy_back() {
    let mut world = in_mid_rollout();
    assert_eq!(
        uninstall(&mut world, "Orphan"),
        ["patch DaemonSet csi/agent"]
    );
    assert_eq!(
        world.get(AGENT, "/spec/updateStrategy/type"),
        "RollingUpdate"
    );
    assert!(!world.exists(INSTALLATION));
}

#[test]
fn p6_deleting_the_operators_crd_orphans_the_add_on_even_under_purge() {
    let mut world = in_mid_rollout();
    world.delete("CustomResourceDefinition installations.holdfast.dev");
    assert_eq!(
        uninstall(&mut world, "Purge"),
        ["patch DaemonSet csi/agent"]
    );
    assert!(!world.exists(INSTALLATION));
}

#[test]
fn p4_a_pod_that_checks_an_image_does_not_hold_up_an_uninstall() {
    let mut world = World::running(1, &v1());
    world.pods("pull-check", Pods::Hang);
    world.release(&agent("v2"));
    world.run(5);
    assert_eq!(world.times_of("create Pod csi/holdfast-pull").len(), 1);
    world.restart_operator();
    uninstall(&mut world, "Delete");
    assert!(!world.exists(INSTALLATION) && !world.exists(ACCOUNT));
}

#[test]
fn p4_an_uninstall_needs_no_stored_revision() {
    let mut world = World::running(1, &v1());
    world.delete(&world.revision_secrets()[0]);
    world.restart_operator();
    world.delete(INSTALLATION);
    world.settle();
    assert!(v1().0.keys().all(|name| !world.exists(name)));
}

#[test]
fn p6_purge_leaves_a_volume_that_is_bound_to_someone_elses_claim() {
    let bound = |claim| {
        (v1().with(volume())).set(
            "PersistentVolume one",
            "/spec/claimRef",
            json!({"namespace": "csi", "name": claim}),
        )
    };
    for (claim_name, stays) in [("data", true), ("gone", false)] {
        let mut world = World::running(1, &bound(claim_name));
        world.add(claim("a"));
        uninstall(&mut world, "Purge");
        assert_eq!(world.exists("PersistentVolume one"), stays);
    }
}

#[test]
fn p6_only_purge_removes_a_finalizer_and_only_in_the_domain_of_the_add_ons_crds() {
    for (policy, finalizer, is_removed) in [
        ("Purge", "example.com", true),
        ("Purge", "widgets.example.com/cleanup", true),
        ("Purge", "notexample.com/cleanup", false),
        ("Delete", "example.com/cleanup", false),
    ] {
        let name = name_of(&widget("v1"));
        let mut world = World::running(1, &v1().with(widgets(&["v1"])).with(widget("v1")));
        world.patch(&name, json!({"metadata": {"finalizers": [finalizer]}}));
        world.set_spec(json!({"deletionPolicy": policy}));
        world.delete(INSTALLATION);
        world.run(590);
        assert!(world.exists(&name) && world.exists(CONTROLLER));
        world.settle();
        assert_eq!(
            world.exists(INSTALLATION),
            !is_removed,
            "{policy}: {finalizer}"
        );
    }
}
