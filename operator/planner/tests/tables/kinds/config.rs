//! ConfigMaps and Secrets that are edited in place.

use crate::world::prelude::*;

#[test]
fn config_that_is_edited_in_place_restarts_its_users_as_a_rollout() {
    let sources = json!([{"secretRef": {"name": "login"}}]);
    let with_secret = |value| {
        (v1().with(secret("login", value))).set_pod(AGENT, "/containers/0/envFrom", sources.clone())
    };
    for (first, next, name) in [
        (v1(), v1().with(config_map("config", "b")), CONFIG),
        (with_secret("YQ=="), with_secret("Yg=="), "Secret csi/login"),
    ] {
        let mut world = World::running(2, &first);
        assert_eq!(
            world.upgrade(&next),
            [
                &format!("apply {name}"),
                "apply DaemonSet csi/agent",
                "delete Pod csi/agent-v1-n1",
                "delete Pod csi/agent-v1-n2",
                "apply DaemonSet csi/agent",
            ]
        );
        assert_eq!(world.most_unserved("agent"), 1);
    }
}

#[test]
fn a_controller_that_uses_the_edited_config_is_restarted_too() {
    let first = v1().reading(CONTROLLER, "config");
    let mut world = World::running(1, &first);
    let before = world.uids("controller");
    world.upgrade(&first.with(config_map("config", "b")));
    assert_ne!(world.uids("controller"), before);
}

#[test]
fn p7_a_new_label_on_config_restarts_nothing_even_after_an_edit() {
    let edited = v1().with(config_map("config", "b"));
    let mut world = World::running(1, &v1());
    world.upgrade(&edited);
    let relabelled = edited.set(CONFIG, "/metadata/labels/a", "b");
    assert_eq!(world.upgrade(&relabelled), ["apply ConfigMap csi/config"]);
}

#[test]
fn p8_a_rollback_restarts_an_old_pod_that_started_a_container_with_the_bad_config() {
    let mut world = World::running(3, &v1());
    world.pods("agent v2", Pods::Crash);
    world.release(&agent("v2").with(config_map("config", "bad")));
    world.run(3);
    world.pods("agent v1 n3", Pods::RestartOnceAfter(1));
    let mut steps = world.settle();
    steps.retain(|step| step.contains("Pod"));
    assert_eq!(
        steps,
        ["delete Pod csi/agent-v2-n1", "delete Pod csi/agent-v1-n3"]
    );
}
