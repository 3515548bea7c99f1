//! The harness does what the other scenarios rely on. No operator takes part: kubectl installs.

use std::{path::Path, sync::mpsc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use holdfast_e2e::{
    Behaviour, Cluster, Corpus, Fault, Match, Sample, condition, consistently, eventually,
    strip_preconditions,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{Patch, PatchParams, WatchParams},
};
use serde_json::{Value, json};

use crate::support::{SHORT_GRACE, config_map};

fn pod(name: &str, image: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "default", "name": name, "labels": {"app": name}},
        "spec": {"containers": [{"name": "main", "image": image}]},
    })
}

fn pull_check(name: &str, image: &str) -> Value {
    let mut pod = pod(name, image);
    pod["spec"]["restartPolicy"] = json!("Never");
    pod["spec"]["containers"][0]["command"] = json!(["/holdfast-pull-check"]);
    pod
}

fn job(name: &str, image: &str) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"namespace": "default", "name": name},
        "spec": {"backoffLimit": 0, "template": {"spec": {
            "restartPolicy": "Never",
            "initContainers": [{"name": "prepare", "image": "good"}],
            "containers": [{"name": "main", "image": image}],
        }}},
    })
}

fn settings(value: &str) -> Value {
    config_map("default/settings", json!({"value": value}))
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

async fn wait_waiting(cluster: &Cluster, key: &str, reason: &str) -> Value {
    cluster
        .wait_for("Pod", key, reason, |pod| {
            container(pod)["state"]["waiting"]["reason"] == reason
        })
        .await
}

/// Both kinds of node must agree on this.
async fn assert_pull_checks_tell(cluster: &Cluster, present: &str, absent: &str) {
    cluster.apply(&pull_check("present", present)).await;
    cluster.apply(&pull_check("absent", absent)).await;
    let failed = cluster
        .wait_for("Pod", "default/present", "to fail", |pod| {
            pod["status"]["phase"] == "Failed"
        })
        .await;
    assert_eq!(container(&failed)["state"]["terminated"]["exitCode"], 128);
    assert_ne!(container(&failed)["imageID"], "");
    let waiting = cluster
        .wait_for("Pod", "default/absent", "not to pull", |pod| {
            let reason = container(pod)["state"]["waiting"]["reason"].as_str();
            matches!(reason, Some("ErrImagePull" | "ImagePullBackOff"))
        })
        .await;
    assert_eq!(container(&waiting)["imageID"], "");
}

async fn proxied_config_maps(cluster: &Cluster) -> (holdfast_e2e::Proxy, Api<ConfigMap>) {
    cluster
        .grant(
            "tester",
            json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]),
        )
        .await;
    let proxy = cluster.proxy("tester").await;
    let api = Api::<ConfigMap>::default_namespaced(proxy.client().await);
    eventually("the grant to work", async || {
        api.get_opt("settings")
            .await
            .map_err(|error| error.to_string())
    })
    .await;
    (proxy, api)
}

#[tokio::test]
async fn simulated_pods_do_what_their_image_is_set_to_do() {
    let cluster = Cluster::start().await;
    let nodes = cluster.simulated();
    for (image, behaviour) in [
        ("missing", Behaviour::PullFails),
        ("crashes", Behaviour::Crashes),
        ("late", Behaviour::CrashesAfter(Duration::from_secs(1))),
        ("once", Behaviour::RestartsOnce),
        ("unready", Behaviour::NeverReady),
    ] {
        nodes.set_image(image, behaviour);
        cluster.apply(&pod(image, image)).await;
    }
    cluster.apply(&job("succeeds", "good")).await;
    cluster.apply(&job("fails", "crashes")).await;

    wait_waiting(&cluster, "default/missing", "ImagePullBackOff").await;
    for key in ["default/crashes", "default/late"] {
        let looping = wait_waiting(&cluster, key, "CrashLoopBackOff").await;
        assert_eq!(
            container(&looping)["lastState"]["terminated"]["exitCode"],
            1
        );
        assert!(container(&looping)["restartCount"].as_u64() >= Some(1));
    }
    assert_eq!(
        container(&cluster.wait_pods_ready("app=once", 1).await[0])["restartCount"],
        1
    );
    let unready = cluster.get("Pod", "default/unready").await;
    assert_eq!(unready["status"]["phase"], "Running");
    assert_eq!(condition(&unready, "Ready")["status"], "False");
    for (key, outcome) in [
        ("default/succeeds", "Complete"),
        ("default/fails", "Failed"),
    ] {
        cluster
            .wait_for("Job", key, outcome, |job| {
                condition(job, outcome)["status"] == "True"
            })
            .await;
    }
    assert_pull_checks_tell(&cluster, "good", "missing").await;

    for image in ["missing", "crashes", "unready"] {
        nodes.set_image(image, Behaviour::Healthy);
        cluster.wait_pods_ready(&format!("app={image}"), 1).await;
    }
}

