//! Charts from an HTTPS repository, and manifests from a web server.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_e2e::HttpsServer;
use http::{Response, header::AUTHORIZATION};
use sha2::{Digest, Sha256};

use super::*;

#[tokio::test]
async fn p6_a_private_repository_is_read_and_one_that_is_down_changes_nothing() {
    let (mut server, is_down) = (
        HttpsServer::for_host("127.0.0.1"),
        Arc::new(AtomicBool::new(false)),
    );
    let roots = tempfile::NamedTempFile::new().unwrap();
    let mut public = HttpsServer::for_host("127.0.0.1");
    fs::write(&roots, public.authority()).unwrap();
    let site = Site::start_with(|it| it.env("SSL_CERT_FILE", roots.path())).await;
    let folder = site.dir().join("repository").display().to_string();
    for version in ["--version=1.0.0", "--version=1.1.0"] {
        site.program("helm")
            .await
            .args([
                "package",
                &path("e2e/chart"),
                version,
                "--destination",
                &folder,
            ])
            .success()
            .await;
    }
    site.program("helm")
        .await
        .args(["repo", "index", &folder])
        .success()
        .await;
    let digest = format!(
        "sha256:{}",
        hex::encode(Sha256::digest(
            fs::read(format!("{folder}/sample-1.0.0.tgz")).unwrap()
        ))
    );
    let (switch, archive) = (
        is_down.clone(),
        format!("--from-file={folder}/sample-1.0.0.tgz"),
    );
    server
        .start(move |request| {
            let is_known = request
                .headers()
                .get(AUTHORIZATION)
                .is_some_and(|it| *it == format!("Basic {}", BASE64_STANDARD.encode("ci:horse")));
            let status = if switch.load(Ordering::Relaxed) {
                503
            } else if is_known {
                200
            } else {
                401
            };
            Ok(Response::builder()
                .status(status)
                .body(fs::read(format!("{folder}{}", request.uri().path()))?.into())?)
        })
        .await;
    let ask = async |version: &str, password: &str, digest: Option<&str>| {
        let login = json!({"username": "ci", "password": password, "ca.crt": server.authority()});
        site.apply(&object(
            "v1",
            "Secret",
            "pull",
            json!({"metadata": {"namespace": "default"}, "stringData": login}),
        ))
        .await;
        let helm = json!({
            "repository": format!("https://{}/", server.port),
            "chart": "sample",
            "version": version,
            "pullSecret": {"namespace": "default", "name": "pull"},
        });
        ask_for(&site, json!({"helm": helm, "digest": digest})).await;
    };

    ask("1.0.0", "mistyped", None).await;
    site.says("Stalled", &["index.yaml", "401"]).await;
    ask("9.0.0", "horse\n", None).await;
    site.says("Stalled", &["no version 9.0.0 of sample"]).await;
    ask("1.1.0", "horse", Some(&digest)).await;
    site.reason("DigestMismatch").await;
    ask("1.0.0", "horse", Some(&digest)).await;
    site.ready().await;

    // The same archive from another place keeps its random values.
    let random = async || site.get("Secret", "sample/sample").await["data"].take();
    let before = random().await;
    site.kubectl(&["create", "configmap", "mirror", &archive])
        .await;
    ask_for(
        &site,
        json!({"helm": {"configMap": {"namespace": "default", "name": "mirror"}}}),
    )
    .await;
    site.ready().await;
    assert_eq!(random().await, before);

    is_down.store(true, Ordering::Relaxed);
    ask("1.2.0", "horse", None).await;
    site.wait_reason("Reconciling", "SourceUnavailable").await;
    site.delete("ConfigMap", "sample/sample").await;
    site.wait_for("ConfigMap", "sample/sample", "to be repaired", |_| true)
        .await;

    public
        .start(|request| match request.uri().path() {
            "/latest/install.yaml" => Ok(Response::builder()
                .status(302)
                .header("location", "/v1/install.yaml")
                .body("".into())?),
            _ => Ok(Response::new(setting("served", "1").into())),
        })
        .await;
    let address = format!("https://{}/latest/install.yaml", public.port);
    site.apply(&with(
        bundled("plain"),
        "/spec/sources",
        json!([{"url": {"address": address}}]),
    ))
    .await;
    wait_version(&site, "served", "1").await;
}
