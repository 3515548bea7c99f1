//! Secrets that are made once.

use base64::prelude::*;
use holdfast_e2e::{Behaviour, Cluster, Match, Sample};
use serde_json::{Value, json};

use crate::support::*;

const KEYS: &str = "sample/sample-keys";
const TLS: &str = "sample/sample-tls";

fn release(tag: &str) -> Sample {
    Sample::version(tag).edit_node_pod(|pod| {
        pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "sample-keys"}}]);
    })
}

fn decoded(secret: &Value, key: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()
}

async fn contents(cluster: &Cluster) -> [Value; 2] {
    [
        cluster.get("Secret", KEYS).await,
        cluster.get("Secret", TLS).await,
    ]
    .map(|it| it["data"].clone())
}

#[tokio::test]
async fn p6_generated_secrets_outlive_an_upgrade_a_rollback_a_restore_and_an_uninstall() {
    let site = Site::start().await;
    let operator = &site.operator;
    store_in_config_map(&site, &release("v1")).await;
    apply_example(&site, "generated-secrets").await;
    site.wait_ready("sample").await;
    let made = contents(&site).await;
    let key = decoded(&site.get("Secret", KEYS).await, "aesKey");
    assert_eq!(BASE64_STANDARD.decode(key).unwrap().len(), 32);

    let tls = site.get("Secret", TLS).await;
    let file = |key: &str| site.write_file(&format!("generated/{key}"), decoded(&tls, key));
    for (certificate, purpose, name) in [
        ("server.crt", "sslserver", "sample-controller.sample.svc"),
        ("client.crt", "sslclient", "sample-node"),
    ] {
        let checks = [
            "verify",
            "-purpose",
            purpose,
            "-verify_hostname",
            name,
            "-CAfile",
        ];
        let openssl = site.command("openssl").args(checks);
        openssl
            .args([file("ca.crt"), file(certificate)])
            .success()
            .await;
    }
    assert_says(
        &operator.metrics().await,
        &["generated_secret_expiry_timestamp_seconds{"],
    );

    let bump = async |tag| {
        let images = json!([{"name": Sample::IMAGE, "newTag": tag}]);
        site.set_spec(json!({"images": images})).await;
    };
    bump("v2").await;
    site.wait_ready("sample").await;
    site.simulated()
        .set_image(&Sample::image("v3"), Behaviour::Crashes);
    bump("v3").await;
    site.wait_reason("Stalled", "RolledBack").await;
    assert_eq!(contents(&site).await, made);

    for policy in ["Orphan", "Delete"] {
        site.uninstall(policy).await;
        apply_example(&site, "generated-secrets").await;
        site.wait_ready("sample").await;
        assert_eq!(contents(&site).await, made, "after {policy}");
    }
}

#[tokio::test]
async fn a_lost_secret_is_reported_and_only_made_anew_on_request_and_expiry_is_a_warning() {
    let site = Site::start().await;
    store_in_config_map(&site, &release("v1")).await;
    let mut installation = with_spec(example("generated-secrets").remove(0), json!({}));
    installation["spec"]["generatedSecrets"][1]["tls"]["validDays"] = json!(7);
    site.apply(&installation).await;
    let message = site.reason("Installed").await;
    assert_says(&message, &[TLS, "expire"]);
    let [keys, tls] = contents(&site).await;

    let mark = site.mark().await;
    site.delete("Secret", KEYS).await;
    let message = site.wait_reason("Stalled", "SecretLost").await;
    assert_says(&message, &[KEYS, "holdfast.dev/retry"]);
    site.assert_untouched(mark).await;

    let metadata = json!({"namespace": "sample", "name": "sample-keys"});
    let backup = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": keys});
    site.apply(&backup).await;
    site.wait_ready("sample").await;

    site.delete("Secret", TLS).await;
    site.wait_reason("Stalled", "SecretLost").await;
    site.kubectl(&["annotate", "installation/sample", "holdfast.dev/retry=1"])
        .await;
    site.wait_ready("sample").await;
    let [same_keys, new_tls] = contents(&site).await;
    assert_eq!(same_keys, keys);
    assert_ne!(new_tls, tls);

    let expiries = |it: &Value| {
        it["status"]["generatedSecrets"]
            .to_string()
            .contains("expires")
    };
    assert!(expiries(&site.get("Installation", "sample").await));
    let only_keys = json!([installation["spec"]["generatedSecrets"][0]]);
    site.set_spec(json!({"generatedSecrets": only_keys})).await;
    let what = "to forget the expiry of a removed entry";
    (site.wait_for("Installation", "sample", what, |it| !expiries(it))).await;
}

#[tokio::test]
async fn p1_a_late_create_from_a_former_leader_does_not_replace_a_generated_secret() {
    let cluster = Cluster::start().await;
    let former = cluster
        .operator()
        .proxied()
        .lease_duration("5s")
        .start()
        .await;
    let mut create = former
        .proxy()
        .hold(Match::writes().path("/secrets/sample-keys"));
    store_in_config_map(&cluster, &release("v1")).await;
    apply_example(&cluster, "generated-secrets").await;
    create.arrived().await;

    former.signal(holdfast_e2e::Signal::STOP);
    let _next = cluster.operator().lease_duration("5s").start().await;
    cluster.wait_ready("sample").await;
    let made = contents(&cluster).await;

    assert_eq!(create.release().await.json()["code"], 409);
    assert_eq!(contents(&cluster).await, made);
}
