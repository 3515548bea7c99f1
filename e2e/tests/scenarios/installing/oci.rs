//! Artifacts in a real registry, on loopback, behind a password.

use std::{fs::File, net::TcpStream};

use flate2::{Compression, write::GzEncoder};
use holdfast_e2e::{Cluster, Port, Process, eventually, programs, skip};
use serde_json::json;

use crate::support::*;

const SERVER: &str = "/usr/bin/docker-registry";
const PASSWORD: &str = "correct-horse";
/// The user `ci`, with that password.
const HTPASSWD: &str = "ci:$2b$04$VlFuqKc7QPs/OGGsc8fMNe2c8zW9lso8nSaOXmBwM3wOaV0/iAMeC\n";

struct Registry<'a> {
    cluster: &'a Cluster,
    port: Port,
}

impl Registry<'_> {
    async fn start(&self) -> Process {
        let (cluster, address) = (self.cluster, self.port.to_string());
        let config = json!({
            "version": "0.1",
            "http": {"addr": address},
            "storage": {"filesystem": {"rootdirectory": cluster.dir().join("registry")}},
            "auth": {"htpasswd": {"realm": "test", "path": cluster.write_file("htpasswd", HTPASSWD)}},
        });
        let config = cluster.write_file("registry.yaml", config.to_string());
        let serve = cluster.command(SERVER).args(["serve"]).args([config]);
        let process = cluster.spawn("registry", serve);
        eventually("the registry to listen", async || {
            process.assert_running();
            TcpStream::connect(&address).map_err(|error| error.to_string())
        })
        .await;
        process
    }

    fn image(&self, version: &str) -> String {
        format!("{}/addons/sample{version}", self.port)
    }

    /// `oras push` from the cluster's folder. Returns the digest that it prints.
    async fn push(&self, tag: &str, args: &[&str]) -> String {
        let in_folder = self.cluster.command("env").args(["--chdir"]);
        let printed = in_folder
            .args([self.cluster.dir(), &programs::path("oras").await])
            .args([
                "push",
                "--plain-http",
                "-u",
                "ci",
                "-p",
                PASSWORD,
                &self.image(tag),
            ])
            .args(args);
        let printed = printed.success().await;
        let digest = printed
            .lines()
            .find_map(|line| line.strip_prefix("Digest: "));
        digest.expect("oras prints the digest").into()
    }

    /// With the media types and the single gzipped tar of `flux push artifact`.
    async fn push_like_flux(&self, tag: &str, folder: &str) {
        let dir = self.cluster.dir();
        let file = File::create(dir.join("content.tgz")).unwrap();
        let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
        archive.append_dir_all(".", dir.join(folder)).unwrap();
        archive.into_inner().unwrap().finish().unwrap();
        self.cluster.write_file("config.json", "{}");
        self.cluster.write_file(
            "untitled.json",
            r#"{"content.tgz": {"org.opencontainers.image.title": ""}}"#,
        );
        let args = [
            "--config=config.json:application/vnd.cncf.flux.config.v1+json",
            "--annotation-file=untitled.json",
            "content.tgz:application/vnd.cncf.flux.content.v1.tar+gzip",
        ];
        self.push(tag, &args).await;
    }

    async fn store_password(&self, password: &str) {
        let auths = json!({self.port.to_string(): {"username": "ci", "password": password}});
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": "holdfast-system", "name": "pull"},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": json!({"auths": auths}).to_string()},
        });
        self.cluster.apply(&secret).await;
    }

    /// Applies the example, pointed at this registry.
    async fn install(&self, version: &str, digest: Option<&str>) {
        let mut installation = example("oci").remove(0);
        let source = &mut installation["spec"]["sources"][0];
        source["oci"]["image"] = json!(self.image(version));
        if let Some(digest) = digest {
            source["digest"] = json!(digest);
        }
        self.cluster.apply(&installation).await;
    }
}

#[tokio::test]
async fn p6_artifacts_are_pulled_by_tag_or_digest_and_a_registry_that_is_down_changes_nothing() {
    if !std::path::Path::new(SERVER).exists() {
        return skip("docker-registry is not installed").unwrap_or(());
    }
    let site = Site::start().await;
    let operator = &site.operator;
    let registry = Registry {
        cluster: &site,
        port: Port::reserve(),
    };
    let server = registry.start().await;
    for version in ["1", "2", "3"] {
        site.write_file(&format!("v{version}/all.yaml"), setting("pulled", version));
    }
    let first = registry.push(":1", &["v1/all.yaml"]).await;
    let second = registry.push(":2", &["v2"]).await;
    registry.push_like_flux(":3", "v3").await;

    registry.store_password("mistyped").await;
    registry.install(":1", None).await;
    let message = site.wait_reason("Stalled", "InvalidSource").await;
    assert_says(&message, &["denied", "pullSecret"]);
    registry.store_password(PASSWORD).await;
    wait_version(&site, "pulled", "1").await;
    registry.install(&format!("@{second}"), None).await;
    wait_version(&site, "pulled", "2").await;
    site.wait_ready("sample").await;

    let mark = site.mark().await;
    registry.install(":1", Some(&second)).await;
    let message = site.reason("DigestMismatch").await;
    assert_says(&message, &[&first]);
    registry.install(":absent", None).await;
    site.wait_reason("Stalled", "InvalidSource").await;
    server.kill();
    registry.install(":3", None).await;
    site.reason("SourceUnavailable").await;
    site.assert_untouched(mark).await;
    site.delete("ConfigMap", "default/pulled").await;
    wait_version(&site, "pulled", "2").await;

    let _server = registry.start().await;
    wait_version(&site, "pulled", "3").await;

    let (folder, repository) = (
        site.dir().display().to_string(),
        format!("oci://{}/charts", registry.port),
    );
    let helm = async |args: &[&str]| site.program("helm").await.args(args).success().await;
    helm(&[
        "package",
        &path("e2e/chart"),
        "--version=1.0.0+build",
        "--destination",
        &folder,
    ])
    .await;
    helm(&[
        "push",
        &format!("{folder}/sample-1.0.0+build.tgz"),
        &repository,
        "--plain-http",
        "--username=ci",
        "--password",
        PASSWORD,
    ])
    .await;
    let secret = json!({"namespace": "holdfast-system", "name": "pull"});
    let chart = json!({"helm": {"repository": repository, "chart": "sample", "version": "1.0.0+build", "pullSecret": secret}});
    site.apply(&with(bundled("chart"), "/spec/sources", json!([chart])))
        .await;
    site.wait_ready("chart").await;
    assert!(!operator.log().contains(PASSWORD));
}
