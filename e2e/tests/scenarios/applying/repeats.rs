//! Lists that repeat a key, which `kubectl apply` takes and server-side apply does not.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn repeated_items_have_the_effect_that_kubectl_gives() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        the_last_value_of_an_env_counts,
        a_port_keeps_both_its_names_through_a_repair_and_an_upgrade,
        adopting_them_restarts_no_pod_and_a_release_can_drop_them,
    );
}

fn var(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn ports(names: &[&str]) -> Value {
    Value::from_iter(
        names
            .iter()
            .map(|name| json!({"name": name, "containerPort": 8080, "protocol": "TCP"})),
    )
}

async fn the_last_value_of_an_env_counts(case: Case<'_>) {
    case.add_nodes(1).await;
    let release = |tag| {
        let app = with_pod(
            case.app(tag),
            "/containers/0/env",
            json!([var("LEVEL", "a"), var("LEVEL", "b")]),
        );
        [with_pod(
            app,
            "/imagePullSecrets",
            json!([{"name": "pull"}, {"name": "pull"}]),
        )]
    };
    for tag in ["v1", "v2"] {
        let message = case.roll_out(&release(tag)).await;
        assert_says(&message, &["sets LEVEL more than once"]);
        assert_eq!(message.matches("warning").count(), 1, "{message}");
        let pod = case.pods("app").await.remove(0);
        assert_eq!(
            pod["spec"]["containers"][0]["env"],
            json!([var("LEVEL", "b")])
        );
    }
}

async fn a_port_keeps_both_its_names_through_a_repair_and_an_upgrade(case: Case<'_>) {
    case.add_nodes(1).await;
    let at = "/spec/template/spec/containers/0/ports";
    let release = |tag, names| [with(case.daemon_set(tag), at, ports(names))];
    let both = ["health", "metrics"];
    case.roll_out(&release("v1", &both)).await;
    assert_eq!(
        case.pods("daemon").await[0]["spec"]["containers"][0]["ports"],
        ports(&both)
    );

    case.run(&format!(
        r#"patch daemonset daemon --type=json --patch=[{{"op":"remove","path":"{at}/1"}}]"#
    ))
    .await;
    case.wait_field("DaemonSet", "daemon", at, ports(&both))
        .await;
    for (tag, names) in [("v2", &both[..]), ("v3", &both[1..])] {
        case.roll_out(&release(tag, names)).await;
        assert_eq!(
            case.pods("daemon").await[0]["spec"]["containers"][0]["ports"],
            ports(names)
        );
    }
}

async fn adopting_them_restarts_no_pod_and_a_release_can_drop_them(case: Case<'_>) {
    case.add_nodes(1).await;
    let env = json!([
        var("A", "1"),
        var("LEVEL", "a"),
        var("B", "1"),
        var("LEVEL", "b"),
        var("C", "1")
    ]);
    let app = with_pod(case.app("v1"), "/containers/0/env", env);
    let release = [with_pod(
        app,
        "/containers/0/ports",
        ports(&["health", "metrics", "admin"]),
    )];
    case.install_by_hand(&release).await;
    case.wait_pods("app", &["v1"]).await;
    let pods = case.uids("app").await;
    case.adopt(&release).await;
    assert_eq!(case.uids("app").await, pods);

    let env = async || case.pods("app").await[0]["spec"]["containers"][0]["env"].take();
    let before = env().await;
    case.roll_out(&[with_pod(
        release[0].clone(),
        "/containers/0/image",
        json!(case.image("v1.1")),
    )])
    .await;
    assert_eq!(env().await, before);

    case.roll_out(&[case.app("v2")]).await;
    let container = case.pods("app").await[0]["spec"]["containers"][0].take();
    assert!(
        container["env"].is_null() && container["ports"].is_null(),
        "{container}"
    );
}
