//! An add-on's own webhooks and policies keep neither Holdfast nor a rollback out.

use holdfast_e2e::{Behaviour, Converter, Mark, eventually};
use serde_json::{Value, json};

use crate::support::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn rules(group: &str, resource: &str) -> Value {
    json!([{"apiGroups": [group], "apiVersions": ["*"], "operations": ["*"], "resources": [resource]}])
}

/// A webhook that nothing answers, and the Service in front of `app`.
fn webhook(case: &Case, rules: Value) -> [Value; 2] {
    let hook = json!({
        "name": format!("{}.example.com", case.name), "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "failurePolicy": "Fail", "timeoutSeconds": 1, "rules": rules,
        // Nodes and their kubelets go on, so that the pods' crashes are told.
        "matchConditions": [{"name": "nodes", "expression": "request.userInfo.username != 'simulated-kubelet'"}],
        "clientConfig": {"service": {"namespace": case.name, "name": "hook"}},
    });
    let service = json!({"spec": {"type": "ExternalName", "externalName": "localhost", "selector": {"app": "app"}, "ports": [{"port": 443}]}});
    [
        object(ADMISSION, WEBHOOK, &case.name, json!({"webhooks": [hook]})),
        object("v1", "Service", "hook", service),
    ]
}

/// These take the whole cluster down, so they take turns.
#[tokio::test]
async fn p9_a_release_that_refuses_every_write_is_rolled_back() {
    let site = Site::start_with(|it| it.lease_duration("6s")).await;
    let operator = &site.operator;
    let case = Case::new(&site, "case");
    case.add_nodes(1).await;
    case.roll_out(&[case.app("v1")]).await;
    let (term, mark) = (case.status().await["term"].clone(), case.mark().await);

    let constraints = json!({"resourceRules": rules("*", "*/*")});
    let allowed = json!([{"expression": "request.userInfo.username == 'simulated-kubelet'"}]);
    let policy = json!({"spec": {"matchConstraints": constraints, "validations": allowed}});
    let binding = json!({"spec": {"policyName": "all", "validationActions": ["Deny"]}});
    let policy = [
        object(ADMISSION, "ValidatingAdmissionPolicy", "all", policy),
        object(
            ADMISSION,
            "ValidatingAdmissionPolicyBinding",
            "all",
            binding,
        ),
    ];
    let soaking = soak_for("1h");
    for (tag, guard) in [("v2", webhook(&case, rules("*", "*/*"))), ("v3", policy)] {
        // The pod starts first, as nothing could start it afterwards.
        case.release_with(&[case.app(tag)], soaking.clone()).await;
        case.wait_pods("app", &[tag]).await;
        case.release_with(&[&guard[..], &[case.app(tag)]].concat(), soaking.clone())
            .await;
        eventually("every write to be refused", async || {
            let probe = case.own(object("v1", "ConfigMap", "probe", json!({})));
            case.try_apply(&probe)
                .await
                .err()
                .ok_or("it was taken".into())
        })
        .await;

        case.set_image(tag, Behaviour::Crashes);
        case.reason("RolledBack").await;
        case.wait_pods("app", &["v1"]).await;
    }

    assert_eq!(case.status().await["term"], term);
    let mut refused = case.audit_since(mark).await;
    refused.retain(|it| {
        it.user == operator.user() && it.is_write() && !it.succeeded() && it.code != 409
    });
    refused.retain(|it| it.resource == "leases" || it.subresource == "status");
    assert!(refused.is_empty(), "{refused:#?}");
}

#[tokio::test]
async fn p9_a_webhook_that_is_down_blocks_neither_its_own_pods_nor_their_rollback() {
    let site = Site::with_nodes(1).await;
    cases!(site;
        a_webhook_in_the_way_of_a_write_fails_open_for_the_rollback,
        a_webhook_in_the_way_of_its_own_pods_does_too,
        a_webhook_that_is_not_in_the_way_stays_closed,
        a_webhook_over_pods_is_not_written_while_its_own_crash,
        one_that_stays_down_fails_the_release_at_the_start_limit,
        an_object_that_needs_converting_waits_for_the_webhooks_deployment,
    );
}

