//! Data, which only `Purge` deletes.

use crate::world::prelude::*;

const POLICY: &str = "/spec/persistentVolumeClaimRetentionPolicy";

fn kept(mut object: Value) -> Value {
    object["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    object
}

fn claim_of(world: &World, owner: &str) -> Value {
    let mut claim = claim("a");
    claim["metadata"]["ownerReferences"] = json!([world.object(owner).live.as_owner(true)]);
    claim
}

#[test]
fn p6_a_dropped_object_that_holds_data_is_listed_and_not_deleted() {
    for dropped in [
        widgets(&["v1"]),
        global("v1", "Namespace", "extra", json!({})),
        volume(),
        claim("a"),
        kept(config_map("precious", "a")),
    ] {
        let name = name_of(&dropped);
        let mut world = World::running(1, &v1().with(dropped));
        assert_eq!(world.upgrade(&v1()), NOTHING, "{name}");
        assert_eq!(world.status()["kept"], json!([name]));
    }
}

#[test]
fn p6_a_dropped_custom_resource_is_kept_if_it_owns_a_claim() {
    let base = v1().with(widgets(&["v1"]));
    let mut world = World::running(1, &base.clone().with(widget("v1")));
    world.add(claim_of(&world, "Widget csi/one"));
    assert_eq!(world.upgrade(&base), NOTHING);
    assert_eq!(world.status()["kept"], json!(["Widget csi/one"]));

    world.delete(CLAIM);
    assert_eq!(world.settle(), ["delete Widget csi/one"]);
}

#[test]
fn p6_a_claim_is_cut_loose_from_any_other_owner_before_that_is_deleted() {
    let mut world = World::running(1, &v1().with(service("api")));
    world.add(claim_of(&world, "Service csi/api"));
    assert_eq!(
        world.upgrade(&v1()),
        [
            "patch PersistentVolumeClaim csi/data",
            "delete Service csi/api"
        ]
    );
    assert_eq!(*world.get(CLAIM, "/metadata/ownerReferences"), json!([]));
}

#[test]
fn p6_a_stateful_set_is_told_to_retain_its_claims_before_it_is_deleted() {
    let with_store = v1().with(workload("StatefulSet", "store", "v1"));
    let mut world = World::running(
        1,
        &with_store.set(STORE, POLICY, json!({"whenDeleted": "Delete"})),
    );
    world.release(&v1());
    world.run_until(|world| world.get(STORE, POLICY)["whenDeleted"] == "Retain");
    assert_eq!(world.settle(), ["delete StatefulSet csi/store"]);
}

fn scaled_to(replicas: usize) -> Release {
    (v1().with(workload("StatefulSet", "store", "v1")))
        .set(STORE, "/spec/replicas", replicas)
        .set(STORE, POLICY, json!({"whenScaled": "Delete"}))
}

#[test]
fn p6_a_stateful_set_retains_its_claims_for_as_long_as_it_is_scaled_down() {
    let mut world = World::running(1, &scaled_to(3));
    world.release(&scaled_to(1));
    world.run_until(|world| world.get(STORE, "/spec/replicas") == 1);
    assert_eq!(world.get(STORE, POLICY)["whenScaled"], "Retain");

    world.settle();
    assert_eq!(world.tags("store"), ["v1"]);
    assert_eq!(world.get(STORE, POLICY)["whenScaled"], "Delete");
}

#[test]
fn p6_claims_are_retained_until_the_last_pod_has_gone_whatever_the_counters_say() {
    let mut world = World::running(1, &scaled_to(2));
    world.pods("store", Pods::NeverStop);
    world.release(&scaled_to(1));
    world.run(30);
    assert_eq!(*world.get(STORE, "/status/replicas"), 1);
    assert_eq!(world.get(STORE, POLICY)["whenScaled"], "Retain");

    world.pods("store", Pods::Run);
    world.run(30);
    assert_eq!(world.get(STORE, POLICY)["whenScaled"], "Delete");
}

#[test]
fn p6_a_repair_retains_claims_too_while_the_stateful_set_waits_for_its_turn() {
    let mut world = World::running(1, &scaled_to(2));
    world.pods("store", Pods::NeverStop);
    world.release(&scaled_to(1));
    world.run(5);
    world.refuse("ConfigMap csi/next", Cause::Later, "try again");
    let next = scaled_to(1).tagged(STORE, "v2");
    world.release(&next.with(config_map("next", "a")));
    world.run(10);
    world.patch(STORE, json!({"spec": {"replicas": 2}}));
    world.run(10);
    world.assert_says(&["try again"]);
    assert_eq!(*world.get(STORE, "/spec/replicas"), 1);
    assert_eq!(world.get(STORE, POLICY)["whenScaled"], "Retain");
}

#[test]
fn p9_a_rollback_removes_a_kept_workload_that_only_the_failed_release_had() {
    let mut world = World::running(1, &v1());
    world.pods("bad", Pods::Crash);
    let bad = v1().with(kept(workload("Deployment", "extra", "bad")));
    world.release(&bad.with(kept(config_map("precious", "a"))));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert!(!world.exists("Deployment csi/extra"));
    assert!(world.exists("ConfigMap csi/precious"));
}

#[test]
fn p6_a_dropped_secret_or_config_map_is_kept_if_someone_else_has_filled_it() {
    for empty in [secret("filled", ""), config_map("filled", "")] {
        for (patch, is_kept) in [
            (json!({"data": {"theirs": "YQ=="}}), true),
            (json!({"metadata": {"labels": {"theirs": "a"}}}), false),
        ] {
            let name = name_of(&empty);
            let mut world = World::running(1, &v1().with(empty.clone()));
            world.patch(&name, patch);
            world.upgrade(&v1());
            assert_eq!(world.exists(&name), is_kept, "{name}");
        }
    }
}

#[test]
fn p6_a_stateful_set_whose_ordinals_move_retains_the_claims_of_the_pods_that_go() {
    let first = (v1().with(workload("StatefulSet", "store", "v1"))).set(
        STORE,
        POLICY,
        json!({"whenScaled": "Delete"}),
    );
    let mut world = World::running(1, &first);
    world.release(&first.set(STORE, "/spec/ordinals/start", 1));
    world.run_until(|world| world.get(STORE, "/spec/ordinals/start") == 1);
    assert_eq!(world.get(STORE, POLICY)["whenScaled"], "Retain");
}
