//! One task for each scheduled pod, which runs its containers and reports its status.

use std::{
    collections::{HashMap, HashSet},
    net::Ipv4Addr,
    time::Duration,
};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    runtime::watcher::{self, Event, watcher},
};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use super::{
    Kubelet, RETRY, World, api_time,
    container::{Container, Role},
    csi,
};

pub(super) fn api(client: &Client, pod: &Pod) -> Api<Pod> {
    Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default())
}

/// Hands each pod's changes to its task. Dropping the sender ends the task.
pub(super) async fn run_all(kubelet: Kubelet) {
    let scheduled = watcher::Config::default().fields("spec.nodeName!=");
    let mut events = watcher(Api::<Pod>::all(kubelet.client.clone()), scheduled).boxed();
    let mut pods = HashMap::<Option<String>, watch::Sender<Pod>>::new();
    let mut listed = HashSet::new();
    let mut tasks = JoinSet::new();
    let mut addresses = (Ipv4Addr::new(10, 128, 0, 1).to_bits()..).map(Ipv4Addr::from_bits);
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                listed.insert(pod.uid());
                if let Some(sender) = pods.get(&pod.uid()) {
                    sender.send_replace(pod);
                } else {
                    let sender = pods.entry(pod.uid()).or_insert(watch::Sender::new(pod));
                    let address = addresses.next().expect("the range is open");
                    tasks.spawn(run(kubelet.clone(), sender.subscribe(), address));
                }
            }
            Ok(Event::Delete(pod)) => drop(pods.remove(&pod.uid())),
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitDone) => pods.retain(|uid, _| listed.contains(uid)),
            Err(_) => sleep(RETRY).await,
        }
        while tasks.try_join_next().is_some() {}
    }
}

async fn run(mut kubelet: Kubelet, mut updates: watch::Receiver<Pod>, address: Ipv4Addr) {
    let node = updates
        .borrow()
        .spec
        .as_ref()
        .and_then(|spec| spec.node_name.clone())
        .unwrap_or_default();
    let mut life = None;
    loop {
        let mut pause = Duration::MAX;
        if kubelet
            .world
            .borrow_and_update()
            .running_nodes
            .contains(&node)
        {
            let pod = updates.borrow_and_update().clone();
            let life =
                life.get_or_insert_with(|| Life::new(&pod, &kubelet.world.borrow(), address));
            match life.sync(&kubelet, &pod).await {
                Ok(_) if life.stopped => return,
                Ok(Some(due)) => {
                    pause = due
                        .duration_since(Timestamp::now())
                        .try_into()
                        .unwrap_or_default()
                }
                Ok(None) => {}
                Err(_) => pause = RETRY,
            }
        }
        let open = tokio::select! {
            changed = updates.changed() => changed.is_ok(),
            changed = kubelet.world.changed() => changed.is_ok(),
            () = sleep(pause) => true,
        };
        if !open {
            return;
        }
    }
}

struct Life {
    node: String,
    address: Ipv4Addr,
    admitted: Timestamp,
    starts: Timestamp,
    init: Vec<Container>,
    main: Vec<Container>,
    terminating_since: Option<Timestamp>,
    stopped: bool,
    /// The CSI driver that it registers while it runs, and whether it has.
    driver: Option<String>,
    is_registered: bool,
    /// Each condition's value, and since when.
    conditions: HashMap<&'static str, (bool, Timestamp)>,
    reported: Value,
    /// The resourceVersion that the last report made.
    reported_version: u64,
}

impl Life {
    fn new(pod: &Pod, world: &World, address: Ipv4Addr) -> Self {
        let spec = pod.spec.clone().unwrap_or_default();
        let restarts_on_failure = spec.restart_policy.as_deref() != Some("Never");
        let finishes = pod
            .owner_references()
            .iter()
            .any(|owner| owner.kind == "Job")
            || pod.annotations().contains_key("helm.sh/hook");
        let init = spec.init_containers.into_iter().flatten().map(|container| {
            let sidecar = container.restart_policy.is_some();
            Container::new(
                container,
                Role {
                    finishes: !sidecar,
                    restarts_on_failure: sidecar || restarts_on_failure,
                },
            )
        });
        let main = spec.containers.into_iter().map(|it| {
            Container::new(
                it,
                Role {
                    finishes,
                    restarts_on_failure,
                },
            )
        });
        let now = Timestamp::now();
        Self {
            node: spec.node_name.unwrap_or_default(),
            address,
            admitted: now,
            starts: now + world.start_delay,
            init: init.collect(),
            main: main.collect(),
            terminating_since: None,
            stopped: false,
            driver: csi::driver_of(pod),
            is_registered: false,
            conditions: HashMap::new(),
            reported: Value::Null,
            reported_version: 0,
        }
    }

