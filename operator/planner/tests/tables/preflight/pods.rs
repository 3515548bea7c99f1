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
    assert_eq!(world.run(60), ["create PriorityClass urgent"]);
    world.assert_state("Stalled", "PreflightFailed");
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
