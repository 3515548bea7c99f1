//! An add-on's webhook cannot lock Holdfast out, nor block a rollback.

use crate::world::prelude::*;

const POLICY: &str = "/webhooks/0/failurePolicy";

fn guarded(release: Release, resources: &str) -> Release {
    release.with(service("hook")).with(webhook(resources))
}

/// The webhook refuses the steps that contain `part` while it fails closed and no controller serves it.
fn enforce(world: &mut World, part: &'static str) {
    let message = "failed calling webhook \"guard.example.com\"";
    world.refuse_if(Cause::WebhookDown, message, move |world, step, _| {
        step.contains(part)
            && world.exists(WEBHOOK)
            && world.get(WEBHOOK, POLICY) == "Fail"
            && world.get(CONTROLLER, "/status/availableReplicas") == 0
    });
}

#[test]
fn p9_only_a_webhook_that_covers_holdfasts_own_state_gets_the_exemption() {
    for (resources, conditions) in [("*", vec!["holdfast.dev/own-state"]), ("widgets", vec![])] {
        let world = World::running(1, &guarded(v1(), resources));
        assert_eq!(
            listed(&world, WEBHOOK, "/webhooks/0/matchConditions", "/name"),
            conditions
        );
        assert_eq!(world.get(WEBHOOK, POLICY), "Fail");
    }
}

#[test]
fn p9_a_new_webhook_on_pods_is_written_once_its_pods_have_soaked_or_after_thirty_seconds() {
    for (pods, wait) in [
        (Pods::TurnReadyAfter(10), 20..25),
        (Pods::NeverTurnReady, 30..35),
    ] {
        let mut world = World::running(1, &v1());
        world.pods("controller v2", pods);
        world.release(&guarded(controller("v2"), "pods"));
        world.run_until(|world| world.exists(WEBHOOK));
        let waited = world.seconds_since("apply Deployment");
        assert!(wait.contains(&waited), "{pods:?}: {waited}");
    }
}

#[test]
fn p9_a_new_webhook_on_pods_is_never_written_if_its_pods_crash() {
    let mut world = World::running(1, &v1());
    world.pods("controller v2", Pods::Crash);
    world.release(&guarded(controller("v2"), "pods"));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert!(world.times_of(&format!("create {WEBHOOK}")).is_empty());
}

#[test]
fn p9_a_rollback_first_removes_a_webhook_that_the_failed_release_added() {
    let mut world = World::running(1, &v1());
    world.pods("controller v2", Pods::Crash);
    world.release(&guarded(controller("v2"), "deployments"));
    world.run(5);
    enforce(&mut world, "Deployment");
    assert_eq!(
        world.settle(),
        [
            "delete ValidatingWebhookConfiguration guard",
            "apply Deployment csi/controller",
            "delete Service csi/hook",
        ]
    );
    world.assert_state("Stalled", "RolledBack");
}

#[test]
fn p9_a_webhook_that_is_down_and_in_the_way_of_a_rollback_fails_open_until_it_serves() {
    for in_the_way in ["Deployment", "create Pod csi/controller"] {
        let mut world = World::running(1, &guarded(v1(), "*"));
        world.pods("controller v2", Pods::Crash);
        world.release(&guarded(controller("v2"), "*"));
        world.run(5);
        enforce(&mut world, in_the_way);
        world.run_until(|world| world.get(WEBHOOK, POLICY) == "Ignore");
        world.assert_says(&["guard.example.com", "fails open"]);

        world.settle();
        world.assert_state("Stalled", "RolledBack");
        assert_eq!(world.tags("controller"), ["v1"]);
        assert_eq!(world.get(WEBHOOK, POLICY), "Fail");
    }
}

#[test]
fn p9_a_webhook_that_is_down_and_not_in_the_way_is_left_as_it_is() {
    let mut world = World::running(1, &guarded(v1(), "widgets"));
    enforce(&mut world, "Widget");
    world.pods("controller v2", Pods::Crash);
    world.release(&guarded(controller("v2"), "widgets"));
    assert_eq!(world.settle(), ["apply Deployment csi/controller"; 2]);
}

