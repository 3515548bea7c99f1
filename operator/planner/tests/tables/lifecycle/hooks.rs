//! Helm's hooks: when they run, in which order, and what becomes of their objects.

use crate::world::prelude::*;

fn hooked(mut object: Value, events: &str, weight: i32, policy: &str) -> Value {
    object["metadata"]["annotations"] = json!({
        "helm.sh/hook": events,
        "helm.sh/hook-weight": weight.to_string(),
        "helm.sh/hook-delete-policy": policy,
    });
    object
}

/// The Job `migrate`, with the default policy.
fn at(events: &str) -> Value {
    hooked(job("v1"), events, 0, "")
}

const CREATE: &str = "create Job csi/migrate";
const DELETE: &str = "delete Job csi/migrate";
const APPLY: &str = "apply Deployment csi/controller";

#[test]
fn hooks_run_by_weight_before_and_after_all_else_and_go_by_their_policies() {
    let release = controller("v2")
        .with(hooked(
            config_map("z-first", "a"),
            "pre-upgrade",
            -1,
            "hook-succeeded",
        ))
        .with(hooked(config_map("unused", "a"), "pre-install", 0, ""))
        .with(at("pre-upgrade, post-upgrade"));
    let mut world = World::running(1, &v1().with(config_map("old", "a")));
    let steps = world.upgrade(&release);
    let first = [
        "create ConfigMap csi/z-first",
        CREATE,
        "delete ConfigMap csi/z-first",
    ];
    assert_eq!(
        steps,
        [
            &first[..],
            &[APPLY, DELETE, CREATE, "delete ConfigMap csi/old"]
        ]
        .concat()
    );

    world.delete(JOB);
    world.restart_operator();
    assert_eq!(world.settle(), NOTHING);
}

#[test]
fn a_post_hook_waits_for_the_last_node() {
    let mut world = World::running(3, &v1());
    let steps = world.upgrade(&agent("v2").with(at("post-upgrade")));
    assert_eq!(
        steps[steps.len() - 3..],
        [
            "delete Pod csi/agent-v1-n3",
            "apply DaemonSet csi/agent",
            CREATE
        ]
    );
}

#[test]
fn a_post_hook_does_not_wait_for_pods_that_need_it_and_does_not_run_for_pods_that_crash() {
    for (pods, runs) in [(Pods::NeverTurnReady, true), (Pods::Crash, false)] {
        let mut world = World::running(1, &v1());
        world.pods("controller v2", pods);
        world.release(&controller("v2").with(at("post-upgrade")));
        assert!(!world.run(30).contains(&CREATE.into()));
        assert_eq!(world.run(50).contains(&CREATE.into()), runs);
        world.pods("controller v2", Pods::Run);
        world.settle();
        assert_eq!(
            world.reason(),
            if runs { "Installed" } else { "RolledBack" }
        );
    }
}

#[test]
fn p3_a_failed_hook_fails_the_release() {
    for (events, policy, steps) in [
        ("pre-upgrade", "hook-failed", vec![CREATE, DELETE]),
        ("post-upgrade", "", vec![APPLY, CREATE, APPLY, DELETE]),
    ] {
        let mut world = World::running(1, &v1());
        world.pods("migrate", Pods::Crash);
        world.release(&controller("v2").with(hooked(job("v1"), events, 0, policy)));
        assert_eq!(world.settle(), steps);
        world.assert_state("Stalled", "RolledBack");
        world.assert_says(&[JOB, events]);
    }
}

#[test]
fn a_failed_install_hook_runs_again_on_a_retry() {
    let mut world = World::new(1);
    world.pods("migrate", Pods::Crash);
    world.release(&v1().with(at("pre-install")));
    assert_eq!(world.settle(), ["create Namespace csi", CREATE]);
    world.assert_state("Stalled", "InstallFailed");
    world.pods("migrate", Pods::Run);
    world.retry();
    assert_eq!(world.settle()[..2], [DELETE, CREATE]);
    world.assert_state("Ready", "Installed");
}

#[test]
fn p9_a_rollback_runs_its_hooks_once_and_none_can_block_it() {
    for hook in [Pods::Run, Pods::Crash, Pods::Hang] {
        let good = v1().with(at("pre-rollback"));
        let mut world = World::running(1, &good);
        world.pods("controller v2", Pods::Crash);
        world.pods("migrate", hook);
        world.release(&controller("v2"));
        let mut steps = world.settle();
        steps.retain(|it| it != DELETE);
        assert_eq!(steps, [APPLY, CREATE, APPLY], "{hook:?}");
        assert!(world.times_of(APPLY)[1] - world.times_of(CREATE)[0] <= 62);
        world.assert_state("Stalled", "RolledBack");
        assert_eq!(
            world.status()["warnings"]
                .to_string()
                .contains("gone on without"),
            hook != Pods::Run
        );
        assert_eq!(world.upgrade(&good), NOTHING);
    }
}

#[test]
fn p2_a_hooks_object_that_a_pod_uses_is_updated_in_place() {
    let release = |value| {
        v1().with(hooked(
            config_map("config", value),
            "pre-install,pre-upgrade",
            0,
            "before-hook-creation,hook-succeeded",
        ))
    };
    let mut world = World::running(1, &release("a"));
    assert_eq!(world.upgrade(&release("b")), ["apply ConfigMap csi/config"]);
}

