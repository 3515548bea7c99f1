//! Real charts, beside Helm on a second cluster: the same objects, and the same hooks in the same order.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

use futures::{StreamExt, stream};
use holdfast_e2e::{Chart, condition, documents, eventually_within, is_current, skip_by_choice};

use super::*;

const PATIENCE: Duration = Duration::from_secs(240);
/// What the cluster, chance or either tool decides, by the name of its field.
const NOT_COMPARED: [&str; 22] = [
    "app.kubernetes.io/managed-by",
    "batch.kubernetes.io/controller-uid",
    "caBundle",
    "checksum/",
    "clusterIP",
    "controller-uid",
    "creationTimestamp",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "generation",
    "healthCheckNodePort",
    "holdfast.dev/",
    "install_id",
    "install_time",
    "managedFields",
    "meta.helm.sh/",
    "nodePort",
    "resourceVersion",
    "status",
    "strategy",
    "uid",
    "matchConditions",
];

#[tokio::test]
async fn each_installs_upgrades_and_uninstalls_as_under_helm() {
    let Some(charts) = Chart::all() else {
        return skip_by_choice("HOLDFAST_CHARTS names no folder of charts").unwrap_or(());
    };
    let trials = charts
        .into_iter()
        .map(|it| failure(it.name.clone(), compare(it)));
    assert_none_failed(stream::iter(trials).buffer_unordered(2).collect().await);
}

async fn compare(chart: Chart) {
    let name = chart.name.as_str();
    let cluster = || Cluster::builder().nodes(2).without_webhooks().start();
    let (ours, theirs) = tokio::join!(cluster(), cluster());
    for node in ["node-1", "node-2"] {
        ours.label_node(node, "topology.kubernetes.io/zone", node)
            .await;
    }
    let _operator = ours
        .operator()
        .bundle_dir(&ours.dir().join("bundles"))
        .start()
        .await;
    let (values, installation) = (chart.values(), ours.installation(name));
    let helm = async |args: &[&str]| {
        theirs
            .program("helm")
            .await
            .args(args)
            .args(["--namespace", name])
            .success()
            .await
    };
    let (mut hooks, marks) = (BTreeSet::new(), (ours.mark().await, theirs.mark().await));

    for release in ["old", "new"] {
        let archive = chart.archive(release);
        let install = [
            "upgrade",
            "--install",
            name,
            text_of(&archive),
            "--create-namespace",
            "--values",
            text_of(&values),
        ];
        // Helm never upgrades `crds/`, and its users do that by hand.
        let template = [
            "template",
            name,
            text_of(&archive),
            "--values",
            text_of(&values),
            "--kube-version=1.34.3",
            "--include-crds",
        ];
        let crds = of_crds_folder(&helm(&template).await);
        if release == "new" && !crds.is_empty() {
            let apply = theirs.program("kubectl").await.args([
                "apply",
                "--server-side",
                "--force-conflicts",
                "--field-manager=helm",
                "-f-",
            ]);
            apply.stdin(crds.clone()).success().await;
        }
        tokio::join!(
            helm(&install),
            ask_for(&installation, chart.bundle(&ours, release))
        );
        settle(&ours, name).await;
        let manifest = helm(&["get", "manifest", name]).await + &crds;
        let (found, expected) = (
            live(&ours, name, &manifest).await,
            live(&theirs, name, &manifest).await,
        );
        let differing = Vec::from_iter(
            expected
                .iter()
                .filter(|(at, it)| found.get(*at) != Some(it))
                .map(|(at, it)| format!("{at}: {it}, not {:?}", found.get(at))),
        );
        let added = Vec::from_iter(found.keys().filter(|at| !expected.contains_key(*at)));
        assert!(
            differing.is_empty() && added.is_empty(),
            "{name} {release}: {differing:#?}, and added {added:#?}"
        );
        hooks.extend(
            documents(&helm(&["get", "hooks", name]).await)
                .iter()
                .filter(|it| {
                    !text(&it["metadata"]["annotations"]["helm.sh/hook"]).starts_with("test")
                })
                .map(as_created),
        );
    }
    let uninstall = ["uninstall", name];
    tokio::join!(helm(&uninstall), installation.uninstall("Delete"));

    let run = async |cluster, mark, user| {
        let mut created = created(cluster, mark, user, name).await;
        created.retain(|it| hooks.contains(it));
        created
    };
    let (found, expected) = (
        run(&ours, marks.0, "operator-").await,
        run(&theirs, marks.1, "admin").await,
    );
    assert_eq!(found, expected, "the hooks of {name}");
    println!(
        "{name}: the same objects, and {} hooks in the same order",
        found.len()
    );
}

/// As `created` names an object. The kind counts, as a hook often has the name of an ordinary object.
fn as_created(object: &Value) -> String {
    let kind = kube::core::GroupVersionKind::gvk("", "", text(&object["kind"]));
    let resource = kube::core::ApiResource::from_gvk(&kind).plural;
    format!("{resource}/{}", text(&object["metadata"]["name"]))
}

fn of_crds_folder(printed: &str) -> String {
    let files = printed
        .split("---\n# Source: ")
        .filter_map(|it| it.split_once('\n'));
    let crds = files.filter(|(name, _)| name.contains("/crds/") && !name.contains("/templates/"));
    crds.flat_map(|(_, text)| ["\n---\n", text]).collect()
}

fn text_of(path: &Path) -> &str {
    path.to_str().unwrap()
}

async fn settle(cluster: &Cluster, name: &str) {
    let stalled = eventually_within(PATIENCE, &format!("{name} to be Ready"), async || {
        let it = cluster.get("Installation", name).await;
        let is = |kind| is_current(&it) && condition(&it, kind)["status"] == "True";
        holds(is("Ready") || is("Stalled"), condition(&it, "Ready"))?;
        Ok(is("Stalled").then(|| condition(&it, "Stalled").clone()))
    })
    .await;
    assert_eq!(stalled, None, "{name}");
}

/// Every field of the live objects that a manifest names. Of a Secret, only the keys count.
async fn live(cluster: &Cluster, namespace: &str, manifest: &str) -> BTreeMap<String, Value> {
    fn flatten(at: String, value: &Value, fields: &mut BTreeMap<String, Value>) {
        match value {
            Value::Object(map) => {
                for (name, it) in map
                    .iter()
                    .filter(|(name, _)| !NOT_COMPARED.iter().any(|it| name.starts_with(it)))
                {
                    flatten(format!("{at}/{name}"), it, fields);
                }
            }
            Value::Null => {}
            Value::Array(list) => (0..)
                .zip(list)
                .for_each(|(index, it)| flatten(format!("{at}/{index}"), it, fields)),
            _ if at.starts_with("Secret ") && at.contains("/data/") => {
                drop(fields.insert(at, Value::Null))
            }
            _ => drop(fields.insert(at, value.clone())),
        }
    }
    cluster
        .kubectl(&[
            "config",
            "set-context",
            "--current",
            "--namespace",
            namespace,
        ])
        .await;
    let get = cluster
        .program("kubectl")
        .await
        .args(["get", "--filename=-", "-ojsonpath={.items}"]);
    let objects: Vec<Value> = serde_json::from_str(&get.stdin(manifest).success().await).unwrap();
    let mut fields = BTreeMap::new();
    for object in &objects {
        flatten(
            format!("{} {}", text(&object["kind"]), key(object)),
            object,
            &mut fields,
        );
    }
    fields
}
