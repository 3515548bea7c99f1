//! An upgrade that fails: rollback, halt, revert and retry.

use crate::world::prelude::*;

/// Three nodes, of which the first has just been given a release that crashes.
fn crashing(upgrade: Value) -> World {
    let mut world = World::running(3, &v1());
    world.pods("agent v2", Pods::Crash);
    world.release_with(&agent("v2"), upgrade);
    assert_eq!(
        world.run(5),
        [
            "apply DaemonSet csi/agent",
            "delete Pod csi/agent-v1-n1",
            "apply DaemonSet csi/agent",
        ]
    );
    world
}

#[test]
fn p3_a_canary_that_crash_loops_is_rolled_back() {
    let mut world = crashing(json!({}));
    assert_eq!(
        world.run_until_reason("RollingBack"),
        ["apply DaemonSet csi/agent"]
    );
    world.assert_state("Reconciling", "RollingBack");

    assert_eq!(
        world.settle(),
        ["delete Pod csi/agent-v2-n1", "apply DaemonSet csi/agent"]
    );
    world.assert_state("Stalled", "RolledBack");
    world.assert_says(&["revision 2", AGENT, "node n1", "CrashLoopBackOff"]);
    assert_eq!(world.tags("agent"), ["v1"; 3]);
    assert_eq!(world.status()["current"]["number"], 1);
}

#[test]
fn p3_a_crash_loop_stops_at_max_unavailable_and_is_only_tried_again_on_request() {
    let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 2}});
    let release = |tag| agent(tag).set(AGENT, "/spec/updateStrategy", rolling.clone());
    let mut world = World::running(5, &release("v1"));
    world.pods("agent v2", Pods::Crash);
    world.release(&release("v2"));
    world.settle();
    assert_eq!(world.reached("agent:v2"), ["n1", "n2"]);
    assert_eq!(world.times_of("delete Pod csi/agent-v1").len(), 2);
    assert_eq!(world.tags("agent"), ["v1"; 5]);

    world.pods("agent v2", Pods::Run);
    world.restart_operator();
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("Stalled", "RolledBack");

    world.retry();
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.status()["current"]["number"], 3);
    assert_eq!(world.tags("agent"), ["v2"; 5]);
    assert_eq!(world.most_unserved("agent"), 2);
    assert_eq!(*world.get(AGENT, "/spec/updateStrategy"), rolling);
}

#[test]
fn a_retry_is_not_failed_by_a_crash_from_just_before_it() {
    // With no new image to check, the retry begins in the second of the crash.
    let release = v1().set_pod(AGENT, "/containers/0/args", json!(["--new"]));
    let mut world = World::running(1, &v1());
    let old = world.uids("agent");
    world.release_with(&release, json!({"onFailure": "Halt"}));
    world.run_until(|it| it.uids("agent").is_disjoint(&old));
    world.pods("agent", Pods::Crash);
    world.run_until_reason("Halted");
    world.pods("agent", Pods::Run);
    world.retry();
    world.settle();
    world.assert_state("Ready", "Installed");
}

#[test]
fn one_retry_is_one_try() {
    let mut world = crashing(json!({}));
    world.settle();
    world.retry();
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(world.reached("agent:v2"), ["n1", "n1"]);
}

#[test]
fn reverting_the_spec_after_a_rollback_is_ready_with_no_write() {
    let mut world = crashing(json!({}));
    world.settle();
    assert_eq!(world.upgrade(&v1()), NOTHING);
    assert_eq!(world.status()["target"]["number"], 1);
}

#[test]
fn p3_halt_leaves_the_failed_batch_in_place_until_a_fix_arrives() {
    let mut world = crashing(json!({"onFailure": "Halt"}));
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("Stalled", "Halted");
    assert_eq!(world.progress(), "2 waiting, 1 failed");
    assert_eq!(
        world.status()["daemonSets"][0]["failedNodes"],
        json!(["n1"])
    );

    world.upgrade(&agent("v3"));
    assert_eq!(world.tags("agent"), ["v3"; 3]);
    assert_eq!(world.reached("agent:v2"), ["n1"]);
    assert_eq!(world.most_unserved("agent"), 1);
}

