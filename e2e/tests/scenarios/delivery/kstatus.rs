//! What Flux sees. Its `wait: true` judges an Installation by the rules of kstatus.

use holdfast_e2e::{Behaviour, Cluster, Sample, condition, documents, eventually};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kstatus {
    InProgress,
    Failed,
    Current,
    Terminating,
}
use Kstatus::{Current, Failed, InProgress, Terminating};

/// The rules for a custom resource, in their order. Where a status says nothing, they say Current.
fn kstatus(object: &Value) -> Kstatus {
    let (metadata, observed) = (&object["metadata"], &object["status"]["observedGeneration"]);
    let is = |name, status: &str| condition(object, name)["status"] == status;
    match () {
        () if metadata["deletionTimestamp"].is_string() => Terminating,
        () if !observed.is_null() && *observed != metadata["generation"] => InProgress,
        () if is("Reconciling", "True") => InProgress,
        () if is("Stalled", "True") => Failed,
        () if is("Ready", "False") || is("Ready", "Unknown") => InProgress,
        () => Current,
    }
}

fn assert_coherent(state: &Value) {
    let status = &state["status"];
    let holding = ["Ready", "Reconciling", "Stalled"].map(|name| condition(state, name));
    let holding = holding.iter().filter(|it| it["status"] == "True");
    assert!(holding.count() <= 1, "{status}");
    for condition in status["conditions"].as_array().into_iter().flatten() {
        let observed = &condition["observedGeneration"];
        assert_eq!(observed, &status["observedGeneration"], "{status}");
    }
    if kstatus(state) == Current {
        assert_eq!(condition(state, "Ready")["status"], "True", "{status}");
        assert_eq!(status["current"], status["target"], "{status}");
    }
}

#[tokio::test]
async fn p8_the_status_obeys_kstatus_at_every_step() {
    let cluster = Cluster::start().await;
    let sample = cluster.installation("sample");
    let bad = Sample::image("bad");
    cluster.simulated().set_image(&bad, Behaviour::Crashes);
    cluster.install_crd().await;
    let history = History::record(&cluster, "Installation").await;
    let release = async |it: &Sample| sample.release_with(it, soak_for("1s")).await;

    release(&Sample::version("v1")).await;
    let _operator = cluster.start_operator().await;
    cluster.wait_ready("sample").await;
    release(&Sample::version("v2")).await;
    cluster.wait_ready("sample").await;
    release(&Sample::version("v2").node_version("bad")).await;
    sample.reason("RolledBack").await;
    release(&Sample::version("v2")).await;
    cluster.wait_ready("sample").await;
    sample
        .set_spec(json!({"sources": [{"inline": "kind: ["}]}))
        .await;
    sample.reason("InvalidSource").await;
    release(&Sample::version("v2")).await;
    cluster.wait_ready("sample").await;
    sample
        .set_spec(json!({"suspend": true, "images": [{"name": Sample::IMAGE, "newTag": "v3"}]}))
        .await;
    sample.reason("Suspended").await;
    sample.set_spec(json!({"suspend": false})).await;
    cluster.wait_ready("sample").await;
    cluster.delete("Installation", "sample").await;
    cluster.wait_gone("Installation", "sample").await;

    let states = eventually("the watch to catch up", async || {
        let states = history.states();
        let ended = states.last().map(kstatus) == Some(Terminating);
        ended.then_some(states).ok_or("an earlier state".into())
    })
    .await;
    states.iter().for_each(assert_coherent);
    // Flux stops waiting at the first result that is not InProgress, so that one must be the last.
    let ends = [
        Current, Current, Failed, Current, Failed, Current, InProgress, Current,
    ];
    for (generation, end) in (1..).zip(ends) {
        let of_generation = |state: &&Value| state["metadata"]["generation"] == generation;
        let mut results: Vec<_> = states.iter().filter(of_generation).map(kstatus).collect();
        results.dedup();
        let mut expected = vec![InProgress, end];
        expected.dedup();
        assert_eq!(results, expected, "at generation {generation}");
    }
}

#[tokio::test]
async fn the_flux_example_waits_for_the_operator_and_then_for_the_installations() {
    let example = documents(&read("manifests/flux/kustomizations.yaml"));
    let (operator, addons) = (&example[0], &example[1]);
    assert!(example.iter().all(|it| it["spec"]["wait"] == true));
    let needs = &addons["spec"]["dependsOn"][0]["name"];
    assert_eq!(needs, &operator["metadata"]["name"]);
    let objects = kustomized(operator["spec"]["path"].as_str().unwrap()).await;
    assert!(objects.contains_key("CustomResourceDefinition"));
}
