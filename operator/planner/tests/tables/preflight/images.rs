//! The check that new images pull.

use holdfast_planner::model::object::Kind;

use crate::world::prelude::*;

const CHECK: &str = "create Pod csi/holdfast-pull-*";

#[test]
fn p3_an_image_that_does_not_pull_restarts_no_pod_and_is_tried_again_after_a_pause() {
    let mut world = World::running(2, &v1());
    world.pods("agent v2", Pods::FailToPull);
    world.release(&renamed("v2", "nodes"));
    assert_eq!(world.run(60), NOTHING);
    world.assert_state("Stalled", "PreflightFailed");
    world.assert_says(&["agent:v2"]);
    let tries = world.times_of(CHECK);
    assert!(tries[1] - tries[0] >= 4, "{tries:?}");
    assert!(tries[2] - tries[1] > tries[1] - tries[0], "{tries:?}");

    world.pods("agent v2", Pods::Run);
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.tags("agent"), ["v2"; 2]);
    assert_eq!(world.all(Kind::Pod).len(), 3, "a check's pod is left");
}

#[test]
fn p3_an_image_whose_credentials_come_with_the_release_is_checked_before_any_pod_stops() {
    let mut world = World::running(2, &v1());
    world.pods("agent v2", Pods::FailToPull);
    let private = agent("v2").with(secret("pull", "YQ=="));
    world.release(&private.set_pod(AGENT, "/imagePullSecrets", json!([{"name": "pull"}])));
    assert_eq!(world.run(25), ["create Secret csi/pull"]);
    world.assert_state("Stalled", "PreflightFailed");
    assert_eq!(world.run(15), ["delete Secret csi/pull"]);
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(world.reached("agent:v2"), NOTHING);
}

#[test]
fn an_image_that_already_runs_is_not_checked() {
    let mut world = World::running(1, &v1());
    world.upgrade(&v1().with(config_map("config", "b")));
    assert!(world.times_of(CHECK).is_empty());
}

#[test]
fn a_check_that_has_no_answer_in_a_minute_is_a_warning() {
    let mut world = World::running(1, &v1());
    world.pods("pull-check", Pods::Hang);
    world.release(&agent("v2"));
    assert_eq!(world.run(59), NOTHING);
    world.assert_state("Reconciling", "Progressing");

    world.settle();
    world.assert_state("Ready", "Installed");
    world.assert_says(&["warning", "could not check"]);
}

#[test]
fn a_check_whose_pod_is_refused_is_a_warning() {
    let mut world = World::running(1, &v1());
    world.refuse("holdfast-pull", Cause::Denied, "no bare pods");
    world.upgrade(&agent("v2"));
    world.assert_says(&["could not check", "no bare pods"]);
}

#[test]
fn the_pod_of_a_check_is_placed_like_the_workload_and_runs_none_of_its_code() {
    let mut world = World::running(2, &v1());
    world.release(&agent("v2").set_pod(AGENT, "/nodeSelector/name", "n2"));
    world.run_until(|world| !world.times_of(CHECK).is_empty());
    let pod = world.all(Kind::Pod).pop().unwrap().body;
    assert_eq!(pod["spec"]["nodeSelector"], json!({"name": "n2"}));
    assert_eq!(pod["spec"]["containers"][0]["image"], "agent:v2");
    assert!(pod["spec"]["containers"][0]["command"].is_array());
}
