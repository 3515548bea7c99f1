//! The model's nodes. A pod gets its token when it starts, and one that is to crash runs for 3 s.

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    objects::{TOKEN, has_finished, is_deleting, is_ready, uid},
    store::Store,
};
use crate::simulation::{
    add_on::{
        CUSTOM_KIND,
        pod::{Behaviour, account, crashes, needs},
    },
    clock,
};

const CONTAINER: &str = "/status/containerStatuses/0";

pub(super) fn set_ready(object: &mut Value, status: &str) {
    if object.text("/status/conditions/0/status") != status {
        let ready =
            json!({"type": "Ready", "status": status, "lastTransitionTime": clock::stamp()});
        object.set("/status/conditions", json!([ready]));
    }
}

impl Store {
    pub fn set_node(&mut self, name: &str, up: bool) {
        let mut node = match self.get(&Kind::Node.key("", name)) {
            Ok(node) => Value::clone(&node),
            Err(_) => json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}),
        };
        set_ready(&mut node, if up { "True" } else { "Unknown" });
        self.put(node);
        for pod in self.all(Kind::Pod) {
            if !up && pod["spec"]["nodeName"] == name {
                self.edit(&ObjectKey::of(&pod), |pod| set_ready(pod, "False"));
            }
        }
    }

    pub fn awaits_crash(&self) -> bool {
        (self.all(Kind::Pod).iter()).any(|pod| crashes(pod) && is_ready(pod))
    }

    pub(super) fn run_kubelet(&mut self, pod: &Value) {
        let key = ObjectKey::of(pod);
        if has_finished(pod) && !is_deleting(pod) {
            return;
        }
        // A pod without a node is a pull check, whose command does not exist.
        let Some(node) = pod["spec"]["nodeName"].as_str() else {
            let container =
                json!({"imageID": "pulled", "state": {"terminated": {"exitCode": 128}}});
            let status = json!({"phase": "Failed", "containerStatuses": [container]});
            return self.edit(&key, |pod| pod.set("/status", status));
        };
        if !is_ready(&self.objects[&Kind::Node.key("", node)]) {
            return;
        }
        match Behaviour::of(pod) {
            _ if is_deleting(pod) => self.remove(&key),
            _ if pod.at(TOKEN).is_null() => self.start(pod),
            Behaviour::Serve if !is_ready(pod) => self.edit(&key, |pod| set_ready(pod, "True")),
            Behaviour::Serve | Behaviour::Hang => {}
            Behaviour::Crash => self.edit(&key, crash),
            Behaviour::Complete => self.finish(&key, "Succeeded"),
            Behaviour::Fail => self.finish(&key, "Failed"),
            Behaviour::Uninstall => {
                let mut keys = self.objects.keys().cloned();
                let data =
                    keys.find(|it| [CUSTOM_KIND.1, "PersistentVolumeClaim"].contains(&&*it.kind));
                // In an uninstall it does what it is for, which Holdfast cannot see.
                let is_uninstall = self
                    .all(Kind::Installation)
                    .iter()
                    .any(|it| is_deleting(it));
                match data.filter(|_| !is_uninstall) {
                    Some(data) => self.remove(&data),
                    None => self.finish(&key, "Succeeded"),
                }
            }
        }
    }

    fn finish(&mut self, pod: &ObjectKey, phase: &str) {
        self.edit(pod, |pod| {
            pod.set("/status/phase", phase);
            set_ready(pod, "False");
        });
    }

    fn start(&mut self, pod: &Value) {
        if !needs(pod).iter().all(|key| self.objects.contains_key(key)) {
            return;
        }
        let token = uid(&self.objects[&account(pod)]).to_owned();
        let hangs = Behaviour::of(pod) == Behaviour::Hang;
        let container =
            json!({"name": "main", "state": {"running": {"startedAt": clock::stamp()}}});
        self.edit(&ObjectKey::of(pod), |pod| {
            pod.set(TOKEN, token);
            pod.set("/status/startTime", clock::stamp());
            pod.set("/status/containerStatuses", json!([container]));
            set_ready(pod, if hangs { "False" } else { "True" });
        });
    }
}

/// The container is started again twice, and is then left in CrashLoopBackOff.
fn crash(pod: &mut Value) {
    let container = pod.at(CONTAINER);
    let Ok(started) = container
        .text("/state/running/startedAt")
        .parse::<Timestamp>()
    else {
        return;
    };
    if clock::now().duration_since(started).as_secs() < 3 {
        return set_ready(pod, "True");
    }
    let restarts = container.count("/restartCount");
    let (state, ready) = match restarts {
        ..2 => (json!({"running": {"startedAt": clock::stamp()}}), "True"),
        _ => (json!({"waiting": {"reason": "CrashLoopBackOff"}}), "False"),
    };
    let run = json!({"exitCode": 1, "startedAt": started, "finishedAt": clock::stamp()});
    let restarts = (restarts + 1).min(2);
    let container = json!({"name": "main", "state": state, "lastState": {"terminated": run}, "restartCount": restarts});
    pod.set(CONTAINER, container);
    set_ready(pod, ready);
}
