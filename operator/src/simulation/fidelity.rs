//! The model's rules against the real apiserver's: the same writes must have the same effects.

use std::sync::Arc;

use holdfast_e2e::eventually;
use holdfast_planner::model::{
    object::json::Json,
    observed::{Refusal, fields},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{network, store::is_deleting, world::World};
use crate::client::{Api, Request, found};

const WRITES: usize = 400;

#[derive(Clone, Copy, Debug)]
enum Subject {
    ConfigMap,
    RoleBinding,
    /// On a node, so that its deletion waits for the kubelet.
    Pod,
}

#[derive(Clone, Copy, Debug)]
enum Verb {
    Apply,
    Merge,
    Delete,
    SetFinalizer(bool),
    /// Of a pod. The fence is such a write to an Installation.
    MergeStatus(u8),
}

/// The reading of the object that a write states as its precondition.
#[derive(Clone, Copy, Debug)]
enum Basis {
    None,
    Current,
    Earlier,
    CreateOnly,
}

#[derive(Debug)]
struct Case {
    subject: Subject,
    verb: Verb,
    basis: Basis,
    content: Value,
}

impl Case {
    fn random(rng: &mut fastrand::Rng) -> Self {
        use {Subject::*, Verb::*};
        let subject = [ConfigMap, ConfigMap, RoleBinding, Pod][rng.usize(..4)];
        let verb = [
            Apply,
            Apply,
            Apply,
            Merge,
            Delete,
            SetFinalizer(rng.u8(..3) == 0),
        ][rng.usize(..6)];
        let verb = match (subject, verb) {
            (Pod, Merge | Apply) if rng.u8(..3) == 0 => MergeStatus(rng.u8(..3)),
            _ => verb,
        };
        let bases = [
            Basis::None,
            Basis::Current,
            Basis::Current,
            Basis::Earlier,
            Basis::CreateOnly,
        ];
        let mut content = match subject {
            ConfigMap => json!({"apiVersion": "v1", "kind": "ConfigMap"}),
            RoleBinding => {
                json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "roleRef": {
                    "apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": rng.char('a'..='b'),
                }})
            }
            Pod => json!({"apiVersion": "v1", "kind": "Pod"}),
        };
        content.set(
            "/metadata",
            json!({"name": "it", "namespace": "default", "labels": {"always": "1"}}),
        );
        for label in ["a", "b", "c"] {
            let value = match (rng.u8(..4), verb) {
                (0, Merge) => Value::Null,
                (0 | 1, _) => continue,
                (value, _) => value.to_string().into(),
            };
            content["metadata"]["labels"][label] = value;
        }
        if let (Pod, Apply) = (subject, verb) {
            let containers = json!([{"name": "main", "image": "none"}]);
            content.set(
                "/spec",
                json!({"nodeName": "node", "containers": containers}),
            );
        }
        Self {
            subject,
            verb,
            basis: bases[rng.usize(..bases.len())],
            content,
        }
    }

    fn path(&self) -> &'static str {
        match self.subject {
            Subject::ConfigMap => "/api/v1/namespaces/default/configmaps/it",
            Subject::RoleBinding => {
                "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/it"
            }
            Subject::Pod => "/api/v1/namespaces/default/pods/it",
        }
    }

    /// As the operator does it: an apply and a delete state the UID too.
    fn request(&self, current: &Value, earlier: &Value) -> Request {
        let (mut body, place) = match self.verb {
            Verb::Delete => (json!({}), "/preconditions"),
            Verb::SetFinalizer(wanted) => {
                let finalizers = (wanted && !is_deleting(current)).then_some(["example.com/wait"]);
                (json!({"metadata": {"finalizers": finalizers}}), "/metadata")
            }
            Verb::MergeStatus(text) => (
                json!({"status": {"message": text.to_string()}}),
                "/metadata",
            ),
            _ => (self.content.clone(), "/metadata"),
        };
        let seen = match self.basis {
            Basis::None => &Value::Null,
            Basis::Current => &current["metadata"],
            Basis::Earlier => &earlier["metadata"],
            Basis::CreateOnly => &json!({"resourceVersion": "1"}),
        };
        let fields: &[_] = match self.verb {
            Verb::MergeStatus(_) => &["resourceVersion"],
            _ => &["resourceVersion", "uid"],
        };
        for field in fields {
            if let Some(value) = seen.get(field) {
                body.set(&format!("{place}/{field}"), value.clone());
            }
        }
        match self.verb {
            Verb::Apply => Request::apply(self.path().into(), &body),
            Verb::Delete => Request::delete(self.path().into(), &body),
            Verb::MergeStatus(_) => Request::merge(format!("{}/status", self.path()), &body),
            _ => Request::merge(self.path().into(), &body),
        }
    }
}

