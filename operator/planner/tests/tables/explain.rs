//! What `holdfast plan` and `holdfast status` are given to show.

use holdfast_planner::ObjectHealth;

use crate::world::prelude::*;

/// Each change of the preview, as in `Update DaemonSet csi/agent`.
pub fn changes(world: &World) -> Vec<String> {
    let changes = world.preview().changes.into_iter();
    Vec::from_iter(changes.map(|it| format!("{:?} {}", it.effect, it.key)))
}

/// Each object of the tree that is not healthy, as in `Failed DaemonSet csi/agent`.
fn unhealthy(world: &World) -> Vec<String> {
    let mut objects = world.tree();
    objects.retain(|it| it.health != ObjectHealth::Healthy);
    Vec::from_iter(
        objects
            .iter()
            .map(|it| format!("{:?} {}", it.health, it.object)),
    )
}

fn pods_of(world: &World, name: &str) -> Vec<String> {
    let object = world
        .tree()
        .into_iter()
        .find(|it| it.object == name)
        .unwrap();
    Vec::from_iter(
        object
            .pods
            .iter()
            .map(|it| format!("{:?} {}", it.health, it.node)),
    )
}

#[test]
fn the_preview_of_an_install_has_the_steps_that_the_install_takes() {
    let mut world = World::new(1);
    world.release(&v1());
    let foretold = changes(&world).join(", ").replace("Create", "create");
    assert_eq!(foretold, world.settle().join(", "));
    assert_eq!(changes(&world), NOTHING);
}

#[test]
fn the_preview_of_an_upgrade_has_each_effect_in_order() {
    let first = v1().with(storage_class("a")).with(claim("a"));
    let mut world = World::running(2, &first.with(secret("borrowed", "YQ==")));
    world.add(guest(json!({"imagePullSecrets": [{"name": "borrowed"}]})));
    world.make_immutable("StorageClass", "/parameters");
    world.set_spec(json!({"generatedSecrets": [{"name": "keys", "random": [{"key": "key"}]}]}));
    world.release(&renamed("v2", "nodes").with(storage_class("b")));
    assert_eq!(
        changes(&world),
        [
            "Create ServiceAccount csi/agent-v2",
            "Update ClusterRoleBinding agent",
            "Generate Secret csi/keys",
            "Create ConfigMap csi/config-v2",
            "Replace StorageClass fast",
            "Update DaemonSet csi/agent",
            "Prune ConfigMap csi/config",
            "Keep PersistentVolumeClaim csi/data",
            "Hold Secret csi/borrowed",
            "Prune ServiceAccount csi/agent",
        ]
    );
}

#[test]
fn what_the_preview_prunes_holds_and_keeps_is_what_the_upgrade_does() {
    let first = (v1()
        .with(claim("a"))
        .with(service("hook"))
        .with(service("api")))
    .with(workload("Deployment", "extra", "v1"))
    .with(secret("borrowed", "YQ=="));
    let next = renamed("v2", "nodes");
    let mut world = World::running(2, &first);
    world.add(guest(json!({"imagePullSecrets": [{"name": "borrowed"}]})));
    world.add(webhook("widgets"));
    world.release(&next);
    let foretold = changes(&world);
    let with = |effect| Vec::from_iter(foretold.iter().filter_map(|it| it.strip_prefix(effect)));

    world.upgrade(&next);
    let gone = Vec::from_iter(first.0.keys().filter(|it| !world.exists(it)));
    let mut pruned = with("Prune ");
    pruned.sort();
    assert_eq!(gone, pruned);
    assert_eq!(
        listed(&world, INSTALLATION, "/status/held", "/object"),
        with("Hold ")
    );
    assert_eq!(
        listed(&world, INSTALLATION, "/status/kept", ""),
        with("Keep ")
    );
}

#[test]
fn the_preview_names_the_pods_that_restart() {
    for (next, count) in [
        (agent("v2"), 2),
        (controller("v2"), 1),
        (v1().with(config_map("config", "b")), 2),
        (v1().set(AGENT, "/metadata/labels/a", "b"), 0),
        (
            agent("v2").set(AGENT, "/spec/updateStrategy/type", "OnDelete"),
            0,
        ),
    ] {
        let mut world = World::running(2, &v1());
        world.release(&next);
        let pods = Vec::from_iter(world.preview().changes.into_iter().flat_map(|it| it.pods));
        assert_eq!(pods.len(), count, "{pods:?}");
    }
}

#[test]
fn the_preview_warns_when_recreate_stops_several_replicas() {
    for (replicas, warnings) in [(1, 0), (3, 1)] {
        let release = |tag| controller(tag).set(CONTROLLER, "/spec/replicas", replicas);
        let mut world = World::running(1, &release("v1"));
        world.release(&release("v2"));
        assert_eq!(world.preview().warnings.len(), warnings);
    }
}

