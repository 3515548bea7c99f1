//! Helm charts, as their authors ship them.

mod commands;
mod crash;
mod life;
mod public;
mod renderer;
mod repositories;

use holdfast_e2e::{Cluster, Installation, Mark, OperatorBuilder, repository};
use serde_json::{Value, json};

use crate::support::*;

/// The bundle `chart` is `e2e/chart`.
fn with_the_chart(operator: OperatorBuilder) -> OperatorBuilder {
    operator.bundle_dir(&repository().join("e2e"))
}

fn bundled_chart(values: Value) -> Value {
    json!({"helm": {"bundle": {"name": "chart"}, "values": values}})
}

fn of_source(name: &str, source: Value) -> Value {
    let installation = with(bundled(name), "/spec/sources", json!([source]));
    with(installation, "/spec/namespace", json!(name))
}

async fn ask_for(installation: &Installation<impl std::borrow::Borrow<Cluster>>, source: Value) {
    installation
        .apply(&of_source(&installation.name, source))
        .await;
}

/// The objects that a user has created in a namespace since `mark`, in order, as `resource/name`.
async fn created(cluster: &Cluster, mark: Mark, user: &str, namespace: &str) -> Vec<String> {
    let mut audit = cluster.audit_since(mark).await;
    audit.retain(|it| {
        it.user.starts_with(user)
            && it.code == 201
            && !it.dry_run
            && [namespace, ""].contains(&&*it.namespace)
    });
    Vec::from_iter(
        audit
            .iter()
            .map(|it| format!("{}/{}", it.resource, it.name)),
    )
}

/// The hooks of `e2e/chart` among those.
async fn hooks_run(cluster: &Cluster, mark: Mark, name: &str) -> Vec<String> {
    let created = created(cluster, mark, "operator-", name).await.into_iter();
    let hooks = created.filter(|it| it.starts_with("jobs/") || it.starts_with("serviceaccounts/"));
    hooks
        .map(|it| it.rsplit('-').next().unwrap().into())
        .collect()
}

const ALL_HOOKS: [&str; 3] = ["hooks", "pre", "post"];

/// A chart of one template, in a ConfigMap.
async fn one_template(case: &Installation<&Cluster>, template: &str) -> Value {
    let chart = case.write_file(
        &format!("{}/Chart.yaml", case.name),
        "{apiVersion: v2, name: one, version: 1.0.0}",
    );
    case.write_file(&format!("{}/templates/all.yaml", case.name), template);
    let folder = chart.parent().unwrap().to_str().unwrap();
    case.program("helm")
        .await
        .args(["package", folder, "--destination", folder])
        .success()
        .await;
    case.kubectl(&[
        "create",
        "configmap",
        &case.name,
        &format!("--from-file={folder}/one-1.0.0.tgz"),
    ])
    .await;
    json!({"helm": {"configMap": {"namespace": "default", "name": case.name}}})
}
