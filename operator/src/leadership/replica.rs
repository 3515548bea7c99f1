//! Whether this replica is the operator that its Deployment asks for now.
//!
//! Versions are never compared, so that `kubectl rollout undo` is an upgrade like any other.

use std::{sync::Arc, time::Duration};

use holdfast_planner::{
    ListWatch,
    model::{
        object::{Kind, ObjectKey, json::Json},
        observed::{controller_of, selector_of},
    },
};
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use crate::{
    cache::Subscriber,
    client::{Api, ApiError, Request, escape, found},
    cluster::Cluster,
};

pub struct Replica {
    api: Api,
    namespace: String,
    /// `None` outside a pod.
    pod: Option<String>,
}

#[derive(Default)]
pub struct ReplicaState {
    /// Whether it is of the present pod template, and not terminating.
    pub current: bool,
    /// Whether another replica is, and is Ready, while this one is not.
    successor: bool,
    deployment: Option<ObjectKey>,
}

impl Replica {
    pub fn of(cluster: &Cluster) -> Self {
        Self {
            api: cluster.api.clone(),
            namespace: cluster.namespace.clone(),
            pod: cluster.pod.clone(),
        }
    }

    pub fn name(&self) -> &str {
        self.pod.as_deref().unwrap_or("holdfast")
    }

    pub async fn state(&self) -> Result<ReplicaState, ApiError> {
        let only = |current| {
            Ok(ReplicaState {
                current,
                ..ReplicaState::default()
            })
        };
        let Some(name) = &self.pod else {
            return only(true);
        };
        let Some(pod) = self.get("/api/v1", "pods", name).await? else {
            return only(false);
        };
        let staying = pod.at("/metadata/deletionTimestamp").is_null();
        let Some(name) = controller(&pod, "ReplicaSet") else {
            return only(staying);
        };
        let Some(own) = self.get("/apis/apps/v1", "replicasets", &name).await? else {
            return only(false);
        };
        let Some(name) = controller(&own, "Deployment") else {
            return only(staying);
        };
        let Some(deployment) = self.get("/apis/apps/v1", "deployments", &name).await? else {
            return only(false);
        };

        let is_present = |replica_set: &Value| {
            let mut template = replica_set.at("/spec/template").clone();
            template.unset("/metadata/labels/pod-template-hash");
            template == *deployment.at("/spec/template")
        };
        let mut successor = false;
        if !is_present(&own) {
            let request = Request::get(self.path("/apis/apps/v1", "replicasets"));
            let all = self
                .api
                .json(request.query("labelSelector", &selector_of(Kind::Deployment, &deployment)))
                .await?;
            successor = all
                .items("/items")
                .iter()
                .any(|set| is_present(set) && set.count("/status/readyReplicas") > 0);
        }
        Ok(ReplicaState {
            current: staying && is_present(&own),
            successor,
            deployment: Some(Kind::Deployment.key(&self.namespace, &name)),
        })
    }

    fn path(&self, root: &str, plural: &str) -> String {
        format!("{root}/namespaces/{}/{plural}", escape(&self.namespace))
    }

    async fn get(&self, root: &str, plural: &str, name: &str) -> Result<Option<Value>, ApiError> {
        found(
            self.api
                .json(Request::get(format!(
                    "{}/{}",
                    self.path(root, plural),
                    escape(name)
                )))
                .await,
        )
    }
}

/// The name of the object's controller, if that is of this kind.
fn controller(object: &Value, kind: &str) -> Option<String> {
    let owner = controller_of(object)?;
    (owner.kind == kind).then_some(owner.name)
}

/// Tells whether this replica should give way, each time that its Deployment changes.
pub async fn watch_for_successor(cluster: Arc<Cluster>, give_way: watch::Sender<bool>) {
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    let subscriber = Subscriber::new("(election)", move |_| notify.notify_one());
    loop {
        match Replica::of(&cluster).state().await {
            Ok(ReplicaState {
                deployment: None, ..
            }) => return,
            Ok(ReplicaState {
                deployment: Some(deployment),
                successor,
                ..
            }) => {
                give_way.send_if_modified(|value| std::mem::replace(value, successor) != successor);
                drop(
                    cluster
                        .cache
                        .read(&ListWatch::single(&deployment), &subscriber),
                );
                changed.notified().await;
            }
            Err(_) => sleep(Duration::from_secs(2)).await,
        }
    }
}
