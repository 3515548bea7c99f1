//! A webhook whose pods are Ready, and that does not answer.

use crate::world::prelude::*;

const POLICY: &str = "/webhooks/0/failurePolicy";

fn guarded() -> Release {
    v1().with(service("hook")).with(webhook("*"))
}

fn never_answer(world: &mut World) {
    let message = "failed calling webhook \"guard.example.com\": connection refused";
    world.refuse_if(Cause::WebhookDown, message, |world, step, _| {
        !step.contains(WEBHOOK) && world.exists(WEBHOOK) && world.get(WEBHOOK, POLICY) == "Fail"
    });
}

#[test]
fn p9_an_upgrade_whose_webhook_does_not_answer_is_never_ready_and_is_rolled_back() {
    let mut world = World::running(1, &v1());
    never_answer(&mut world);
    world.release(&guarded());
    world.run(115);
    world.assert_state("Reconciling", "Progressing");
    world.assert_says(&["connection refused"]);
    world.run(15);
    world.assert_state("Stalled", "RolledBack");
    assert!(!world.exists(WEBHOOK));
}

#[test]
fn a_webhook_that_begins_to_answer_within_the_start_limit_fails_nothing() {
    let mut world = World::running(1, &v1());
    never_answer(&mut world);
    world.release(&guarded());
    world.run(60);
    world.stop_refusing();
    world.settle();
    world.assert_state("Ready", "Installed");
}

#[test]
fn p9_with_no_rollback_to_follow_it_fails_open_so_that_the_installation_can_be_edited() {
    for (mut world, reason) in [
        (World::new(1), "InstallFailed"),
        (World::running(1, &v1()), "Halted"),
    ] {
        never_answer(&mut world);
        world.release_with(&guarded(), json!({"onFailure": "Halt"}));
        world.run(150);
        world.assert_state("Stalled", reason);
        world.assert_says(&["guard.example.com", "fails open"]);
        assert_eq!(world.get(WEBHOOK, POLICY), "Ignore");

        world.stop_refusing();
        world.retry();
        world.settle();
        world.assert_state("Ready", "Installed");
        assert_eq!(world.get(WEBHOOK, POLICY), "Fail");
    }
}

#[test]
fn p9_on_a_slow_first_install_it_fails_open_only_until_its_pods_serve() {
    let mut world = World::new(1);
    world.pods("controller v1", Pods::TurnReadyAfter(200));
    never_answer(&mut world);
    world.release(&guarded());
    world.run(190);
    assert_eq!(world.get(WEBHOOK, POLICY), "Ignore");

    world.stop_refusing();
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.get(WEBHOOK, POLICY), "Fail");
}