#[test]
fn p3_a_halted_upgrade_goes_no_further_if_its_pod_recovers() {
    let mut world = crashing(json!({"onFailure": "Halt"}));
    world.settle();
    world.pods("agent v2", Pods::Run);
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("Stalled", "Halted");
}

#[test]
fn p5_a_halted_upgrade_is_still_repaired() {
    let mut world = crashing(json!({"onFailure": "Halt"}));
    world.settle();
    world.delete(ROLE);
    assert_eq!(world.settle(), ["create ClusterRole agent"]);
}

#[test]
fn a_halted_upgrade_goes_back_when_the_policy_or_the_spec_says_so() {
    for (release, holds, reason) in [
        (agent("v2"), "Stalled", "RolledBack"),
        (v1(), "Ready", "Installed"),
    ] {
        let mut world = crashing(json!({"onFailure": "Halt"}));
        world.settle();
        world.release_with(&release, json!({"onFailure": "Rollback"}));
        world.settle();
        world.assert_state(holds, reason);
        assert_eq!(world.tags("agent"), ["v1"; 3]);
    }
}

#[test]
fn p3_a_failed_job_or_a_crashing_controller_is_rolled_back_before_any_node_is_reached() {
    for (bad, culprit) in [
        (agent("v2").with(job("bad")), JOB),
        (agent("v2").tagged(CONTROLLER, "bad"), CONTROLLER),
    ] {
        let mut world = World::running(2, &v1());
        world.pods("bad", Pods::Crash);
        world.release(&bad);
        world.settle();
        world.assert_state("Stalled", "RolledBack");
        world.assert_says(&["was rolled back", culprit]);
        assert_eq!(world.reached("agent:v2"), NOTHING);
        assert_eq!(world.tags("controller"), ["v1"]);
        assert!(!world.exists(JOB));
    }
}

#[test]
fn p2_a_rollback_prunes_what_the_failed_release_added_and_keeps_the_accounts_uid() {
    let mut world = World::running(2, &v1());
    let uid = world.get(ACCOUNT, "/metadata/uid").clone();
    world.pods("agent v2", Pods::Crash);
    world.release(&renamed("v2", "services"));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert!(
        !world.exists("ServiceAccount csi/agent-v2") && !world.exists("ConfigMap csi/config-v2")
    );
    assert_eq!(*world.get(ACCOUNT, "/metadata/uid"), uid);
    assert_eq!(*world.get(ROLE, "/rules"), role("agent", "nodes")["rules"]);
}

#[test]
fn a_write_that_is_refused_six_times_fails_the_upgrade() {
    let mut world = World::running(1, &v1());
    world.release(&agent("v2").tagged(CONTROLLER, "v2"));
    world.run_until(|world| world.status()["target"]["number"] == 2);
    world.refuse_if(Cause::Denied, "not today", |_, step, body| {
        step.contains(AGENT) && body.to_string().contains("agent:v2")
    });
    world.settle();
    assert_eq!(
        world.times_of("apply DaemonSet csi/agent (refused)").len(),
        6
    );
    world.assert_state("Stalled", "RolledBack");
    world.assert_says(&[AGENT, "not today"]);
}

#[test]
fn p8_a_rollback_that_fails_too_says_so_and_keeps_at_it() {
    let mut world = crashing(json!({}));
    world.pods("agent v1 n1", Pods::Crash);
    world.settle();
    world.assert_state("Stalled", "RollbackFailed");

    world.pods("agent v1", Pods::Run);
    world.settle();
    world.assert_state("Stalled", "RolledBack");
}

#[test]
fn p9_what_the_failed_release_added_to_restrict_pods_goes_first() {
    let bad = agent("v2")
        .with(object("v1", "LimitRange", "small", json!({})))
        .with(object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "shut",
            json!({}),
        ));
    let mut world = World::running(1, &v1());
    world.pods("agent v2", Pods::Crash);
    world.release(&bad);
    world.run_until_it_says("CrashLoopBackOff");
    assert_eq!(
        world.settle()[..3],
        [
            "delete LimitRange csi/small",
            "delete NetworkPolicy csi/shut",
            "apply DaemonSet csi/agent",
        ]
    );
}