    /// Brings the pod up to date, and returns when it is next due.
    async fn sync(&mut self, kubelet: &Kubelet, pod: &Pod) -> kube::Result<Option<Timestamp>> {
        let now = Timestamp::now();
        if pod.metadata.deletion_timestamp.is_some() {
            self.terminating_since.get_or_insert(now);
        }
        self.notice_lost_readiness(pod, now);
        let due = self.advance(&kubelet.world.borrow(), now);
        let mut status = self.status(now);
        if let Some(skew) = kubelet.world.borrow().clocks.get(&self.node) {
            shift_times(&mut status, *skew);
        }
        if status == self.reported && !self.stopped {
            return Ok(due);
        }

        let _permit = kubelet.requests.acquire().await;
        let driver = self.driver.as_deref().filter(|_| self.phase() == "Running");
        if driver.is_some() != self.is_registered {
            csi::register(&kubelet.client, pod, &self.node, driver).await?;
            self.is_registered = driver.is_some();
        }
        let (pods, name) = (api(&kubelet.client, pod), pod.name_any());
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": status}));
        self.reported_version = version(
            &pods
                .patch_status(&name, &PatchParams::default(), &patch)
                .await?,
        );
        self.reported = status;
        if self.stopped {
            let this_pod = Preconditions {
                uid: pod.uid(),
                resource_version: None,
            };
            pods.delete(
                &name,
                &DeleteParams::default()
                    .grace_period(0)
                    .preconditions(this_pod),
            )
            .await?;
        }
        Ok(due)
    }

    /// The node controller clears Ready on the pods of a silent node, and the kubelet sets it again.
    fn notice_lost_readiness(&mut self, pod: &Pod, now: Timestamp) {
        let mut conditions = pod
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        let cleared = conditions.any(|it| it.type_ == "Ready" && it.status != "True");
        if cleared
            && version(pod) > self.reported_version
            && matches!(self.conditions.get("Ready"), Some((true, _)))
        {
            self.conditions.insert("Ready", (false, now));
            self.reported = Value::Null;
        }
    }

    fn advance(&mut self, world: &World, now: Timestamp) -> Option<Timestamp> {
        if let Some(since) = self.terminating_since {
            let ends = since + world.termination_delay;
            if now < ends && matches!(self.phase(), "Pending" | "Running") {
                return Some(ends);
            }
            self.init
                .iter_mut()
                .chain(&mut self.main)
                .for_each(|container| container.stop(now));
            self.stopped = true;
            return None;
        }
        if now < self.starts {
            return Some(self.starts);
        }
        if world.held_nodes.contains(&self.node) && self.phase() == "Pending" {
            return None;
        }
        let mut due = Vec::new();
        let initialized = self.init.iter_mut().all(|container| {
            due.extend(container.advance(world, &self.node, now));
            container.lets_the_next_start()
        });
        if initialized {
            due.extend(
                self.main
                    .iter_mut()
                    .filter_map(|container| container.advance(world, &self.node, now)),
            );
        }
        due.into_iter().min()
    }

    fn phase(&self) -> &'static str {
        let failed = |container: &Container| container.exit_code().is_some_and(|code| code != 0);
        if self.init.iter().any(failed) {
            "Failed"
        } else if !self.main.iter().all(Container::has_started) {
            "Pending"
        } else if self
            .main
            .iter()
            .any(|container| container.exit_code().is_none())
        {
            "Running"
        } else if self.main.iter().any(failed) {
            "Failed"
        } else {
            "Succeeded"
        }
    }

    fn status(&mut self, now: Timestamp) -> Value {
        let initialized = self.init.iter().all(Container::lets_the_next_start);
        let init_ready =
            |container: &Container| container.is_ready() || container.exit_code() == Some(0);
        let ready = self.init.iter().all(init_ready) && self.main.iter().all(Container::is_ready);
        let conditions = [
            ("Initialized", initialized, "ContainersNotInitialized"),
            ("ContainersReady", ready, "ContainersNotReady"),
            ("Ready", ready, "ContainersNotReady"),
        ]
        .map(|(kind, value, reason)| {
            let known = self.conditions.entry(kind).or_insert((value, now));
            if known.0 != value {
                *known = (value, now);
            }
            json!({
                "type": kind,
                "status": if value { "True" } else { "False" },
                "reason": (!value).then_some(reason),
                "lastTransitionTime": api_time(known.1),
            })
        });
        let not_started = if self.init.is_empty() {
            "ContainerCreating"
        } else {
            "PodInitializing"
        };
        let statuses = |containers: &[Container]| -> Value {
            containers
                .iter()
                .map(|container| container.status(not_started, now))
                .collect()
        };
        json!({
            "phase": self.phase(),
            "startTime": api_time(self.admitted),
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": conditions,
            "initContainerStatuses": statuses(&self.init),
            "containerStatuses": statuses(&self.main),
        })
    }
}

fn shift_times(value: &mut Value, by: jiff::SignedDuration) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| shift_times(field, by)),
        Value::Array(items) => items.iter_mut().for_each(|item| shift_times(item, by)),
        Value::String(text) => {
            if let Ok(time) = text.parse::<Timestamp>() {
                *text = api_time(time + by);
            }
        }
        _ => {}
    }
}

/// With etcd behind the apiserver, resourceVersions are numbers that rise.
fn version(pod: &Pod) -> u64 {
    pod.resource_version()
        .and_then(|version| version.parse().ok())
        .unwrap_or(0)
}