/// The simulated pods answer nothing, so a label on the namespace stands for their having crashed.
/// Returns whether the webhook failed open.
async fn crash_behind_a_webhook(case: &Case<'_>, rules: Value) -> bool {
    case.add_nodes(1).await;
    let [hooks, service] = webhook(case, with(rules, "/0/scope", json!("Namespaced")));
    let hooks = with(
        hooks,
        "/webhooks/0/namespaceSelector",
        json!({"matchLabels": {"down": case.name}}),
    );
    let release = |tag| {
        [
            hooks.clone(),
            service.clone(),
            with(case.app(tag), "/spec/strategy/type", json!("Recreate")),
        ]
    };
    case.roll_out(&release("v1")).await;
    case.release_with(&release("v2"), soak_for("1h")).await;
    case.wait_pods("app", &["v2"]).await;
    case.patch(
        "Namespace",
        &case.name,
        json!({"metadata": {"labels": {"down": case.name}}}),
    )
    .await;
    let mark = case.mark().await;

    case.set_image("v2", Behaviour::Crashes);
    case.reason("RolledBack").await;
    case.wait_pods("app", &["v1"]).await;
    assert_eq!(
        case.get(WEBHOOK, &case.name).await["webhooks"][0]["failurePolicy"],
        "Fail"
    );
    wrote_webhook(case, mark).await
}

async fn a_webhook_in_the_way_of_a_write_fails_open_for_the_rollback(case: Case<'_>) {
    assert!(crash_behind_a_webhook(&case, rules("*", "*")).await);
    let said = format!("webhook {}.example.com is down", case.name);
    let is_warning =
        |it: &Value| it["type"] == "Warning" && it["message"].as_str().unwrap().contains(&said);
    assert!(case.list("Event", "").await.iter().any(is_warning));
}

async fn a_webhook_in_the_way_of_its_own_pods_does_too(case: Case<'_>) {
    let creates = with(rules("", "pods"), "/0/operations", json!(["CREATE"]));
    assert!(crash_behind_a_webhook(&case, creates).await);
}

async fn a_webhook_that_is_not_in_the_way_stays_closed(case: Case<'_>) {
    assert!(!crash_behind_a_webhook(&case, rules("networking.k8s.io", "ingresses")).await);
}

/// The webhook, over all that is in its namespace.
fn local_webhook(case: &Case) -> [Value; 2] {
    let [hooks, service] = webhook(
        case,
        with(rules("*", "*/*"), "/0/scope", json!("Namespaced")),
    );
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": case.name}});
    [with(hooks, "/webhooks/0/namespaceSelector", here), service]
}

async fn a_webhook_over_pods_is_not_written_while_its_own_crash(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    let mark = case.mark().await;
    case.release(
        &[
            &local_webhook(&case)[..],
            &[case.daemon_set("v1"), case.crashing_app()],
        ]
        .concat(),
    )
    .await;
    case.reason("RolledBack").await;
    assert!(!wrote_webhook(&case, mark).await);
}

/// Holdfast cannot tell whose pods answer it, as its Service is not among the manifests. The Endpoints check
/// would fail the release in the same second, and is left out so that this shows the dry run's doing.
async fn one_that_stays_down_fails_the_release_at_the_start_limit(case: Case<'_>) {
    case.add_nodes(1).await;
    case.roll_out(&[case.daemon_set("v1")]).await;
    case.set_image("v1-app", Behaviour::NeverReady);
    let [hooks, service] = local_webhook(&case);
    case.apply(&case.own(service)).await;

    case.release_with(
        &[hooks, case.daemon_set("v1"), case.app("v1-app")],
        json!({"upgrade": {"startLimit": "3s", "skipChecks": ["Endpoints"]}}),
    )
    .await;
    assert_says(
        &case.reason("RolledBack").await,
        &["still down after the start limit"],
    );
}

async fn wrote_webhook(case: &Case<'_>, since: Mark) -> bool {
    let audit = case.audit_since(since).await;
    audit.iter().any(|it| {
        it.is_write() && it.name == case.name && it.resource.ends_with("webhookconfigurations")
    })
}

async fn an_object_that_needs_converting_waits_for_the_webhooks_deployment(case: Case<'_>) {
    case.add_nodes(1).await;
    let mut converter = Converter::down();
    let crd = case.crd(&[("v1", json!({})), ("v2", json!({}))]);
    let crd = with(crd, "/spec/conversion", converter.conversion());
    case.release(&[
        crd,
        case.resource("v1", "default", json!({})),
        case.app("v1"),
    ])
    .await;

    case.wait_pods("app", &["v1"]).await;
    converter.start().await;
    case.reason("Installed").await;
    eventually("the object", async || {
        case.try_get(&case.kind(), &case.key("default"))
            .await
            .ok_or("none".into())
    })
    .await;
}
