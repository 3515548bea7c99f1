//! What is in the sources and must not be installed, pruned, blanked or printed.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn p6_hooks_placeholders_empty_files_and_typos_do_no_harm() {
    let site = Site::with_nodes(1).await;
    let operator = &site.operator;
    cases!(site;
        delete_rollback_and_test_hooks_are_never_installed,
        what_a_chart_says_to_keep_outlives_a_prune_and_an_uninstall,
        a_key_that_has_become_empty_is_a_broken_source,
        a_packed_file_that_has_become_empty_is_one_too,
        filled_placeholders_survive_repair_and_upgrade,
        filled_placeholders_survive_adoption,
        no_typo_in_a_secret_gets_its_value_printed,
        no_mark_that_steers_a_terminal_is_printed,
    );
    assert!(!operator.log().contains("hunter2"));
    assert!(!operator.log().contains(HOSTILE));
}

const HOSTILE: [char; 3] = ['\u{202e}', '\u{2028}', '\u{9b}'];

fn config(name: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"a": "1"}}))
}

fn annotated(object: Value, name: &str, value: &str) -> Value {
    with(object, "/metadata/annotations", json!({name: value}))
}

async fn delete_rollback_and_test_hooks_are_never_installed(case: Case<'_>) {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "any"}]});
    let job = |name| job(name, "any");
    let hook = |object, events| annotated(object, "helm.sh/hook", events);
    let release = [
        config("settings"),
        hook(config("settings"), "post-delete"),
        hook(job("uninstall"), "pre-delete"),
        hook(job("undo"), "pre-rollback,post-rollback"),
        hook(object("v1", "Pod", "probe", json!({"spec": pod})), "test"),
        hook(job("migrate"), "pre-install,pre-delete"),
    ];
    let mark = case.mark().await;
    assert_says(
        &case.roll_out(&release).await,
        &["not installed", "uninstall", "undo", "probe"],
    );
    let mut written = Vec::from_iter(case.writes(mark).await.into_iter().map(|it| it.name));
    written.retain(|name| *name != case.name);
    assert_eq!(written, ["migrate", "settings"]);
}

async fn what_a_chart_says_to_keep_outlives_a_prune_and_an_uninstall(case: Case<'_>) {
    case.add_nodes(1).await;
    let kept = |object| annotated(object, "helm.sh/resource-policy", "keep");
    let old_app = kept(case.workload("Deployment", "old", "v1"));
    case.roll_out(&[
        kept(config("dropped")),
        kept(config("last")),
        config("plain"),
        old_app,
    ])
    .await;

    case.roll_out(&[kept(config("last")), case.app("v1")]).await;
    case.wait_gone("ConfigMap", &case.key("plain")).await;
    assert_says(
        &case.status().await["kept"].to_string(),
        &["dropped", "old"],
    );
    case.uninstall("Delete").await;
    for name in ["dropped", "last"] {
        assert!(case.exists("ConfigMap", &case.key(name)).await, "{name}");
    }
    case.wait_pods("old", &["v1"]).await;
    case.wait_pods("app", &[]).await;
}

async fn a_key_that_has_become_empty_is_a_broken_source(case: Case<'_>) {
    let publish = async |data: Value| {
        let source = object("v1", "ConfigMap", &case.name, json!({"data": data}));
        case.apply(&with(source, "/metadata/namespace", json!("default")))
            .await
    };
    let [a, b, c] = ["a", "b", "c"].map(|name| yaml(&[config(name)]));
    publish(json!({"a.yaml": a, "b.yaml": b, "c.yaml": c, "unused.yaml": ""})).await;
    let sources = json!({"sources": [{"configMap": {"namespace": "default", "name": case.name}}]});
    case.release_with("", sources).await;
    case.reason("Installed").await;

    publish(json!({"a.yaml": a, "b.yaml": b, "unused.yaml": ""})).await;
    case.wait_gone("ConfigMap", &case.key("c")).await;
    publish(json!({"a.yaml": a, "b.yaml": "", "unused.yaml": ""})).await;
    assert_says(&case.reason("InvalidSource").await, &["b.yaml", "empty"]);
    case.assert_stays("ConfigMap", &case.key("b")).await;

    publish(json!({"a.yaml": a, "unused.yaml": ""})).await;
    case.wait_gone("ConfigMap", &case.key("b")).await;
}

async fn a_packed_file_that_has_become_empty_is_one_too(case: Case<'_>) {
    let pack = async |b: &str| {
        case.write_file(&case.key("a.yaml"), yaml(&[config("a")]));
        let folder = case.write_file(&case.key("b.yaml"), b);
        let pack = case.holdfast(&["pack", &case.name, "-n", &case.name, "-f"]);
        pack.args([folder.parent().unwrap()]).success().await
    };
    case.kubectl_apply(&pack(&yaml(&[config("b")])).await).await;
    case.reason("Installed").await;

    let packed = pack("").await;
    let plan = case
        .holdfast(&["plan", "-f", "-"])
        .stdin(packed.clone())
        .output()
        .await;
    assert_says(&plan.stdout, &["refused: b.yaml has become empty"]);
    case.kubectl_apply(&packed).await;
    case.reason("InvalidSource").await;
    assert!(case.exists("ConfigMap", &case.key("b")).await);
}

fn placeholders(case: &Case, note: &str) -> [Value; 3] {
    let secret = json!({"type": "kubernetes.io/tls", "data": {"tls.crt": "", "tls.key": ""}});
    let hook = json!({
        "name": "hook.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": case.name, "name": "hook"}}, "rules": [],
    });
    let hooks = object(
        "admissionregistration.k8s.io/v1",
        WEBHOOK,
        &case.name,
        json!({"webhooks": [hook]}),
    );
    let app = with_pod(
        case.app("v1"),
        "/volumes",
        json!([{"name": "cert", "secret": {"secretName": "cert"}}]),
    );
    let secret = case.own(object("v1", "Secret", "cert", secret));
    [
        annotated(secret, "note", note),
        annotated(hooks, "note", note),
        case.own(app),
    ]
}