#[test]
fn a_ttl_is_withheld_until_the_success_is_recorded() {
    let mut hook = at("pre-upgrade");
    hook.set("/spec/ttlSecondsAfterFinished", 0);
    let mut world = World::running(1, &v1());
    world.release(&v1().with(hook));
    world.run_until(|it| it.exists(JOB));
    assert!(world.get(JOB, "/spec/ttlSecondsAfterFinished").is_null());
    assert_eq!(world.settle(), ["apply Job csi/migrate"]);
}

#[test]
fn p7_a_restore_and_a_newer_operator_run_no_hook() {
    let release = v1().with(at("pre-install,pre-upgrade"));
    let mut world = World::running(1, &release);
    world.lose_the_status();
    assert!(world.settle().iter().all(|it| it.starts_with("apply")));

    let mut stored = release.revision();
    let hook = stored.hooks.remove(0);
    stored.objects.insert(hook.key.clone(), hook);
    let mut world = World::new(1);
    world.sources_give(Ok(stored));
    world.settle();
    world.restart_operator();
    assert_eq!(world.upgrade(&release), NOTHING);
}

#[test]
fn p6_delete_hooks_run_only_in_an_uninstall_that_goes_on() {
    let release = node_plugin()
        .with(driver())
        .with(at("pre-delete,post-delete"));
    for (policy, has_volume, runs) in [
        ("Delete", false, 2),
        ("Orphan", false, 0),
        ("Purge", true, 0),
    ] {
        let mut world = World::running(1, &release);
        has_volume.then(|| world.add(volume()));
        world.set_spec(json!({"deletionPolicy": policy}));
        world.settle();
        world.delete(INSTALLATION);
        let steps = world.settle();
        assert_eq!(world.times_of(CREATE).len(), runs, "{policy}");
        if runs > 0 {
            assert_eq!(
                [&steps[0], &steps[steps.len() - 2], &steps[steps.len() - 1]],
                [CREATE, CREATE, DELETE]
            );
        }
    }
}

#[test]
fn p6_delete_hooks_wait_for_a_person_while_users_have_objects_and_after_a_failure() {
    let mut world = World::running(1, &v1().with(widgets(&["v1"])).with(at("pre-delete")));
    world.add(widget("v1"));
    world.pods("migrate", Pods::Crash);
    world.delete(INSTALLATION);
    assert_eq!(world.run(600), NOTHING);
    world.assert_state("Stalled", "AwaitingRetry");

    world.retry();
    world.run_until(|it| it.exists(JOB));
    world.delete(ROLE);
    assert_eq!(world.run(600), NOTHING);
    world.assert_says(&[JOB, "pre-delete", "holdfast retry"]);
    world.pods("migrate", Pods::Run);
    world.retry();
    world.settle();
    assert!(!world.exists(INSTALLATION));
}

#[test]
fn p6_what_a_hook_has_made_once_outlives_an_upgrade_and_a_secret_an_uninstall_too() {
    let once = |object| hooked(object, "pre-install,pre-upgrade", 0, "");
    let first = v1()
        .with(once(secret("key", "YQ==")))
        .with(once(config_map("id", "a")))
        .with(at("pre-install"));
    let mut world = World::running(1, &first);
    world.release(&v1());
    let foretold = crate::explain::changes(&world);
    assert_eq!(
        foretold,
        [
            "Keep ConfigMap csi/id",
            "Keep Secret csi/key",
            "Prune Job csi/migrate"
        ]
    );
    assert_eq!(world.settle(), [DELETE]);
    world.delete(INSTALLATION);
    world.settle();
    assert!(!world.exists(INSTALLATION) && world.exists("Secret csi/key"));
}

#[test]
fn p9_a_rollback_restores_what_the_failed_releases_hooks_have_changed() {
    let settings = |value| {
        hooked(
            config_map("settings", value),
            "pre-install,pre-upgrade",
            0,
            "",
        )
    };
    for later in [
        settings("bad"),
        config_map("settings", "bad"),
        hooked(
            config_map("settings", "bad"),
            "pre-upgrade",
            0,
            "hook-succeeded",
        ),
    ] {
        let mut world = World::running(1, &v1().with(settings("good")));
        world.pods("controller v2", Pods::Crash);
        world.release(&controller("v2").with(later));
        let steps = world.settle();
        world.assert_state("Stalled", "RolledBack");
        assert_eq!(world.get("ConfigMap csi/settings", "/data/key"), "good");
        assert_eq!(steps.last().unwrap(), APPLY);
    }
}

#[test]
fn an_object_that_becomes_a_hook_has_the_hooks_content() {
    let mut world = World::running(1, &v1().with(config_map("settings", "a")));
    world.release(&v1().with(hooked(config_map("settings", "b"), "pre-upgrade", 0, "")));
    assert_eq!(
        crate::explain::changes(&world),
        ["Run ConfigMap csi/settings"]
    );
    world.settle();
    assert_eq!(world.get("ConfigMap csi/settings", "/data/key"), "b");
}
