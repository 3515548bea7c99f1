//! `holdfast plan`.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_e2e::{Behaviour, Cluster, Output, Sample, installation};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

/// Plans as a user of its own, so that the audit log shows that nothing was written.
async fn plan(cluster: &Cluster, file: impl ToString, args: &[&str]) -> Output {
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    cluster.grant("planner", everything).await;
    let mark = cluster.mark().await;
    let command = cluster.holdfast(&["plan", "-f", "-"]).args(args);
    let command = command.env("KUBECONFIG", cluster.kubeconfig_for("planner"));
    let output = command.stdin(file.to_string()).output().await;
    let mut requests = cluster.audit_since(mark).await;
    requests.retain(|it| it.user == "planner");
    assert!(requests.iter().any(|it| it.dry_run), "{output:?}");
    requests.retain(|it| it.is_write());
    assert!(requests.is_empty(), "plan wrote {requests:?}");
    output
}

fn secret(password: &str) -> Value {
    sample_object(
        "v1",
        "Secret",
        "login",
        json!({"stringData": {"password": password}}),
    )
}

async fn pods(cluster: &Cluster) -> BTreeSet<String> {
    let pods = cluster.list("Pod", Sample::PODS).await;
    let describe = |pod: &Value| {
        let (name, node) = (&pod["metadata"]["name"], &pod["spec"]["nodeName"]);
        format!("pod sample/{name} on node {node}").replace('"', "")
    };
    pods.iter().map(describe).collect()
}

#[tokio::test]
async fn plan_foretells_an_install_and_an_upgrade_and_writes_nothing() {
    let site = Site::start().await;
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let v1 = (Sample::version("v1").with(secret("first-password")))
        .with(sample_object(
            "v1",
            "PersistentVolumeClaim",
            "data",
            json!({"spec": claim}),
        ))
        .with(sample_object(
            "v1",
            "ConfigMap",
            "borrowed",
            json!({"data": {}}),
        ));
    let install = plan(&site, sample_installation(&v1), &[]).await;
    let steps = "create Namespace sample
        create ServiceAccount sample/sample-node
        create Deployment sample/sample-controller
        create DaemonSet sample/sample-node
        Installation sample: ... to create; no pod restarts";
    assert_prints(&install, 2, &format!("STEP ACTION OBJECT\n{steps}"));
    site.release(&v1).await;
    site.wait_ready("sample").await;
    assert_prints(
        &plan(&site, sample_installation(&v1), &[]).await,
        0,
        "sample: no change",
    );

    let env = json!([{"configMapRef": {"name": "borrowed"}}]);
    let guest = json!({"containers": [{"name": "guest", "image": "guest", "envFrom": env}]});
    site.apply(&sample_object("v1", "Pod", "guest", json!({"spec": guest})))
        .await;
    let v2 = (Sample::version("v1")
        .node_version("v2")
        .rename_account("agent"))
    .with(secret("second-password"))
    .edit("CSIDriver", "sample.csi.holdfast.dev", |it| {
        it["spec"]["volumeLifecycleModes"] = json!(["Ephemeral"])
    });
    let upgrade = plan(&site, sample_installation(&v2), &[]).await;
    let expected = "- password: '*** (before)'
        + password: '*** (after)'
        - image: holdfast.invalid/sample:v1
        + image: holdfast.invalid/sample:v2
        1 create ServiceAccount sample/agent
        replace CSIDriver ... is deleted and created again
        update DaemonSet sample/sample-node restarts pod sample/sample-node-
        hold ConfigMap sample/borrowed is in use by pod sample/guest
        keep PersistentVolumeClaim sample/data
        prune ServiceAccount sample/sample-node
        2 pods restart";
    assert_prints(&upgrade, 2, expected);
    let data = plan(&site, sample_installation(&v2), &["-o", "json"]).await;
    let shown = format!("{install:?}{upgrade:?}{data:?}");
    for password in ["first-password", "second-password"] {
        assert!(!shown.contains(password) && !shown.contains(&BASE64_STANDARD.encode(password)));
    }

    let before = pods(&site).await;
    site.release(&v2).await;
    site.wait_ready("sample").await;
    let data = parse(&data);
    let changes = data["items"][0]["changes"].as_array().unwrap();
    let foretold = changes.iter().flat_map(|it| it["pods"].as_array().unwrap());
    let foretold: BTreeSet<_> = foretold.map(|it| it.as_str().unwrap().to_owned()).collect();
    assert_eq!(foretold, &before - &pods(&site).await);
}

