//! What a pull request's CI runs, with no cluster, and what `pack` leaves in one.

use std::fs;

use holdfast_e2e::{documents, eventually};

use super::*;

#[tokio::test]
async fn render_needs_no_cluster_and_pack_keeps_a_sites_settings_and_no_old_pieces() {
    let site = Site::with_nodes(1).await;
    let offline = |args: &[&str]| site.holdfast(args).env("KUBECONFIG", "/nonexistent");
    let mut installation = of_source("sample", bundled_chart(json!({"tag": "v7"})));
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "agent", "args": ["-v"]}]}}}, "kind": "DaemonSet"});
    installation["spec"]["patches"] =
        json!([{"target": {"kind": "DaemonSet"}, "patch": patch.to_string()}]);
    let render = offline(&["render", "-f", "-", "--bundle-dir", &path("e2e")]);
    let objects = documents(&render.stdin(installation.to_string()).success().await);
    let of_kind = |kind: &str| objects.iter().find(|it| it["kind"] == kind).unwrap();
    let container = json!({"name": "agent", "image": "holdfast.invalid/chart:v7", "args": ["-v"]});
    assert_eq!(
        of_kind("DaemonSet")["spec"]["template"]["spec"]["containers"],
        json!([container])
    );
    assert_eq!(of_kind("Secret")["data"]["random"], "***");
    assert!(of_kind("CustomResourceDefinition")["metadata"]["namespace"].is_null());
    assert_prints(
        &offline(&["pack", "sample", "-f", &path("e2e/chart")])
            .output()
            .await,
        1,
        "is a Helm chart...`helm` source",
    );

    let settings = site.write_file("settings.yaml", "deletionPolicy: Orphan\n");
    site.write_file("release/crds/kustomization.yaml", "resources: []");
    let pieces = async || {
        Vec::from_iter(
            site.list("Secret", "holdfast.dev/packed-for")
                .await
                .iter()
                .map(key),
        )
    };
    let mut made = Vec::new();
    for version in ["1", "2"] {
        site.write_file(
            "release/all.yaml",
            object(
                "v1",
                "Secret",
                "key",
                json!({"stringData": {"version": version}}),
            )
            .to_string(),
        );
        let pack = offline(&["pack", "sample", "--with", settings.to_str().unwrap(), "-f"])
            .args([site.dir().join("release")]);
        let packed = pack.success().await;
        fs::write(&settings, &packed).unwrap();
        // The times that tell an old piece from a new one are whole seconds.
        site.stays_untouched(1).await;
        site.kubectl_apply(&packed).await;
        site.ready().await;
        made = vec![key(&documents(&packed)[0])];
    }
    assert_eq!(
        site.get("Installation", "sample").await["spec"]["deletionPolicy"],
        "Orphan"
    );
    eventually("the old piece to go", async || {
        holds(pieces().await == made, pieces().await)
    })
    .await;
}
