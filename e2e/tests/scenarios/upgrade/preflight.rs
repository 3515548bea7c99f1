//! What can be known in advance is refused before the first write to the add-on.

use holdfast_e2e::{Behaviour, Sample, eventually};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn p3_an_image_that_does_not_pull_restarts_no_pod_and_is_tried_again_after_a_pause() {
    let site = Site::running(2, &v1()).await;
    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::PullFails);
    let mark = site.mark().await;

    site.release(&node_release("v2").rename_config("renamed"))
        .await;
    let message = site.wait_reason("Stalled", "PreflightFailed").await;
    assert!(message.contains(&Sample::image("v2")), "{message}");
    let pause = eventually("a second try", async || {
        let mut tries = site.audit_since(mark).await;
        tries.retain(|it| it.name.starts_with("holdfast-pull-") && it.code == 201);
        tries.retain(|it| it.resource == "pods" && it.subresource.is_empty() && it.is_write());
        let second = tries.get(1).ok_or("only one")?;
        Ok(second.received.duration_since(tries[0].received))
    })
    .await;
    assert!(pause >= SignedDuration::from_secs(4), "{pause:#}");
    let writes = site.writes(mark).await;
    assert!(writes.is_empty(), "{writes:#?}");

    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::Healthy);
    site.ready().await;
    site.wait_node_pods(&["v2"; 2]).await;
    site.wait_pods_ready("holdfast.dev/pull-check", 0).await;
}

/// Has admission refuse a ConfigMap, and waits until it does.
async fn ban(site: &Site, config: &Value) {
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]});
    let expression = format!("object.metadata.name != {}", config["metadata"]["name"]);
    let policy = json!({"spec": {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": expression, "message": "against the house rules"}],
    }});
    let binding = json!({"spec": {"policyName": "ban", "validationActions": ["Deny"]}});
    site.apply(&object(version, "ValidatingAdmissionPolicy", "ban", policy))
        .await;
    site.apply(&object(
        version,
        "ValidatingAdmissionPolicyBinding",
        "ban",
        binding,
    ))
    .await;
    eventually("the policy to take effect", async || {
        let kubectl = site.program("kubectl").await;
        let trial = kubectl.args(["create", "--dry-run=server", "--filename=-"]);
        let output = trial.stdin(config.to_string()).output().await;
        output
            .stderr
            .contains("house rules")
            .then_some(())
            .ok_or(output.stdout)
    })
    .await;
}

#[tokio::test]
async fn p3_every_finding_is_reported_together_before_the_first_write() {
    let site = Site::running(2, &v1().with(widgets(&["v1alpha1"])).with(service("api"))).await;
    let banned = sample_object("v1", "ConfigMap", "banned", json!({}));
    site.apply(&widget("v1alpha1")).await;
    ban(&site, &banned).await;
    site.simulated()
        .set_image(&Sample::image("typo"), Behaviour::PullFails);
    let mark = site.mark().await;

    let bad = controller_version(v1().rename_account("harmless"), "typo")
        .edit("Deployment", "sample-controller", |it| {
            it["spec"]["replica"] = json!(2)
        })
        .with(sample_object(
            "policy/v1beta1",
            "PodDisruptionBudget",
            "outdated",
            json!({}),
        ))
        .with(banned)
        .with(with(service("api"), "/spec/clusterIP", json!("None")))
        .with(widgets(&["v1"]));
    site.release(&bad).await;

    site.reason("PreflightFailed").await;
    let findings = [
        "spec.replica",
        "does not serve PodDisruptionBudget in policy/v1beta1",
        "against the house rules",
        "upgrade.replace: Always",
        "version v1alpha1 is dropped",
        &Sample::image("typo"),
    ];
    site.says("Stalled", &findings).await;
    let writes = site.writes(mark).await;
    assert!(writes.is_empty(), "{writes:#?}");
}

#[tokio::test]
async fn p8_the_apiservers_warnings_are_shown_until_a_release_gives_no_cause() {
    let site = Site::running(1, &v1()).await;
    let label = "beta.kubernetes.io/os";
    site.release(&v1().edit_node_pod(|pod| pod["nodeSelector"] = json!({label: "linux"})))
        .await;
    let message = site.ready().await;
    assert!(
        message.contains(label) && message.contains("deprecated"),
        "{message}"
    );
    let warnings = site.status().await["warnings"].take();
    assert_eq!(warnings.as_array().map(Vec::len), Some(1), "{warnings}");

    site.roll_out(&node_release("v2")).await;
    assert_eq!(site.status().await["warnings"], Value::Null);
}
