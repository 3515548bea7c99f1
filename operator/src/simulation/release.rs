//! Random releases of one small add-on.

use holdfast_planner::model::object::{Kind, ObjectKey, json::Json};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "add-on";
/// The resource that a pod reads, and needs the right to.
pub const READS: &str = "/spec/containers/0/args/0";
const FATE: &str = "/spec/containers/0/args/1";

#[derive(Clone, Debug)]
pub struct Release {
    /// The names of the account, role, binding, ConfigMap, Secret and controller.
    names: [char; 6],
    right: u8,
    setting: u8,
    image: u8,
    has_volume: bool,
    /// If its agent crashes, a number that tells it from other releases that do.
    pub crash: Option<u32>,
}

pub fn crashes(pod: &Value) -> bool {
    pod.text(FATE).starts_with("crash")
}

/// The objects that a pod names.
pub fn needs(pod: &Value) -> Vec<ObjectKey> {
    let names = [
        (Kind::ServiceAccount, "/spec/serviceAccountName"),
        (
            Kind::ConfigMap,
            "/spec/containers/0/envFrom/0/configMapRef/name",
        ),
        (Kind::Secret, "/spec/volumes/0/secret/secretName"),
    ];
    let keys = names.map(|(kind, field)| Some(kind.key(NAMESPACE, pod.at(field).as_str()?)));
    keys.into_iter().flatten().collect()
}

impl Release {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self {
            names: std::array::from_fn(|_| rng.char('a'..='b')),
            right: rng.u8(..3),
            setting: rng.u8(..2),
            image: rng.u8(..2),
            has_volume: rng.bool(),
            crash: None,
        }
    }

    pub fn objects(&self) -> Vec<Value> {
        let [account, role, binding, config, secret, controller] = self.names.map(String::from);
        let right = format!("resource-{}", self.right);
        let object = |kind: Kind, name: &str, mut body: Value| {
            body.set("/apiVersion", kind.v1().api_version);
            body.set("/kind", kind.v1().kind);
            body.set("/metadata", json!({"namespace": NAMESPACE, "name": name}));
            body
        };
        let workload = |name: &str, fate: &str| {
            let container = json!({
                "name": "main",
                "image": format!("add-on:{}", self.image),
                "args": [right, fate],
                "envFrom": [{"configMapRef": {"name": config}}],
            });
            let mut spec = json!({"serviceAccountName": account, "containers": [container]});
            if self.has_volume {
                spec.set("/volumes", json!([{"secret": {"secretName": secret}}]));
            }
            let labels = json!({"app": name});
            let template = json!({"metadata": {"labels": labels}, "spec": spec});
            json!({"spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}})
        };
        let fate = self.crash.map_or("run".into(), |id| format!("crash-{id}"));
        let subject = json!({"kind": "ServiceAccount", "name": account});
        let grant = json!({"roleRef": {"kind": "Role", "name": role}, "subjects": [subject]});
        let data = json!({"data": {"setting": self.setting.to_string()}});
        let mut objects = vec![
            object(Kind::ServiceAccount, &account, json!({})),
            object(
                Kind::Role,
                &role,
                json!({"rules": [{"resources": [right]}]}),
            ),
            object(Kind::RoleBinding, &binding, grant),
            object(Kind::ConfigMap, &config, data),
            object(Kind::Deployment, &controller, workload(&controller, "run")),
            object(Kind::DaemonSet, "agent", workload("agent", &fate)),
        ];
        if self.has_volume {
            objects.push(object(Kind::Secret, &secret, json!({})));
            objects.push(object(Kind::PersistentVolumeClaim, &secret, json!({})));
        }
        objects
    }

    pub fn source(&self) -> String {
        let documents = self.objects().into_iter();
        documents.map(|object| format!("---\n{object}\n")).collect()
    }
}
