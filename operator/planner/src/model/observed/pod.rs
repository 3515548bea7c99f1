//! The summary of a pod. The kubelet stamps a status with its own clock; the times here are the apiserver's.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{clock_offset, condition, controller_of, template_hash, time};
use crate::model::object::{ObjectKey, json::Json, references};

/// A container that ran for longer than this before it ended is not in a crash loop.
const LONG_RUN: SignedDuration = SignedDuration::from_mins(5);
const STARTS: [&str; 3] = [
    "/state/running/startedAt",
    "/state/terminated/startedAt",
    "/lastState/terminated/startedAt",
];
const ENDS: [&str; 2] = [
    "/state/terminated/finishedAt",
    "/lastState/terminated/finishedAt",
];
const PULL_FAILURES: [&str; 4] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// The node that it runs on, or that its DaemonSet made it for.
    pub node: String,
    pub controller: Option<Owner>,
    /// The UID of the DaemonSet that it was taken from, to run on beside its successor.
    pub set_aside_from: Option<String>,
    /// The hash of the pod template that it was made from.
    pub template: String,
    pub uses: BTreeSet<ObjectKey>,
    /// Whether it holds a token of its ServiceAccount.
    pub has_token: bool,
    /// When the kubelet took it on, at the earliest.
    pub started: Option<Timestamp>,
    /// When one of its containers last started, or an init container completed.
    pub advanced: Option<Timestamp>,
    /// Whether it waits for a container to be created, which takes in pulling the image.
    pub creating: bool,
    /// Names the init container that it waits for.
    pub init: Option<String>,
    pub unschedulable: bool,
    /// How long it took to turn Ready, if it is and has never restarted.
    pub took: Option<SignedDuration>,
    /// Whether it has been Ready, and no longer is.
    pub relapsed: bool,
    pub finished: bool,
    /// Since when it has been Ready with no container starting, if it is.
    pub up_since: Option<Timestamp>,
    /// When it last became Ready, or ceased to be.
    pub turned: Option<Timestamp>,
    /// The restarts of the container that has had the most.
    pub restarts: usize,
    /// When a container last ended soon after it had started.
    pub crashed: Option<Timestamp>,
    /// How long the longest such run lasted.
    pub crashed_after: SignedDuration,
    /// Whether the kubelet has given a verdict that waiting will not change.
    pub crash_looping: bool,
    /// What is wrong with it, if anything says so.
    pub trouble: Option<String>,
    pub pull: Pull,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// Whether a pod's images could be had.
#[derive(Clone, Debug, PartialEq)]
pub enum Pull {
    Pending,
    Pulled,
    /// The pod will never get as far as trying.
    Untried,
    Failed(Vec<String>),
}

