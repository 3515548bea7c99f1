//! An object that another Installation adopts is handed over.

use crate::world::prelude::*;

const EXTRA: &str = "ConfigMap csi/extra";

fn with_extra() -> Release {
    v1().with(config_map("extra", "a"))
}

/// What an Installation records while it waits for that ConfigMap, which `owner` has.
fn waiting_for(owner: &str) -> Value {
    let mut world = World::new(1);
    let mut extra = config_map("extra", "a");
    extra["metadata"]["labels"] = json!({"holdfast.dev/installation": "first"});
    world.add(installation("first", json!({"spec": {"sources": []}})));
    world.add(extra);
    world.set_spec(json!({"adopt": "Unowned"}));
    world.release(&with_extra());
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "NotOwned");
    json!({"adopting": {owner: world.status().at("/ledger/adopting/first")}})
}

fn next(adopt: &str, observed: i64, ledger: Value) -> Value {
    let status = json!({"observedGeneration": observed, "ledger": ledger});
    installation(
        "next",
        json!({"spec": {"sources": [], "adopt": adopt}, "status": status}),
    )
}

#[test]
fn a_dropped_object_loses_its_label_if_it_is_awaited_and_is_pruned_otherwise() {
    for (peer, step) in [
        (next("Unowned", 1, waiting_for("csi")), "patch"),
        (next("Unowned", 1, json!({})), "delete"),
        (next("Never", 1, waiting_for("csi")), "delete"),
    ] {
        let mut world = World::running(1, &with_extra());
        world.add(peer);
        assert_eq!(world.settle(), NOTHING);
        assert_eq!(world.upgrade(&v1()), [format!("{step} {EXTRA}")]);
        assert!(!world.exists(EXTRA) || world.object(EXTRA).live.owner().is_none());
    }
}

#[test]
fn a_prune_waits_until_it_is_known_what_another_installation_adopts() {
    for peer in [
        next("Unowned", 0, json!({})),
        next("Unowned", 1, json!({"reading": true})),
    ] {
        let mut world = World::running(1, &with_extra());
        world.add(peer);
        assert_eq!(world.upgrade(&v1()), NOTHING);
        world.add(next("Unowned", 1, json!({})));
        assert_eq!(world.settle(), [format!("delete {EXTRA}")]);
    }
}

#[test]
fn p9_a_release_that_fails_hands_nothing_over() {
    let mut world = World::running(1, &with_extra());
    world.add(next("Unowned", 1, waiting_for("csi")));
    world.pods("agent v2", Pods::Crash);
    world.release(&agent("v2"));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(world.object(EXTRA).live.owner(), Some("csi"));
}

#[test]
fn an_uninstall_leaves_what_is_awaited() {
    let mut world = World::running(1, &with_extra());
    world.add(next("Unowned", 1, waiting_for("csi")));
    world.set_spec(json!({"deletionPolicy": "Purge"}));
    world.settle();
    world.delete(INSTALLATION);
    world.settle();
    assert_eq!([EXTRA, CONFIG].map(|it| world.exists(it)), [true, false]);
}
