//! What a release drops stays for as long as something uses it.

use crate::world::prelude::*;

#[test]
fn p2_old_account_stays_until_its_last_pod_is_gone() {
    let mut world = World::running(2, &v1());
    world.pods("agent v1 n2", Pods::NeverStop);
    world.release(&renamed("v2", "services"));
    world.run(60);
    assert!(world.exists(ACCOUNT) && world.exists(CONFIG));
    let held = format!("{ACCOUNT} by pod csi/agent-v1-n2 on node n2");
    assert!(world.held().contains(&held), "{:?}", world.held());

    world.pods("agent v1", Pods::Run);
    world.settle();
    assert!(!world.exists(ACCOUNT) && !world.exists(CONFIG));
    assert_eq!(world.held(), NOTHING);
}

#[test]
fn p2_whatever_a_foreign_pod_names_is_held_until_it_has_terminated() {
    let (name, key) = (json!({"name": "x"}), json!({"name": "x", "key": "key"}));
    let env = |source: &str| json!({"containers": [{"env": [{"valueFrom": {source: key}}]}]});
    let env_from = |list: &str, source: &str| json!({list: [{"envFrom": [{source: name}]}]});
    let projected =
        |source: &str| json!({"volumes": [{"projected": {"sources": [{source: name}]}}]});
    for (kind, spec) in [
        ("ServiceAccount", json!({"serviceAccountName": "x"})),
        ("ConfigMap", env("configMapKeyRef")),
        ("ConfigMap", env_from("containers", "configMapRef")),
        ("ConfigMap", env_from("initContainers", "configMapRef")),
        ("ConfigMap", json!({"volumes": [{"configMap": name}]})),
        ("ConfigMap", projected("configMap")),
        ("Secret", env("secretKeyRef")),
        ("Secret", env_from("containers", "secretRef")),
        (
            "Secret",
            json!({"volumes": [{"secret": {"secretName": "x"}}]}),
        ),
        ("Secret", projected("secret")),
        ("Secret", json!({"imagePullSecrets": [name]})),
    ] {
        let full = v1().with(object("v1", kind, "x", json!({})));
        let mut world = World::running(1, &full.with(config_map("unused", "a")));
        world.add(guest(spec.clone()));
        assert_eq!(
            world.upgrade(&v1()),
            ["delete ConfigMap csi/unused"],
            "{spec}"
        );
        assert_eq!(
            world.held(),
            [format!("{kind} csi/x by pod csi/guest on node n1")]
        );

        world.pods("n1", Pods::NeverStop);
        world.delete("Pod csi/guest");
        assert_eq!(world.settle(), NOTHING, "{spec}");
        world.pods("n1", Pods::Run);
        assert_eq!(world.settle(), [format!("delete {kind} csi/x")]);
        assert_eq!(world.condition("Holding")["reason"], "NothingHeld");
    }
}

#[test]
fn p2_a_class_a_driver_or_a_service_is_held_while_its_user_exists() {
    let class = |version, kind| global(version, kind, "x", json!({}));
    let migrated = json!({"spec": {"awsElasticBlockStore": {}}});
    let ingress = json!({"spec": {"ingressClassName": "x"}});
    for (dropped, user) in [
        (
            class("scheduling.k8s.io/v1", "PriorityClass"),
            guest(json!({"priorityClassName": "x"})),
        ),
        (
            class("node.k8s.io/v1", "RuntimeClass"),
            guest(json!({"runtimeClassName": "x"})),
        ),
        (
            class("networking.k8s.io/v1", "IngressClass"),
            object("networking.k8s.io/v1", "Ingress", "in", ingress),
        ),
        (storage_class("a"), claim("fast")),
        (driver(), volume()),
        (
            driver(),
            guest(json!({"volumes": [{"csi": {"driver": "csi.example.com"}}]})),
        ),
        (
            global(
                "storage.k8s.io/v1",
                "CSIDriver",
                "ebs.csi.aws.com",
                json!({}),
            ),
            global("v1", "PersistentVolume", "old", migrated),
        ),
        (service("hook"), webhook("widgets")),
    ] {
        let (name, by) = (name_of(&dropped), name_of(&user));
        let mut world = World::running(1, &node_plugin().with(dropped));
        world.add(user.clone());
        assert_eq!(world.upgrade(&node_plugin()), NOTHING, "{name}");
        let holding = world.condition("Holding").text("/message");
        assert!(
            holding.contains(&name) && holding.contains(user.text("/metadata/name")),
            "{holding}"
        );

        world.delete(&by);
        assert_eq!(world.settle(), [format!("delete {name}")]);
    }
}

