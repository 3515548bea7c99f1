//! One add-on among several on a cluster, and the objects that its releases are made of.

use std::{collections::BTreeSet, ops::Deref, panic::AssertUnwindSafe, time::Duration};

use futures::{
    FutureExt,
    future::{LocalBoxFuture, join_all},
};
use holdfast_e2e::{
    AuditEvent, Behaviour, Cluster, Mark, Output, condition, consistently, eventually,
    installation, is_current,
};
use serde_json::{Value, json};

/// Runs each function on a [`Case`] of its own, and then names those that failed.
macro_rules! cases {
    ($cluster:expr; $($case:ident),+ $(,)?) => {{
        let mut numbers = 1..;
        let cases = vec![$({
            let name = format!("case{}", numbers.next().unwrap());
            let run = $case(super::case::Case::new(&$cluster, &name));
            (format!("{name}: {}", stringify!($case)), futures::FutureExt::boxed_local(run))
        }),+];
        super::case::run_all(cases).await
    }};
}

pub async fn run_all(cases: Vec<(String, LocalBoxFuture<'_, ()>)>) {
    let runs = cases.into_iter().map(async |(name, run)| {
        AssertUnwindSafe(run)
            .catch_unwind()
            .await
            .err()
            .map(|_| name)
    });
    let failed = Vec::from_iter(join_all(runs).await.into_iter().flatten());
    assert!(failed.is_empty(), "these cases failed: {failed:#?}");
}

/// A cluster on which no node is taken for dead because the machine is busy.
pub async fn cluster() -> Cluster {
    Cluster::builder()
        .nodes(1)
        .node_grace(Duration::from_secs(300))
        .start()
        .await
}

pub struct Case<'a> {
    cluster: &'a Cluster,
    /// Of its Installation and its namespace, and the stem of whatever else needs a name of its own.
    pub name: String,
}

impl Deref for Case<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

pub fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!(api_version), json!(kind));
    fields["metadata"]["name"] = json!(name);
    fields
}

/// `object` with a value at a JSON pointer, and the maps that lead there.
pub fn with(mut object: Value, pointer: &str, value: Value) -> Value {
    let steps = pointer.split('/').skip(1);
    *steps.fold(&mut object, |at, step| match step.parse::<usize>() {
        Ok(index) => &mut at[index],
        Err(_) => &mut at[step.replace("~1", "/")],
    }) = value;
    object
}

pub fn with_pod(workload: Value, pointer: &str, value: Value) -> Value {
    with(workload, &format!("/spec/template/spec{pointer}"), value)
}

pub fn claim(name: &str, size: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

pub fn volume(name: &str, source: &str, settings: Value) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, source: settings});
    object("v1", "PersistentVolume", name, json!({"spec": spec}))
}

pub fn stream(objects: &[Value]) -> String {
    objects.iter().map(|it| format!("---\n{it}\n")).collect()
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "not all of {parts:?} in: {message}"
    );
}

impl<'a> Case<'a> {
    pub fn new(cluster: &'a Cluster, name: &str) -> Self {
        Self {
            cluster,
            name: name.into(),
        }
    }

