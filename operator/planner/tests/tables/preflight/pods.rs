//! Whether the changed pods would be admitted, and have what they need.

use crate::world::prelude::*;

fn refuse_pods_of(world: &mut World, image: &'static str, cause: Cause) {
    world.refuse_if(cause, "violates PodSecurity", move |_, step, pod| {
        !step.contains("holdfast-pull") && pod.text("/spec/containers/0/image") == image
    });
}

#[test]
fn p3_a_pod_that_admission_would_refuse_stops_no_old_one() {
    let mut world = World::running(1, &v1());
    refuse_pods_of(&mut world, "controller:v2", Cause::Denied);
    world.release(&controller("v2"));
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&[CONTROLLER, "violates PodSecurity"]);
}

#[test]
fn a_pod_that_could_not_be_tried_is_a_warning() {
    let mut world = World::running(1, &v1());
    refuse_pods_of(&mut world, "controller:v2", Cause::Later);
    world.release(&controller("v2"));
    assert_eq!(world.run(2), ["apply Deployment csi/controller"]);
    assert!(world.status().text("/warnings/0").contains(CONTROLLER));
}

#[test]
fn p3_a_pod_that_needs_a_class_of_the_release_is_tried_once_that_exists() {
    let class = global("scheduling.k8s.io/v1", "PriorityClass", "urgent", json!({}));
    let next = (controller("v2").with(class)).set_pod(CONTROLLER, "/priorityClassName", "urgent");
    let mut world = World::running(1, &v1());
    refuse_pods_of(&mut world, "controller:v2", Cause::Denied);
    world.release(&next);
    assert_eq!(world.run(25), ["create PriorityClass urgent"]);
    world.assert_state("Stalled", "PreflightFailed");
    assert_eq!(world.run(15), ["delete PriorityClass urgent"]);
    world.assert_state("Stalled", "RolledBack");
}

#[test]
fn p3_a_missing_reference_refuses_unless_the_release_could_make_it() {
    let needy = || controller("v2").reading(CONTROLLER, "absent");
    for (next, refuses) in [
        (needy(), true),
        (needy().with(config_map("absent", "a")), false),
        (needy().with(job("v2")), false),
        (needy().with(widgets(&["v1"])).with(widget("v1")), false),
    ] {
        let mut world = World::running(1, &v1());
        world.release(&next);
        assert_eq!(world.run(10).is_empty(), refuses, "{}", world.message());
        assert_eq!(world.message().contains("ConfigMap csi/absent"), refuses);
    }
}

#[test]
fn p3_a_quota_must_have_room_for_the_new_pods_once_the_old_ones_have_gone() {
    let asking = |cpu| v1().set_pod(CONTROLLER, "/containers/0/resources/requests/cpu", cpu);
    let (spec, status) = (json!({"hard": {"cpu": "3"}}), json!({"used": {"cpu": "3"}}));
    let quota = object(
        "v1",
        "ResourceQuota",
        "cap",
        json!({"spec": spec, "status": status}),
    );
    for (cpu, reason) in [("1500m", "Installed"), ("2500m", "PreflightFailed")] {
        let mut world = World::running(1, &asking("2"));
        world.add(quota.clone());
        world.release(&asking(cpu));
        world.run(60);
        assert_eq!(world.reason(), reason, "{cpu}: {}", world.message());
    }
}

#[test]
fn p3_a_rule_that_the_release_brings_is_tried_on_the_pods_that_it_leaves_as_they_are() {
    const RULE: &str = "LimitRange csi/small";
    let mut world = World::running(1, &v1());
    world.refuse_if(Cause::Denied, "too large", |world, step, _| {
        step.contains("Pod csi/controller") && world.exists(RULE)
    });
    world.release(&v1().with(object("v1", "LimitRange", "small", json!({}))));
    assert_eq!(
        world.run(60),
        [format!("create {RULE}"), format!("delete {RULE}")]
    );
    world.assert_state("Stalled", "RolledBack");
    world.assert_says(&[CONTROLLER, "too large"]);
}

#[test]
fn p3_a_quota_that_the_release_brings_must_have_room_for_the_pods_that_run() {
    for (pods, reason) in [("3", "Installed"), ("2", "PreflightFailed")] {
        let mut world = World::running(2, &v1());
        let quota = json!({"spec": {"hard": {"pods": pods}}});
        world.release(&v1().with(object("v1", "ResourceQuota", "cap", quota)));
        world.run(60);
        assert_eq!(world.reason(), reason, "{}", world.message());
    }
}

#[test]
fn p9_a_pod_is_not_stopped_while_the_only_node_for_its_successor_is_cordoned() {
    let pinned = |tag| controller(tag).set_pod(CONTROLLER, "/nodeSelector/name", "n1");
    let mut world = World::running(2, &pinned("v1"));
    world.patch("Node n1", json!({"spec": {"unschedulable": true}}));
    world.release(&pinned("v2"));
    assert_eq!(world.run(60), NOTHING);
    world.assert_says(&[CONTROLLER, "cordoned"]);

    world.patch("Node n1", json!({"spec": {"unschedulable": false}}));
    world.settle();
    world.assert_state("Ready", "Installed");
}
