//! Each kind of source in the cluster, and input that is bad.

use std::io::Write;

use base64::prelude::*;
use flate2::{Compression, write::GzEncoder};
use holdfast_e2e::{Cluster, Sample, condition};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

fn gzip(text: &str) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    BASE64_STANDARD.encode(encoder.finish().unwrap())
}

fn secret(name: &str, field: &str, data: Value) -> Value {
    let metadata = json!({"namespace": "default", "name": name});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, field: data})
}

#[tokio::test]
async fn every_kind_of_source_is_read_and_a_change_to_it_is_noticed() {
    let cluster = Cluster::start().await;
    let addon = cluster.installation("addon");
    cluster.write_file("bundles/addon/a.yaml", setting("bundled", "1"));
    let bundles = cluster.dir().join("bundles");
    let start = async || {
        cluster
            .operator()
            .bundle_dir(&bundles)
            .lease_duration("5s")
            .start()
            .await
    };
    let operator = start().await;
    let source = json!({"namespace": "default", "name": "source"});
    let sources = json!([
        {"inline": setting("inline", "1")},
        {"configMap": source},
        {"secret": source},
        {"bundle": {"name": "addon"}},
    ]);
    addon.release_with("", json!({"sources": sources})).await;
    let missing = addon.wait_reason("Stalled", "InvalidSource").await;
    assert_says(&missing, &["default/source"]);

    for value in ["1", "2"] {
        let plain = json!({"a.yaml": setting("mapped", value)});
        let zipped = json!({"a.yaml.gz": gzip(&setting("hidden", value))});
        cluster.apply(&secret("source", "data", zipped)).await;
        if value == "2" {
            wait_version(&cluster, "hidden", value).await;
        }
        cluster.apply(&config_map("default/source", plain)).await;
        wait_version(&cluster, "mapped", value).await;
    }
    wait_version(&cluster, "inline", "1").await;
    wait_version(&cluster, "bundled", "1").await;

    // A bundle changes with the operator's image.
    drop(operator);
    cluster.write_file("bundles/addon/a.yaml", setting("bundled", "2"));
    let _operator = start().await;
    wait_version(&cluster, "bundled", "2").await;
    assert_eq!(
        cluster.wait_ready("addon").await["metadata"]["generation"],
        1
    );
}

#[tokio::test]
async fn a_pinned_digest_holds_an_upgrade_until_the_content_matches() {
    let site = Site::start().await;
    let pinned = site.installation("pinned");
    apply_example(&site, "digest").await;
    site.wait_ready("pinned").await;

    let next = setting("pinned", "2");
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(&next)));
    let mark = site.mark().await;
    let source = config_map("holdfast-system/pinned", json!({"manifests.yaml": next}));
    site.apply(&source).await;
    let message = pinned.reason("DigestMismatch").await;
    assert_says(&message, &[&digest]);
    site.assert_untouched(mark).await;

    let source = json!({"namespace": "holdfast-system", "name": "pinned"});
    let sources = json!([{"configMap": source, "digest": digest}]);
    pinned.set_spec(json!({"sources": sources})).await;
    wait_version(&site, "pinned", "2").await;
}

