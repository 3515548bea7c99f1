//! One add-on among several on a cluster, with its own Installation, namespace and nodes.

mod objects;
mod pods;

use std::{
    ops::Deref,
    panic::AssertUnwindSafe,
    time::{Duration, Instant},
};

use futures::FutureExt;
use holdfast_e2e::{Behaviour, Cluster, Installation, consistently};
use serde_json::{Value, json};

use super::{assertions::holds, objects::object, yaml};

/// Runs each function on a [`Case`] of its own, side by side, and then names those that failed.
macro_rules! cases {
    ($cluster:expr; $($case:ident),+ $(,)?) => {{
        let mut numbers = 1..;
        let cases = [$({
            let name = format!("case{}", numbers.next().unwrap());
            let run = $case($crate::support::Case::new(&$cluster, &name));
            let label = format!("{name}: {}", stringify!($case));
            futures::FutureExt::boxed_local($crate::support::failure(label, run))
        }),+];
        $crate::support::assert_none_failed(futures::future::join_all(cases).await)
    }};
}
pub(crate) use cases;

/// Runs one of several stories to its end, and returns its name if it failed.
pub async fn failure(name: String, story: impl Future<Output = ()>) -> Option<String> {
    let start = Instant::now();
    let failed = AssertUnwindSafe(story).catch_unwind().await.is_err();
    eprintln!("{name}: {:.0?}, failed: {failed}", start.elapsed());
    failed.then_some(name)
}

#[track_caller]
pub fn assert_none_failed(outcomes: Vec<Option<String>>) {
    let failed = Vec::from_iter(outcomes.into_iter().flatten());
    assert!(failed.is_empty(), "these failed: {failed:#?}");
}

/// The name of its Installation is also that of its namespace, and the stem of every other name.
pub struct Case<'a> {
    cluster: &'a Cluster,
    installation: Installation<&'a Cluster>,
}

impl<'a> Deref for Case<'a> {
    type Target = Installation<&'a Cluster>;

    fn deref(&self) -> &Self::Target {
        &self.installation
    }
}

impl<'a> Case<'a> {
    pub fn new(cluster: &'a Cluster, name: &str) -> Self {
        let installation = cluster.installation(name).in_namespace(name);
        Self {
            cluster,
            installation,
        }
    }

    /// A second Installation, whose name ends in `suffix`.
    pub fn neighbour(&self, suffix: &str) -> Self {
        Self::new(self.cluster, &format!("{}-{suffix}", self.name))
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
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

    /// Installs objects with client-side `kubectl apply`.
    pub async fn install_by_hand(&self, objects: &[Value]) {
        self.apply(&object("v1", "Namespace", &self.name, json!({})))
            .await;
        let kubectl = self.program("kubectl").await.args([
            "apply",
            "--filename=-",
            "--namespace",
            &self.name,
        ]);
        kubectl.stdin(yaml(objects)).success().await;
    }

    /// Adopts what is there with this release, and returns Ready's message.
    pub async fn adopt(&self, objects: &[Value]) -> String {
        self.release_with(objects, json!({"adopt": "Unowned"}))
            .await;
        self.ready().await
    }

    /// A `kubectl` command in its namespace. The arguments have no spaces.
    pub async fn run(&self, command: &str) {
        let args = command.split(' ').chain(["--namespace", &self.name]);
        self.kubectl(&Vec::from_iter(args)).await;
    }

    /// Waits until a field of an object in its namespace has this value.
    pub async fn wait_field(&self, kind: &str, name: &str, pointer: &str, value: Value) {
        let (key, what) = (self.key(name), format!("to have {value} at {pointer}"));
        let has_it = |it: &Value| *it.pointer(pointer).unwrap_or(&Value::Null) == value;
        self.wait_for(kind, &key, &what, has_it).await;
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

    /// Shows that an object stays for some seconds, in which the garbage collector would take it.
    pub async fn assert_stays(&self, kind: &str, key: &str) {
        let what = format!("{kind} {key} to stay");
        let stays = async || holds(self.exists(kind, key).await, "it is gone");
        consistently(Duration::from_secs(2), &what, stays).await;
    }
}
