//! Repairs.

use holdfast_planner::FieldConflict;
use jiff::SignedDuration;

use crate::world::prelude::*;

#[test]
fn p5_a_field_that_someone_changes_or_removes_is_written_again() {
    for (name, edit, field) in [
        (
            CONTROLLER,
            json!({"spec": {"replicas": 0}}),
            "/spec/replicas",
        ),
        (CONFIG, json!({"data": {"key": "b"}}), "/data"),
        (CONFIG, json!({"data": null}), "/data"),
        (ROLE, json!({"rules": []}), "/rules"),
    ] {
        let mut world = World::running(1, &v1());
        let before = world.get(name, field).clone();
        world.patch(name, edit);
        assert_eq!(world.settle(), [format!("apply {name}")]);
        assert_eq!(*world.get(name, field), before);
        assert_eq!(world.status()["target"]["number"], 1);
    }
}

#[test]
fn p5_a_deleted_object_is_created_again() {
    for name in [CONFIG, ROLE, BINDING, CONTROLLER, AGENT] {
        let mut world = World::running(1, &v1());
        world.delete(name);
        assert_eq!(world.settle(), [format!("create {name}")]);
        world.assert_state("Ready", "Installed");
    }
}

#[test]
fn p5_an_object_that_has_lost_its_label_is_taken_back() {
    let mut world = World::running(1, &v1());
    let label = "holdfast.dev/installation";
    world.patch(ROLE, json!({"metadata": {"labels": {label: null}}}));
    world.settle();
    assert_eq!(world.get(ROLE, "/metadata/labels")[label], "csi");
    world.assert_state("Ready", "Installed");
}

#[test]
fn p7_a_field_that_someone_adds_is_no_drift() {
    let mut world = World::running(1, &v1());
    world.patch(CONFIG, json!({"data": {"theirs": "b"}}));
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn an_ignored_field_keeps_its_live_value_at_rest_and_in_an_upgrade() {
    let ignoring = |release: Release| {
        let mut revision = release.revision();
        let key = revision.objects.keys().find(|it| it.kind == "Deployment");
        revision.ignored = [(key.unwrap().clone(), ["/spec/replicas".into()].into())].into();
        Ok(revision)
    };
    let mut world = World::new(1);
    world.sources_give(ignoring(v1()));
    world.settle();
    world.patch(CONTROLLER, json!({"spec": {"replicas": 3}}));
    assert_eq!(world.settle(), NOTHING);

    world.sources_give(ignoring(controller("v2")));
    world.settle();
    assert_eq!(world.tags("controller"), ["v2"; 3]);
}

#[test]
fn p5_a_placeholder_that_another_manager_has_filled_is_left_out_of_the_apply() {
    let release = |other| {
        v1().with(secret("tls", ""))
            .set("Secret csi/tls", "/data/other", other)
    };
    let mut world = World::running(1, &release("YQ=="));
    world.patch("Secret csi/tls", json!({"data": {"key": "a2V5"}}));
    world.release(&release("Yg=="));
    let plan = world.plan().unwrap();
    let body = plan.writes[0].desired().unwrap().body();
    assert_eq!(body["data"], json!({"other": "Yg=="}));
}

#[test]
fn p5_repairs_slow_down_while_another_writer_undoes_them() {
    let mut world = World::running(1, &v1());
    let conflict = FieldConflict {
        manager: "autoscaler".into(),
        next_repair: world.now + SignedDuration::from_secs(30),
        ends: world.now + SignedDuration::from_secs(60),
    };
    world.answers.field_conflicts.insert(CONFIG, conflict);
    world.patch(CONFIG, json!({"data": {"key": "b"}}));
    assert_eq!(world.run(29), NOTHING);
    world.assert_state("Stalled", "FieldConflict");
    world.assert_says(&[CONFIG, "autoscaler", "ignore"]);

    assert_eq!(world.run(60), ["apply ConfigMap csi/config"]);
    world.assert_state("Ready", "Installed");
}

#[test]
fn p5_a_repair_that_is_refused_holds_up_no_other() {
    let mut world = World::running(1, &v1());
    world.refuse(ROLE, Cause::Denied, "not today");
    world.delete(ROLE);
    world.delete(CONFIG);
    assert_eq!(
        world.run(1),
        [
            "create ClusterRole agent (refused)",
            "create ConfigMap csi/config"
        ]
    );
    world.settle();
    world.assert_state("Stalled", "WriteRefused");
    world.assert_says(&[ROLE, "not today"]);

    world.stop_refusing();
    assert_eq!(world.settle(), ["create ClusterRole agent"]);
}

#[test]
fn p5_a_daemon_set_that_is_deleted_in_mid_rollout_comes_back_as_it_was() {
    let mut world = World::running(3, &v1());
    world.release_with(&agent("v2"), json!({"nodes": {"promotion": "Manual"}}));
    world.settle();
    world.delete(AGENT);
    world.settle();
    assert_eq!(world.tags("agent"), ["v2", "v1", "v1"]);
}