#[test]
fn a_write_that_a_webhook_is_down_for_is_tried_again_and_holds_up_nothing_else() {
    let mut world = World::running(1, &v1());
    world.refuse(
        "Service csi/api",
        Cause::WebhookDown,
        "failed calling webhook",
    );
    world.release(&controller("v2").with(service("api")));
    world.run(30);
    assert_eq!(world.tags("controller"), ["v2"]);
    world.assert_state("Reconciling", "Progressing");

    world.stop_refusing();
    assert_eq!(world.settle(), ["create Service csi/api"]);
    world.assert_state("Ready", "Installed");
}

#[test]
fn p9_a_new_webhook_that_keeps_every_pod_out_for_the_start_limit_fails_the_upgrade() {
    let release = |tag| controller(tag).set(CONTROLLER, "/spec/strategy/type", "RollingUpdate");
    let mut world = World::running(1, &release("v1"));
    world.pods("controller v2", Pods::NeverTurnReady);
    world.release(&guarded(release("v2"), "pods"));
    world.run_until(|world| world.exists(WEBHOOK));
    let down = "failed calling webhook \"guard.example.com\"";
    world.refuse_if(Cause::WebhookDown, down, |world, step, _| {
        step.starts_with("create Pod") && world.exists(WEBHOOK)
    });
    assert_eq!(world.run(115), NOTHING);
    world.run(15);
    world.assert_state("Stalled", "RolledBack");
    world.assert_says(&[WEBHOOK, "start limit"]);
}

#[test]
fn p9_a_dropped_controller_that_serves_a_webhook_runs_on_until_its_successor_does() {
    let mut successor = workload("Deployment", "manager", "v2");
    successor.set("/spec/template/metadata/labels/serves", "hook");
    let first = guarded(v1(), "pods")
        .set(CONTROLLER, "/spec/template/metadata/labels/serves", "hook")
        .set(
            "Service csi/hook",
            "/spec/selector",
            json!({"serves": "hook"}),
        );
    let mut world = World::running(1, &first);
    assert_eq!(
        world.upgrade(&first.without(CONTROLLER).with(successor)),
        [
            "create Deployment csi/manager",
            "delete Deployment csi/controller"
        ]
    );
}

#[test]
fn p9_a_new_webhook_on_pods_that_a_daemon_set_serves_waits_for_that() {
    let next = guarded(controller("v2").tagged(AGENT, "v2"), "pods").set(
        "Service csi/hook",
        "/spec/selector/app",
        "agent",
    );
    let mut world = World::running(2, &v1());
    world.release(&next);
    world.run_until(|world| world.exists(WEBHOOK));
    assert_eq!(world.tags("agent"), ["v2"; 2]);
}

#[test]
fn a_webhook_that_is_in_force_is_changed_as_soon_as_its_new_pods_serve() {
    let release = |tag| {
        guarded(controller(tag), "pods").set(WEBHOOK, "/webhooks/0/clientConfig/caBundle", tag)
    };
    let mut world = World::running(1, &release("v1"));
    world.release(&release("v2"));
    world.run_until(|world| world.get(WEBHOOK, "/webhooks/0/clientConfig/caBundle") == "v2");
    assert!(world.seconds_since("apply Deployment") < 5);
}

#[test]
fn p9_a_webhooks_renamed_deployment_runs_on_though_the_service_gets_a_new_selector() {
    let first = guarded(v1(), "pods");
    let next = (first.clone().without(CONTROLLER))
        .with(workload("Deployment", "manager", "v2"))
        .set("Service csi/hook", "/spec/selector/app", "manager");
    assert_eq!(
        World::running(1, &first).upgrade(&next),
        [
            "create Deployment csi/manager",
            "apply Service csi/hook",
            "delete Deployment csi/controller"
        ]
    );
}