#[tokio::test]
async fn plan_gives_every_refusal_and_judges_the_file_not_the_live_spec() {
    let site = Site::start().await;
    let v1 = Sample::version("v1").with(secret("first-password"));
    let mut customized = sample_installation(&v1);
    customized["spec"]["images"] = json!([{"name": Sample::IMAGE, "newTag": "v3"}]);
    site.apply(&customized).await;
    site.wait_ready("sample").await;
    let plain = plan(&site, sample_installation(&v1), &[]).await;
    assert_prints(&plain, 2, "- ...sample:v3\n+ ...sample:v1");

    site.apply(&sample_object(
        "v1",
        "ConfigMap",
        "theirs",
        json!({"data": {}}),
    ))
    .await;
    let bad = (v1.clone().with(sample_object(
        "v1",
        "ConfigMap",
        "theirs",
        json!({"data": {}}),
    )))
    .edit("Deployment", "sample-controller", |it| {
        it["spec"]["replicas"] = json!(-1)
    });
    let expected = "refused: ConfigMap sample/theirs exists and belongs to no Installation
        refused: Deployment sample/sample-controller: spec.replicas
        Installation sample: refused";
    assert_prints(
        &plan(&site, sample_installation(&bad), &[]).await,
        3,
        expected,
    );

    for (field, value, why) in [
        ("namespace", json!("elsewhere"), "namespace is immutable"),
        ("suspnd", json!(true), "unknown field \"spec.suspnd\""),
        (
            "sources",
            json!([{"inline": "kind: ["}]),
            "sources[0] (inline)",
        ),
    ] {
        let mut wrong = sample_installation(&v1);
        wrong["spec"][field] = value;
        let output = plan(&site, wrong, &[]).await;
        assert_prints(&output, 3, &format!("refused: ...{why}"));
        assert!(
            !format!("{output:?}").contains("first-password"),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn plan_foretells_that_a_revert_replaces_what_an_upgrade_could_not() {
    let cluster = Cluster::start().await;
    let sample = cluster.installation("sample");
    let reader = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
    let author = json!({"apiGroups": ["holdfast.dev"], "resources": ["*"], "verbs": ["*"]});
    cluster.grant("guest", json!([reader, author])).await;
    let _operator = cluster.start_operator().await;
    (cluster.simulated()).set_image(&Sample::image("v2"), Behaviour::NeverReady);
    let v1 = Sample::version("v1");
    sample.release(&v1).await;
    cluster.wait_ready("sample").await;
    let v2 = (v1.clone().node_version("v2")).edit("DaemonSet", "sample-node", |it| {
        it["spec"]["selector"]["matchLabels"]["tier"] = json!("new");
        it["spec"]["template"]["metadata"]["labels"]["tier"] = json!("new");
    });
    let mut stuck = sample_installation(&v2);
    stuck["spec"]["upgrade"]["replace"] = json!("Always");
    cluster.apply(&stuck).await;
    let is_new = |it: &Value| it["spec"]["selector"]["matchLabels"]["tier"] == "new";
    (cluster.wait_for("DaemonSet", "sample/sample-node", "to be replaced", is_new)).await;

    let revert = plan(&cluster, sample_installation(&v1), &[]).await;
    assert_prints(&revert, 2, "replace DaemonSet sample/sample-node");

    let command = cluster.holdfast(&["plan", "-f", "-"]);
    let command = command.env("KUBECONFIG", cluster.kubeconfig_for("guest"));
    let denied = command
        .stdin(sample_installation(&v1).to_string())
        .output()
        .await;
    assert_prints(&denied, 1, "the user guest may not ... daemonsets.apps");

    sample.release(&v1).await;
    cluster.wait_ready("sample").await;
}

#[tokio::test]
async fn plan_reads_packed_sources_from_the_file_and_several_installations() {
    let cluster = Cluster::start().await;
    cluster.install_crd().await;
    // This does not compress into one ConfigMap, so `pack` cuts it into parts.
    let noise: String = (0..10_000u32)
        .map(|n| hex::encode(Sha256::digest(n.to_le_bytes())))
        .collect();
    let large = (Sample::version("v1").with(secret("first-password"))).with(sample_object(
        "v1",
        "ConfigMap",
        "large",
        json!({"data": {"noise": noise}}),
    ));
    let pack = cluster.holdfast(&["pack", "sample", "-f", "-"]);
    let packed = pack.stdin(large.yaml()).success().await;
    assert!(packed.contains(".part-002-of-"));
    let mut rival = installation("rival", &secret("other").to_string());
    rival["spec"]["dependsOn"] = json!([{"name": "network"}]);

    let output = plan(&cluster, format!("{packed}---\n{rival}"), &["--no-diff"]).await;
    let expected = "create ConfigMap sample/large
        create Secret sample/login
        Installation sample: ... to create
        warning: waiting for Installation network, which does not exist
        refused: Secret sample/login belongs to Installation sample
        Installation rival: refused
        warning: no operator is running";
    assert_prints(&output, 3, expected);
    assert!(!output.stdout.contains("@@"));
}