#[tokio::test]
async fn simulated_nodes_join_stop_resume_and_leave() {
    let cluster = Cluster::builder()
        .node_grace(Duration::from_secs(4))
        .start()
        .await;
    cluster.kubectl_apply(&Sample::version("v1").yaml()).await;
    cluster.simulated().add("extra", &[("zone", "b")]).await;
    cluster.wait_pods_ready(Sample::NODE_PODS, 3).await;

    cluster.stop_node("extra").await;
    cluster
        .wait_for("DaemonSet", "sample/sample-node", "to lose a pod", |it| {
            it["status"]["numberReady"] == 2
        })
        .await;
    cluster.resume_node("extra").await;
    cluster.wait_pods_ready(Sample::NODE_PODS, 3).await;

    cluster.simulated().remove("extra").await;
    cluster.wait_pods_ready(Sample::NODE_PODS, 2).await;

    cluster
        .simulated()
        .slow_termination(Duration::from_secs(3600));
    cluster.delete("DaemonSet", "sample/sample-node").await;
    consistently(Duration::from_secs(1), "the pods to linger", async || {
        let pods = cluster.list("Pod", Sample::NODE_PODS).await.len();
        if pods == 2 {
            Ok(())
        } else {
            Err(format!("{pods} pods"))
        }
    })
    .await;
    cluster.simulated().slow_termination(Duration::ZERO);
    cluster.wait_pods_ready(Sample::NODE_PODS, 0).await;
}

#[tokio::test]
async fn many_simulated_nodes_run_a_daemon_set() {
    let nodes = if holdfast_e2e::soaking() { 500 } else { 50 };
    let cluster = Cluster::builder().nodes(nodes).start().await;
    cluster.kubectl_apply(&Sample::version("v1").yaml()).await;
    cluster
        .wait_for("DaemonSet", "sample/sample-node", "on every node", |it| {
            it["status"]["numberReady"] == nodes
        })
        .await;
}

#[tokio::test]
async fn the_cluster_survives_a_restart_and_leaves_nothing_behind() {
    let cluster = Cluster::start().await;
    cluster.apply(&settings("kept")).await;
    cluster.compact().await;
    cluster.restart_apiserver().await;
    assert_eq!(
        cluster.get("ConfigMap", "default/settings").await["data"]["value"],
        "kept"
    );
    cluster.apply(&pod("after", "good")).await;
    cluster.wait_pods_ready("app=after", 1).await;

    let bystander = cluster.spawn("bystander", cluster.command("sleep").args(["600"]));
    let dir = cluster.dir().to_owned();
    drop(cluster);
    assert!(!bystander.wait_exit().await.success());
    assert!(!Path::new(&dir).exists());
}

