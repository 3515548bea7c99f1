//! As much of a release as can be checked without GitHub and Docker.

use std::{fs, process::Command};

use holdfast_e2e::{Invocation, documents, programs};
use serde_json::json;

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[tokio::test]
async fn the_workflows_pass_actionlint() {
    let files = fs::read_dir(path(".github/workflows")).unwrap();
    let actionlint = offline("actionlint").await;
    let actionlint = actionlint.args(files.map(|file| file.unwrap().path()));
    assert_eq!(actionlint.success().await, "");
}

#[tokio::test]
async fn a_release_has_the_manifests_with_its_own_image_in_one_file_and_as_a_chart() {
    let (helm, out) = (programs::path("helm").await, tempfile::tempdir().unwrap());
    let search = format!("{}:/usr/bin:/bin", helm.parent().unwrap().display());
    Invocation::new(Command::new(path(".github/package-manifests")))
        .env("PATH", search)
        .args(["registry.example.com/holdfast"])
        .args([out.path()])
        .success()
        .await;

    let mut expected = kustomized("manifests").await;
    expected.get_mut("Deployment").unwrap()["spec"]["template"]["spec"]["containers"][0]["image"] =
        json!(format!("registry.example.com/holdfast:{VERSION}"));
    let install = fs::read_to_string(out.path().join("install.yaml")).unwrap();
    assert_eq!(by_kind(&install), expected);
    assert_eq!(documents(&install)[0]["kind"], "Namespace");
    assert!(out.path().join(format!("holdfast-{VERSION}.tgz")).exists());
}

#[test]
fn the_vendor_example_builds_on_this_version() {
    let dockerfile = read("manifests/vendor/Dockerfile");
    let lines: Vec<_> = dockerfile.lines().collect();
    assert_eq!(lines.len(), 2);
    assert_eq!(lines[0], format!("FROM holdfast:{VERSION}"));
}
