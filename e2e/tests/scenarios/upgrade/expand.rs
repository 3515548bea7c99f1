//! Apply first, prune last: what a pod uses stays until that pod is gone.

use std::time::Duration;

use holdfast_e2e::{AuditEvent, Mark, Sample, eventually};
use serde_json::{Value, json};

use crate::support::*;

/// A release whose DaemonSet has another account, another ConfigMap and another permission.
fn renamed(tag: &str, resource: &str) -> Sample {
    node_release(tag)
        .rename_account(&format!("agent-{tag}"))
        .rename_config(&format!("config-{tag}"))
        .swap_permission(resource)
}

fn is_by(event: &AuditEvent, account: &str) -> bool {
    event.user.strip_prefix("system:serviceaccount:sample:") == Some(account)
}

/// Waits until an account has been at work again, and checks that no pod was refused since `mark`.
async fn assert_no_pod_was_refused(site: &Site, mark: Mark, account: &str) {
    let now = site.mark().await;
    eventually("the pods to call the apiserver", async || {
        let audit = site.audit_since(now).await;
        let calls = audit.iter().filter(|it| is_by(it, account)).count();
        (calls >= 8).then_some(()).ok_or(format!("{calls} calls"))
    })
    .await;
    let mut audit = site.audit_since(mark).await;
    audit.retain(|it| it.code == 401 || it.refused() && it.user.contains("serviceaccount:sample:"));
    assert!(audit.is_empty(), "{audit:#?}");
}

#[tokio::test]
async fn p2_no_real_pod_is_refused_while_its_account_config_and_role_are_replaced() {
    let Some(site) = Site::real(2, &v1()).await else {
        return;
    };
    let (mark, v2) = (site.mark().await, renamed("v2", "services"));
    site.release_with(&v2, json!({"upgrade": {"nodes": {"soak": "3s"}}}))
        .await;
    site.ready().await;
    site.wait_gone("ServiceAccount", DAEMON_SET).await;
    site.wait_gone("ConfigMap", "sample/sample-config").await;

    assert_no_pod_was_refused(&site, mark, "agent-v2").await;
    let audit = site.audit_since(mark).await;
    let first_new = audit.iter().position(|it| is_by(it, "agent-v2")).unwrap();
    let last_old = audit.iter().rposition(|it| is_by(it, "sample-node"));
    assert!(Some(first_new) < last_old, "the releases never overlapped");
    let gone = site.last_node_pod_gone(mark, "v1").await;
    assert!(
        gone < site
            .deleted_at(mark, "serviceaccounts", "sample-node")
            .await
    );
    assert!(gone < site.deleted_at(mark, "configmaps", "sample-config").await);
    assert!(!site.may_list("agent-v2", "nodes").await);
    assert!(!site.may_list("sample-node", "services").await);

    // A binding cannot change its role, so it is replaced, behind a second one.
    let mark = site.mark().await;
    let v3 = v2
        .edit("ClusterRole", "sample-node", |it| {
            it["metadata"]["name"] = json!("reader")
        })
        .edit("ClusterRoleBinding", "sample-node", |it| {
            it["roleRef"]["name"] = json!("reader")
        });
    site.roll_out(&v3).await;
    site.wait_gone("ClusterRole", "sample-node").await;
    assert_no_pod_was_refused(&site, mark, "agent-v2").await;
    let mut writes = site.writes(mark).await;
    writes.retain(|it| it.resource == "clusterrolebindings");
    let steps: Vec<_> = (writes.iter())
        .map(|it| (&*it.verb, it.name == "sample-node"))
        .collect();
    let (bridge, binding) = (false, true);
    let expected = [
        ("patch", bridge),
        ("delete", binding),
        ("patch", binding),
        ("delete", bridge),
    ];
    assert_eq!(steps, expected);
}

/// Each way in which [`guest`] names an object, which is also that object's name.
const NAMED: [(&str, &str); 11] = [
    ("ServiceAccount", "account"),
    ("ConfigMap", "env"),
    ("ConfigMap", "env-from"),
    ("ConfigMap", "init"),
    ("ConfigMap", "volume"),
    ("ConfigMap", "projected"),
    ("Secret", "env"),
    ("Secret", "env-from"),
    ("Secret", "volume"),
    ("Secret", "projected"),
    ("Secret", "pull"),
];

