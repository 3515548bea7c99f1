//! A mistake is refused before a pod stops, or else ends the wait long before the time-out of ten
//! minutes, which none of these cases would live to see.

use holdfast_e2e::{Behaviour, eventually};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn p3_what_a_dry_run_of_the_pods_shows_is_refused_before_any_stops() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        pod_security_refuses_the_new_pods,
        a_limit_range_or_a_missing_class_refuses_them,
        a_quota_is_reckoned_with_the_old_pods_gone,
        a_missing_secret_is_refused_unless_the_release_could_make_it,
        a_rule_that_the_release_brings_is_met_after_expand,
        a_pull_check_that_cannot_be_made_is_a_warning,
        a_disruption_budget_keeps_recreate_away_and_plan_warns_of_it,
    );
}

#[tokio::test]
async fn p9_what_holdfast_has_stopped_is_on_its_way_back_within_the_start_limit() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        a_controller_that_never_turns_ready_has_a_fifth_of_the_time_out,
        a_daemon_set_with_a_stuck_init_container_has_the_stated_limit,
        pulling_does_not_count_and_no_limit_runs_while_nothing_is_stopped,
        a_daemon_set_that_is_refused_its_pods_fails_at_once,
    );
}

fn replicated(app: Value) -> Value {
    with(app, "/spec/replicas", json!(3))
}

async fn running(case: &Case<'_>, app: Value) {
    case.add_nodes(1).await;
    case.roll_out(&[replicated(app)]).await;
}

/// Waits until admission refuses a pod of this workload.
async fn wait_in_force(case: &Case<'_>, workload: &Value) {
    let pod = case.own(object(
        "v1",
        "Pod",
        "probe",
        workload["spec"]["template"].clone(),
    ));
    eventually("admission to refuse the pod", async || {
        let create = case
            .program("kubectl")
            .await
            .args(["create", "--dry-run=server", "-f", "-"]);
        let output = create.stdin(pod.to_string()).output().await;
        output
            .stderr
            .contains("forbidden")
            .then_some(())
            .ok_or(output.stdout)
    })
    .await;
}

fn asking(app: Value, cpu: &str) -> Value {
    with_pod(
        app,
        "/containers/0/resources",
        json!({"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}),
    )
}

fn limit_range() -> Value {
    object(
        "v1",
        "LimitRange",
        "small",
        json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}}),
    )
}

async fn pod_security_refuses_the_new_pods(case: Case<'_>) {
    running(&case, case.app("v1")).await;
    let enforce =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    case.patch("Namespace", &case.name, enforce).await;
    let bad = replicated(with_pod(case.app("v1"), "/hostNetwork", json!(true)));
    wait_in_force(&case, &bad).await;
    let account = object("v1", "ServiceAccount", "new", json!({}));
    case.assert_refused(
        &[account, with_pod(bad, "/serviceAccountName", json!("new"))],
        &["PodSecurity"],
    )
    .await;
}

async fn a_limit_range_or_a_missing_class_refuses_them(case: Case<'_>) {
    running(&case, case.app("v1")).await;
    case.apply(&case.own(limit_range())).await;
    let large = asking(case.app("v1"), "2");
    wait_in_force(&case, &large).await;
    case.assert_refused(&[large], &["maximum cpu usage"]).await;
    case.assert_refused(
        &[with_pod(
            case.daemon_set("v1"),
            "/priorityClassName",
            json!("typo"),
        )],
        &["PriorityClass", "typo"],
    )
    .await;
}

async fn a_quota_is_reckoned_with_the_old_pods_gone(case: Case<'_>) {
    running(&case, asking(case.app("v1"), "100m")).await;
    let hard = json!({"spec": {"hard": {"requests.cpu": "450m"}}});
    case.apply(&case.own(object("v1", "ResourceQuota", "tight", hard)))
        .await;
    case.wait_for("ResourceQuota", &case.key("tight"), "to count", |it| {
        it["status"]["used"]["requests.cpu"] == "300m"
    })
    .await;

    case.assert_refused(
        &[replicated(asking(case.app("v1"), "151m"))],
        &["ResourceQuota", "requests.cpu"],
    )
    .await;
    case.assert_refused(
        &[replicated(case.app("v1"))],
        &["must specify requests.cpu"],
    )
    .await;
    case.roll_out(&[replicated(asking(case.app("v1"), "150m"))])
        .await;
}

async fn a_missing_secret_is_refused_unless_the_release_could_make_it(case: Case<'_>) {
    running(&case, case.app("v1")).await;
    let env =
        |key| json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": key}}}]);
    let needing = |key| with_pod(case.app("v1"), "/containers/0/env", env(key));
    case.assert_refused(
        &[needing("a")],
        &[&format!("Secret {}", case.key("login")), "does not exist"],
    )
    .await;
    let secret = object("v1", "Secret", "login", json!({"stringData": {"a": "1"}}));
    case.assert_refused(&[secret, needing("typo")], &["the key typo"])
        .await;

    let job = job("make", &case.image("v1"));
    case.roll_out(&[job, needing("a")]).await;
}

async fn a_rule_that_the_release_brings_is_met_after_expand(case: Case<'_>) {
    running(&case, case.app("v1")).await;
    let pods = case.uids("app").await;
    let class = object(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        &case.name,
        json!({"value": 1}),
    );
    let urgent = |app| with_pod(app, "/priorityClassName", json!(case.name));
    case.release(&[
        class.clone(),
        limit_range(),
        urgent(asking(case.app("v1"), "2")),
    ])
    .await;
    assert_says(
        &case.reason("PreflightFailed").await,
        &["maximum cpu usage"],
    );
    assert_eq!(case.uids("app").await, pods);

    case.roll_out(&[class, limit_range(), urgent(asking(case.app("v1"), "1"))])
        .await;
}

