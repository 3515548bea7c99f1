//! Canaries, their soak, and promotion.

use crate::world::prelude::*;

fn on_nodes(names: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "name", "operator": "In", "values": names}]})
}

fn rolling_out(nodes: usize, settings: Value) -> World {
    let mut world = World::running(nodes, &v1());
    world.release_with(&agent("v2"), json!({"nodes": settings}));
    world
}

#[test]
fn the_daemon_set_is_on_delete_for_as_long_as_it_has_old_pods() {
    let mut world = rolling_out(2, json!({}));
    world.run(5);
    assert_eq!(world.get(AGENT, "/spec/updateStrategy/type"), "OnDelete");
    world.settle();
    assert!(world.get(AGENT, "/spec/updateStrategy").is_null());
}

#[test]
fn p3_only_the_canaries_are_reached_during_the_soak() {
    for (mut settings, canaries) in [
        (json!({}), vec!["n1"]),
        (json!({"batch": 2}), vec!["n1", "n2"]),
        (json!({"batch": "30%"}), vec!["n1", "n2"]),
        (json!({"canary": 1, "batch": "100%"}), vec!["n1"]),
        (json!({"canary": "50%", "batch": 1}), vec!["n1", "n2", "n3"]),
        (
            json!({"canarySelector": on_nodes(&["n2", "n4"])}),
            vec!["n2", "n4"],
        ),
        (
            json!({"canarySelector": on_nodes(&["n2", "n4"]), "canary": 1}),
            vec!["n2"],
        ),
    ] {
        settings["soak"] = json!("1h");
        let mut world = rolling_out(5, settings.clone());
        world.run(3600);
        assert_eq!(world.reached("agent:v2"), canaries, "{settings}");
        world.settle();
        world.assert_state("Ready", "Installed");
    }
}

#[test]
fn canaries_go_a_batch_at_a_time_and_soak_together() {
    let mut world = rolling_out(8, json!({"canary": 6, "batch": 2, "soak": "5m"}));
    world.run(60);
    assert_eq!(world.progress(), "6 soaking, 2 waiting");
    world.run(300);
    world.assert_state("Ready", "Installed");
    assert_eq!(world.most_unserved("agent"), 2);
}

#[test]
fn p3_the_chosen_canaries_soak_before_any_other_node_is_touched() {
    let mut world = rolling_out(
        4,
        json!({"canarySelector": on_nodes(&["n2", "n4"]), "soak": "30s"}),
    );
    world.settle();
    assert_eq!(world.reached("agent:v2"), ["n2", "n4", "n1", "n3"]);
    let deletes = world.times_of("delete Pod csi/agent");
    assert!(
        deletes[2] - deletes[1] >= 30 && deletes[3] - deletes[2] < 30,
        "{deletes:?}"
    );
    assert_eq!(world.most_unserved("agent"), 1);
}

#[test]
fn p3_a_canary_selector_that_matches_no_node_is_refused() {
    let mut world = rolling_out(2, json!({"canarySelector": on_nodes(&["mistyped"])}));
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&["canarySelector matches no node"]);
    assert_eq!(world.reached("agent:v2"), NOTHING);
}

#[test]
fn a_daemon_set_that_runs_on_none_of_the_chosen_nodes_takes_its_own_canaries() {
    let release = |tag| agent(tag).set_pod(AGENT, "/nodeSelector/name", "n2");
    let mut world = World::running(2, &release("v1"));
    world.set_spec(json!({"upgrade": {"nodes": {"canarySelector": on_nodes(&["n1"])}}}));
    world.upgrade(&release("v2"));
    assert_eq!(world.reached("agent:v2"), ["n2"]);
}

#[test]
fn p3_a_release_that_is_ready_and_crashes_within_the_soak_reaches_only_the_canary() {
    for (seconds, soak) in [(3, "10s"), (9, "10s"), (15, "40s")] {
        let mut world = rolling_out(3, json!({"soak": soak}));
        world.pods("agent v2", Pods::CrashAfter(seconds));
        world.settle();
        world.assert_state("Stalled", "RolledBack");
        assert_eq!(world.reached("agent:v2"), ["n1"], "{seconds}");
    }
}

#[test]
fn p3_a_canary_that_has_crashed_must_stay_up_for_twice_as_long_as_it_did() {
    let mut world = rolling_out(2, json!({"soak": "10s"}));
    world.pods("agent v2", Pods::RestartOnceAfter(8));
    world.settle();
    world.assert_state("Ready", "Installed");
    let deletes = world.times_of("delete Pod csi/agent");
    assert!(deletes[1] - deletes[0] >= 8 + 16, "{deletes:?}");
}

