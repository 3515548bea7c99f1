//! Changes to immutable fields, under `upgrade.replace`, forward and back.

use crate::world::prelude::*;

const CLASS: &str = "StorageClass fast";

fn store(replicas: u32) -> Value {
    let mut store = workload("StatefulSet", "store", "v1");
    store["spec"]["replicas"] = json!(replicas);
    store
}

#[test]
fn each_kind_is_replaced_only_from_the_policy_that_allows_it() {
    let selector = "/spec/selector/matchLabels/tier";
    let tiered = |kind| {
        let mut workload = workload(kind, "web", "v1");
        workload.set("/spec/template/metadata/labels/tier", "new");
        workload
    };
    let mut recreated = tiered("Deployment");
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    for (object, kind, field, least) in [
        (
            storage_class("a"),
            "StorageClass",
            "/parameters/tier",
            "Safe",
        ),
        (driver(), "CSIDriver", "/spec/attachRequired", "Safe"),
        (config_map("frozen", "a"), "ConfigMap", "/data/key", "Safe"),
        (recreated, "Deployment", selector, "Safe"),
        (store(1), "StatefulSet", "/spec/serviceName", "Safe"),
        (store(2), "StatefulSet", "/spec/serviceName", "Always"),
        (tiered("Deployment"), "Deployment", selector, "Safe"),
        (tiered("DaemonSet"), "DaemonSet", selector, "Safe"),
        (service("api"), "Service", "/spec/clusterIP", "Always"),
    ] {
        let (name, first) = (name_of(&object), v1().with(object));
        let next = first.clone().set(&name, field, "new");
        let mut world = World::running(1, &first);
        world.make_immutable(kind, field);
        let stricter = if least == "Safe" { "Never" } else { "Safe" };
        world.release_with(&next, json!({"replace": stricter}));
        assert_eq!(world.run(10), NOTHING, "{name}");
        world.assert_state("Stalled", "PreflightFailed");
        world.assert_says(&[&name, &format!("upgrade.replace: {least}")]);

        world.set_spec(json!({"upgrade": {"replace": least}}));
        let mut steps = world.upgrade(&next);
        steps.retain(|step| step.ends_with(&name));
        assert_eq!(
            steps[..2],
            [format!("delete {name}"), format!("create {name}")]
        );
        assert_eq!(world.get(&name, field), "new");
    }
}

#[test]
fn p6_no_policy_replaces_what_would_take_data_with_it() {
    let mut deletes_claims = store(1);
    deletes_claims["spec"]["persistentVolumeClaimRetentionPolicy"] =
        json!({"whenDeleted": "Delete"});
    for (object, kind, field) in [
        (
            claim("a"),
            "PersistentVolumeClaim",
            "/spec/storageClassName",
        ),
        (deletes_claims, "StatefulSet", "/spec/serviceName"),
        (secret("tls", "YQ=="), "Secret", "/type"),
    ] {
        let (name, first) = (name_of(&object), v1().with(object));
        let mut world = World::running(1, &first);
        world.patch(&name, json!({"data": {"theirs": "Yg=="}}));
        world.make_immutable(kind, field);
        world.release_with(
            &first.set(&name, field, "new"),
            json!({"replace": "Always"}),
        );
        assert_eq!(world.run(10), NOTHING, "{name}");
        world.assert_state("Stalled", "PreflightFailed");
        world.assert_says(&[&name, "could lose data"]);
    }
}

#[test]
fn p2_nothing_is_deleted_that_admission_would_not_let_be_created_again() {
    let mut world = World::running(1, &v1().with(storage_class("a")));
    world.make_immutable("StorageClass", "/parameters");
    world.refuse("create StorageClass", Cause::Denied, "no new classes");
    world.release(&v1().with(storage_class("b")));
    assert_eq!(world.run(10), NOTHING);
    world.assert_says(&[CLASS, "no new classes"]);
}

