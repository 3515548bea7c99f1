//! What is special about the upgrade of each kind of object.

use holdfast_e2e::{Behaviour, Sample, eventually};
use serde_json::{Value, json};

use crate::support::*;

async fn wait_served(site: &Site, wanted: &[&str]) -> Value {
    let what = format!("to serve {wanted:?}");
    site.wait_for("CustomResourceDefinition", WIDGETS, &what, |crd| {
        let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        let served = versions.filter(|it| it["served"] == true);
        let mut names: Vec<_> = served.filter_map(|it| it["name"].as_str()).collect();
        names.sort_unstable();
        names == wanted
    })
    .await
}

#[tokio::test]
async fn p6_a_crd_serves_old_and_new_versions_until_the_prune_and_is_never_pruned() {
    let site = Site::running(2, &v1().with(widgets(&["v1"]))).await;
    let mark = site.mark().await;
    let manual = json!({"nodes": {"promotion": "Manual"}});
    site.release_with(
        &node_release("v2").with(widgets(&["v2"])),
        json!({"upgrade": manual}),
    )
    .await;
    site.reason("AwaitingPromotion").await;
    wait_served(&site, &["v1", "v2"]).await;
    site.promote().await;
    let crd = wait_served(&site, &["v2"]).await;
    assert_eq!(crd["status"]["storedVersions"], json!(["v2"]));

    // The failed release may have stored objects in its version, so the rollback keeps serving it.
    site.apply(&widget("v2")).await;
    site.simulated()
        .set_image(&Sample::image("v3"), Behaviour::Crashes);
    site.release(&node_release("v3").with(widgets(&["v2", "v3"])))
        .await;
    site.reason("RolledBack").await;
    wait_served(&site, &["v2", "v3"]).await;

    site.roll_out(&node_release("v2")).await;
    site.wait_status("to list the CRD as kept", |it| {
        it["kept"].to_string().contains(WIDGETS)
    })
    .await;
    assert!(
        site.deletes(mark, "customresourcedefinitions")
            .await
            .is_empty()
    );
    assert!(site.exists("Widget", "sample/widget").await);
}

#[tokio::test]
async fn p3_a_rollback_frees_a_stateful_set_that_is_stuck_on_the_bad_revision() {
    let release = |tag| {
        v1().with(sample_workload("StatefulSet", "store", tag))
            .edit("StatefulSet", "store", |it| {
                it["spec"]["replicas"] = json!(2)
            })
    };
    let site = Site::running(1, &release("v1")).await;
    let untouched = site.uid("Pod", "sample/store-0").await;
    site.simulated()
        .set_image(&Sample::image("v2"), Behaviour::Crashes);

    site.release(&release("v2")).await;
    let message = site.reason("RolledBack").await;
    assert!(message.contains("store-1"), "{message}");
    for pod in site
        .wait_pods_ready("app.kubernetes.io/name=store", 2)
        .await
    {
        assert_eq!(pod["spec"]["containers"][0]["image"], Sample::image("v1"));
    }
    assert_eq!(site.uid("Pod", "sample/store-0").await, untouched);
}

/// Waits until the Job has been created so many times, and has expired.
async fn wait_runs(site: &Site, count: usize) {
    let runs = async || {
        let audit = site.audit().await;
        let jobs = audit
            .iter()
            .filter(|it| it.resource == "jobs" && it.is_write());
        jobs.filter(|it| it.code == 201).count()
    };
    eventually(&format!("{count} runs of the Job"), async || {
        let runs = runs().await;
        (runs >= count).then_some(()).ok_or(format!("{runs}"))
    })
    .await;
    site.wait_gone("Job", "sample/migrate").await;
    site.ready().await;
    site.stays_untouched(1).await;
    assert_eq!(runs().await, count);
}

#[tokio::test]
async fn a_job_runs_once_for_each_change_and_for_a_recreated_webhook_but_not_when_it_expires() {
    let release = |node_tag, job_tag| {
        (node_release(node_tag)
            .with(webhook("sample"))
            .with(migration(job_tag)))
        .edit("Job", "migrate", |it| {
            it["spec"]["ttlSecondsAfterFinished"] = json!(0)
        })
    };
    let site = Site::running(1, &release("v1", "v1")).await;
    wait_runs(&site, 1).await;
    site.roll_out(&release("v2", "v1")).await;
    wait_runs(&site, 1).await;
    site.roll_out(&release("v2", "v2")).await;
    wait_runs(&site, 2).await;
    site.delete(WEBHOOK, "sample").await;
    wait_runs(&site, 3).await;
}

#[tokio::test]
async fn p5_a_ca_bundle_that_another_manager_injected_survives_repair_and_upgrade() {
    let release = |timeout: u32| {
        v1().with(webhook("sample")).edit(WEBHOOK, "sample", |it| {
            it["webhooks"][0]["clientConfig"]["caBundle"] = json!("Cg==");
            it["webhooks"][0]["timeoutSeconds"] = json!(timeout);
        })
    };
    let site = Site::running(1, &release(5)).await;
    let injected = "aW5qZWN0ZWQ=";
    let patch = json!({"webhooks": [{"name": "hook.example.com", "timeoutSeconds": 9, "clientConfig": {"caBundle": injected}}]});
    site.kubectl(&["patch", WEBHOOK, "sample", "--patch", &patch.to_string()])
        .await;

    for timeout in [5, 6] {
        site.roll_out(&release(timeout)).await;
        let is_written = |it: &Value| it["webhooks"][0]["timeoutSeconds"] == timeout;
        let hook = site
            .wait_for(WEBHOOK, "sample", "to be written", is_written)
            .await;
        assert_eq!(hook["webhooks"][0]["clientConfig"]["caBundle"], injected);
    }
    site.stays_untouched(1).await;
}

#[tokio::test]
async fn p8_a_recreate_deployment_that_waits_on_a_dead_node_names_that_node() {
    let on = |node: &str| {
        edit_controller_pod(v1(), |pod| {
            pod["nodeSelector"] = json!({"kubernetes.io/hostname": node})
        })
    };
    let site = Site::with_mortal_nodes(2, &on("node-2")).await;
    site.stop_node("node-2").await;

    site.release(&controller_version(on("node-1"), "v2")).await;
    site.says(
        "Ready",
        &[
            "Deployment sample/sample-controller",
            "node-2",
            "the node is down",
        ],
    )
    .await;

    site.simulated().remove("node-2").await;
    site.ready().await;
    let pods = site.wait_pods_ready(Sample::CONTROLLER_PODS, 1).await;
    assert_eq!(pods[0]["spec"]["nodeName"], "node-1");
}