#[test]
fn p3_the_soak_survives_a_restart_of_the_operator() {
    let mut world = rolling_out(2, json!({"soak": "60s"}));
    world.run(40);
    world.assert_says(&["must stay up until"]);
    world.restart_operator();
    world.settle();
    let deletes = world.times_of("delete Pod csi/agent");
    assert!((60..70).contains(&(deletes[1] - deletes[0])), "{deletes:?}");
}

#[test]
fn p3_a_crash_that_the_watch_has_not_shown_still_fails_the_soak() {
    for (next, batch, reached) in [
        (agent("v2"), 1, 1),
        (agent("v2"), 2, 2),
        (controller("v2"), 1, 0),
    ] {
        let mut world = World::running(2, &v1());
        world.release_with(&next, json!({"nodes": {"soak": "60s", "batch": batch}}));
        world.run(10);
        world.silence_the_pod_watch();
        world.pods("v2", Pods::Crash);
        world.run(100);
        world.resume_the_pod_watch();
        world.settle();
        world.assert_state("Stalled", "RolledBack");
        assert_eq!(world.reached("agent:v2").len(), reached);
    }
}

#[test]
fn manual_promotion_waits_without_timing_out_and_names_its_revision() {
    let mut world = rolling_out(
        4,
        json!({"canary": "50%", "batch": 2, "promotion": "Manual"}),
    );
    world.run(86_400);
    world.assert_state("Reconciling", "AwaitingPromotion");
    assert_eq!(world.tags("agent"), ["v2", "v2", "v1", "v1"]);

    world.promote();
    world.upgrade(&agent("v2"));
    assert_eq!(world.tags("agent"), ["v2"; 4]);

    world.release(&agent("v3"));
    world.settle();
    world.assert_state("Reconciling", "AwaitingPromotion");
    world.assert_says(&["holdfast.dev/promote to 3"]);
    assert_eq!(world.tags("agent"), ["v3", "v3", "v2", "v2"]);
}

#[test]
fn p3_an_early_promotion_does_not_cut_the_soak_short() {
    let mut world = rolling_out(2, json!({"soak": "5m", "promotion": "Manual"}));
    world.run(10);
    world.promote();
    assert_eq!(world.run(280), NOTHING);
    world.upgrade(&agent("v2"));
}

#[test]
fn p3_a_canary_that_crashes_while_it_awaits_promotion_is_rolled_back() {
    let mut world = rolling_out(2, json!({"promotion": "Manual"}));
    world.settle();
    world.pods("agent v2", Pods::Crash);
    world.settle();
    world.assert_state("Stalled", "RolledBack");
}

#[test]
fn a_rollout_goes_on_once_a_mistyped_canary_selector_is_corrected() {
    let mut world = rolling_out(3, json!({"canarySelector": on_nodes(&["mistyped"])}));
    world.run(60);
    world.set_spec(json!({"upgrade": {"nodes": {"canarySelector": on_nodes(&["n3"])}}}));
    world.upgrade(&agent("v2"));
    assert_eq!(world.reached("agent:v2"), ["n3", "n1", "n2"]);
}

#[test]
fn a_fix_first_replaces_the_broken_canaries_of_the_release_before_it() {
    let last_two = json!({"canarySelector": on_nodes(&["n3", "n4"]), "promotion": "Manual"});
    let mut world = rolling_out(4, last_two);
    world.settle();
    world.pods("agent v2", Pods::NeverTurnReady);
    world.run(10);
    assert_eq!(world.progress(), "2 soaking, 2 waiting");

    world.release_with(&agent("v3"), json!({"nodes": {"batch": 1, "soak": "1h"}}));
    world.settle();
    assert_eq!(world.tags("agent"), ["v1", "v1", "v3", "v3"]);
}

#[test]
fn p3_a_daemon_set_that_is_put_back_gets_the_new_template_only_once_its_controller_has_seen_the_old()
 {
    let mut world = World::running(3, &v1());
    world.release(&agent("v2"));
    world.run_until_it_says("must stay up");
    world.delete(AGENT);
    world.run_until(|world| world.exists(AGENT));
    for (observed, is_applied) in [(0, false), (1, true)] {
        world.patch(AGENT, json!({"status": {"observedGeneration": observed}}));
        let writes = world.plan().unwrap().writes;
        assert_eq!(
            writes.iter().any(|it| it.key.to_string() == AGENT),
            is_applied,
            "{writes:?}"
        );
    }
}

#[test]
fn p3_an_old_pod_that_falters_in_the_upgrades_first_second_is_not_taken_for_broken() {
    let mut world = World::running(3, &v1());
    world.release_with(&agent("v2"), json!({"nodes": {"promotion": "Manual"}}));
    world.run_until(|world| world.exists("Pod csi/agent-v2-n1"));
    world.pods("agent v1 n3", Pods::NeverTurnReady);
    world.run(60);
    assert_eq!(world.reached("agent:v2"), ["n1"]);
}
