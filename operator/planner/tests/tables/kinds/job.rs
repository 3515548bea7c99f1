//! A Job runs once for each change of its manifest.

use crate::world::prelude::*;

const TTL: &str = "/spec/ttlSecondsAfterFinished";
const RUN_AGAIN: [&str; 2] = ["delete Job csi/migrate", "create Job csi/migrate"];

fn runs(world: &World) -> usize {
    world.times_of("create Job").len()
}

#[test]
fn a_job_runs_once_for_each_change_and_for_a_recreated_webhook_but_not_when_it_expires() {
    let release = |tag, job_tag| {
        (agent(tag)
            .with(service("hook"))
            .with(webhook("widgets"))
            .with(job(job_tag)))
        .set(JOB, TTL, 0)
    };
    let mut world = World::running(1, &release("v1", "v1"));
    assert_eq!((runs(&world), world.exists(JOB)), (1, false));
    world.upgrade(&release("v2", "v1"));
    assert_eq!(runs(&world), 1);
    world.upgrade(&release("v2", "v2"));
    assert_eq!(runs(&world), 2);
    world.delete(WEBHOOK);
    world.upgrade(&release("v2", "v2"));
    assert_eq!((runs(&world), world.exists(JOB)), (3, false));
}

#[test]
fn a_ttl_is_withheld_until_the_completion_is_recorded() {
    let mut world = World::new(1);
    world.pods("migrate", Pods::Hang);
    world.release(&v1().with(job("v1")).set(JOB, TTL, 60));
    world.run(10);
    assert!(world.get(JOB, TTL).is_null());
    world.assert_says(&[JOB, "not completed"]);

    world.pods("migrate", Pods::Run);
    assert_eq!(world.settle(), ["apply Job csi/migrate"]);
    assert_eq!(world.get(JOB, TTL), 60);
}

#[test]
fn a_changed_job_is_deleted_and_created_again() {
    let mut world = World::running(1, &v1().with(job("v1")));
    assert_eq!(world.upgrade(&v1().with(job("v2"))), RUN_AGAIN);
}

#[test]
fn a_rollback_runs_the_old_job_again() {
    let mut world = World::running(1, &v1().with(job("v1")));
    world.pods("migrate v2", Pods::Crash);
    world.release(&v1().with(job("v2")));
    assert_eq!(world.settle(), [RUN_AGAIN, RUN_AGAIN].concat());
    world.assert_state("Stalled", "RolledBack");
    assert_eq!(
        world.get(JOB, "/spec/template/spec/containers/0/image"),
        "migrate:v1"
    );
}

#[test]
fn a_failed_job_runs_again_on_a_retry_or_a_new_revision() {
    let first = v1().with(job("v1"));
    for (retries, next) in [
        (true, first.clone()),
        (false, first.clone().with(service("api"))),
    ] {
        let mut world = World::new(1);
        world.pods("migrate", Pods::Crash);
        world.release(&first);
        world.settle();
        world.assert_state("Stalled", "InstallFailed");
        assert_eq!(runs(&world), 1);

        world.pods("migrate", Pods::Run);
        if retries {
            world.retry();
        }
        world.upgrade(&next);
        assert_eq!(runs(&world), 2);
    }
}