struct Side {
    api: Api,
    /// For each subject, the last state that it had before the present one.
    earlier: [Value; 3],
}

impl Side {
    async fn read(&self, case: &Case) -> Value {
        self.get(case.path()).await
    }

    async fn get(&self, path: &str) -> Value {
        let object = found(self.api.json(Request::get(path)).await);
        object.unwrap().unwrap_or_default()
    }

    /// An owner that is deleted in the foreground stays until the collector has deleted its dependent,
    /// and that is gone. `collect` gives the collector a turn, where it does not run by itself.
    async fn delete_in_the_foreground(&self, collect: impl Fn()) {
        let path = |name: &str| format!("/api/v1/namespaces/default/configmaps/{name}");
        let write = async |request| self.api.json(request).await.unwrap();
        let create = async |metadata: Value| {
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            write(Request::apply(path(metadata.text("/name")), &object)).await
        };
        let owner = create(json!({"namespace": "default", "name": "owner"})).await;
        let reference = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "name": "owner",
            "uid": owner.at("/metadata/uid"), "blockOwnerDeletion": true,
        });
        create(json!({
            "namespace": "default", "name": "dependent",
            "ownerReferences": [reference], "finalizers": ["example.com/wait"],
        }))
        .await;
        let wait_until = async |name: &str, holds: fn(&Value) -> bool| {
            let check = async || {
                collect();
                let object = self.get(&path(name)).await;
                holds(&object).then_some(()).ok_or(object.to_string())
            };
            eventually(&format!("the collector to act on the {name}"), check).await
        };

        let foreground = json!({"propagationPolicy": "Foreground"});
        write(Request::delete(path("owner"), &foreground)).await;
        wait_until("dependent", is_deleting).await;
        collect();
        let owner = self.get(&path("owner")).await;
        assert!(is_deleting(&owner));
        assert_eq!(owner.items("/metadata/finalizers"), ["foregroundDeletion"]);

        let release = json!({"metadata": {"finalizers": null}});
        write(Request::merge(path("dependent"), &release)).await;
        wait_until("owner", Value::is_null).await;
    }

    /// All that the operator can tell of a write.
    async fn effect(&mut self, case: &Case) -> Value {
        let before = self.read(case).await;
        let request = case.request(&before, &self.earlier[case.subject as usize]);
        let refusal = self.api.json(request).await.err().map(|error| match error {
            crate::client::ApiError::Status(status) => Refusal::read(&status, &Value::Null).cause,
            other => panic!("{other}"),
        });
        let after = self.read(case).await;
        let changed = |field| before.at(field) != after.at(field);
        let effect = json!({
            "refusal": format!("{refusal:?}"),
            "labels": after.at("/metadata/labels"),
            "role": after.at("/roleRef/name"),
            "status": after.at("/status/message"),
            "deleting": is_deleting(&after),
            "new version": changed("/metadata/resourceVersion"),
            "new uid": changed("/metadata/uid"),
            "our fields changed": fields::ours(&before) != fields::ours(&after),
        });
        if changed("/metadata/resourceVersion") && !before.is_null() {
            self.earlier[case.subject as usize] = before;
        }
        effect
    }
}

#[tokio::test]
async fn the_model_applies_and_deletes_as_the_apiserver_does() {
    let cluster = holdfast_e2e::Cluster::builder().nodes(0).start().await;
    // Without these, admission would refuse the pod, or the controller manager delete it.
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}))
        .await;
    cluster
        .wait_for("ServiceAccount", "default/default", "to exist", |_| true)
        .await;

    let world = Arc::new(Mutex::new(World::new(0)));
    let model = network::connect(world.clone(), 0);
    let [mut real, mut model] = [cluster.client(), model].map(|client| Side {
        api: Api::over(client, Timestamp::now),
        earlier: Default::default(),
    });
    let mut rng = fastrand::Rng::with_seed(508);
    for number in 0..WRITES {
        let case = Case::random(&mut rng);
        let (real, model) = tokio::join!(real.effect(&case), model.effect(&case));
        assert_eq!(model, real, "write {number}: {case:?}");
    }

    real.delete_in_the_foreground(|| {}).await;
    (model.delete_in_the_foreground(|| world.lock().store.collect_garbage())).await;
}