#[tokio::test]
async fn p6_bad_input_changes_nothing_stops_no_repair_and_holds_up_nobody_else() {
    let site = Site::start().await;
    let release = Sample::version("v1");
    site.release(&release).await;
    site.wait_ready("sample").await;
    let bomb = json!({"a.yaml.gz": gzip(&"#".repeat(33 << 20))});
    site.apply(&secret("bomb", "data", bomb)).await;
    let aliases = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let aliases = format!("a0: &a0 x\n{}", aliases.collect::<String>());
    let good = setting("one", "1");
    let text = |text: &str| json!({"sources": [{"inline": text}]});
    let stored = |name| json!({"sources": [{"secret": {"namespace": "default", "name": name}}]});
    let many: String = (0..5001).map(|n| setting(&format!("n{n}"), "")).collect();
    let patch = json!({"target": {"kind": "DaemonSet"}, "patch": "- {op: remove, path: /absent}"});

    let mark = site.mark().await;
    for (spec, parts) in [
        (
            text(&format!("---\n{good}\n---\nkind: [")),
            &["sources[0]", "document 2", "line"][..],
        ),
        (
            text("apiVersion: v1\nmetadata: {name: a}"),
            &["document 1", "kind"],
        ),
        (text("apiVersion: v1\nkind: ConfigMap"), &["metadata.name"]),
        (
            text(&format!("{good}\n{good}")),
            &["ConfigMap default/one", "twice"],
        ),
        (text("# nothing\n"), &["sources[0]"]),
        (text(&aliases), &["sources[0]", "alias"]),
        (text(&many), &["5,000"]),
        (stored("absent"), &["default/absent"]),
        (stored("bomb"), &["32 MiB"]),
        (json!({"patches": [patch]}), &["patches[0]", "sample-node"]),
        (json!({"exclude": [{"name": "*"}]}), &["exclude[0]"]),
        (json!({"exclude": [{"name": ".*"}]}), &["exclude"]),
    ] {
        site.release_with(&release, spec).await;
        let message = site.wait_reason("Stalled", "InvalidSource").await;
        assert_says(&message, parts);
    }
    site.assert_untouched(mark).await;

    site.installation("other").release(&good).await;
    site.wait_ready("other").await;
    site.delete("ClusterRole", "sample-node").await;
    site.wait_for("ClusterRole", "sample-node", "to be back", |_| true)
        .await;
    site.release(&release).await;
    assert_eq!(
        site.wait_ready("sample").await["status"]["current"]["number"],
        1
    );
}

#[tokio::test]
async fn no_secret_value_reaches_the_log_the_status_or_an_event() {
    const VALUE: &str = "hunter2hunter2";
    const NUMBER: u64 = 8_675_309_867;
    let site = Site::start_with(|it| it.env("RUST_LOG", "debug")).await;
    let operator = &site.operator;
    let good = secret("keys", "stringData", json!({"password": VALUE}));
    let edited = |field: &str, value: Value| {
        let mut secret = good.clone();
        secret[field] = value;
        secret.to_string()
    };
    let cases = [
        (good.to_string(), "Installed"),
        (edited("data", json!({"key": format!("{VALUE}!")})), ""),
        (edited("stringData", json!({"pin": NUMBER})), ""),
        (edited("stringData", json!([VALUE])), ""),
        (edited("immutable", json!(VALUE)), ""),
        (edited("unknown", json!(1)), ""),
        (
            edited("type", json!("kubernetes.io/dockerconfigjson"))
                .replace("password", ".dockerconfigjson"),
            "",
        ),
        (
            format!("kind: Secret\nstringData:\n  password: \"{VALUE}\n"),
            "",
        ),
        (
            format!("kind: Secret\nstringData:\n  password: *{VALUE}\n"),
            "",
        ),
    ];

    let mut said = String::new();
    for (number, (manifest, reason)) in cases.into_iter().enumerate() {
        let name = format!("case-{number}");
        let manifest = manifest.replace("\"keys\"", &format!("\"keys-{number}\""));
        site.apply(&secret(&name, "stringData", json!({"a.yaml": manifest})))
            .await;
        let sources = json!([{"secret": {"namespace": "default", "name": name}}]);
        site.installation(&name)
            .release_with("", json!({"sources": sources}))
            .await;
        let outcome = if reason.is_empty() {
            "Stalled"
        } else {
            "Ready"
        };
        let ended = |it: &Value| condition(it, outcome)["status"] == "True";
        said += &site
            .wait_for("Installation", &name, outcome, ended)
            .await
            .to_string();
    }
    let password = &site.get("Secret", "default/keys-0").await["data"]["password"];
    assert_eq!(password, &BASE64_STANDARD.encode(VALUE));

    let events = yaml(&site.list("Event", "").await);
    assert_says(&events, &["InvalidSource"]);
    for line in [said, events, operator.log()]
        .iter()
        .flat_map(|it| it.lines())
    {
        for value in [VALUE, text(password), &NUMBER.to_string()] {
            assert!(!line.contains(value), "{value} is in: {line}");
        }
    }
}
