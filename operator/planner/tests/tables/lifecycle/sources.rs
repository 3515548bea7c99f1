//! Input that must not become a revision, or not in full.

use holdfast_planner::Blocker;

use holdfast_planner::model::digest::Digest;

use crate::world::prelude::*;

fn hook(event: &str) -> Value {
    let mut hook = job("cleanup");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": event});
    hook
}

#[test]
fn p6_a_source_that_cannot_be_read_removes_nothing_and_stops_no_repair() {
    for (blocker, holds, reason) in [
        (
            Blocker::InvalidSource("why".into()),
            "Stalled",
            "InvalidSource",
        ),
        (
            Blocker::SourceUnavailable("why".into()),
            "Reconciling",
            "SourceUnavailable",
        ),
        (
            Blocker::DigestMismatch("why".into()),
            "Reconciling",
            "DigestMismatch",
        ),
    ] {
        let mut world = World::running(1, &v1());
        world.sources_give(Err(blocker));
        world.delete(ROLE);
        assert_eq!(world.run(10), ["create ClusterRole agent"]);
        world.assert_state(holds, reason);
        world.assert_says(&["why"]);
        assert!(world.plan().unwrap().retry, "{reason}");
    }
}

#[test]
fn p7_a_new_leader_that_is_still_reading_the_sources_leaves_the_status_as_it_is() {
    let mut world = World::running(1, &v1());
    world.sources_give(Err(Blocker::Reading));
    assert_eq!(json!(world.plan().unwrap().status), *world.status());
}

#[test]
fn p6_a_file_that_has_become_empty_is_a_broken_source() {
    let mut world = World::running(1, &v1());
    world.notes.empty_files.insert("node.yaml".into());
    world.release(&v1().without(AGENT));
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("Stalled", "InvalidSource");
    world.assert_says(&["node.yaml", AGENT]);
}

#[test]
fn a_file_that_was_always_empty_is_harmless() {
    let mut world = World::new(1);
    world.notes.empty_files.insert("extras.yaml".into());
    world.upgrade(&v1().with(service("api")));
    assert_eq!(world.upgrade(&v1()), ["delete Service csi/api"]);
}

#[test]
fn p1_an_outgoing_operator_does_not_put_its_own_bundle_back() {
    let mut world = World::new(1);
    world.set_spec(json!({"sources": [{"bundle": {"name": "csi"}}]}));
    world.upgrade(&agent("v2"));
    world.answers.replica_is_outdated = true;
    world.release(&v1());
    assert_eq!(world.settle(), NOTHING);
    assert_eq!(world.status()["target"]["number"], 1);
}

#[test]
fn a_spec_field_of_a_newer_operator_is_named_and_stops_repairs() {
    let mut world = World::running(1, &v1());
    world.set_spec(json!({"telepathy": true}));
    world.delete(ROLE);
    assert_eq!(world.settle(), NOTHING);
    world.assert_state("Stalled", "Unsupported");
    world.assert_says(&["spec.telepathy"]);
}

#[test]
fn p6_delete_rollback_and_test_hooks_are_named_and_never_installed() {
    for event in ["pre-delete", "post-rollback", "test"] {
        let world = World::running(1, &v1().with(hook(event)));
        assert!(!world.exists(JOB), "{event}");
        world.assert_says(&["not installed", JOB, event]);
    }
}

/// An operator that knew no hooks has installed and stored a delete hook as an ordinary Job.
fn with_a_hook_from_an_older_operator() -> World {
    let release = v1().with(hook("pre-delete"));
    let mut stored = release.revision();
    let hook = stored.hooks.remove(0);
    stored.objects.insert(hook.key.clone(), hook);
    let mut world = World::new(2);
    world.sources_give(Ok(stored));
    world.settle();
    assert!(world.exists(JOB));
    world.restart_operator();
    world.release(&release);
    world
}

#[test]
fn p7_a_delete_hook_that_an_older_operator_stored_is_removed_with_no_rollout() {
    let mut world = with_a_hook_from_an_older_operator();
    assert_eq!(world.settle(), ["delete Job csi/migrate"]);
    world.assert_state("Ready", "Installed");
    world.assert_says(&["not installed", JOB]);
    assert_eq!(world.status()["target"]["number"], 1);
}

#[test]
fn p6_a_rollback_does_not_run_a_delete_hook_that_an_older_operator_stored() {
    let mut world = with_a_hook_from_an_older_operator();
    world.delete(JOB);
    world.pods("agent v2", Pods::Crash);
    world.release(&agent("v2"));
    let steps = world.settle();
    world.assert_state("Stalled", "RolledBack");
    assert!(steps.iter().all(|step| !step.contains(JOB)), "{steps:?}");
}

#[test]
fn p7_a_tag_that_has_moved_starts_no_upgrade_until_something_else_changes() {
    let changes: [fn(&mut World); 3] = [
        World::retry,
        |world| world.set_spec(json!({"images": [{"name": "a", "newTag": "b"}]})),
        |world| world.notes.pinned = Some(Digest::of(&"another source has changed")),
    ];
    for change in changes {
        let mut world = World::new(1);
        world.notes.pinned = Some(Digest::of(&()));
        world.upgrade(&v1());
        world.restart_operator();
        world.set_spec(json!({"upgrade": {"timeout": "5m"}}));
        assert_eq!(world.upgrade(&agent("v2")), NOTHING);
        world.assert_says(&["other content than for revision 1"]);
        change(&mut world);
        world.upgrade(&agent("v2"));
        assert_eq!(
            (world.tags("agent"), world.message()),
            (vec!["v2".into()], "revision 2 is running")
        );
    }
}