fn guest() -> Value {
    let (key, projected) = (
        json!({"name": "env", "key": "key"}),
        json!({"name": "projected"}),
    );
    let spec = json!({
        "serviceAccountName": "account",
        "imagePullSecrets": [{"name": "pull"}],
        "initContainers": [{"name": "init", "image": "guest", "envFrom": [{"configMapRef": {"name": "init"}}]}],
        "containers": [{
            "name": "main",
            "image": "guest",
            "env": [
                {"name": "A", "valueFrom": {"configMapKeyRef": key}},
                {"name": "B", "valueFrom": {"secretKeyRef": key}},
            ],
            "envFrom": [{"configMapRef": {"name": "env-from"}}, {"secretRef": {"name": "env-from"}}],
        }],
        "volumes": [
            {"name": "a", "configMap": {"name": "volume"}},
            {"name": "b", "secret": {"secretName": "volume"}},
            {"name": "c", "projected": {"sources": [{"configMap": projected}, {"secret": projected}]}},
        ],
    });
    sample_object("v1", "Pod", "guest", json!({"spec": spec}))
}

#[tokio::test]
async fn p2_whatever_a_foreign_pod_names_is_held_until_it_has_terminated() {
    let all = NAMED.into_iter().chain([("ConfigMap", "unused")]);
    let full = all.fold(v1(), |it, (kind, name)| {
        it.with(sample_object("v1", kind, name, json!({})))
    });
    let site = Site::running(1, &full).await;
    site.apply(&guest()).await;

    site.roll_out(&v1()).await;
    site.wait_gone("ConfigMap", "sample/unused").await;
    for (kind, name) in NAMED {
        let held = format!("{kind} sample/{name} is in use by pod sample/guest");
        site.says("Holding", &[&held]).await;
        assert!(site.exists(kind, &format!("sample/{name}")).await);
    }

    site.wait_for("Pod", "sample/guest", "to run", |it| {
        it["status"]["phase"] == "Running"
    })
    .await;
    site.simulated().slow_termination(FOR_EVER);
    site.delete("Pod", "sample/guest").await;
    site.stays_untouched(2).await;

    site.simulated().slow_termination(Duration::ZERO);
    site.wait_reason("Holding", "NothingHeld").await;
    for (kind, name) in NAMED {
        site.wait_gone(kind, &format!("sample/{name}")).await;
    }
}

#[tokio::test]
async fn p2_a_dead_node_is_skipped_and_keeps_what_its_pod_uses_until_it_returns() {
    let site = Site::with_mortal_nodes(3, &v1()).await;
    site.stop_node("node-3").await;
    let (mark, v2) = (site.mark().await, renamed("v2", "services"));

    site.release_with(&v2, json!({"upgrade": {"nodes": {"maxUnreachable": 0}}}))
        .await;
    site.says("Ready", &["node-3", "maxUnreachable allows 0"])
        .await;
    assert!(site.deletes(mark, "pods").await.is_empty());

    site.release(&v2).await;
    assert!(site.ready().await.contains("node-3"));
    let progress = site.wait_progress(&[("updated", 2), ("skipped", 1)]).await;
    assert_eq!(progress["skippedNodes"], json!(["node-3"]));
    site.says("Holding", &["ServiceAccount sample/sample-node", "node-3"])
        .await;
    assert!(site.exists("ConfigMap", "sample/sample-config").await);
    assert!(site.may_list("sample-node", "nodes").await);

    site.resume_node("node-3").await;
    site.wait_node_pods(&["v2"; 3]).await;
    site.wait_gone("ServiceAccount", DAEMON_SET).await;
    let gone = site.last_node_pod_gone(mark, "v1").await;
    assert!(
        gone < site
            .deleted_at(mark, "serviceaccounts", "sample-node")
            .await
    );
    site.wait_status("to list no node", |it| it["daemonSets"].is_null())
        .await;
    assert!(!site.ready().await.contains("node-3"));
}
