//! Stands in for the controller manager: the status of each object, and the garbage collector.

use std::collections::HashSet;

use holdfast_planner::{
    FullObject,
    model::object::{Kind, json::Json},
};
use serde_json::{Value, json};

use super::{Pods, World, workloads::MAKER, writes::FOREGROUND};

impl World {
    pub(super) fn run_controllers(&mut self) {
        self.collect_garbage();
        let objects = Vec::from_iter(self.objects.values().cloned());
        for object in objects.into_iter().filter(|it| !it.live.deleting) {
            let (key, generation) = (
                object.live.key.clone(),
                object.body.count("/metadata/generation"),
            );
            let mut status = match key.class() {
                Kind::DaemonSet => self.run_workload(object, Self::run_daemon_set),
                Kind::Deployment => self.run_workload(object, Self::run_deployment),
                Kind::StatefulSet => self.run_workload(object, Self::run_stateful_set),
                Kind::Job if object.body["status"]["conditions"].is_null() => {
                    self.job_status(&object)
                }
                Kind::Job if object.body["spec"]["ttlSecondsAfterFinished"] == 0 => {
                    self.remove(&key);
                    continue;
                }
                Kind::CustomResourceDefinition => crd_status(&object.body),
                _ => continue,
            };
            status["observedGeneration"] = json!(generation);
            self.set(&key, "/status", status);
        }
    }

    fn collect_garbage(&mut self) {
        let objects = Vec::from_iter(self.objects.values().cloned());
        let staying = objects.iter().filter(|it| !it.live.deleting);
        let staying = HashSet::<&str>::from_iter(staying.map(|it| it.live.uid.as_str()));
        for FullObject { live, body } in &objects {
            let maker = body.text(MAKER);

            if !maker.is_empty() && !staying.contains(maker) {
                self.begin_deletion(&live.key);
            } else if live.deleting && live.key.class() != Kind::Pod {
                let has_pods = objects.iter().any(|it| it.body.text(MAKER) == live.uid);
                let mut finalizers = body.items("/metadata/finalizers").iter();
                if finalizers.all(|it| it == FOREGROUND && !has_pods) {
                    self.remove(&live.key);
                }
            }
        }
    }

    /// A Job has no pods here, and ends at once unless it hangs.
    fn job_status(&self, job: &FullObject) -> Value {
        let outcome = match self
            .kubelets
            .behaviour(job.body.at("/spec/template/spec"), false)
        {
            Pods::Hang => return json!({}),
            Pods::Crash => "Failed",
            _ => "Complete",
        };
        json!({"conditions": [{"type": outcome, "status": "True"}]})
    }
}

/// A version stays among the stored ones until someone takes it out.
fn crd_status(crd: &Value) -> Value {
    let mut stored = crd.items("/status/storedVersions").to_vec();
    for version in crd.items("/spec/versions") {
        if version["storage"] == true && !stored.contains(&version["name"]) {
            stored.push(version["name"].clone());
        }
    }
    let conditions =
        ["NamesAccepted", "Established"].map(|it| json!({"type": it, "status": "True"}));
    json!({"conditions": conditions, "storedVersions": stored})
}
