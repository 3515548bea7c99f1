//! A model of Kubernetes: the apiserver, the controllers and the kubelets.

mod admission;
mod controllers;
mod garbage;
mod kubelet;
pub mod objects;
pub mod rules;
pub mod server;
mod stateful_set;
pub mod store;
pub mod users;

use holdfast_planner::model::object::Kind;

use super::add_on::pod::crashes;
use store::Store;

impl Store {
    /// Each controller and kubelet takes one step, if it `acts`.
    pub fn step(&mut self, mut acts: impl FnMut() -> bool) {
        if acts() {
            self.establish_definitions();
            self.collect_garbage();
            self.run_users();
        }
        for workload in self.workloads().iter().filter(|_| acts()) {
            match workload["kind"].as_str() {
                _ if objects::is_deleting(workload) => {}
                Some("DaemonSet") => self.run_daemon_set(workload),
                Some("Deployment") => self.run_deployment(workload),
                Some("StatefulSet") => self.run_stateful_set(workload),
                _ => self.run_job(workload),
            }
        }
        // A kubelet that is slower than the soak would hide a crash from anyone.
        for pod in self.all(Kind::Pod) {
            if acts() || crashes(&pod) {
                self.run_kubelet(&pod);
            }
        }
    }
}