    /// A second Installation, whose name ends in `suffix`.
    pub fn neighbour(&self, suffix: &str) -> Self {
        Self::new(self.cluster, &format!("{}-{suffix}", self.name))
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    /// The object, in its namespace.
    pub fn own(&self, object: Value) -> Value {
        with(object, "/metadata/namespace", json!(self.name))
    }

    pub fn node(&self, number: usize) -> String {
        format!("{}-node{number}", self.name)
    }

    /// Adds the nodes that its workloads keep to.
    pub async fn add_nodes(&self, count: usize) {
        for node in (1..=count).map(|number| self.node(number)) {
            self.simulated().add(&node, &[("case", &self.name)]).await;
            self.wait_for("Node", &node, "to take pods", |it| {
                it["spec"]["taints"].is_null()
            })
            .await;
        }
    }

    pub async fn taint(&self, node: usize, key: &str) {
        let taint = format!("{key}=true:NoSchedule");
        self.kubectl(&["taint", "node", &self.node(node), &taint])
            .await;
    }

    pub fn image(&self, tag: &str) -> String {
        format!("holdfast.invalid/{}:{tag}", self.name)
    }

    pub fn set_image(&self, tag: &str, behaviour: Behaviour) {
        self.simulated().set_image(&self.image(tag), behaviour);
    }

    pub fn workload(&self, kind: &str, name: &str, tag: &str) -> Value {
        let labels = json!({"case": self.name, "app": name});
        let pod = json!({"nodeSelector": {"case": self.name}, "containers": [{"name": "main", "image": self.image(tag)}]});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        object("apps/v1", kind, name, json!({"spec": spec}))
    }

    /// The Deployment `app`.
    pub fn app(&self, tag: &str) -> Value {
        self.workload("Deployment", "app", tag)
    }

    /// The DaemonSet `agent`.
    pub fn agent(&self, tag: &str) -> Value {
        self.workload("DaemonSet", "agent", tag)
    }

    /// The Deployment `app`, with an image that crashes.
    pub fn crashing_app(&self) -> Value {
        self.set_image("bad", Behaviour::Crashes);
        self.app("bad")
    }

    /// A kind of its own.
    pub fn kind(&self) -> String {
        self.name.replacen('c', "C", 1)
    }

    pub fn crd_name(&self) -> String {
        format!("{}s.example.com", self.name)
    }

    /// The CRD of that kind, with these versions and the schemas of their specs. It stores the last.
    pub fn crd(&self, versions: &[(&str, Value)]) -> Value {
        let version = |(name, spec): &(&str, Value)| {
            let schema = json!({"type": "object", "properties": {"spec": with(spec.clone(), "/type", json!("object"))}});
            let storage = versions.last().is_some_and(|last| last.0 == *name);
            json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
        };
        let names = json!({"kind": self.kind(), "plural": format!("{}s", self.name)});
        let versions = Value::from_iter(versions.iter().map(version));
        let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions});
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &self.crd_name(),
            json!({"spec": spec}),
        )
    }

    pub fn resource(&self, version: &str, name: &str, spec: Value) -> Value {
        self.own(object(
            &format!("example.com/{version}"),
            &self.kind(),
            name,
            json!({"spec": spec}),
        ))
    }

    /// Its Installation, with these fields in the spec. There is no soak unless they state one.
    pub fn installation(&self, objects: &[Value], spec: Value) -> Value {
        let mut wanted = with(
            installation(&self.name, &stream(objects)),
            "/spec/namespace",
            json!(self.name),
        );
        wanted["spec"]
            .as_object_mut()
            .unwrap()
            .extend(spec.as_object().unwrap().clone());
        let soak = &mut wanted["spec"]["upgrade"]["nodes"]["soak"];
        *soak = json!(soak.as_str().unwrap_or("0s"));
        wanted
    }

    pub async fn release(&self, objects: &[Value]) {
        self.release_with(objects, json!({})).await;
    }

    pub async fn release_with(&self, objects: &[Value], spec: Value) {
        self.apply(&self.installation(objects, spec)).await;
    }

    /// Asks for a release, and returns Ready's message.
    pub async fn run(&self, objects: &[Value]) -> String {
        self.release(objects).await;
        self.reason("Installed").await
    }

    pub async fn plan(&self, objects: &[Value]) -> Output {
        let file = self.installation(objects, json!({})).to_string();
        self.holdfast(&["plan", "-f", "-"])
            .stdin(file)
            .output()
            .await
    }

    pub async fn uninstall(&self, policy: &str) {
        self.patch(
            "Installation",
            &self.name,
            json!({"spec": {"deletionPolicy": policy}}),
        )
        .await;
        self.delete("Installation", &self.name).await;
        self.wait_gone("Installation", &self.name).await;
    }

    /// Waits until Ready has this reason, and returns its message.
    pub async fn reason(&self, reason: &str) -> String {
        self.wait_reason(&self.name, "Ready", reason).await
    }

    /// Waits until the message of a condition has all these parts.
    pub async fn says(&self, kind: &str, parts: &[&str]) {
        self.wait_for(
            "Installation",
            &self.name,
            &format!("to have {parts:?} in {kind}"),
            |it| {
                let message = condition(it, kind)["message"].as_str().unwrap_or_default();
                is_current(it) && parts.iter().all(|part| message.contains(part))
            },
        )
        .await;
    }

    /// Asks for a release that must be refused for this cause, with nothing written.
    pub async fn assert_refused(&self, objects: &[Value], cause: &[&str]) {
        let mark = self.mark().await;
        self.release(objects).await;
        self.reason("PreflightFailed").await;
        self.says("Stalled", cause).await;
        let writes = self.writes(mark).await;
        assert!(writes.is_empty(), "{writes:#?}");
    }

    pub async fn status(&self) -> Value {
        self.get("Installation", &self.name).await["status"].take()
    }

    pub async fn exists(&self, kind: &str, key: &str) -> bool {
        let object = self.try_get(kind, key).await;
        object.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())
    }

    /// What operators have changed in its namespace, but for the pods that check images.
    pub async fn writes(&self, mark: Mark) -> Vec<AuditEvent> {
        let mut audit = self.audit_since(mark).await;
        audit.retain(|it| {
            it.user.starts_with("operator-")
                && it.changed_add_on()
                && it.namespace == self.name
                && !it.name.starts_with("holdfast-pull-")
        });
        audit
    }

    pub async fn pods_deleted(&self, mark: Mark) -> usize {
        self.writes(mark)
            .await
            .iter()
            .filter(|it| it.verb == "delete" && it.resource == "pods")
            .count()
    }

    /// Shows that the operator leaves it alone for some seconds.
    pub async fn stays_untouched(&self, seconds: u64) {
        let mark = self.mark().await;
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        let writes = self.writes(mark).await;
        assert!(writes.is_empty(), "{writes:#?}");
    }

    /// Shows that an object stays for some seconds, in which the garbage collector would take it.
    pub async fn assert_stays(&self, kind: &str, key: &str) {
        consistently(
            Duration::from_secs(2),
            &format!("{kind} {key} to stay"),
            async || {
                self.exists(kind, key)
                    .await
                    .then_some(())
                    .ok_or("it is gone".into())
            },
        )
        .await;
    }

    /// A workload's pods, in the order of their nodes.
    pub async fn pods(&self, app: &str) -> Vec<Value> {
        let mut pods = self
            .list("Pod", &format!("case={},app={app}", self.name))
            .await;
        pods.sort_by_key(|pod| pod["spec"]["nodeName"].to_string());
        pods
    }

    pub async fn uids(&self, app: &str) -> BTreeSet<String> {
        self.pods(app)
            .await
            .iter()
            .map(|it| it["metadata"]["uid"].to_string())
            .collect()
    }

    /// Waits until a workload's pods have these tags. One that is not Ready has a `?` after its tag.
    pub async fn wait_pods(&self, app: &str, tags: &[&str]) {
        eventually(
            &format!("{app} of {} to run {tags:?}", self.name),
            async || {
                let tag = |pod: &Value| {
                    let image = pod["spec"]["containers"][0]["image"].as_str().unwrap();
                    let serves = condition(pod, "Ready")["status"] == "True"
                        && pod["metadata"]["deletionTimestamp"].is_null();
                    format!(
                        "{}{}",
                        image.rsplit(':').next().unwrap(),
                        if serves { "" } else { "?" }
                    )
                };
                let found = Vec::from_iter(self.pods(app).await.iter().map(tag));
                (found == tags).then_some(()).ok_or(format!("{found:?}"))
            },
        )
        .await;
    }
}