impl Pod {
    pub fn read(pod: &Value) -> Self {
        let spec = pod.at("/spec");
        let containers = pod.items("/status/containerStatuses");
        let all = || {
            pod.items("/status/initContainerStatuses")
                .iter()
                .chain(containers)
        };
        let ready = condition(pod, "Ready");
        let is_up = ready.text("/status") == "True" && containers.iter().all(|c| !is_stopped(c));
        let starts = all().filter_map(|c| time(c, "/state/running/startedAt"));
        let finished = matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
        let scheduled = condition(pod, "PodScheduled");
        let unschedulable = (scheduled.text("/status") == "False")
            .then(|| explained(scheduled.text("/reason"), scheduled.text("/message")));
        let (started, turned) = (
            time(pod, "/status/startTime"),
            time(ready, "/lastTransitionTime"),
        );
        let up_since = is_up.then(|| starts.chain(turned).max().unwrap_or_default());
        let stamps = |fields: &'static [&str]| {
            all().flat_map(|c| fields.iter().filter_map(|it| time(c, it)))
        };
        let newest = stamps(&[STARTS[0], ENDS[0], ENDS[1]])
            .chain(started)
            .chain(turned)
            .max();
        let offset = clock_offset(pod, "/fieldsV1/f:status/f:containerStatuses", newest);
        let shifted = |time: Timestamp| time.checked_add(offset).unwrap_or(time);
        let completions = (pod.items("/status/initContainerStatuses").iter())
            .filter(|c| c.at("/state/terminated/exitCode") == 0)
            .filter_map(|c| time(c, ENDS[0]));
        let restarts = all().map(|c| c.count("/restartCount")).max().unwrap_or(0);
        let crashes = all().filter_map(last_crash);
        // Init containers start one by one, and the others together.
        let mut init = pod.items("/status/initContainerStatuses").iter();
        let is_sidecar = |status: &Value| {
            let mut specs = spec.items("/initContainers").iter();
            specs.any(|it| it["name"] == status["name"] && it.text("/restartPolicy") == "Always")
        };
        let init = init.find(|c| {
            c.at("/state/terminated/exitCode") != 0 && !(is_sidecar(c) && c.at("/started") == true)
        });
        let creating = match init {
            Some(next) => is_creating(next),
            None => containers.is_empty() || containers.iter().any(is_creating),
        };
        let controller = controller_of(pod);
        let mut owners = pod.items("/metadata/ownerReferences").iter();
        let mut projections =
            (spec.items("/volumes").iter()).flat_map(|v| v.items("/projected/sources"));
        Self {
            node: node_of(spec).into(),
            controller: (!controller.is_null()).then(|| Owner {
                kind: controller.text("/kind").into(),
                name: controller.text("/name").into(),
                uid: controller.text("/uid").into(),
            }),
            set_aside_from: owners
                .find(|owner| owner.text("/kind") == "DaemonSet" && *owner != controller)
                .map(|owner| owner.text("/uid").into()),
            template: template_hash(pod),
            uses: references::used_by_pod(pod.text("/metadata/namespace"), spec),
            has_token: projections.any(|source| source.get("serviceAccountToken").is_some()),
            // The offset comes out too large if the last write had no new time in it.
            started: started.map(|time| time.min(shifted(time))),
            advanced: stamps(&STARTS).chain(completions).max().map(shifted),
            creating,
            init: init.map(|c| format!("init container {} has not completed", c.text("/name"))),
            unschedulable: unschedulable.is_some(),
            took: (up_since.zip(started).filter(|_| restarts == 0))
                .map(|(up, started)| up.duration_since(started)),
            relapsed: !is_up && started.is_some() && turned > started,
            finished,
            up_since: up_since.map(shifted),
            turned: turned.map(shifted),
            restarts,
            crashed: crashes.clone().map(|(ended, _)| shifted(ended)).max(),
            crashed_after: crashes.map(|(_, ran)| ran).max().unwrap_or_default(),
            crash_looping: all().any(is_crash_looping),
            pull: pull(containers, finished || unschedulable.is_some()),
            trouble: (all().find_map(present_trouble))
                .or(unschedulable)
                .or_else(|| all().find_map(past_trouble)),
        }
    }

    /// Whether the workload of this kind and name made it, in this life or an earlier one.
    pub fn is_of(&self, workload: &ObjectKey) -> bool {
        self.controller.as_ref().is_some_and(|owner| {
            if workload.kind == "Deployment" {
                let stem = owner.name.strip_suffix(&format!("-{}", self.template));
                owner.kind == "ReplicaSet" && stem == Some(&workload.name)
            } else {
                owner.kind == workload.kind && owner.name == workload.name
            }
        })
    }
}

fn node_of(spec: &Value) -> &str {
    let field = spec.at(references::NODE_TERMS).at("/0/matchFields/0");
    match spec.text("/nodeName") {
        "" if field.text("/operator") == "In" => field.text("/values/0"),
        node => node,
    }
}

fn is_stopped(container: &Value) -> bool {
    container.at("/state/waiting").is_object() || container.at("/state/terminated").is_object()
}

fn is_creating(container: &Value) -> bool {
    matches!(
        waits_for(container),
        "ContainerCreating" | "PodInitializing"
    )
}

fn waits_for(container: &Value) -> &str {
    container.text("/state/waiting/reason")
}

