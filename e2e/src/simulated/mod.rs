//! Nodes with no kubelet: tasks in the test's process report what one would.
//!
//! No container runs and no volume is mounted. What a container does is decided by its image's
//! [`Behaviour`], which a test can change at any time.

mod container;
mod csi;
mod node;
mod pod;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams},
};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

pub use container::Behaviour;

/// How many requests the nodes have in flight together.
const CONCURRENCY: usize = 16;
/// How soon a request that failed is sent again.
const RETRY: Duration = Duration::from_millis(250);

/// What the test has decided.
#[derive(Default)]
struct World {
    running_nodes: BTreeSet<String>,
    /// Nodes on which no new pod starts.
    held_nodes: BTreeSet<String>,
    behaviours: HashMap<String, Behaviour>,
    /// By node and image.
    local_behaviours: HashMap<(String, String), Behaviour>,
    /// How far the clocks of some nodes are ahead.
    clocks: HashMap<String, jiff::SignedDuration>,
    start_delay: Duration,
    termination_delay: Duration,
}

#[derive(Clone)]
struct Kubelet {
    client: Client,
    world: watch::Receiver<World>,
    requests: Arc<Semaphore>,
}

/// The controls of a cluster's simulated nodes.
pub struct SimulatedNodes {
    client: Client,
    world: watch::Sender<World>,
    _tasks: JoinSet<()>,
}

impl SimulatedNodes {
    pub(crate) async fn start(client: Client, count: usize, grace: Duration) -> Self {
        let (world, receiver) = watch::channel(World::default());
        let kubelet = Kubelet {
            client: client.clone(),
            world: receiver,
            requests: Arc::new(Semaphore::new(CONCURRENCY)),
        };
        let mut tasks = JoinSet::new();
        tasks.spawn(node::send_heartbeats(kubelet.clone(), grace / 4));
        tasks.spawn(node::keep_ready(kubelet.clone()));
        tasks.spawn(pod::run_all(kubelet));
        let nodes = Self {
            client,
            world,
            _tasks: tasks,
        };
        stream::iter(1..=count)
            .for_each_concurrent(CONCURRENCY, async |number| {
                nodes.add(&format!("node-{number}"), &[]).await
            })
            .await;
        nodes
    }

    /// Decides what containers of exactly this image do, also those that have started already.
    pub fn set_image(&self, image: &str, behaviour: Behaviour) {
        self.world.send_modify(|world| {
            world.behaviours.insert(image.to_owned(), behaviour);
        });
    }

    /// Decides what containers of an image do on one node, whatever they do on the others.
    pub fn set_image_on(&self, node: &str, image: &str, behaviour: Behaviour) {
        self.world.send_modify(|world| {
            world
                .local_behaviours
                .insert((node.to_owned(), image.to_owned()), behaviour);
        });
    }

    /// Puts a node's clock ahead, or behind, in what it says of its pods.
    pub fn skew_clock(&self, node: &str, by: jiff::SignedDuration) {
        self.world.send_modify(|world| {
            world.clocks.insert(node.to_owned(), by);
        });
    }

    /// Makes new pods take this long to start.
    pub fn slow_start(&self, delay: Duration) {
        self.world.send_modify(|world| world.start_delay = delay);
    }

    /// Keeps new pods from starting on these nodes, and lets them start on all others.
    pub fn hold_starts(&self, nodes: &[&str]) {
        let nodes = nodes.iter().map(ToString::to_string).collect();
        self.world.send_modify(|world| world.held_nodes = nodes);
    }

    /// Makes pods stay terminating for this long. A shorter delay frees those that are waiting.
    pub fn slow_termination(&self, delay: Duration) {
        self.world
            .send_modify(|world| world.termination_delay = delay);
    }

    /// Registers a node, with these labels besides the usual ones.
    pub async fn add(&self, name: &str, labels: &[(&str, &str)]) {
        self.set_running(name, true);
        let created = node::register(&self.client, name, labels).await;
        created.unwrap_or_else(|error| panic!("cannot add {name}: {error}"));
    }

    /// Deletes a node, and then its pods, as the pod garbage collector would a minute later.
    pub async fn remove(&self, name: &str) {
        self.set_running(name, false);
        let now = DeleteParams::default().grace_period(0);
        Api::<Node>::all(self.client.clone())
            .delete(name, &now)
            .await
            .expect("the node exists");
        let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
        for pod in Api::<Pod>::all(self.client.clone())
            .list(&on_node)
            .await
            .expect("its pods")
        {
            match pod::api(&self.client, &pod)
                .delete(&pod.name_any(), &now)
                .await
            {
                Err(error) if !is_gone(&error) => {
                    panic!("cannot delete {}: {error}", pod.name_any())
                }
                _ => {}
            }
        }
    }

    /// Silences a node and returns at once. [`crate::Cluster::stop_node`] also waits until that is noticed.
    pub fn stop(&self, name: &str) {
        self.set_running(name, false);
    }

    pub(crate) async fn resume(&self, name: &str) {
        self.set_running(name, true);
        let reported = node::report_ready(&self.client, name).await;
        reported.unwrap_or_else(|error| panic!("cannot resume {name}: {error}"));
    }

    fn set_running(&self, name: &str, running: bool) {
        self.world.send_if_modified(|world| {
            if running {
                world.running_nodes.insert(name.to_owned())
            } else {
                world.running_nodes.remove(name)
            }
        });
    }
}

fn is_gone(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}

/// A time as the API has it, in whole seconds.
fn api_time(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}
