//! Jobs, queries and a chart's tests.

use crate::world::prelude::*;

const CREATE_JOB: &str = "create Job csi/holdfast-check";

fn checking(check: Value) -> World {
    let mut world = World::running(3, &v1());
    world.set_spec(json!({"checks": [check]}));
    world.release(&agent("v2"));
    world
}

fn job_check(per_node: bool) -> Value {
    json!({"name": "mounts", "job": {"perNode": per_node, "spec": job("v1")["spec"]}})
}

fn query_check(query: &str) -> Value {
    json!({"name": "errors", "prometheus": {"address": "http://prometheus", "query": query, "max": 0.01}})
}

#[test]
fn p3_a_job_runs_on_each_canary_or_once_at_the_end() {
    for (per_node, runs, reached) in [(true, 2, 2), (false, 1, 3)] {
        let mut world = checking(job_check(per_node));
        world.set_spec(json!({"upgrade": {"nodes": {"canary": 2}}}));
        world.run_until(|world| !world.times_of(CREATE_JOB).is_empty());
        world.restart_operator();
        world.upgrade(&agent("v2"));
        assert_eq!(
            (world.times_of(CREATE_JOB).len(), world.all(Kind::Job).len()),
            (runs, 0)
        );

        world.pods("migrate", Pods::Crash);
        world.release(&agent("v3"));
        world.settle();
        world.assert_state("Stalled", "RolledBack");
        world.assert_says(&["check mounts has failed"]);
        assert_eq!(
            (world.reached("agent:v3").len(), world.all(Kind::Job).len()),
            (reached, 0)
        );
    }
}

#[test]
fn p3_a_check_that_cannot_be_made_pauses_the_rollout_and_never_passes() {
    let answers: Change = |world| drop(world.answers.samples.insert("errors", vec![0.0]));
    let cases: [(Value, Change, Change, &str); 4] = [
        (query_check("errors"), |_| {}, answers, "does not answer"),
        (
            query_check("errors"),
            |world| drop(world.answers.samples.insert("errors", vec![])),
            answers,
            "no result",
        ),
        (
            query_check("errors"),
            |world| drop(world.answers.samples.insert("errors", vec![f64::NAN])),
            answers,
            "NaN",
        ),
        (
            job_check(true),
            |world| world.refuse(CREATE_JOB, Cause::Denied, "over quota"),
            World::stop_refusing,
            "over quota",
        ),
    ];
    for (check, spoil, mend, says) in cases {
        let mut world = checking(check);
        spoil(&mut world);
        world.run(60);
        world.assert_state("Reconciling", "CheckUnavailable");
        world.settle();
        world.assert_state("Stalled", "CheckUnavailable");
        world.assert_says(&[says]);
        assert_eq!(world.tags("agent"), ["v2", "v1", "v1"]);
        mend(&mut world);
        world.upgrade(&agent("v2"));
    }
}

#[test]
fn p3_a_query_that_stays_out_of_bounds_stops_a_release_at_its_canary() {
    for (query, asked) in [
        ("errors", "errors"),
        ("errors{node='$node'}", "errors{node='n1'}"),
    ] {
        let mut world = checking(query_check(query));
        world.answers.samples.insert(asked, vec![0.0, 0.5]);
        world.settle();
        world.assert_says(&["check errors has failed", "gives 0.5", "more than 0.01"]);
        assert_eq!(
            (world.reason(), world.reached("agent:v2")),
            ("RolledBack", vec!["n1"])
        );
    }
}

#[test]
fn a_query_has_the_start_limit_to_come_within_bounds() {
    let mut world = checking(query_check("errors"));
    world.answers.samples.insert("errors", vec![0.5]);
    world.run(90);
    world.answers.samples.insert("errors", vec![0.01]);
    world.upgrade(&agent("v2"));
}

#[test]
fn p3_a_charts_tests_run_only_if_a_check_asks_for_them() {
    let release = |tag| {
        agent(tag)
            .with(job(tag))
            .set(JOB, "/metadata/annotations/helm.sh~1hook", "test")
    };
    let mut world = World::running(2, &release("v1"));
    assert!(!world.exists(JOB));
    world.set_spec(json!({"checks": [{"name": "tests", "helmTests": {}}]}));
    world.upgrade(&release("v2"));
    assert!(world.times_of("create Job")[..] > world.times_of("delete Pod csi/agent-v1-n2")[..]);
    assert_eq!(world.times_of("create Job").len(), 1);
    world.pods("migrate v3", Pods::Crash);
    world.release(&release("v3"));
    world.settle();
    world.assert_state("Stalled", "RolledBack");
    world.assert_says(&["test hook"]);
}
