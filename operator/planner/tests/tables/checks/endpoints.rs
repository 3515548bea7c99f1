//! Webhooks need a backend.

use crate::world::prelude::*;

fn hooked(tag: &str) -> Release {
    agent(tag).with(service("hook")).with(webhook("widgets"))
}

fn mistakes(tag: &str) -> [(Release, &'static str); 4] {
    let service = "Service csi/hook";
    [
        (
            hooked(tag).set(service, "/spec/ports/0/targetPort", "htps"),
            "has the targetPort htps",
        ),
        (
            hooked(tag).set(service, "/spec/ports/0/port", 8443),
            "has no port 443",
        ),
        (
            hooked(tag).set(service, "/spec/selector/app", "other"),
            "has no ready pod",
        ),
        (hooked(tag).without(service), "does not exist"),
    ]
}

#[test]
fn p8_a_first_install_whose_webhook_has_no_backend_is_not_ready() {
    for (release, says) in mistakes("v1") {
        let mut world = World::new(1);
        world.release(&release);
        world.settle();
        world.assert_state("Stalled", "InstallFailed");
        world.assert_says(&["Endpoints", says]);
    }
}

#[test]
fn p3_an_upgrade_that_leaves_a_webhook_without_a_backend_touches_no_node() {
    for (release, says) in mistakes("v2").into_iter().take(2) {
        let mut world = World::running(2, &hooked("v1"));
        world.release(&release);
        world.settle();
        world.assert_state("Stalled", "RolledBack");
        world.assert_says(&["Endpoints has failed", says]);
        assert_eq!(world.reached("agent:v2"), NOTHING);
    }
}

#[test]
fn p3_a_new_webhook_without_a_backend_is_rolled_back_unless_it_fails_open() {
    let [.., (release, _), _] = mistakes("v1");
    let mut world = World::running(1, &v1());
    world.release(&release);
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    world.upgrade(&release.set(WEBHOOK, "/webhooks/0/failurePolicy", "Ignore"));
}

#[test]
fn p8_a_backend_of_someone_elses_counts_for_as_long_as_it_is_ready() {
    let [.., (release, _), _] = mistakes("v1");
    let mut world = World::new(1);
    world.add(neighbour("other", "n1"));
    world.upgrade(&release);
    world.delete("Pod csi/other-n1");
    world.settle();
    world.assert_state("Stalled", "Degraded");
}