#[test]
fn p2_what_only_later_pods_will_need_is_held_while_a_workload_names_it() {
    let class = global("scheduling.k8s.io/v1", "PriorityClass", "urgent", json!({}));
    let urgent = v1().set_pod(AGENT, "/priorityClassName", "urgent");
    let mut world = World::running(1, &urgent.clone().with(class));
    assert_eq!(world.upgrade(&urgent), NOTHING);
    assert_eq!(
        world.held(),
        ["PriorityClass urgent by DaemonSet csi/agent"]
    );

    assert_eq!(
        world.upgrade(&v1()).last().unwrap(),
        "delete PriorityClass urgent"
    );
}

#[test]
fn p2_a_user_that_the_watch_has_not_shown_holds_an_object_too() {
    let mut world = World::running(1, &v1().with(secret("pull", "YQ==")));
    world.silence_the_pod_watch();
    world.add(guest(json!({"imagePullSecrets": [{"name": "pull"}]})));
    assert_eq!(world.upgrade(&v1()), NOTHING);
}

#[test]
fn p2_a_third_revision_in_mid_rollout_keeps_what_both_earlier_ones_use() {
    let stop_after = |canary| json!({"nodes": {"canary": canary, "promotion": "Manual"}});
    let mut world = World::running(3, &v1());
    world.release_with(&renamed("v2", "services"), stop_after(2));
    world.settle();
    world.release_with(&renamed("v3", "endpoints"), stop_after(1));
    world.settle();
    assert_eq!(world.tags("agent"), ["v3", "v2", "v1"]);
    assert_eq!(
        listed(&world, ROLE, "/rules", "/resources/0"),
        ["endpoints", "nodes", "services"]
    );
    assert_eq!(
        listed(&world, BINDING, "/subjects", "/name"),
        ["agent", "agent-v2", "agent-v3"]
    );

    world.promote();
    let steps = world.run_until(|world| world.tags("agent") == ["v3"; 3]);
    let is_prune = |step: &&String| step.starts_with("delete") && !step.contains("Pod");
    assert_eq!(steps.iter().filter(is_prune).count(), 0, "{steps:?}");
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(
        listed(&world, ROLE, "/rules", "/resources/0"),
        ["endpoints"]
    );
    for old in [
        ACCOUNT,
        CONFIG,
        "ServiceAccount csi/agent-v2",
        "ConfigMap csi/config-v2",
    ] {
        assert!(!world.exists(old), "{old}");
    }
}

#[test]
fn p5_what_old_pods_use_is_repaired_until_they_are_gone() {
    let mut world = World::running(2, &v1());
    world.release_with(
        &renamed("v2", "nodes"),
        json!({"nodes": {"promotion": "Manual"}}),
    );
    world.settle();
    world.delete(CONFIG);
    assert_eq!(world.settle(), ["create ConfigMap csi/config"]);
}

#[test]
fn p2_nothing_is_pruned_while_one_of_the_kinds_cannot_be_read() {
    let mut world = World::running(1, &v1().with(service("api")).with(secret("old", "YQ==")));
    world.answers.unreadable.insert("Service", 403);
    world.release(&v1());
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "WatchFailed");
}

#[test]
fn p2_a_release_may_not_drop_a_node_plugin_that_someone_has_just_deleted() {
    let release = node_plugin().with(driver());
    let mut world = World::running(2, &release);
    world.add(volume());
    world.delete(AGENT);
    world.release(&release.without(AGENT));
    world.run(60);
    world.assert_state("Stalled", "PreflightFailed");
    assert_eq!(world.tags("agent"), ["v1"; 2]);
}

#[test]
fn p2_a_dropped_csi_driver_is_held_and_its_daemon_set_is_not_taken_for_dropped() {
    let mut world = World::running(1, &v1().with(driver()));
    world.add(volume());
    assert_eq!(world.upgrade(&v1()), NOTHING);
    assert!(world.held()[0].starts_with(DRIVER), "{:?}", world.held());
}
