//! A status or a stored revision that is lost.

use crate::world::prelude::*;

fn delete_the_revisions(world: &mut World) {
    for secret in world.revision_secrets() {
        world.delete(&secret);
    }
}

#[test]
fn p7_an_installation_that_is_restored_from_a_backup_restarts_no_pod() {
    let mut world = World::running(2, &v1());
    let pods = [world.uids("agent"), world.uids("controller")];
    world.create_installation();
    world.upgrade(&v1());
    assert_eq!([world.uids("agent"), world.uids("controller")], pods);
}

#[test]
fn p4_a_rollout_whose_status_is_lost_keeps_to_its_canary_and_can_be_rolled_back() {
    for loses_revisions in [false, true] {
        let mut world = World::running(3, &v1());
        world.pods("agent v2", Pods::CrashAfter(3));
        world.release(&agent("v2"));
        world.run(4);
        world.lose_the_status();
        if loses_revisions {
            delete_the_revisions(&mut world);
        }
        world.restart_operator();
        world.settle();
        world.assert_state("Stalled", "RolledBack");
        assert_eq!(world.reached("agent:v2"), ["n1"]);
        assert_eq!(world.tags("agent"), ["v1"; 3]);
    }
}

#[test]
fn p9_revision_secrets_that_are_deleted_are_stored_again() {
    let mut world = World::running(1, &v1());
    let secrets = world.revision_secrets();
    delete_the_revisions(&mut world);
    assert_eq!(world.settle(), NOTHING);
    assert_eq!(world.revision_secrets(), secrets);
}

#[test]
fn p4_a_lost_revision_that_the_sources_still_give_is_made_again() {
    let mut world = World::running(2, &v1());
    let pods = world.uids("agent");
    delete_the_revisions(&mut world);
    world.restart_operator();
    world.upgrade(&v1());
    assert_eq!(world.revision_secrets().len(), 1);
    assert_eq!(world.uids("agent"), pods);
}

#[test]
fn p9_no_upgrade_begins_without_a_way_back_until_someone_retries() {
    let mut world = World::running(2, &v1());
    delete_the_revisions(&mut world);
    world.restart_operator();
    world.release(&agent("v2"));
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("Stalled", "RevisionUnreadable");

    world.retry();
    world.settle();
    world.assert_state("Ready", "Installed");
    assert_eq!(world.tags("agent"), ["v2"; 2]);
    assert_eq!(world.most_unserved("agent"), 1);
}

#[test]
fn p4_a_new_operator_at_every_second_takes_the_same_steps() {
    let next = renamed("v2", "services").tagged(CONTROLLER, "v2");
    let expected = World::running(3, &v1()).upgrade(&next);

    let mut world = World::running(3, &v1());
    world.release(&next);
    let steps = (0..40).flat_map(|_| {
        world.restart_operator();
        world.run(1)
    });
    assert_eq!(Vec::from_iter(steps), expected);
}
