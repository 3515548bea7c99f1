//! A registry over HTTPS, with a token service, behind the site's proxy.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_e2e::{HttpsServer, Tunnel};
use http::{Request, Response, header};
use hyper::body::Bytes;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

const HOST: &str = "registry.holdfast.invalid";
const SECRETS: [&str; 3] = ["correct-horse", "refresh-token", "access-token"];

/// Its repository has every tag, which installs the ConfigMap `pulled` at that version.
fn respond(request: &Request<Bytes>, service_is_down: bool) -> anyhow::Result<Response<Bytes>> {
    let [password, refresh, access] = SECRETS;
    let shows = |expected: String| {
        request
            .headers()
            .get(header::AUTHORIZATION)
            .is_some_and(|it| *it == expected)
    };
    let (path, body) = (
        request.uri().path(),
        String::from_utf8_lossy(request.body()),
    );
    let asked = format!("{}{body}", request.uri().query().unwrap_or_default());
    let is_known = shows(format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("ci:{password}"))
    )) || body.contains(&format!(
        "grant_type=refresh_token&refresh_token={refresh}&"
    ));
    let mut artifacts = ["1", "2", "3"].into_iter().flat_map(|tag| {
        let layer = setting("pulled", tag);
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&layer)));
        let titled = json!({"org.opencontainers.image.title": "all.yaml"});
        let described = json!({"mediaType": "application/yaml", "digest": digest, "size": layer.len(), "annotations": titled});
        let manifest = json!({"schemaVersion": 2, "config": described, "layers": [described]});
        [(format!("/v2/sample/manifests/{tag}"), manifest.to_string()), (format!("/v2/sample/blobs/{digest}"), layer)]
    });
    let (status, body) = match path {
        "/token" if service_is_down => (503, String::new()),
        "/token"
            if is_known
                && asked.starts_with("service=registry&scope=repository%3Asample%3Apull") =>
        {
            (200, json!({"access_token": access}).to_string())
        }
        _ if !shows(format!("Bearer {access}")) => (401, String::new()),
        _ => artifacts
            .find(|(at, _)| at == path)
            .map_or((404, String::new()), |(_, body)| (200, body)),
    };
    let challenge = format!(r#"Bearer realm="https://{HOST}/token",service="registry""#);
    Ok(Response::builder()
        .status(status)
        .header(header::WWW_AUTHENTICATE, challenge)
        .body(body.into())?)
}

#[tokio::test]
async fn a_token_service_that_is_down_is_waited_for_and_one_that_says_no_is_reported() {
    let (mut registry, is_down) = (
        HttpsServer::for_host(HOST),
        Arc::new(AtomicBool::new(false)),
    );
    let switch = is_down.clone();
    registry
        .start(move |request| respond(&request, switch.load(Ordering::Relaxed)))
        .await;
    let (proxy, authority) = (
        Tunnel::to(&registry.port).await,
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&authority, registry.authority()).unwrap();
    let site = Site::start_with(|it| {
        it.env("HTTPS_PROXY", proxy.port.to_string())
            .env("SSL_CERT_FILE", authority.path())
    })
    .await;
    let pull = async |tag: &str, key: &str, credentials: Value| {
        let config = json!({".dockerconfigjson": json!({"auths": {key: credentials}}).to_string()});
        let fields = json!({"metadata": {"namespace": "default"}, "stringData": config});
        site.apply(&object("v1", "Secret", "pull", fields)).await;
        let source = json!({"oci": {"image": format!("{HOST}/sample:{tag}"), "pullSecret": {"namespace": "default", "name": "pull"}}});
        site.apply(&with(bundled("sample"), "/spec/sources", json!([source])))
            .await;
    };
    let [password, refresh, _] = SECRETS;

    pull("1", HOST, json!({"username": "ci", "password": "mistyped"})).await;
    site.says("Stalled", &["denied access"]).await;
    pull("1", HOST, json!({"username": "ci", "password": password})).await;
    wait_version(&site, "pulled", "1").await;
    pull("2", "*.holdfast.invalid", json!({"identitytoken": refresh})).await;
    wait_version(&site, "pulled", "2").await;

    is_down.store(true, Ordering::Relaxed);
    pull("3", HOST, json!({"identitytoken": refresh})).await;
    let message = site.wait_reason("Reconciling", "SourceUnavailable").await;
    assert_says(&message, &["token service is unavailable", "503"]);
    is_down.store(false, Ordering::Relaxed);
    wait_version(&site, "pulled", "3").await;
    assert!(SECRETS.iter().all(|it| !site.operator.log().contains(it)));
    let requests = proxy.take_requests();
    let is_expected = |it: &String| it.starts_with(&format!("CONNECT {HOST}:443"));
    assert!(requests.iter().all(is_expected), "{requests:?}");
}
