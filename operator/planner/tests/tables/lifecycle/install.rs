//! A first install, and the rest that follows it.

use crate::world::prelude::*;

#[test]
fn a_first_install_creates_the_objects_stage_by_stage() {
    let release = (v1().with(widgets(&["v1"])).with(widget("v1")))
        .with(service("hook"))
        .with(webhook("widgets"));
    assert_eq!(
        World::new(2).upgrade(&release),
        [
            "create Namespace csi",
            "create CustomResourceDefinition widgets.example.com",
            "create ServiceAccount csi/agent",
            "create ClusterRole agent",
            "create ClusterRoleBinding agent",
            "create ConfigMap csi/config",
            "create Service csi/hook",
            "create Widget csi/one",
            "create Deployment csi/controller",
            "create ValidatingWebhookConfiguration guard",
            "create DaemonSet csi/agent",
        ]
    );
}

#[test]
fn a_first_install_has_no_canaries_no_soak_and_no_image_check() {
    let mut world = World::new(3);
    world.release_with(
        &v1(),
        json!({"nodes": {"soak": "1h", "promotion": "Manual"}}),
    );
    world.run(3);
    world.assert_state("Ready", "Installed");
    assert_eq!(world.tags("agent"), ["v1"; 3]);
    assert!(world.times_of("create Pod").is_empty());
}

#[test]
fn on_a_first_install_the_agents_do_not_wait_for_the_controller() {
    let mut world = World::new(2);
    world.pods("controller", Pods::NeverTurnReady);
    world.release(&v1());
    world.run(5);
    assert_eq!(world.tags("agent"), ["v1"; 2]);
    world.assert_state("Reconciling", "Progressing");
}

#[test]
fn a_failed_first_install_stays_in_place_and_is_ready_if_it_recovers() {
    for (fault, cause) in [
        (Pods::Crash, "CrashLoopBackOff"),
        (Pods::NeverTurnReady, "no progress in 10m"),
    ] {
        let mut world = World::new(2);
        world.pods("agent", fault);
        world.release(&v1());
        world.run(1);
        assert_eq!(world.settle(), NOTHING);
        world.assert_state("Stalled", "InstallFailed");
        world.assert_says(&[AGENT, cause]);

        world.pods("agent", Pods::Run);
        assert_eq!(world.settle(), NOTHING);
        world.assert_state("Ready", "Installed");
    }
}

#[test]
fn p7_at_rest_a_plan_has_no_write_no_timer_and_no_new_status() {
    let mut world = World::running(2, &v1().with(widgets(&["v1"])).with(job("v1")));
    world.restart_operator();
    let plan = world.plan().unwrap();
    assert!(plan.writes.is_empty() && plan.record.is_empty() && plan.restore.is_empty());
    assert_eq!((plan.wake, plan.retry), (None, false));
    assert_eq!(json!(plan.status), *world.status());
}

#[test]
fn a_plan_waits_for_a_fact_that_is_not_at_hand() {
    let mut world = World::running(1, &v1());
    world.answers.pending.push("DaemonSet");
    assert!(world.plan().is_none());
}

#[test]
fn a_plan_claims_the_objects_of_its_revision_but_no_namespace() {
    let namespace = global("v1", "Namespace", "csi", json!({}));
    let release = Release::default()
        .with(namespace)
        .with(config_map("config", "a"));
    let mut world = World::new(1);
    world.release(&release);
    let claims = world.plan().unwrap().claim;
    assert_eq!(
        Vec::from_iter(claims.iter().map(|it| it.to_string())),
        [CONFIG]
    );
}
