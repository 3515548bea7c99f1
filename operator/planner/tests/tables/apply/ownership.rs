//! Objects that exist already, and their adoption.

use crate::world::prelude::*;

/// A cluster on which someone has applied `release` by hand.
fn installed_by_hand(release: &Release) -> World {
    let mut world = World::new(2);
    world.add(global("v1", "Namespace", "csi", json!({})));
    release
        .0
        .values()
        .for_each(|object| world.add(object.clone()));
    world.run(60);
    world
}

fn config_of(owner: &str) -> Value {
    let mut config = config_map("config", "a");
    config["metadata"]["labels"] = json!({"holdfast.dev/installation": owner});
    config
}

#[test]
fn an_object_that_is_not_ours_stops_the_whole_install_until_it_is_gone() {
    let mut world = World::new(1);
    world.add(config_map("config", "theirs"));
    world.release(&v1());
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "NotOwned");
    world.assert_says(&[CONFIG, "adopt: Unowned"]);
    assert!(world.plan().unwrap().retry);

    world.delete(CONFIG);
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.get(CONFIG, "/data/key"), "a");
}

#[test]
fn another_installations_object_is_only_adopted_once_that_one_is_gone() {
    let mut world = World::new(1);
    world.add(installation("other", json!({"spec": {"sources": []}})));
    world.add(config_of("other"));
    world.set_spec(json!({"adopt": "Unowned"}));
    world.release(&v1());
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "NotOwned");
    world.assert_says(&[CONFIG, "Installation other"]);

    world.delete("Installation other");
    let uid = world.get(CONFIG, "/metadata/uid").clone();
    world.upgrade(&v1());
    assert_eq!(*world.get(CONFIG, "/metadata/uid"), uid);
}

#[test]
fn an_orphan_of_another_installation_needs_adopt_too() {
    let mut world = World::new(1);
    world.add(config_of("gone"));
    world.release(&v1());
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "NotOwned");
}

#[test]
fn p1_an_object_that_another_installation_claims_is_not_created_even_while_it_is_missing() {
    let mut world = World::new(1);
    world.answers.claimants.insert(CONFIG, "other");
    world.release(&v1());
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "NotOwned");
    world.assert_says(&[CONFIG, "Installation other"]);
}

#[test]
fn a_namespace_that_exists_is_used_and_never_owned() {
    let namespace = global("v1", "Namespace", "csi", json!({}));
    for release in [v1(), v1().with(namespace.clone())] {
        let mut world = World::new(1);
        world.add(namespace.clone());
        let steps = world.upgrade(&release);
        assert!(
            steps.iter().all(|step| !step.contains("Namespace")),
            "{steps:?}"
        );
    }
}

#[test]
fn a_namespace_that_exists_gets_its_labels_and_has_its_own_back_when_they_are_dropped() {
    let namespace = |labels| {
        global(
            "v1",
            "Namespace",
            "csi",
            json!({"metadata": {"labels": labels}}),
        )
    };
    let mut world = World::new(1);
    world.add(namespace(json!({"level": "theirs"})));
    for (stated, labels) in [
        (
            json!({"level": "a", "new": "a"}),
            json!({"level": "a", "new": "a"}),
        ),
        (json!({"level": "b"}), json!({"level": "b"})),
        (json!({}), json!({"level": "theirs"})),
    ] {
        world.upgrade(&v1().with(namespace(stated)));
        assert_eq!(*world.get("Namespace csi", "/metadata/labels"), labels);
    }
    assert_eq!(*world.status().at("/ledger/namespaceFields"), Value::Null);
}

