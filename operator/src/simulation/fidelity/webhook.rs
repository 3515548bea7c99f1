//! A webhook that is down.

use holdfast_e2e::eventually;
use holdfast_planner::model::observed::Cause;
use serde_json::{Value, json};

use super::requests::refusal;
use crate::client::{Api, Request};

const CONFIG: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/down";
const EXEMPTION: &str =
    "!(request.resource.group == '' && has(request.name) && request.name.startsWith('exempt-'))";

fn config() -> Value {
    let rule = json!({
        "operations": ["UPDATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["configmaps"],
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "down"},
        "webhooks": [{
            "name": "down.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "clientConfig": {"service": {"namespace": "default", "name": "missing"}},
            "rules": [rule],
            "matchConditions": [{"name": "exempt", "expression": EXEMPTION}],
        }],
    })
}

/// It refuses what its rules and conditions cover, unless that is refused anyway.
pub async fn refuses_what_it_covers(api: &Api) {
    let apply = async |name: &str, version: Option<&str>| {
        let mut metadata = json!({"namespace": "default", "name": name});
        if let Some(version) = version {
            metadata["resourceVersion"] = version.into();
        }
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        let path = format!("/api/v1/namespaces/default/configmaps/{name}");
        refusal(api, Request::apply(path, &object)).await
    };
    assert_eq!(
        refusal(api, Request::apply(CONFIG.into(), &config())).await,
        None
    );
    eventually("the webhook to be called", async || {
        match apply("covered", None).await {
            Some(Cause::WebhookDown) => Ok(()),
            other => Err(format!("{other:?}")),
        }
    })
    .await;
    assert_eq!(apply("covered", Some("1")).await, Some(Cause::Conflict));
    assert_eq!(apply("created", None).await, None);
    for _create_and_update in 0..2 {
        assert_eq!(apply("exempt-one", None).await, None);
    }
}