/// The kubelet backs off from the second exit on, which a container reaches within seconds if it exits
/// until a neighbour is up. The third is a loop.
fn is_crash_looping(container: &Value) -> bool {
    // A container may show as terminated all through its back-off.
    let exited = container
        .at("/state/terminated/exitCode")
        .as_i64()
        .is_some_and(|code| code != 0);
    let backs_off =
        waits_for(container) == "CrashLoopBackOff" || exited && last_crash(container).is_some();
    backs_off && container.count("/restartCount") >= 2 || waits_for(container) == "InvalidImageName"
}

/// When its last run ended, and how long it was, if it was short.
fn last_crash(container: &Value) -> Option<(Timestamp, SignedDuration)> {
    let run = container.at("/lastState/terminated");
    let ended = time(run, "/finishedAt")?;
    let started = time(run, "/startedAt").filter(|at| *at != Timestamp::UNIX_EPOCH);
    let ran = ended.duration_since(started.unwrap_or(ended));
    (ran < LONG_RUN).then_some((ended, ran))
}

/// A container's termination message is left out, as it can be the tail of its log.
fn present_trouble(container: &Value) -> Option<String> {
    let name = container.text("/name");
    let code = container.at("/state/terminated/exitCode").as_i64();
    match waits_for(container) {
        "" if code.unwrap_or(0) != 0 => {
            Some(format!("container {name} exited with code {}", code?))
        }
        "" | "ContainerCreating" | "PodInitializing" => None,
        "CrashLoopBackOff" => Some(format!(
            "container {name} is in CrashLoopBackOff{}",
            last_exit(container)
        )),
        reason => Some(format!(
            "container {name} waits with {}",
            explained(reason, container.text("/state/waiting/message"))
        )),
    }
}

fn past_trouble(container: &Value) -> Option<String> {
    let (name, restarts) = (container.text("/name"), container.count("/restartCount"));
    let times = if restarts == 1 {
        "once".into()
    } else {
        format!("{restarts} times")
    };
    (restarts > 0).then(|| {
        format!(
            "container {name} has restarted {times}{}",
            last_exit(container)
        )
    })
}

fn last_exit(container: &Value) -> String {
    let run = container.at("/lastState/terminated");
    match run.at("/exitCode").as_i64() {
        Some(code) => format!(" (last exit: {}, code {code})", run.text("/reason")),
        None => String::new(),
    }
}

fn explained(reason: &str, message: &str) -> String {
    match message {
        "" => reason.into(),
        _ => format!("{reason}: {message}"),
    }
}

fn pull(containers: &[Value], stuck: bool) -> Pull {
    let failed = |c: &&Value| PULL_FAILURES.contains(&waits_for(c));
    let pending = |c: &Value| waits_for(c) == "ContainerCreating" && c.text("/imageID").is_empty();
    let failures: Vec<_> = (containers.iter().filter(failed))
        .map(|c| {
            let cause = explained(waits_for(c), c.text("/state/waiting/message"));
            format!("image {} does not pull ({cause})", c.text("/image"))
        })
        .collect();
    if !failures.is_empty() {
        Pull::Failed(failures)
    } else if !containers.is_empty() && !containers.iter().any(pending) {
        Pull::Pulled
    } else if stuck {
        Pull::Untried
    } else {
        Pull::Pending
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn p3_a_pod_is_up_since_the_apiserver_heard_of_it_whatever_its_node_says() {
        let heard = "2030-01-01T12:00:30Z";
        for nodes_time in ["2030-01-01T12:00:15Z", "2030-01-01T13:00:00Z"] {
            let fields = json!({"f:status": {"f:containerStatuses": {}}});
            let pod = Pod::read(&json!({
                "metadata": {"managedFields": [{"subresource": "status", "time": heard, "fieldsV1": fields}]},
                "status": {
                    "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": nodes_time}],
                    "containerStatuses": [{"state": {"running": {"startedAt": nodes_time}}}],
                },
            }));
            assert_eq!([pod.up_since, pod.advanced], [heard.parse().ok(); 2]);
        }
    }
}
