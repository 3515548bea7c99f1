//! Gives each pod the status that the case has chosen for it. A pod takes a second to start or stop.

use std::collections::HashMap;

use holdfast_planner::{
    FullObject,
    model::object::{Kind, json::Json},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{World, clock::after};

/// What pods do. The numbers are seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pods {
    Run,
    TurnReadyAfter(i64),
    NeverTurnReady,
    /// They stay in `ContainerCreating`. Those that already run are not affected.
    Hang,
    Crash,
    /// They are Ready for so long after each start, as a pod with no probe is.
    CrashAfter(i64),
    RestartOnceAfter(i64),
    /// They restart at once, and are not Ready afterwards.
    RestartAndHang,
    FailToPull,
    NeverStop,
}

#[derive(Default)]
pub struct Kubelets {
    rules: Vec<(&'static str, Pods)>,
    /// By UID, what a pod does and since when.
    lives: HashMap<String, (Pods, Timestamp)>,
    pub timer: Option<Timestamp>,
    pub are_frozen: bool,
}

impl Kubelets {
    pub fn forget(&mut self, uid: &str) {
        self.lives.remove(uid);
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.timer = Some(self.timer.map_or(time, |it| it.min(time)));
    }

    /// A pod that checks an image runs none of its code, so few of the rules apply to it.
    pub fn behaviour(&self, spec: &Value, checks_images: bool) -> Pods {
        let images = spec.items("/containers").iter();
        let mut words = Vec::from_iter(images.flat_map(|it| it.text("/image").split(':')));
        words.push(spec.text("/nodeName"));
        words.extend(checks_images.then_some("pull-check"));
        let rule = self.rules.iter().rfind(|(which, what)| {
            which.split(' ').all(|word| words.contains(&word))
                && (!checks_images
                    || which.contains("pull-check")
                    || matches!(what, Pods::FailToPull | Pods::Run))
        });
        rule.map_or(Pods::Run, |(_, what)| *what)
    }
}

pub fn is_serving(pod: &FullObject) -> bool {
    !pod.live.deleting && pod.body.text("/status/conditions/0/status") == "True"
}

impl World {
    /// `which` has any of a workload's name, a tag and a node, as in `agent v2 n1`. The pods that
    /// check images or the network are `pull-check`. The last rule that fits a pod or a Job holds.
    pub fn pods(&mut self, which: &'static str, what: Pods) {
        self.kubelets.rules.push((which, what));
    }

    pub(super) fn run_kubelets(&mut self) {
        self.kubelets.timer = None;
        for pod in self.all(Kind::Pod) {
            let node = pod.body.text("/spec/nodeName");
            let checks_images =
                pod.body.text("/spec/containers/0/command/0") == "/holdfast-pull-check";
            let what = self.kubelets.behaviour(&pod.body["spec"], checks_images);
            if !node.is_empty() && !self.objects.contains_key(&Kind::Node.key("", node)) {
                self.remove(&pod.live.key);
            } else if !checks_images && !self.is_up(node) {
                continue;
            } else if let Some(since) = pod.live.deleted {
                match what {
                    Pods::NeverStop => {}
                    _ if since < self.now => self.remove(&pod.live.key),
                    _ => self.kubelets.wake_at(after(since, 1)),
                }
            } else {
                self.run_pod(&pod, what);
            }
        }
    }

    fn run_pod(&mut self, pod: &FullObject, what: Pods) {
        let old = pod.body.at("/status");
        let before = self.kubelets.lives.get(&pod.live.uid).copied();
        let runs = old.at("/containerStatuses/0/state/running").is_object();
        let (what, since) = match (before, what) {
            (Some(life), Pods::Hang) if runs => life,
            (Some(life @ (Pods::Run, _)), Pods::NeverStop) => life,
            (_, Pods::NeverStop) => (Pods::Run, self.now),
            (Some(life), _) if life.0 == what => life,
            _ => (what, self.now),
        };
        (self.kubelets.lives).insert(pod.live.uid.clone(), (what, since));

        let phases = phases(what, after(since, 1));
        if let Some((next, _)) = phases.iter().find(|(time, _)| *time > self.now) {
            self.kubelets.wake_at(*next);
        }
        let container = match phases.into_iter().rfind(|(time, _)| *time <= self.now) {
            Some((_, container)) => container,
            None if old.is_null() => waiting("ContainerCreating"),
            None => return,
        };
        let ready = if container["ready"] == true {
            "True"
        } else {
            "False"
        };
        let condition = match old.at("/conditions/0") {
            same if same["status"] == ready => same.clone(),
            _ => json!({"type": "Ready", "status": ready, "lastTransitionTime": self.now}),
        };
        // The behaviour is that of the last container. Any before it just run.
        let (started, specs) = (pod.live.created, pod.body.items("/spec/containers"));
        let running = json!({"ready": true, "state": {"running": {"startedAt": started}}});
        let mut containers = vec![running; specs.len().saturating_sub(1)];
        containers.push(container);
        for (status, spec) in containers.iter_mut().zip(specs) {
            (status["name"], status["image"]) = (spec["name"].clone(), spec["image"].clone());
        }
        let mut status = json!({"startTime": started, "conditions": [condition]});
        status["containerStatuses"] = containers.into();
        self.set(&pod.live.key, "/status", status);
    }
}

fn waiting(reason: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason}}})
}

/// The statuses of a container that is to start at `start`, each with the time from which it holds.
fn phases(what: Pods, start: Timestamp) -> Vec<(Timestamp, Value)> {
    let at = |seconds| after(start, seconds);
    let running =
        |since, ready| json!({"ready": ready, "state": {"running": {"startedAt": at(since)}}});
    let crashed = |mut status: Value, restarts: usize, began, ended| {
        let run = json!({"startedAt": at(began), "finishedAt": at(ended), "exitCode": 1});
        status["lastState"] = json!({"terminated": run});
        status["restartCount"] = json!(restarts);
        status
    };
    let phases = match what {
        Pods::Run | Pods::NeverStop => vec![(0, running(0, true))],
        Pods::TurnReadyAfter(n) => vec![(0, running(0, false)), (n, running(0, true))],
        Pods::NeverTurnReady => vec![(0, running(0, false))],
        Pods::Hang => vec![(0, waiting("ContainerCreating"))],
        Pods::RestartAndHang => vec![(0, crashed(running(0, false), 1, 0, 0))],
        Pods::FailToPull => vec![(0, waiting("ImagePullBackOff"))],
        Pods::Crash => return phases(Pods::CrashAfter(0), start),
        Pods::RestartOnceAfter(n) => {
            vec![
                (0, running(0, true)),
                (n, crashed(running(n, true), 1, 0, n)),
            ]
        }
        // The first restart is at once, and the second after a back-off of ten seconds.
        Pods::CrashAfter(n) => {
            let (backs_off, third) = (|| waiting("CrashLoopBackOff"), 2 * n + 10);
            vec![
                (0, running(0, true)),
                (n, crashed(running(n, true), 1, 0, n)),
                (2 * n, crashed(backs_off(), 1, n, 2 * n)),
                (third, crashed(running(third, true), 2, n, 2 * n)),
                (third + n, crashed(backs_off(), 2, third, third + n)),
            ]
        }
    };
    Vec::from_iter(phases.into_iter().map(|(time, status)| (at(time), status)))
}
