//! A release that leaves out what the rest of it, or a user's object, still needs.

use crate::world::prelude::*;

const SERVICE: &str = "Service csi/hook";

/// The reason that `next` ends with. Its message has `words`, and a refusal has made no write.
#[track_caller]
fn outcome(mut world: World, next: &Release, words: &str) -> String {
    world.release(next);
    let steps = world.run(90);
    world.assert_says(&[words]);
    assert_eq!(
        steps.is_empty(),
        world.reason() == "PreflightFailed",
        "{steps:?}"
    );
    world.reason().into()
}

#[test]
fn p3_a_service_that_would_select_no_pod_is_refused_if_it_is_needed_and_else_named() {
    let served = || v1().with(service("hook"));
    let called = || served().with(webhook("widgets"));
    let mistyped = served().set(SERVICE, "/spec/selector/app", "contorller");
    for (first, next, reason) in [
        (served(), mistyped, "PreflightFailed"),
        (
            served(),
            served().set(SERVICE, "/spec/selector/role", "leader"),
            "Installed",
        ),
        (called(), called().without(CONTROLLER), "PreflightFailed"),
        (served(), served().without(CONTROLLER), "Installed"),
    ] {
        assert_eq!(
            outcome(
                World::running(1, &first),
                &next,
                "would match no pod template"
            ),
            reason
        );
    }
}

#[test]
fn p2_an_account_does_not_lose_all_its_roles_while_the_same_pods_run_as_it() {
    for (next, reason) in [
        (v1().without(ROLE).without(BINDING), "PreflightFailed"),
        (v1().without(ROLE), "PreflightFailed"),
        (agent("v2").without(ROLE).without(BINDING), "Installed"),
        (
            v1().without(ROLE).without(BINDING).set_pod(
                AGENT,
                "/containers/0/args",
                json!(["--offline"]),
            ),
            "Installed",
        ),
    ] {
        assert_eq!(
            outcome(World::running(1, &v1()), &next, "lose all of its roles"),
            reason
        );
    }
}

#[test]
fn p3_a_dropped_cni_is_refused_and_any_other_dropped_daemon_set_is_named() {
    let cni = v1().set_pod(
        AGENT,
        "/volumes",
        json!([{"hostPath": {"path": "/etc/cni/net.d"}}]),
    );
    for (first, replace, reason) in [
        (cni.clone(), "Safe", "PreflightFailed"),
        (cni, "Always", "Installed"),
        (v1(), "Safe", "Installed"),
    ] {
        let mut world = World::running(2, &first);
        world.set_spec(json!({"upgrade": {"replace": replace}}));
        assert_eq!(
            outcome(world, &first.without(AGENT), "on every node at once"),
            reason
        );
    }
}

#[test]
fn p6_a_field_that_someones_object_has_set_is_not_dropped_from_its_schema() {
    let release = |fields: Value| {
        let item = json!({"type": "object", "properties": fields});
        let spec =
            json!({"type": "object", "properties": {"parts": {"type": "array", "items": item}}});
        let at = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
        v1().with(widgets(&["v1"])).set(WIDGETS, at, spec)
    };
    let first = release(json!({"name": {}, "size": {"default": 1}}));
    for (part, reason) in [
        (json!({"size": 2}), "PreflightFailed"),
        (json!({"size": 1}), "Installed"),
        (json!({"name": "a"}), "Installed"),
    ] {
        let mut world = World::running(1, &first);
        let mut widget = widget("v1");
        widget.set("/spec/parts", json!([part]));
        world.add(widget);
        let words = if reason == "Installed" {
            "is running"
        } else {
            "spec.parts.*.size, which Widget csi/one"
        };
        assert_eq!(outcome(world, &release(json!({"name": {}})), words), reason);
    }
}

#[test]
fn an_account_that_is_bound_as_a_user_or_through_a_group_has_lost_nothing() {
    for (kind, name) in [
        ("User", "system:serviceaccount:csi:agent"),
        ("Group", "system:serviceaccounts:csi"),
    ] {
        let mut world = World::running(1, &v1());
        world.upgrade(&v1().set(BINDING, "/subjects", json!([{"kind": kind, "name": name}])));
        assert_eq!(world.status()["warnings"], Value::Null);
    }
}

#[test]
fn p3_an_upgrade_whose_bindings_are_for_another_namespace_is_refused() {
    let next =
        agent("v2")
            .tagged(CONTROLLER, "v2")
            .set(BINDING, "/subjects/0/namespace", "default");
    assert_eq!(
        outcome(World::running(1, &v1()), &next, "lose all of its roles"),
        "PreflightFailed"
    );
}

#[test]
fn p3_an_installation_that_is_among_its_own_manifests_is_refused() {
    let own = installation(INSTALLATION.rsplit(' ').next().unwrap(), json!({}));
    assert_eq!(
        outcome(
            World::running(1, &v1()),
            &v1().with(own),
            "its own manifests"
        ),
        "PreflightFailed"
    );
}