#[tokio::test]
async fn a_held_write_arrives_after_its_sender_has_gone() {
    let cluster = Cluster::start().await;
    let (proxy, api) = proxied_config_maps(&cluster).await;
    let mut stale = settings("stale");
    stale["metadata"]["resourceVersion"] =
        cluster.apply(&settings("first")).await["metadata"]["resourceVersion"].clone();
    let send_and_leave = async || {
        let mut hold = proxy.hold(Match::writes().path("/configmaps/settings").body("stale"));
        let (params, patch) = (PatchParams::apply("tester").force(), Patch::Apply(&stale));
        tokio::select! {
            answer = api.patch("settings", &params, &patch) => panic!("it was not held: {answer:?}"),
            _ = hold.arrived() => {}
        }
        hold
    };
    let (conditional, control) = (send_and_leave().await, send_and_leave().await);
    cluster.apply(&settings("second")).await;

    let mark = cluster.mark().await;
    assert_eq!(conditional.release().await.code, 409);
    assert_eq!(control.release_edited(strip_preconditions).await.code, 200);

    assert_eq!(
        cluster.get("ConfigMap", "default/settings").await["data"]["value"],
        "stale"
    );
    let audit = cluster.audit_since(mark).await;
    let writes = audit
        .iter()
        .filter(|event| event.user == "tester" && event.is_write());
    let writes: Vec<_> = writes
        .map(|event| (&*event.resource, &*event.name, event.code))
        .collect();
    assert_eq!(
        writes,
        [
            ("configmaps", "settings", 409),
            ("configmaps", "settings", 200)
        ]
    );
}

#[tokio::test]
async fn the_proxy_fails_requests_and_breaks_watches() {
    let cluster = Cluster::start().await;
    let (proxy, api) = proxied_config_maps(&cluster).await;
    let params = PatchParams::apply("tester");
    let write = async |value| {
        api.patch("settings", &params, &Patch::Apply(settings(value)))
            .await
    };

    let throttled = Fault::TooManyRequests {
        retry_after: Duration::from_secs(2),
    };
    for (fault, code) in [
        (throttled, 429),
        (Fault::InternalError, 500),
        (Fault::Unavailable, 503),
    ] {
        let rule = proxy.fail(Match::writes(), fault);
        assert!(
            matches!(write("refused").await, Err(kube::Error::Api(status)) if status.code == code)
        );
        rule.lift();
    }
    assert!(
        cluster
            .try_get("ConfigMap", "default/settings")
            .await
            .is_none()
    );

    proxy.fail(Match::writes().times(1), Fault::DropReply);
    assert!(write("unanswered").await.is_err());
    assert_eq!(
        cluster.get("ConfigMap", "default/settings").await["data"]["value"],
        "unanswered"
    );

    let (called, calls) = mpsc::channel();
    proxy.before(Match::writes().nth(2), move || called.send(()).unwrap());
    for (value, expected) in [("one", 0), ("two", 1), ("three", 0)] {
        write(value).await.unwrap();
        assert_eq!(calls.try_iter().count(), expected);
    }
    assert_eq!(proxy.count(&Match::writes()), 7);

    let only_ours = WatchParams::default().fields("metadata.name=settings");
    let now = api
        .get("settings")
        .await
        .unwrap()
        .metadata
        .resource_version
        .unwrap();
    let mut watch = api.watch(&only_ours, &now).await.unwrap().boxed();
    write("seen").await.unwrap();
    assert!(watch.try_next().await.unwrap().is_some());
    proxy.silence_watches();
    write("unseen").await.unwrap();
    assert!(
        tokio::time::timeout(Duration::from_secs(1), watch.next())
            .await
            .is_err()
    );
    proxy.cut_watches();
    assert!(!matches!(watch.next().await, Some(Ok(_))));

    proxy.cut();
    assert!(write("cut off").await.is_err());
    proxy.restore();
    write("restored").await.unwrap();
}

#[tokio::test]
async fn every_corpus_add_on_has_two_different_releases() {
    let Some(corpus) = Corpus::open() else { return };
    assert!(!corpus.addons.is_empty());
    for addon in &corpus.addons {
        assert!(
            addon.old_manifests() != addon.new_manifests(),
            "{}",
            addon.name
        );
    }
}

