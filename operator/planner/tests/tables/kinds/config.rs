//! ConfigMaps and Secrets that a release edits.

use crate::world::prelude::*;

#[test]
fn p3_edited_config_restarts_its_users_with_a_copy_and_the_original_changes_last() {
    let sources = json!([{"secretRef": {"name": "login"}}]);
    let with_secret = |value| {
        (v1().with(secret("login", value))).set_pod(AGENT, "/containers/0/envFrom", sources.clone())
    };
    for (first, next, name) in [
        (v1(), v1().with(config_map("config", "b")), CONFIG),
        (with_secret("YQ=="), with_secret("Yg=="), "Secret csi/login"),
    ] {
        let mut world = World::running(2, &first);
        let mut steps = world.upgrade(&next);
        steps.retain(|it| !it.contains("DaemonSet"));
        let (copy, original) = (format!("create {name}-holdfast-*"), format!("apply {name}"));
        assert_eq!(
            steps,
            [
                &copy,
                "delete Pod csi/agent-v1-n1",
                "delete Pod csi/agent-v1-n2",
                &original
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
    let reading = |tag| agent(tag).with(role("agent", "configmaps"));
    let mut world = World::running(3, &reading("v1"));
    world.pods("agent v2", Pods::Crash);
    world.release(&reading("v2").with(config_map("config", "bad")));
    world.run(3);
    world.pods("agent v1 n3", Pods::RestartOnceAfter(1));
    let mut steps = world.settle();
    steps.retain(|step| step.contains("Pod"));
    assert_eq!(
        steps,
        ["delete Pod csi/agent-v2-n1", "delete Pod csi/agent-v1-n3"]
    );
}

/// The value that each of a workload's pods would read now.
fn values(world: &World, workload: &str) -> Vec<String> {
    let mut pods = world.all(Kind::Pod);
    pods.retain(|it| it.body["metadata"]["labels"]["app"] == workload);
    pods.sort_by_key(|it| it.body.text("/spec/nodeName").to_owned());
    let names = pods.iter().map(|it| {
        it.body
            .text("/spec/containers/0/envFrom/0/configMapRef/name")
    });
    names
        .map(|name| {
            world
                .get(&format!("ConfigMap csi/{name}"), "/data/key")
                .text("")
                .into()
        })
        .collect()
}

#[test]
fn p3_a_bad_value_reaches_only_the_canary_and_leaves_with_it() {
    let mut world = World::running(3, &v1());
    world.release_with(
        &v1().with(config_map("config", "bad")),
        json!({"nodes": {"promotion": "Manual"}}),
    );
    world.settle();
    world.add_node("n4");
    world.delete(CONFIG);
    world.run(5);
    assert_eq!(values(&world, "agent"), ["bad", "a", "a", "a"]);
    world.upgrade(&v1());
    assert_eq!(
        (values(&world, "agent"), world.all(Kind::ConfigMap).len()),
        (vec!["a".into(); 4], 1)
    );
    assert_eq!(world.times_of("delete Pod csi/agent").len(), 2);
}

#[test]
fn p7_pods_keep_their_copy_until_their_next_upgrade() {
    let edited = |value| {
        v1().reading(CONTROLLER, "config")
            .with(config_map("config", value))
    };
    let mut world = World::running(2, &edited("a"));
    world.upgrade(&edited("b"));
    world.upgrade(&edited("c"));
    assert_eq!(
        (
            world.all(Kind::ConfigMap).len(),
            world.get(CONFIG, "/data/key")
        ),
        (2, &json!("c"))
    );

    let pods = world.uids("controller");
    world.create_installation();
    world.upgrade(&edited("c"));
    world.upgrade(&edited("c").tagged(AGENT, "v2"));
    assert_eq!(
        (world.uids("controller"), world.all(Kind::ConfigMap).len()),
        (pods, 2)
    );
    world.upgrade(&edited("c").tagged(AGENT, "v2").tagged(CONTROLLER, "v2"));
    assert_eq!(world.all(Kind::ConfigMap).len(), 1);
    assert_eq!(
        [values(&world, "agent"), values(&world, "controller")].concat(),
        ["c"; 3]
    );
}

#[test]
fn p2_the_original_stays_as_it_is_for_an_old_pod_on_a_node_that_is_down() {
    let mut world = World::running(3, &v1());
    world.take_down("n3");
    let edited = v1().with(config_map("config", "b"));
    world.upgrade(&edited);
    world.upgrade(&edited.clone().tagged(AGENT, "v3"));
    assert_eq!(values(&world, "agent"), ["b", "b", "a"]);
    world.bring_back("n3");
    world.upgrade(&edited.tagged(AGENT, "v3"));
    assert_eq!(
        (values(&world, "agent"), world.get(CONFIG, "/data/key")),
        (vec!["b".into(); 3], &json!("b"))
    );
}

#[test]
fn p8_config_that_pods_read_through_the_api_is_edited_in_place() {
    let mut world = World::running(1, &v1());
    let steps = world.upgrade(
        &v1()
            .with(config_map("config", "b"))
            .with(role("agent", "configmaps")),
    );
    assert!(
        steps.iter().all(|it| !it.contains("config-holdfast")),
        "{steps:?}"
    );
    assert!(steps.contains(&"delete Pod csi/agent-v1-n1".into()));
}

/// The data that the pod on a node would read now.
fn data_on(world: &World, node: &str) -> Value {
    let pod = world.get(&format!("Pod csi/agent-v1-{node}"), "/spec/containers/0");
    let name = pod.text("/envFrom/0/configMapRef/name");
    world.get(&format!("ConfigMap csi/{name}"), "/data").clone()
}

#[test]
fn p3_a_copy_follows_what_others_put_into_the_original() {
    let release = |value| {
        v1().with(config_map("config", value))
            .set(CONFIG, "/data/blank", "")
    };
    let mut world = World::running(2, &release("a").set(CONFIG, "/data/dropped", "x"));
    world.patch(CONFIG, json!({"data": {"theirs": "1", "blank": "filled"}}));
    world.release_with(&release("b"), json!({"nodes": {"promotion": "Manual"}}));
    world.settle();
    assert_eq!(
        data_on(&world, "n1"),
        json!({"key": "b", "theirs": "1", "blank": "filled"})
    );
    assert_eq!(data_on(&world, "n2")["key"], "a");

    world.promote();
    world.settle();
    world.patch(
        CONFIG,
        json!({"data": {"theirs": null, "later": "2", "blank": "renewed"}}),
    );
    assert_eq!(world.settle(), ["apply ConfigMap csi/config-holdfast-*"]);
    assert_eq!(
        data_on(&world, "n2"),
        json!({"key": "b", "later": "2", "blank": "renewed"})
    );
}

#[test]
fn p3_a_pull_secret_is_copied_only_if_it_is_mounted_too() {
    for is_mounted in [false, true] {
        let release = |value| {
            let pulling = v1().with(secret("login", value)).set_pod(
                AGENT,
                "/imagePullSecrets",
                json!([{"name": "login"}]),
            );
            match is_mounted {
                true => pulling.set_pod(
                    AGENT,
                    "/volumes",
                    json!([{"name": "login", "secret": {"secretName": "login"}}]),
                ),
                false => pulling,
            }
        };
        let mut world = World::running(1, &release("YQ=="));
        world.upgrade(&release("Yg=="));
        let name = world
            .get("Pod csi/agent-v1-n1", "/spec/imagePullSecrets/0")
            .text("/name");
        assert_eq!(name.starts_with("login-holdfast-"), is_mounted);
        assert_eq!(
            world.get(&format!("Secret csi/{name}"), "/data/key"),
            "Yg=="
        );
    }
}

#[test]
fn p3_a_job_gets_the_copy_too_and_does_not_run_again_when_that_goes() {
    let sources = json!([{"configMapRef": {"name": "config"}}]);
    let next = v1()
        .with(config_map("config", "b"))
        .with(job("v1"))
        .set_pod(JOB, "/containers/0/envFrom", sources);
    let mut world = World::running(2, &v1());
    world.release(&next);
    world.run_until(|world| world.exists(JOB));
    let name = world
        .get(JOB, "")
        .text("/spec/template/spec/containers/0/envFrom/0/configMapRef/name");
    assert_eq!(
        (
            world.get(&format!("ConfigMap csi/{name}"), "/data/key"),
            world.get(CONFIG, "/data/key")
        ),
        (&json!("b"), &json!("a"))
    );
    world.upgrade(&next);
    world.upgrade(&next.tagged(AGENT, "v2").tagged(CONTROLLER, "v2"));
    assert_eq!(
        (
            world.times_of("create Job").len(),
            world.all(Kind::ConfigMap).len()
        ),
        (1, 1)
    );
}

#[test]
fn p3_the_original_waits_for_the_canaries_in_a_second_edit_too() {
    let mut world = World::running(2, &v1());
    world.upgrade(&v1().with(config_map("config", "b")));
    let next = v1().with(config_map("config", "c"));
    world.release_with(&next, json!({"nodes": {"promotion": "Manual"}}));
    world.settle();

    assert_eq!(
        (values(&world, "agent"), world.get(CONFIG, "/data/key")),
        (vec!["c".into(), "b".into()], &json!("b"))
    );
    world.set_spec(json!({"upgrade": {"nodes": {"promotion": "Automatic"}}}));
    world.upgrade(&next);
    assert_eq!(world.get(CONFIG, "/data/key"), "c");
}