async fn fill(case: &Case<'_>, manager: &str) {
    let value = BASE64_STANDARD.encode("filled");
    let rules = json!([{"apiGroups": ["example.com"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}]);
    for (kind, name, patch) in [
        (
            "Secret",
            "cert",
            json!({"data": {"tls.crt": value, "tls.key": value}}),
        ),
        (
            WEBHOOK,
            &case.name,
            json!({"webhooks": [{"name": "hook.example.com", "rules": rules}]}),
        ),
    ] {
        let manager = format!("--field-manager={manager}");
        case.kubectl(&[
            "patch",
            kind,
            name,
            "-n",
            &case.name,
            &manager,
            "-p",
            &patch.to_string(),
        ])
        .await;
    }
}

async fn assert_filled(case: &Case<'_>, note: &str) {
    let is_written = |it: &Value| it["metadata"]["annotations"]["note"] == note;
    let secret = case
        .wait_for("Secret", &case.key("cert"), "to be written", is_written)
        .await;
    assert_eq!(secret["data"]["tls.key"], BASE64_STANDARD.encode("filled"));
    let hooks = case
        .wait_for(WEBHOOK, &case.name, "to be written", is_written)
        .await;
    assert_eq!(
        hooks["webhooks"][0]["rules"][0]["apiGroups"][0],
        "example.com"
    );
}

async fn filled_placeholders_survive_repair_and_upgrade(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&placeholders(&case, "1")).await;
    fill(&case, "controller").await;
    case.patch(
        "Secret",
        &case.key("cert"),
        json!({"metadata": {"annotations": {"note": "drift"}}}),
    )
    .await;
    assert_filled(&case, "1").await;

    case.roll_out(&placeholders(&case, "2")).await;
    assert_filled(&case, "2").await;
    let retyped = with(
        placeholders(&case, "2")[0].clone(),
        "/type",
        json!("Opaque"),
    );
    case.assert_refused(&[retyped], &["could lose data", "controller has put keys"])
        .await;
}

/// By a controller, and by the very tool that installed them.
async fn filled_placeholders_survive_adoption(first: Case<'_>) {
    for (case, manager) in [
        (first.neighbour("a"), "controller"),
        (first.neighbour("b"), "kubectl-create"),
    ] {
        case.add_nodes(1).await;
        case.apply(&object("v1", "Namespace", &case.name, json!({})))
            .await;
        let create = case.program("kubectl").await.args(["create", "-f", "-"]);
        create
            .stdin(yaml(&placeholders(&case, "1")))
            .success()
            .await;
        fill(&case, manager).await;
        case.wait_pods("app", &["v1"]).await;
        let pods = case.uids("app").await;

        for note in ["2", "3"] {
            case.release_with(&placeholders(&case, note), json!({"adopt": "Unowned"}))
                .await;
            case.reason("Installed").await;
            assert_filled(&case, note).await;
        }
        assert_eq!(case.uids("app").await, pods);
    }
}

async fn no_typo_in_a_secret_gets_its_value_printed(case: Case<'_>) {
    for (kind, fields, cause) in [
        ("Secret", "stringdata: {p: hunter2}", "write stringData"),
        ("secret", "stringData: {p: hunter2}", "kind: Secret"),
        (
            "Secert",
            "stringData: {p: hunter2}",
            "does not serve Secert",
        ),
        ("Secret", "stringData: {p:hunter2}", "space missing"),
    ] {
        let inline = format!("apiVersion: v1\nkind: {kind}\nmetadata: {{name: login}}\n{fields}\n");
        let wanted = case.manifest("", json!({"sources": [{"inline": inline}]}));
        let plan = case
            .holdfast(&["plan", "-f", "-"])
            .stdin(wanted.to_string())
            .output()
            .await;
        assert_says(&plan.stdout, &[cause]);
        assert!(!format!("{plan:?}").contains("hunter2"), "{plan:?}");
        case.apply(&wanted).await;
        case.says("Stalled", &[cause]).await;
        assert!(!case.status().await.to_string().contains("hunter2"));
    }
    assert!(
        !json!(case.list("Event", "").await)
            .to_string()
            .contains("hunter2")
    );
}

async fn no_mark_that_steers_a_terminal_is_printed(case: Case<'_>) {
    let name = format!("{}a\u{202e}b\u{2028}c\u{9b}d", case.name);
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        &name,
        json!({}),
    );
    let escaped = r"\u009b";
    let inline = role.to_string().replace('\u{9b}', escaped);
    let wanted = case.manifest("", json!({"sources": [{"inline": inline}]}));
    let mut printed = Vec::new();
    for format in [&[][..], &["-o", "json"], &["-o", "yaml"]] {
        let plan = case.holdfast(&["plan", "-f", "-"]).args(format);
        printed.push(plan.stdin(wanted.to_string()).output().await.stdout);
    }
    printed.push(
        case.holdfast(&["pack", "x", "-f", "-"])
            .stdin(inline)
            .success()
            .await,
    );
    case.apply(&wanted).await;
    case.reason("Installed").await;
    printed.push(
        case.holdfast(&["status", &case.name, "-o", "json"])
            .success()
            .await,
    );
    for text in printed {
        assert!(
            text.contains("ClusterRole") && !text.contains(HOSTILE),
            "{text:?}"
        );
    }
}