async fn a_pull_check_that_cannot_be_made_is_a_warning(case: Case<'_>) {
    running(&case, asking(case.app("v1"), "100m")).await;
    case.apply(&case.own(object(
        "v1",
        "ResourceQuota",
        "cpu",
        json!({"spec": {"hard": {"requests.cpu": "9"}}}),
    )))
    .await;
    case.wait_for("ResourceQuota", &case.key("cpu"), "to count", |it| {
        it["status"]["used"].is_object()
    })
    .await;
    wait_in_force(&case, &case.app("v1")).await;
    let message = case.roll_out(&[asking(case.app("v2"), "100m")]).await;
    assert_says(
        &message,
        &[
            "could not check that the new images pull",
            "must specify requests.cpu",
        ],
    );
}

async fn a_disruption_budget_keeps_recreate_away_and_plan_warns_of_it(case: Case<'_>) {
    running(&case, case.app("v1")).await;
    let warning = "stops all its 3 replicas at once";
    let next = replicated(case.app("v2"));
    assert_says(
        &case.plan(std::slice::from_ref(&next)).await.stdout,
        &[warning],
    );

    let spec = json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "app"}}}});
    let budget = object("policy/v1", "PodDisruptionBudget", "app", spec);
    assert!(
        !case
            .plan(&[next.clone(), budget.clone()])
            .await
            .stdout
            .contains(warning)
    );
    case.apply(&case.own(budget)).await;
    case.set_image("v2", Behaviour::NeverReady);
    let pods = case.uids("app").await;
    case.release(&[next]).await;
    case.says("Ready", &["not ready"]).await;
    assert!(case.uids("app").await.is_superset(&pods));
}

async fn a_controller_that_never_turns_ready_has_a_fifth_of_the_time_out(case: Case<'_>) {
    running(&case, case.app("v1")).await;
    case.set_image("v2", Behaviour::NeverReady);
    case.release_with(
        &[replicated(case.app("v2"))],
        json!({"upgrade": {"timeout": "2m"}}),
    )
    .await;
    assert_says(
        &case.reason("RolledBack").await,
        &["start limit of 24s", "not ready"],
    );
    case.wait_pods("app", &["v1"; 3]).await;
}

async fn a_daemon_set_with_a_stuck_init_container_has_the_stated_limit(case: Case<'_>) {
    case.add_nodes(2).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    case.set_image("init", Behaviour::NeverReady);
    let stuck = with_pod(
        case.daemon_set("v2"),
        "/initContainers",
        json!([{"name": "setup", "image": case.image("init")}]),
    );
    case.release_with(&[stuck], json!({"upgrade": {"startLimit": "5s"}}))
        .await;
    assert_says(
        &case.reason("RolledBack").await,
        &["start limit of 5s", "init container setup"],
    );
    case.wait_pods("daemon", &["v1"; 2]).await;
}

async fn pulling_does_not_count_and_no_limit_runs_while_nothing_is_stopped(case: Case<'_>) {
    case.add_nodes(1).await;
    let rolling = |app| with(app, "/spec/strategy/type", json!("RollingUpdate"));
    let edited = |workload| with_pod(workload, "/terminationGracePeriodSeconds", json!(29));
    let beside = |tag| rolling(case.workload("Deployment", "beside", tag));
    case.roll_out(&[case.app("v1"), beside("v1")]).await;
    case.simulated().hold_starts(&[&case.node(1)]);
    let release = [edited(case.app("v1")), edited(beside("v1"))];
    case.release(&release).await;
    case.says("Ready", &["not ready"]).await;
    let pod = eventually("the new pod", async || {
        let is_new = |it: &Value| it["spec"]["terminationGracePeriodSeconds"] == 29;
        case.pods("app")
            .await
            .into_iter()
            .find(is_new)
            .ok_or("none".into())
    })
    .await;
    let tell = async |reason: &str, sort: &str| {
        let about = json!({"kind": "Pod", "namespace": case.name, "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
        let event = json!({"involvedObject": about, "reason": reason, "type": sort, "message": "as the kubelet says"});
        case.apply(&case.own(object("v1", "Event", &reason.to_lowercase(), event)))
            .await
    };
    tell("Pulling", "Normal").await;

    case.release_with(&release, json!({"upgrade": {"startLimit": "2s"}}))
        .await;
    case.stays_untouched(6).await;
    assert_eq!(case.status().await["failure"], json!(null));
    tell("FailedMount", "Warning").await;
    tell("Pulled", "Normal").await;
    case.says("Ready", &["is being rolled back", "/app", "FailedMount"])
        .await;
}

/// The quota comes after the preflight, and leaves no room for the canary's new pod.
async fn a_daemon_set_that_is_refused_its_pods_fails_at_once(case: Case<'_>) {
    case.add_nodes(2).await;
    case.roll_out(&[asking(case.daemon_set("v1"), "1")]).await;
    let next = [asking(case.daemon_set("v1"), "2")];
    case.release_with(&next, soak_for("1h")).await;
    case.says("Ready", &["must stay up"]).await;
    let hard = json!({"spec": {"hard": {"requests.cpu": "3"}}});
    case.apply(&case.own(object("v1", "ResourceQuota", "tight", hard)))
        .await;
    case.wait_for("ResourceQuota", &case.key("tight"), "to count", |it| {
        it["status"]["used"]["requests.cpu"] == "3"
    })
    .await;

    case.release(&next).await;
    assert_says(
        &case.reason("RolledBack").await,
        &["its pods are refused", "exceeded quota"],
    );
    case.wait_pods("daemon", &["v1"; 2]).await;
}