#[test]
fn p4_an_object_that_was_deleted_to_be_replaced_is_created_with_no_source_or_memory() {
    let mut world = World::running(1, &v1().with(storage_class("a")));
    world.make_immutable("StorageClass", "/parameters");
    world.release(&v1().with(storage_class("b")));
    world.run_until(|world| !world.exists(CLASS));
    world.restart_operator();
    world.sources_give(Err(holdfast_planner::Blocker::InvalidSource("gone".into())));
    assert_eq!(world.run(10), ["create StorageClass fast"]);
    assert_eq!(world.get(CLASS, "/parameters/tier"), "b");
}

#[test]
fn an_unlike_daemon_set_in_the_place_of_another_needs_always_and_never_runs_beside_it() {
    let renamed = v1()
        .without(AGENT)
        .with(workload("DaemonSet", "node", "v2"))
        .set_pod("DaemonSet csi/node", "/containers/0/name", "other");
    let mut world = World::running(2, &v1());
    world.release(&renamed);
    assert_eq!(world.run(10), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&["DaemonSet csi/node", "upgrade.replace: Always"]);

    world.pods("agent n2", Pods::NeverStop);
    world.release_with(&renamed, json!({"replace": "Always"}));
    assert_eq!(world.run(30), ["delete DaemonSet csi/agent"]);
    world.pods("agent", Pods::Run);
    assert_eq!(world.upgrade(&renamed), ["create DaemonSet csi/node"]);
    assert_eq!(world.tags("node"), ["v2"; 2]);
}

#[test]
fn p9_a_rollback_undoes_a_replacement_that_the_upgrade_made_whatever_the_policy_is_now() {
    let first = v1().with(service("api"));
    let bad = (first.clone().tagged(AGENT, "v2")).set("Service csi/api", "/spec/clusterIP", "None");
    let mut world = World::running(1, &first);
    world.make_immutable("Service", "/spec/clusterIP");
    world.pods("agent v2", Pods::Crash);
    world.release_with(&bad, json!({"replace": "Always"}));
    world.run(5);
    assert_eq!(world.get("Service csi/api", "/spec/clusterIP"), "None");

    world.set_spec(json!({"upgrade": {"replace": "Safe"}}));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert!(world.get("Service csi/api", "/spec/clusterIP").is_null());
}

#[test]
fn p9_a_field_that_cannot_go_back_stays_with_a_note_and_the_rest_of_its_object_goes_back() {
    let size = "/spec/resources/requests/storage";
    for (object, field, cause) in [
        (claim("a"), size, Cause::Invalid),
        (widget("v1"), "/spec/zone", Cause::Immutable),
    ] {
        let (name, first) = (name_of(&object), v1().with(widgets(&["v1"])).with(object));
        let first = first.set(&name, "/spec/colour", "red");
        let bad = (first.clone().tagged(AGENT, "v2").set(&name, field, "2Gi")).set(
            &name,
            "/spec/colour",
            "blue",
        );
        let mut world = World::running(1, &first);
        world.pods("agent v2", Pods::Crash);
        world.release_with(&bad, json!({"replace": "Always"}));
        world.run(5);
        let apply = format!("apply {name}");
        world.refuse_if(cause, "it is immutable", move |_, step, body| {
            step == apply && body.at(field) != "2Gi"
        });

        world.settle();
        world.assert_state("Stalled", "RolledBack");
        world.assert_says(&[&name, field]);
        assert_eq!(
            [world.get(&name, field), world.get(&name, "/spec/colour")],
            ["2Gi", "red"]
        );
        assert!(world.times_of(&format!("delete {name}")).is_empty());
    }
}

#[test]
fn a_deployment_that_someone_has_scaled_is_not_replaced_by_one_with_a_single_replica() {
    let mut first = v1();
    first.0.get_mut(CONTROLLER).unwrap().unset("/spec/replicas");
    let mut world = World::running(1, &first);
    world.patch(CONTROLLER, json!({"spec": {"replicas": 3}}));
    world.settle();
    world.release(&first.reselected(CONTROLLER));
    assert_eq!(world.run(60), NOTHING);
    world.assert_says(&["upgrade.replace: Always"]);
}
