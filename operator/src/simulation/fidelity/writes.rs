//! Random applies, patches and deletes.

use holdfast_planner::model::{object::json::Json, observed::fields};
use serde_json::{Value, json};

use super::requests::{get, refusal};
use crate::{
    client::{Api, Request},
    simulation::model::objects::is_deleting,
};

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

struct Side<'a> {
    api: &'a Api,
    /// For each subject, the last state that it had before the present one.
    earlier: [Value; 3],
}

impl Side<'_> {
    /// All that the operator can tell of a write.
    async fn effect(&mut self, case: &Case) -> Value {
        let before = get(self.api, case.path()).await;
        let request = case.request(&before, &self.earlier[case.subject as usize]);
        let refusal = refusal(self.api, request).await;
        let after = get(self.api, case.path()).await;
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

pub async fn have_the_same_effects(real: &Api, model: &Api) {
    let [mut real, mut model] = [real, model].map(|api| Side {
        api,
        earlier: Default::default(),
    });
    let mut rng = fastrand::Rng::with_seed(508);
    for number in 0..WRITES {
        let case = Case::random(&mut rng);
        let (real, model) = tokio::join!(real.effect(&case), model.effect(&case));
        assert_eq!(model, real, "write {number}: {case:?}");
    }
}