#[test]
fn a_label_that_two_installations_state_gets_its_own_value_back_from_the_last() {
    let namespace = |labels| {
        global(
            "v1",
            "Namespace",
            "csi",
            json!({"metadata": {"labels": labels}}),
        )
    };
    let field = json!({"namespace": "csi", "field": "/metadata/labels/level", "before": "own"});
    let other = |fields| {
        installation(
            "other",
            json!({"spec": {"sources": []}, "status": {"ledger": {"namespaceFields": fields}}}),
        )
    };
    for (still_theirs, level) in [(json!([field]), "a"), (json!([]), "own")] {
        let mut world = World::new(1);
        world.add(namespace(json!({"level": "a"})));
        world.add(other(json!([field])));
        world.upgrade(&v1().with(namespace(json!({"level": "a"}))));
        world.add(other(still_theirs));
        world.upgrade(&v1().with(namespace(json!({}))));
        assert_eq!(world.get("Namespace csi", "/metadata/labels/level"), level);
    }
}

#[test]
fn an_account_that_may_not_label_its_namespace_is_warned_of() {
    let mut world = World::new(1);
    world.add(global("v1", "Namespace", "csi", json!({})));
    world.refuse(
        "patch Namespace",
        Cause::Denied,
        r#"forbidden: User "a" cannot patch"#,
    );
    world.release(&v1().with(global(
        "v1",
        "Namespace",
        "csi",
        json!({"metadata": {"labels": {"a": "b"}}}),
    )));
    world.run_until_reason("Installed");
    world.assert_says(&["Namespace csi does not get its labels"]);
}

#[test]
fn p7_adopting_an_install_as_it_is_restarts_no_pod() {
    let mut world = installed_by_hand(&v1());
    let pods = [world.uids("agent"), world.uids("controller")];
    world.set_spec(json!({"adopt": "Unowned"}));
    let steps = world.upgrade(&v1());
    assert!(
        steps
            .iter()
            .all(|it| it.starts_with("patch") || it.starts_with("apply")),
        "{steps:?}"
    );
    assert_eq!([world.uids("agent"), world.uids("controller")], pods);
    for name in v1().0.keys() {
        assert_eq!(
            world.get(name, "/metadata/labels")["holdfast.dev/installation"],
            "csi"
        );
    }
}

#[test]
fn p3_adopting_with_a_bad_upgrade_reaches_one_node_and_goes_back_to_what_ran() {
    let mut world = installed_by_hand(&v1());
    world.set_spec(json!({"adopt": "Unowned"}));
    world.pods("agent v2", Pods::Crash);
    world.release(&agent("v2").with(role("agent", "services")));
    world.run(5);
    assert_eq!(world.get(ROLE, "").items("/rules").len(), 2);

    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(world.reached("agent:v2"), ["n1"]);
    assert_eq!(world.tags("agent"), ["v1"; 2]);
    assert_eq!(*world.get(ROLE, "/rules"), role("agent", "nodes")["rules"]);
}

#[test]
fn an_object_that_has_only_inherited_our_label_is_never_pruned() {
    let mut world = World::running(1, &v1());
    let mut copy = config_of("csi");
    copy["metadata"]["name"] = json!("copy");
    world.add(copy);
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn p6_adoption_removes_an_owner_from_outside_the_add_on_and_keeps_it_away() {
    let owner = |kind, name| json!({"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": name});
    let (theirs, own) = (
        owner("Orchestrator", "vendor"),
        owner("Deployment", "controller"),
    );
    let both = json!({"metadata": {"ownerReferences": [theirs, own]}});
    let mut world = installed_by_hand(&v1());
    world.patch(CONFIG, both.clone());
    world.set_spec(json!({"adopt": "Unowned"}));
    world.release(&v1());
    world.run_until(|world| !world.times_of("patch ConfigMap").is_empty());
    assert_eq!(
        *world.get(CONFIG, "/metadata/ownerReferences"),
        json!([own])
    );
    let labels = world.get(CONFIG, "/metadata/labels").clone();
    world.settle();

    // An apply here drops what a merge patch has added.
    world.patch(CONFIG, json!({"metadata": {"labels": labels}}));
    world.patch(CONFIG, both);
    world.run_until(|world| world.times_of("patch ConfigMap").len() == 2);

    assert_eq!(
        *world.get(CONFIG, "/metadata/ownerReferences"),
        json!([own])
    );
}