#[test]
fn the_preview_gives_the_operators_own_refusals() {
    let mut world = World::running(1, &v1());
    world.add(service("taken"));
    world.release_with(
        &v1().reselected(AGENT).with(service("taken")),
        json!({"replace": "Never"}),
    );
    let refusals = world.preview().refusals;
    assert_eq!(refusals.len(), 2, "{refusals:?}");
    world.run(1);
    world.assert_says(&[&refusals[0], &refusals[1]]);
}

#[test]
fn the_preview_refuses_a_revision_that_has_failed_until_it_is_retried() {
    let mut world = World::running(1, &v1());
    world.pods("agent v2", Pods::Crash);
    world.release(&agent("v2"));
    world.settle();
    assert!(world.preview().refusals[0].contains("retry"));
    world.retry();
    assert_eq!(world.preview().refusals, NOTHING);
    assert_eq!(changes(&world), ["Update DaemonSet csi/agent"]);
}

#[test]
fn the_preview_shows_an_adoption_as_one() {
    let mut world = World::new(1);
    world.add(config_map("config", "a"));
    world.set_spec(json!({"adopt": "Unowned"}));
    world.release(&v1());
    assert!(changes(&world).contains(&format!("Adopt {CONFIG}")));
}

#[test]
fn the_tree_shows_what_is_missing_drifted_held_and_kept_with_the_least_healthy_first() {
    let mut world = World::running(1, &v1().with(claim("a")).with(service("hook")));
    world.add(webhook("widgets"));
    assert_eq!(unhealthy(&world), NOTHING);
    world.upgrade(&v1());
    world.patch(CONFIG, json!({"data": {"key": "b"}}));
    world.delete(ROLE);
    assert_eq!(
        unhealthy(&world),
        [
            "Missing ClusterRole agent",
            "Drifted ConfigMap csi/config",
            "Held Service csi/hook",
            "Kept PersistentVolumeClaim csi/data",
        ]
    );
}

#[test]
fn the_tree_shows_a_canary_that_soaks_and_then_fails() {
    let mut world = World::running(2, &v1());
    world.release_with(&agent("v2"), json!({"onFailure": "Halt"}));
    world.run(6);
    assert_eq!(unhealthy(&world), ["Waiting DaemonSet csi/agent"]);
    assert_eq!(pods_of(&world, AGENT), ["Soaking n1", "Old n2"]);

    world.pods("agent v2", Pods::Crash);
    world.settle();
    assert_eq!(unhealthy(&world), ["Failed DaemonSet csi/agent"]);
    assert_eq!(pods_of(&world, AGENT), ["Failed n1", "Old n2"]);
}

#[test]
fn the_tree_shows_an_object_whose_turn_has_not_come_as_old() {
    let mut world = World::running(1, &v1());
    world.pods("controller v2", Pods::Hang);
    world.release(&agent("v2").tagged(CONTROLLER, "v2"));
    world.run(10);
    assert_eq!(
        unhealthy(&world),
        [
            "Waiting Deployment csi/controller",
            "Old DaemonSet csi/agent"
        ]
    );
}

#[test]
fn the_preview_has_the_drift_that_would_be_repaired() {
    let blank = |release: Release| release.set(CONFIG, "/data/blank", "");
    let mut world = World::running(1, &blank(v1()));
    world.patch(
        CONFIG,
        json!({"data": {"key": "edited", "theirs": "x", "blank": "filled"}}),
    );
    world.delete(ROLE);
    let repairs = ["Repair ClusterRole agent", "Repair ConfigMap csi/config"];
    assert_eq!(changes(&world), repairs);
    let found = world.preview().changes.pop().unwrap().before.unwrap();
    assert_eq!(found.body()["data"], json!({"key": "edited"}));

    world.release(&blank(agent("v2")));
    assert_eq!(
        changes(&world),
        [&repairs[..], &["Update DaemonSet csi/agent"]].concat()
    );
}

#[test]
fn p8_a_pod_that_the_status_blames_is_not_shown_as_healthy() {
    let mut world = World::running(2, &v1());
    world.pods("agent v2", Pods::Crash);
    world.release_with(&agent("v2"), json!({"onFailure": "Halt"}));
    world.run_until_reason("Halted");
    world.pods("agent v2", Pods::TurnReadyAfter(0));
    world.run(600);
    assert_eq!(pods_of(&world, AGENT), ["Failed n1", "Old n2"]);
}

#[test]
fn p8_a_soak_that_follows_a_crash_says_so() {
    let mut world = World::running(2, &v1());
    world.pods("agent v2", Pods::RestartOnceAfter(3));
    world.release(&agent("v2"));
    world.run(8);
    world.assert_says(&["has restarted once", "so it must stay up until"]);
}
