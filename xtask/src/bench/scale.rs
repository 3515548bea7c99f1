//! How time and memory grow with the number of Installations, and of objects in one.

use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_e2e::{AuditEvent, Cluster, Mark, Operator, eventually_within, installation};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::figures::{Samples, row};
use crate::tool::{Release, Tool, USER, writes_add_on};

const ROUNDS: usize = 3;
const PATIENCE: Duration = Duration::from_mins(15);

#[derive(Default)]
struct Cost {
    seconds: Samples,
    cpu_seconds: Samples,
    mib: Samples,
}

impl Cost {
    /// Waits until `count` Installations are Ready, and removes them. The time is from when the
    /// operator could first know of one, to its last write.
    async fn note(&mut self, cluster: &Cluster, operator: Operator, mark: Mark, count: usize) {
        wait_ready(&operator, count).await;
        self.mib.push(operator.peak_mib());
        self.cpu_seconds.push(operator.cpu_seconds());
        let audit = cluster.audit_since(mark).await;
        let is_first = |it: &&AuditEvent| {
            it.resource == "installations"
                && (it.user == USER && it.is_write()
                    || it.verb == "list" && it.user == operator.user())
        };
        let began = audit
            .iter()
            .find(is_first)
            .expect("an Installation")
            .received;
        let last = audit.iter().rfind(|it| writes_add_on(it)).expect("a write");
        self.seconds
            .push(last.answered.duration_since(began).as_secs_f64());

        let delete = async |it: Value| {
            let name = it["metadata"]["name"].as_str().expect("a name");
            cluster.delete("Installation", name).await;
        };
        stream::iter(cluster.list("Installation", "").await)
            .for_each_concurrent(8, &delete)
            .await;
        eventually_within(PATIENCE, "the uninstall", async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let left = cluster.list("Installation", "").await.len();
            (left == 0).then_some(()).ok_or(left.to_string())
        })
        .await;
        super::retire(operator).await;
    }

    fn report(work: &str, small: &Self, large: &Self) {
        let (time, memory) = (
            large.seconds.over(&small.seconds),
            large.mib.over(&small.mib),
        );
        let measured = format!(
            "time {time:.1} times, {:.1} s against {:.1} s; memory {memory:.1} times, {:.0} MiB against {:.0} MiB",
            large.seconds, small.seconds, large.mib, small.mib
        );
        let met = time.median() <= 10.0 && memory.median() <= 10.0;
        row(work, measured, "at most 10 times each", met);
    }
}

/// Goes by the metrics, as listing the Installations would load the apiserver that is being measured.
async fn wait_ready(operator: &Operator, count: usize) {
    eventually_within(PATIENCE, "every Installation to be Ready", async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let page = operator.metrics().await;
        let is_ready = |line: &&str| line.contains(r#"type="Ready""#) && line.ends_with(" 1");
        let ready = page.lines().filter(is_ready).count();
        (ready == count).then_some(()).ok_or(ready.to_string())
    })
    .await;
}

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> String {
    (fields["apiVersion"], fields["kind"]) = (json!(api_version), json!(kind));
    fields["metadata"] = json!({"namespace": "default", "name": name});
    format!("---\n{fields}\n")
}

pub fn config_map(name: &str, value: &str) -> String {
    object("v1", "ConfigMap", name, json!({"data": {"value": value}}))
}

fn small_add_on(name: &str, setting: &str) -> Value {
    installation(name, &small_manifests(name, setting))
}

pub fn small_manifests(name: &str, setting: &str) -> String {
    let rbac = "rbac.authorization.k8s.io";
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let grant = json!({
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name}],
    });
    let objects = [
        object("v1", "ServiceAccount", name, json!({})),
        object(&format!("{rbac}/v1"), "Role", name, rules),
        object(&format!("{rbac}/v1"), "RoleBinding", name, grant),
        config_map(name, setting),
    ];
    objects.concat()
}

/// A new operator finds the Installations waiting. One of them is running already, and is changed
/// while the others are being installed.
pub async fn many(cluster: &Cluster) {
    let (mut costs, mut waits) = (<[Cost; 2]>::default(), Samples::default());
    for _ in 0..ROUNDS {
        for (cost, count) in costs.iter_mut().zip([100, 1000]) {
            let operator = cluster.start_operator().await;
            cluster.apply(&small_add_on("one", "before")).await;
            cluster.wait_ready("one").await;
            super::retire(operator).await;
            let create = async |number| {
                drop(
                    cluster
                        .apply(&small_add_on(&format!("n{number}"), "1"))
                        .await,
                )
            };
            stream::iter(1..count).for_each_concurrent(8, &create).await;

            let mark = cluster.mark().await;
            let operator = cluster.start_operator().await;
            cluster
                .wait_for("ServiceAccount", "default/n1", "to exist", |_| true)
                .await;
            let changed = Timestamp::now();
            cluster.apply(&small_add_on("one", "after")).await;
            let is_changed = |it: &Value| it["data"]["value"] == "after";
            cluster
                .wait_for("ConfigMap", "default/one", "to change", is_changed)
                .await;
            if count == 1000 {
                waits.push(Timestamp::now().duration_since(changed).as_secs_f64());
            }
            cost.note(cluster, operator, mark, count).await;
        }
    }
    let [hundred, thousand] = costs;
    Cost::report(
        "1,000 Installations of 4 objects, against 100",
        &hundred,
        &thousand,
    );
    let measured = format!("{:.0} MiB", thousand.mib);
    row(
        "The same: peak memory",
        measured,
        "at most 64 MiB",
        thousand.mib.most() <= 64.0,
    );
    let share = waits.over(&thousand.seconds);
    let measured = format!("written after {waits:.1} s, which is {share} of the whole");
    row(
        "The same: a change to one meanwhile",
        measured,
        "under a tenth",
        share.median() < 0.1,
    );
}

pub async fn large(cluster: &Cluster) {
    let mut costs = <[Cost; 2]>::default();
    for _ in 0..ROUNDS {
        for (cost, count) in costs.iter_mut().zip([500, 5000]) {
            let manifests =
                String::from_iter((0..count).map(|n| config_map(&format!("n{n}"), "1")));
            let release = Release::new(cluster, "large", "default", &manifests);
            let operator = cluster.start_operator().await;
            let mark = cluster.mark().await;
            release.submit(Tool::Holdfast).await.success().await;
            cost.note(cluster, operator, mark, 1).await;
        }
    }
    Cost::report(
        "5,000 objects in one Installation, against 500",
        &costs[0],
        &costs[1],
    );
    let [small, large] = costs.map(|it| it.cpu_seconds);
    let ratio = large.over(&small);
    let measured = format!("{ratio:.1} times; {large:.2} s against {small:.2} s");
    row(
        "The same: the operator's processor time",
        measured,
        "at most 10",
        ratio.median() <= 10.0,
    );
}

/// The time until the last write of 1,000 waiting Installations, and the operator's peak memory.
pub async fn thousand(cluster: &Cluster) -> (f64, f64) {
    cluster.install_crd().await;
    let create = async |number| {
        drop(
            cluster
                .apply(&small_add_on(&format!("n{number}"), "1"))
                .await,
        )
    };
    stream::iter(0..1000).for_each_concurrent(8, &create).await;
    let (mark, began) = (cluster.mark().await, Timestamp::now());
    let operator = cluster.start_operator().await;
    wait_ready(&operator, 1000).await;
    let audit = cluster.audit_since(mark).await;
    let last = audit.iter().rfind(|it| writes_add_on(it)).expect("a write");
    (
        last.answered.duration_since(began).as_secs_f64(),
        operator.peak_mib(),
    )
}
