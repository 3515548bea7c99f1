//! What the commands say when they cannot work, and kubectl's habits.

use std::os::unix::fs::symlink;

use holdfast_e2e::{Cluster, Output, Sample, eventually, holdfast_binary};
use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_one_sentence(output: &Output, expected: &str) {
    assert_prints(output, 1, &format!("error: {expected}"));
    assert_eq!(output.stderr.lines().count(), 1, "{output:?}");
}

#[tokio::test]
async fn each_obstacle_gets_one_sentence_with_the_way_out() {
    let cluster = Cluster::start().await;
    let v1 = sample_installation(&Sample::version("v1"));
    let plan = format!(
        "plan -f {}",
        cluster.write_file("v1.json", v1.to_string()).display()
    );
    let commands = [
        "status",
        "status sample",
        "status sample -w",
        "history sample",
        "show sample",
        "retry sample",
        &plan,
    ];
    let each_says = async |options: &str, expected| {
        for command in commands {
            assert_one_sentence(
                &holdfast(&cluster, &format!("{command}{options}")).await,
                expected,
            );
        }
    };
    each_says("", "...has no Installation CRD; install Holdfast").await;

    let operator = cluster.operator().lease_duration("3s").start().await;
    assert_one_sentence(
        &holdfast(&cluster, "suspend other").await,
        "there is no Installation other",
    );
    cluster.apply(&v1).await;
    cluster.wait_ready("sample").await;
    let guest = format!(
        " --kubeconfig {}",
        cluster.kubeconfig_for("guest").display()
    );
    each_says(
        &guest,
        "the user guest may not ... installations.holdfast.dev; ask",
    )
    .await;
    let reader = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
    let author = json!({"apiGroups": ["holdfast.dev"], "resources": ["*"], "verbs": ["*"]});
    cluster.grant("guest", json!([reader, author])).await;
    cluster.write_file(
        "v1.json",
        sample_installation(&Sample::version("v2")).to_string(),
    );
    eventually("the guest's dry runs to be what fails", async || {
        let output = holdfast(&cluster, &format!("{plan}{guest}")).await;
        let denied = output
            .stderr
            .contains("may not patch daemonsets.apps in the namespace sample");
        (denied && output.code == Some(1))
            .then_some(())
            .ok_or(format!("{output:?}"))
    })
    .await;

    operator.kill();
    let status = eventually("the Lease to run out", async || {
        let output = holdfast(&cluster, "status").await;
        if output.code == Some(0) {
            Err(output.stdout)
        } else {
            Ok(output)
        }
    });
    assert_one_sentence(
        &status.await,
        "no operator is running ... `kubectl -n holdfast-system get pods`",
    );
    assert_prints(
        &holdfast(&cluster, "suspend sample").await,
        0,
        "warning: no operator is running",
    );

    cluster.stop_apiserver();
    each_says(
        "",
        "cannot reach the cluster at https://...; check that it is up",
    )
    .await;
}

#[tokio::test]
async fn it_works_as_a_kubectl_plugin_with_kubectls_habits() {
    let cluster = Cluster::start().await;
    cluster.install_crd().await;
    cluster
        .installation("sample")
        .release(&Sample::version("v1"))
        .await;
    symlink(holdfast_binary(), cluster.dir().join("kubectl-holdfast")).unwrap();
    let kubectl = async |args: &str| {
        let kubectl = cluster.program("kubectl").await.env("PATH", cluster.dir());
        kubectl.args(args.split(' ')).output().await
    };
    let context = cluster.kubectl(&["config", "current-context"]).await;
    let status = kubectl(&format!("holdfast status --context {}", context.trim())).await;
    assert_prints(
        &status,
        1,
        "sample Pending NotObserved none\nno operator is running",
    );
    let elsewhere = kubectl("holdfast status --context nowhere").await;
    assert_one_sentence(&elsewhere, "there is no cluster to talk to ...nowhere");
    assert_prints(
        &kubectl("holdfast --help").await,
        0,
        "Usage: kubectl holdfast",
    );
    // 2 would mean that there are changes.
    assert_prints(
        &kubectl("holdfast plan --flie x").await,
        1,
        "unexpected argument",
    );

    let complete = r#"eval "$("$0" completion bash)"; COMP_WORDS=(holdfast pro); COMP_CWORD=1
        _holdfast holdfast pro holdfast; echo "${COMPREPLY[@]}""#;
    let bash = cluster.command("bash").args(["-c", complete]);
    assert_eq!(bash.args([holdfast_binary()]).success().await, "promote\n");
}
