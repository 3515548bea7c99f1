//! Roles, bindings and accounts.

use crate::world::prelude::*;

/// The first release, with its role under the name `reader`.
fn rebound() -> Release {
    (v1().without(ROLE).with(role("reader", "nodes"))).with(binding("agent", "reader", "agent"))
}

#[test]
fn p2_a_role_and_its_binding_grant_old_and_new_until_the_last_old_pod_is_gone() {
    let mut world = World::running(2, &v1());
    world.release_with(
        &renamed("v2", "services"),
        json!({"nodes": {"promotion": "Manual"}}),
    );
    world.settle();
    assert_eq!(
        listed(&world, ROLE, "/rules", "/resources/0"),
        ["nodes", "services"]
    );
    assert_eq!(
        listed(&world, BINDING, "/subjects", "/name"),
        ["agent", "agent-v2"]
    );

    world.promote();
    world.settle();
    assert_eq!(listed(&world, ROLE, "/rules", "/resources/0"), ["services"]);
    assert_eq!(listed(&world, BINDING, "/subjects", "/name"), ["agent-v2"]);
}

#[test]
fn p2_a_foreign_pod_that_runs_as_the_old_account_keeps_the_old_rights() {
    let mut world = World::running(1, &v1());
    world.add(guest(json!({"serviceAccountName": "agent"})));
    world.upgrade(&renamed("v2", "services"));
    assert_eq!(
        listed(&world, ROLE, "/rules", "/resources/0"),
        ["nodes", "services"]
    );
    assert!(world.exists(ACCOUNT) && !world.exists(CONFIG));

    world.delete("Pod csi/guest");
    world.settle();
    assert_eq!(listed(&world, ROLE, "/rules", "/resources/0"), ["services"]);
    assert!(!world.exists(ACCOUNT));
}

#[test]
fn p2_a_binding_that_changes_its_role_is_replaced_behind_a_bridge() {
    let mut world = World::running(1, &v1());
    assert_eq!(
        world.upgrade(&rebound()),
        [
            "create ClusterRole reader",
            "create ClusterRoleBinding agent-holdfast-*",
            "apply ClusterRoleBinding agent (refused)",
            "delete ClusterRoleBinding agent",
            "create ClusterRoleBinding agent",
            "delete ClusterRole agent",
            "delete ClusterRoleBinding agent-holdfast-*",
        ]
    );
}

#[test]
fn p2_a_binding_is_not_replaced_while_its_bridge_cannot_be_made() {
    let mut world = World::running(1, &v1());
    let down = "failed calling webhook \"theirs.example.com\"";
    world.refuse("create ClusterRoleBinding", Cause::WebhookDown, down);
    world.release(&rebound());
    world.run(120);
    world.assert_says(&["theirs.example.com"]);
    assert!(world.times_of("delete").is_empty());

    world.stop_refusing();
    world.upgrade(&rebound());
    assert_eq!(world.get(BINDING, "/roleRef/name"), "reader");
}

#[test]
fn p5_pods_with_dead_tokens_are_restarted_at_once_whoever_has_made_the_account_again() {
    for by_hand in [false, true] {
        let mut world = World::running(3, &v1());
        world.set_spec(json!({"upgrade": {"nodes": {"soak": "1h", "batch": 1}}}));
        world.delete(ACCOUNT);
        if by_hand {
            world.add(object("v1", "ServiceAccount", "agent", json!({})));
        }
        let mut steps = world.run(1);
        steps.retain(|step| !step.contains(ACCOUNT));
        assert_eq!(
            steps,
            ["n1", "n2", "n3"].map(|it| format!("delete Pod csi/agent-v1-{it}"))
        );
        assert_eq!(world.upgrade(&v1()), NOTHING);
    }
}

#[test]
fn p5_a_pod_with_a_dead_token_and_no_controller_is_left_alone() {
    let token = json!([{"projected": {"sources": [{"serviceAccountToken": {}}]}}]);
    let mut world = World::running(1, &v1());
    world.add(guest(
        json!({"serviceAccountName": "agent", "volumes": token}),
    ));
    world.run(10);
    world.delete(ACCOUNT);
    assert_eq!(
        world.settle(),
        [
            "create ServiceAccount csi/agent",
            "delete Pod csi/agent-v1-n1"
        ]
    );
}

#[test]
fn p2_a_role_that_changes_between_rules_and_aggregation_has_its_old_rights_copied_first() {
    let mut aggregated = role("agent", "nodes");
    aggregated.unset("/rules");
    aggregated["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]});
    let (plain, aggregated) = (role("agent", "nodes"), aggregated);
    for (old, new, field) in [
        (&plain, &aggregated, "/rules"),
        (&aggregated, &plain, "/aggregationRule"),
    ] {
        let mut world = World::running(2, &v1().with(old.clone()));
        let next = agent("v2").with(new.clone());
        world.release(&next);
        let steps = world.run_until_it_says("must stay up");
        assert_eq!(
            steps[..3],
            [
                "create ClusterRole agent-holdfast-*",
                "create ClusterRoleBinding agent-holdfast-*",
                "apply ClusterRole agent"
            ]
        );
        let (roles, bindings) = (
            world.all(Kind::ClusterRole),
            world.all(Kind::ClusterRoleBinding),
        );
        assert_eq!(roles[1].body.at(field), old.at(field));
        assert_eq!(
            bindings[1].body.text("/roleRef/name"),
            roles[1].live.key.name
        );
        assert_eq!(bindings[1].body["subjects"], bindings[0].body["subjects"]);
        world.upgrade(&next);
        assert_eq!(
            (
                world.all(Kind::ClusterRole).len(),
                world.all(Kind::ClusterRoleBinding).len()
            ),
            (1, 1)
        );
    }
}
