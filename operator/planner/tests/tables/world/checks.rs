//! What a case asks afterwards. Each step and status is printed too, which a failed test shows.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_planner::model::object::{Kind, json::Json};
use jiff::Timestamp;
use serde_json::Value;

use super::{INSTALLATION, World, kubelet::is_serving};

#[derive(Default)]
pub struct History {
    pub steps: Vec<(Timestamp, String)>,
    /// The image and the node of each pod that a controller has made.
    pub pods: Vec<(String, String)>,
    reasons: Vec<String>,
    message: String,
    /// By DaemonSet, the nodes that it has served, and the most that it has left unserved at once.
    outages: BTreeMap<String, (BTreeSet<String>, usize)>,
}

impl World {
    pub fn status(&self) -> &Value {
        match self.exists(INSTALLATION) {
            true => self.get(INSTALLATION, "/status"),
            false => &Value::Null,
        }
    }

    pub fn condition(&self, name: &str) -> &Value {
        let mut conditions = self.status().items("/conditions").iter();
        let condition = conditions.find(|it| it["type"] == name);
        condition.unwrap_or(&Value::Null)
    }

    pub fn reason(&self) -> &str {
        self.condition("Ready").text("/reason")
    }

    pub fn message(&self) -> &str {
        self.condition("Ready").text("/message")
    }

    /// `holds` is the one of `Ready`, `Reconciling` and `Stalled` that is true, or else `None`.
    #[track_caller]
    pub fn assert_state(&self, holds: &str, reason: &str) {
        let mut names = vec!["Ready", "Reconciling", "Stalled"];
        names.retain(|name| self.condition(name)["status"] == "True");
        let actual = names.first().map_or("None".into(), |_| names.join(" and "));
        let state = (&*actual, self.reason());
        assert_eq!(state, (holds, reason), "{}", self.message());
    }

    #[track_caller]
    pub fn assert_says(&self, parts: &[&str]) {
        for part in parts {
            let message = self.message();
            assert!(message.contains(part), "{part:?} is not in {message:?}");
        }
    }

    /// The entries of `status.held`, each as `OBJECT by USER`.
    pub fn held(&self) -> Vec<String> {
        let held = self.status().items("/held").iter();
        Vec::from_iter(held.map(|it| format!("{} by {}", it.text("/object"), it.text("/by"))))
    }

    /// The counts of the first DaemonSet that are not zero, as in `1 updated, 2 waiting`.
    pub fn progress(&self) -> String {
        let counts = self.status().at("/daemonSets/0");
        let mut states = vec!["updated", "soaking", "waiting", "skipped", "failed"];
        states.retain(|state| counts[state].as_u64() > Some(0));
        Vec::from_iter(states.iter().map(|it| format!("{} {it}", counts[it]))).join(", ")
    }

    /// The tag that each pod of a workload runs, in the order of their nodes.
    pub fn tags(&self, workload: &str) -> Vec<String> {
        let mut pods = self.all(Kind::Pod);
        pods.retain(|pod| pod.body.text("/metadata/labels/app") == workload);
        pods.sort_by_key(|pod| pod.body.text("/spec/nodeName").to_owned());
        let images = pods
            .iter()
            .map(|it| it.body.text("/spec/containers/0/image"));
        Vec::from_iter(images.filter_map(|it| Some(it.split_once(':')?.1.into())))
    }

    /// The UIDs of a workload's pods.
    pub fn uids(&self, workload: &str) -> BTreeSet<String> {
        let pods = self.all(Kind::Pod).into_iter();
        let own = pods.filter(|pod| pod.body.text("/metadata/labels/app") == workload);
        own.map(|pod| pod.live.uid.clone()).collect()
    }

    /// The node of each pod that has been made with an image such as `agent:v2`, in order.
    pub fn reached(&self, image: &str) -> Vec<&str> {
        let pods = self.history.pods.iter().filter(|(it, _)| it == image);
        Vec::from_iter(pods.map(|(_, node)| node.as_str()))
    }

    /// The most nodes that were up and had lost their pod of this DaemonSet at one time.
    pub fn most_unserved(&self, daemon_set: &str) -> usize {
        self.history.outages[daemon_set].1
    }

    /// When each step was taken that begins with `step`, in seconds.
    pub fn times_of(&self, step: &str) -> Vec<i64> {
        let steps = self.history.steps.iter();
        let steps = steps.filter(|(_, it)| it.starts_with(step));
        Vec::from_iter(steps.map(|(time, _)| time.as_second()))
    }

    /// The seconds since the last step that begins with `step`.
    #[track_caller]
    pub fn seconds_since(&self, step: &str) -> i64 {
        self.now.as_second() - self.times_of(step).last().expect(step)
    }

    /// Each reason that the status has had.
    pub fn reasons(&self) -> &[String] {
        &self.history.reasons
    }

    pub(super) fn note_step(&mut self, step: String) {
        println!("{} {step}", self.now);
        self.history.steps.push((self.now, step));
    }

    pub(super) fn note_status(&mut self) {
        let (reason, message) = (self.reason().to_owned(), self.message().to_owned());
        if self.history.message != message {
            println!("{}     {reason}: {message}", self.now);
        }
        self.history.message = message;
        self.history.reasons.push(reason);
        self.history.reasons.dedup();
    }

    pub(super) fn note_outages(&mut self) {
        let mut serving = self.all(Kind::Pod);
        serving.retain(is_serving);
        for daemon_set in self.all(Kind::DaemonSet) {
            let name = &daemon_set.live.key.name;
            let selector = daemon_set.body.strings("/spec/selector/matchLabels");
            let own = (serving.iter()).filter(|it| {
                selector
                    .iter()
                    .all(|(key, value)| it.body["metadata"]["labels"][key] == *value)
            });
            let now = BTreeSet::from_iter(own.map(|it| it.body.text("/spec/nodeName").to_owned()));
            let (mut served, most) = self.history.outages.remove(name).unwrap_or_default();
            served.retain(|node| self.is_up(node));
            let most = most.max(served.difference(&now).count());
            served.extend(now);
            self.history.outages.insert(name.clone(), (served, most));
        }
    }
}

/// The text at `field` of each item in one of an object's lists, sorted.
#[track_caller]
pub fn listed<'a>(world: &'a World, name: &str, list: &str, field: &str) -> Vec<&'a str> {
    let items = world.get(name, "").items(list).iter();
    let mut texts = Vec::from_iter(items.map(|item| item.text(field)));
    texts.sort();
    texts
}