#[tokio::test]
async fn real_sample_pods_call_the_apiserver_and_die_when_refused() {
    let Some(cluster) = Cluster::start_real(2).await else {
        return;
    };
    let release = Sample::version("v2")
        .rename_account("agent")
        .rename_config("renamed")
        .swap_permission("services");
    cluster.kubectl_apply(&release.yaml()).await;
    cluster.wait_pods_ready(Sample::PODS, 3).await;
    eventually("the pods to call the apiserver", async || {
        let audit = cluster.audit().await;
        let calls = audit
            .iter()
            .filter(|event| event.user == "system:serviceaccount:sample:agent");
        let calls = calls
            .filter(|event| event.resource == "services" && event.succeeded())
            .count();
        if calls >= 6 {
            Ok(())
        } else {
            Err(format!("{calls} calls"))
        }
    })
    .await;
    let log = cluster
        .kubectl(&["logs", "--namespace=sample", "daemonset/sample-node"])
        .await;
    assert!(log.contains("listing services"), "{log}");
    assert_pull_checks_tell(
        &cluster,
        holdfast_e2e::image::BUSYBOX,
        &Sample::image("mistyped"),
    )
    .await;

    let mark = cluster.mark().await;
    cluster.delete("ClusterRoleBinding", "sample-node").await;
    cluster
        .delete("ServiceAccount", "sample/sample-controller")
        .await;
    eventually("every pod to exit", async || {
        let pods = cluster.list("Pod", Sample::PODS).await;
        let survivor = pods.iter().find(|pod| container(pod)["restartCount"] == 0);
        survivor.map_or(Ok(()), |pod| Err(pod["status"].to_string()))
    })
    .await;
    let audit = cluster.audit_since(mark).await;
    for code in [401, 403] {
        assert!(
            audit.iter().any(|event| event.code == code),
            "no {code} in the audit log"
        );
    }
}

#[tokio::test]
async fn a_real_node_waits_for_its_cni_and_can_be_stopped() {
    let cluster = Cluster::builder().nodes(1).node_grace(SHORT_GRACE);
    let Some(cluster) = cluster.without_cni().start_real().await else {
        return;
    };
    let node = cluster.get("Node", "node-1").await;
    assert_eq!(condition(&node, "Ready")["status"], "False");

    let install = cluster
        .real()
        .command("node-1")
        .args(["tee", "/etc/cni/net.d/10-pods.conflist"]);
    install
        .stdin(cluster.real().cni_configuration("node-1"))
        .success()
        .await;
    cluster
        .kubectl_apply(&Sample::version("v1").crash_after(1).yaml())
        .await;
    cluster.wait_pods_ready(Sample::CONTROLLER_PODS, 1).await;
    eventually("the pod to crash", async || {
        let pods = cluster.list("Pod", Sample::NODE_PODS).await;
        let status = pods.first().map(container).ok_or("no pod")?;
        if status["lastState"]["terminated"]["exitCode"] == 1 {
            Ok(())
        } else {
            Err(status.to_string())
        }
    })
    .await;

    cluster.stop_node("node-1").await;
    cluster.resume_node("node-1").await;
    cluster.wait_pods_ready(Sample::CONTROLLER_PODS, 1).await;
}

#[tokio::test]
async fn the_operators_image_runs_under_its_manifests_security_settings() {
    let Some(cluster) = Cluster::start_real(1).await else {
        return;
    };
    let image = cluster.load_operator_image("test", &[]).await;
    let manifests = holdfast_e2e::repository().join("manifests");
    let rendered = holdfast_e2e::documents(
        &cluster
            .kubectl(&["kustomize", manifests.to_str().unwrap()])
            .await,
    );
    let of_kind = |kind| {
        rendered
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    };
    cluster.apply(of_kind("Namespace")).await;
    cluster.apply(of_kind("ServiceAccount")).await;

    // The namespace enforces the `restricted` level, so it would refuse a pod that fell short.
    let mut spec = of_kind("Deployment")["spec"]["template"]["spec"].clone();
    spec["restartPolicy"] = json!("Never");
    spec["containers"][0]["image"] = json!(image);
    spec["containers"][0]["args"] = json!(["--help"]);
    let metadata = json!({"namespace": "holdfast-system", "name": "help"});
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await;
    cluster
        .wait_for("Pod", "holdfast-system/help", "to succeed", |pod| {
            pod["status"]["phase"] == "Succeeded"
        })
        .await;
}
