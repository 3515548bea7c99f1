//! The checks of `spec.checks`, and custom resources that follow kstatus.

use holdfast_e2e::{Behaviour, Port, programs};
use serde_json::{Value, json};

use crate::support::*;

async fn install(case: &Case<'_>, more: &[Value]) {
    case.add_nodes(2).await;
    case.roll_out(&[&[case.daemon_set("v1")], more].concat())
        .await;
}

async fn release(case: &Case<'_>, tag: &str, more: &[Value], check: Value) {
    let spec = json!({"checks": [check], "upgrade": {"startLimit": "6s"}});
    case.release_with(&[&[case.daemon_set(tag)], more].concat(), spec)
        .await;
}

async fn a_job_runs_on_the_canary(case: Case<'_>) {
    let check = |tag| json!({"name": "mounts", "job": {"perNode": true, "spec": job("check", &case.image(tag))["spec"]}});
    install(&case, &[]).await;
    release(
        &case,
        "v2",
        &[],
        with(check("good"), "/job/spec/templat", json!({})),
    )
    .await;
    assert_says(
        &case.reason("PreflightFailed").await,
        &["check mounts", "templat"],
    );

    case.set_image("absent", Behaviour::PullFails);
    release(&case, "v2", &[], check("absent")).await;
    case.reason("CheckUnavailable").await;
    let pods = case
        .list("Pod", &format!("holdfast.dev/check={}", case.name))
        .await;
    assert_eq!(pods[0]["spec"]["nodeName"], case.node(1));
    case.wait_pods("daemon", &["v2", "v1"]).await;
    release(&case, "v2", &[], check("good")).await;
    case.ready().await;

    case.set_image("fails", Behaviour::Crashes);
    let mark = case.mark().await;
    release(
        &case,
        "v3",
        &[],
        with(check("fails"), "/job/spec/backoffLimit", json!(0)),
    )
    .await;
    assert_says(
        &case.reason("RolledBack").await,
        &["check mounts has failed", "exited with code 1"],
    );
    let deletes = case.deletes(mark, "pods").await;
    assert_eq!(
        deletes
            .iter()
            .filter(|it| it.name.starts_with("daemon-"))
            .count(),
        2
    );
    assert_prints(
        &holdfast(&case, &format!("logs {}", case.name)).await,
        0,
        "== Pod ...holdfast-check-\n== Job ...holdfast-check-\nBackoffLimitExceeded",
    );
}

fn with_status(case: &Case<'_>) -> [Value; 2] {
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = with(
        case.crd(&[("v1", json!({}))]),
        "/spec/versions/0/schema/openAPIV3Schema/properties/status",
        status,
    );
    [crd, case.resource("v1", "one", json!({}))]
}

async fn an_expression_judges_an_object(case: Case<'_>) {
    let (more, kind) = (with_status(&case), case.kind());
    let check = |healthy| json!({"name": "phase", "object": {"target": {"kind": kind}, "healthy": healthy, "failed": "status.phase == 'Failed'"}});
    install(&case, &more).await;
    let file = case.manifest(
        &[&[case.daemon_set("v1")], &more[..]].concat(),
        json!({"checks": [check("status.phase ==")]}),
    );
    let plan = case
        .holdfast(&["plan", "-f", "-"])
        .stdin(file.to_string())
        .output()
        .await;
    assert_prints(&plan, 3, "check phase: `healthy` does not compile");

    release(&case, "v2", &more, check("status.phase == 'Installed'")).await;
    assert_says(
        &case.reason("CheckUnavailable").await,
        &["phase, which is not there"],
    );
    case.patch(
        &kind,
        &case.key("one"),
        json!({"status": {"phase": "Failed"}}),
    )
    .await;
    assert_says(&case.reason("RolledBack").await, &["`failed` is true"]);
}

async fn a_resource_that_says_it_has_failed_is_not_healthy(case: Case<'_>) {
    install(&case, &with_status(&case)).await;
    let stalled = json!({"type": "Stalled", "status": "True", "message": "no backend"});
    case.patch(
        &case.kind(),
        &case.key("one"),
        json!({"status": {"conditions": [stalled]}}),
    )
    .await;
    case.says("Stalled", &["no backend"]).await;
    let status = holdfast(&case, &format!("status {}", case.name)).await;
    assert!(
        status
            .stdout
            .lines()
            .any(|it| it.contains("Failed") && it.contains("/one")),
        "{status:?}"
    );
}

async fn a_test_hook_runs_when_asked_for(case: Case<'_>) {
    let test = |tag| {
        let spec = json!({"restartPolicy": "Never", "containers": [{"name": "test", "image": case.image(tag)}]});
        [object(
            "v1",
            "Pod",
            "test",
            json!({"metadata": {"annotations": {"helm.sh/hook": "test"}}, "spec": spec}),
        )]
    };
    let check = || json!({"name": "tests", "helmTests": {}});
    install(&case, &test("good")).await;
    release(&case, "v2", &test("good"), check()).await;
    case.ready().await;
    case.wait_field("Pod", "test", "/status/phase", json!("Succeeded"))
        .await;
    case.set_image("fails", Behaviour::Crashes);
    release(&case, "v3", &test("fails"), check()).await;
    assert_says(&case.reason("RolledBack").await, &["test hook"]);
    case.uninstall("Delete").await;
    case.wait_gone("Pod", &case.key("test")).await;
}

async fn a_real_prometheus_is_asked_about_the_canary(case: Case<'_>) {
    let Some(prometheus) = programs::installed("prometheus", "prometheus") else {
        return;
    };
    let port = Port::reserve();
    let address = format!("127.0.0.1:{}", port.number());
    let check = |query: &str| json!({"name": "up", "prometheus": {"address": format!("http://{address}/"), "query": query, "min": 1}});
    install(&case, &[]).await;
    release(&case, "v2", &[], check(r#"up{node=~"$node"}"#)).await;
    assert_says(&case.reason("CheckUnavailable").await, &["does not answer"]);
    case.wait_pods("daemon", &["v2", "v1"]).await;

    let job = json!({"job_name": "self", "static_configs": [{"targets": [address], "labels": {"node": case.node(1)}}]});
    let config = case.write_file(
        "prometheus.yaml",
        json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}).to_string(),
    );
    let _server = case.spawn(
        "prometheus",
        case.command(prometheus).args([
            format!("--config.file={}", config.display()),
            format!("--storage.tsdb.path={}/metrics", case.dir().display()),
            format!("--web.listen-address={address}"),
        ]),
    );
    case.ready().await;

    for (query, says) in [
        ("up{", "refuses the query"),
        ("up[1m]", "neither an instant vector"),
        ("absent_metric", "no result"),
    ] {
        release(&case, "v3", &[], check(query)).await;
        case.says("Ready", &["cannot be made", says]).await;
    }
    release(&case, "v3", &[], check("scalar(up) - 1")).await;
    assert_says(
        &case.reason("RolledBack").await,
        &["gives 0, which is less than 1"],
    );
}

#[tokio::test]
async fn p3_users_checks_gate_a_release() {
    let site = Site::start().await;
    cases!(site;
        a_job_runs_on_the_canary,
        an_expression_judges_an_object,
        a_resource_that_says_it_has_failed_is_not_healthy,
        a_test_hook_runs_when_asked_for,
        a_real_prometheus_is_asked_about_the_canary,
    );
}
