//! What the status says.

use crate::world::prelude::*;

#[test]
fn p8_the_reasons_of_an_upgrade_and_of_its_rollback_come_in_order() {
    let mut world = World::running(2, &v1());
    world.upgrade(&agent("v2"));
    world.pods("agent v3", Pods::Crash);
    world.release(&agent("v3"));
    world.settle();
    let upgrade = ["Progressing", "Installed"];
    let rollback = ["Progressing", "RollingBack", "RolledBack"];
    assert_eq!(
        world.reasons(),
        [&upgrade[..], &upgrade, &rollback].concat()
    );
}

#[test]
fn p8_a_stuck_install_names_the_pod_its_node_and_the_reason() {
    let mut world = World::new(2);
    world.pods("agent n2", Pods::FailToPull);
    world.release(&v1());
    world.run(10);
    world.assert_state("Reconciling", "Progressing");
    world.assert_says(&["pod csi/agent-v1-n2 on node n2", "ImagePullBackOff"]);
}

#[test]
fn p8_ready_waits_for_the_last_old_pod_to_stop() {
    let surging = |tag| controller(tag).set(CONTROLLER, "/spec/strategy/type", "RollingUpdate");
    let mut world = World::running(1, &surging("v1"));
    world.pods("controller v1", Pods::NeverStop);
    world.release(&surging("v2"));
    world.run(60);
    world.assert_state("Reconciling", "Progressing");
    world.assert_says(&["controller-v1-0", "not stopped"]);
}

#[test]
fn p8_a_new_spec_never_inherits_the_verdict_on_the_old_one() {
    let mut world = World::running(1, &v1());
    world.set_spec(json!({"namespace": "other"}));
    world.sources_give(Err(holdfast_planner::Blocker::Reading));
    world.run(1);
    world.assert_state("Reconciling", "Progressing");
    assert_eq!(
        world.status()["observedGeneration"],
        *world.get(INSTALLATION, "/metadata/generation")
    );
}

#[test]
fn p8_the_status_counts_every_node_and_names_only_ten() {
    let mut world = World::running(24, &v1());
    world.release_with(&agent("v2"), json!({"nodes": {"batch": 15, "soak": "1h"}}));
    world.run(10);
    assert_eq!(world.progress(), "15 soaking, 9 waiting");
    assert_eq!(world.status().items("/daemonSets/0/soakingNodes").len(), 10);
}

#[test]
fn p8_a_kind_that_cannot_be_read_is_named_and_clears() {
    for (code, reason) in [(403, "WatchFailed"), (503, "ApiUnavailable")] {
        let mut world = World::running(1, &v1());
        world.answers.unreadable.insert("ClusterRole", code);
        assert_eq!(world.run(60), NOTHING);
        world.assert_state("Stalled", reason);
        world.assert_says(&["ClusterRole"]);

        world.answers.unreadable.clear();
        assert_eq!(world.upgrade(&v1()), NOTHING);
    }
}

#[test]
fn p8_a_namespace_that_is_being_deleted_is_named() {
    let mut world = World::running(1, &v1());
    world.refuse(
        "create ConfigMap",
        Cause::NamespaceTerminating,
        "csi is being terminated",
    );
    world.delete(CONFIG);
    world.run(10);
    world.assert_state("Stalled", "NamespaceTerminating");
}

#[test]
fn p8_the_apiservers_warnings_are_shown_until_a_release_gives_no_cause() {
    let mut world = World::running(1, &v1());
    world
        .answers
        .warnings
        .insert(AGENT, "that label is deprecated");
    world.upgrade(&agent("v2"));
    world.assert_says(&[AGENT, "that label is deprecated"]);
    assert_eq!(world.status().items("/warnings").len(), 1);

    world.answers.warnings.clear();
    world.upgrade(&agent("v3"));
    assert_eq!(world.status()["warnings"], Value::Null);
}

#[test]
fn the_status_lists_twenty_warnings_and_fifty_kept_objects_at_most() {
    let claims =
        (0..60).map(|it| object("v1", "PersistentVolumeClaim", &format!("c{it}"), json!({})));
    let mut world = World::running(1, &claims.fold(v1(), Release::with));
    world.notes.warnings = Vec::from_iter((0..30).map(|it| format!("patch {it} matches nothing")));
    world.upgrade(&v1());
    assert_eq!(world.status().items("/warnings").len(), 20);
    assert_eq!(world.status().items("/kept").len(), 50);
}

#[test]
fn p8_a_load_balancer_with_no_address_is_named_and_does_not_clear_ready() {
    let release = (v1().with(service("api"))).set("Service csi/api", "/spec/type", "LoadBalancer");
    World::running(1, &release).assert_says(&["Service csi/api", "no address"]);
}

#[test]
fn p8_an_api_that_stays_unavailable_beside_ready_pods_turns_stalled() {
    const API: &str = "APIService v1.example.com";
    let api = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.example.com"}, "spec": {}});
    let mut world = World::running(1, &v1().with(api));
    let report = |world: &mut World, status: &str| {
        let available = json!({"type": "Available", "status": status, "message": "no answer", "lastTransitionTime": world.now.to_string()});
        world.patch(API, json!({"status": {"conditions": [available]}}));
    };
    report(&mut world, "False");
    world.run(590);
    world.assert_state("Ready", "Installed");
    world.run(20);
    world.assert_state("Stalled", "Degraded");
    world.assert_says(&[API, "no answer"]);
    report(&mut world, "True");
    world.run(1);
    world.assert_state("Ready", "Installed");
}

#[test]
fn characters_that_would_steer_a_terminal_stay_out_of_a_message() {
    let mut world = World::running(1, &v1());
    world.refuse("Service", Cause::Denied, "a\u{202e}b\u{2028}c\u{9b}d\ne");
    world.release(&v1().with(service("api")));
    world.run(1);
    world.assert_says(&["a b c d e"]);
}

#[test]
fn p8_a_lasting_fault_is_one_event_and_a_new_reason_is_a_later_one() {
    let event = |world: &World| world.status()["ledger"]["event"].clone();
    let mut world = World::running(2, &v1());
    world.pods("agent n1", Pods::Crash);
    world.run(60);
    let first = event(&world);
    world.pods("controller", Pods::Crash);
    world.settle();
    assert_eq!(event(&world), first);

    world.pods("v1", Pods::Run);
    world.settle();
    assert!(event(&world).text("/time") > first.text("/time"));
}

#[test]
fn the_counts_of_a_rollout_may_wait_for_the_next_second() {
    let mut world = World::running(3, &v1());
    world.pods("v2", Pods::Hang);
    world.release_with(&agent("v2"), json!({"nodes": {"batch": 2}}));
    world.run_until(|world| {
        let has_paused = world.times_of("apply DaemonSet").len() == 2
            && world.status().to_string().contains("pod csi/agent-v2");
        world.progress() == "2 soaking, 1 waiting" && has_paused
    });
    world.delete("Node n3");
    let plan = world.plan().unwrap();
    assert!(plan.can_wait && plan.wake.is_some());
    world.run(5);
    assert_eq!(world.progress(), "2 soaking");
}
