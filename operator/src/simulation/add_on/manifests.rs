//! The manifests of a release.

use holdfast_planner::model::object::{Kind, json::Json};
use serde_json::{Value, json};

use super::{
    CUSTOM_KIND, DRIVER, NAMESPACE,
    pod::Behaviour,
    release::{Mistake, Release, Workload},
};

fn cluster_object(kind: Kind, name: &str, mut body: Value) -> Value {
    body.set("/apiVersion", kind.v1().api_version);
    body.set("/kind", kind.v1().kind);
    body.set("/metadata/name", name);
    body
}

fn object(kind: Kind, name: &str, mut body: Value) -> Value {
    body.set("/metadata/namespace", NAMESPACE);
    cluster_object(kind, name, body)
}

impl Release {
    /// What the user gives to Holdfast.
    pub fn source(&self) -> String {
        let hook = self.has_delete_hook.then(|| {
            let mut job = self.job("uninstall", Behaviour::Uninstall);
            job["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-delete"});
            job
        });
        let documents = self.objects().into_iter().chain(hook);
        documents.map(|object| format!("---\n{object}\n")).collect()
    }

    /// What is to be installed.
    pub fn objects(&self) -> Vec<Value> {
        let [account, role, binding, config, secret, _] = self.names.map(String::from);
        let rules = json!({"rules": [{"resources": [self.resource()]}]});
        let subject = json!({"kind": "ServiceAccount", "name": account});
        let grant = json!({"roleRef": {"kind": "Role", "name": role}, "subjects": [subject]});
        let data = json!({"data": {"setting": self.setting.to_string()}});
        let mut objects = vec![
            object(Kind::ServiceAccount, &account, json!({})),
            object(Kind::Role, &role, rules),
            object(Kind::RoleBinding, &binding, grant),
            object(Kind::ConfigMap, &config, data),
            self.controller(),
        ];
        objects.extend((!self.makes(Mistake::NoNodePlugin)).then(|| self.agent()));
        objects.extend((self.database).map(|(name, replicas)| self.stateful_set(name, replicas)));
        objects.extend(self.has_crd.then(definition));
        if self.has_secret {
            objects.push(object(Kind::Secret, &secret, json!({})));
            objects.push(object(Kind::PersistentVolumeClaim, &secret, json!({})));
        }
        if self.has_driver {
            objects.push(cluster_object(Kind::CSIDriver, DRIVER, json!({})));
        }
        if self.has_job {
            let behaviour = match self.makes(Mistake::JobFails) {
                true => Behaviour::Fail,
                false => Behaviour::Complete,
            };
            objects.push(self.job("migrate", behaviour));
        }
        if self.has_webhook {
            objects.extend(self.webhook());
        }
        objects
    }

    fn resource(&self) -> String {
        format!("resource-{}", self.right)
    }

    fn pod_spec(&self, behaviour: Behaviour) -> Value {
        let [account, _, _, config, secret, _] = self.names;
        let mut args = vec![self.resource(), format!("{behaviour:?}")];
        if let Behaviour::Crash | Behaviour::Hang | Behaviour::Fail = behaviour {
            args.extend(self.mistake.map(|(_, number)| number.to_string()));
        }
        let container = json!({
            "name": "main",
            "image": format!("add-on:{}", self.image),
            "args": args,
            "envFrom": [{"configMapRef": {"name": config}}],
        });
        let mut spec = json!({"serviceAccountName": account, "containers": [container]});
        if self.has_secret {
            spec.set("/volumes", json!([{"secret": {"secretName": secret}}]));
        }
        spec
    }

    fn workload(&self, which: Workload, kind: Kind, name: &str) -> Value {
        let locks_out = which == Workload::Controller && self.makes(Mistake::Lockout);
        let behaviour = if self.makes(Mistake::Crashes(which)) || locks_out {
            Behaviour::Crash
        } else if self.makes(Mistake::NeverReady(which)) {
            Behaviour::Hang
        } else {
            Behaviour::Serve
        };
        let labels = json!({"app": name, "role": format!("{which:?}")});
        let template = json!({"metadata": {"labels": labels}, "spec": self.pod_spec(behaviour)});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        object(kind, name, json!({"spec": spec}))
    }

    fn controller(&self) -> Value {
        let name = self.names[5].to_string();
        let mut controller = self.workload(Workload::Controller, Kind::Deployment, &name);
        controller.set("/spec/replicas", 1);
        controller
    }

    fn agent(&self) -> Value {
        let (name, label) = self.agent;
        let mut agent = self.workload(Workload::Agent, Kind::DaemonSet, name);
        if let Some(label) = label {
            agent["spec"]["selector"]["matchLabels"][label] = "yes".into();
            agent["spec"]["template"]["metadata"]["labels"][label] = "yes".into();
        }

        if self.is_csi {
            let mut volumes = agent.items("/spec/template/spec/volumes").to_vec();
            for folder in ["plugins_registry", &format!("plugins/{DRIVER}")] {
                volumes.push(json!({"hostPath": {"path": format!("/var/lib/kubelet/{folder}")}}));
            }
            agent.set("/spec/template/spec/volumes", volumes);
        }
        agent
    }

    fn stateful_set(&self, name: char, replicas: u8) -> Value {
        let name = format!("database-{name}");
        let mut set = self.workload(Workload::Database, Kind::StatefulSet, &name);
        let spec = &mut set["spec"];
        spec["replicas"] = replicas.into();
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
        spec["persistentVolumeClaimRetentionPolicy"] =
            json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
        set
    }

    fn job(&self, name: &str, behaviour: Behaviour) -> Value {
        let template = json!({"spec": self.pod_spec(behaviour)});
        object(Kind::Job, name, json!({"spec": {"template": template}}))
    }

    fn webhook(&self) -> [Value; 2] {
        let operation = match self.makes(Mistake::Lockout) || self.makes(Mistake::WrongPort) {
            true => "*",
            false => "UPDATE",
        };
        let port = if self.makes(Mistake::WrongPort) {
            80
        } else {
            443
        };
        let resources = ["*", "installations/status"];
        let webhook = json!({
            "name": "guard.example.com",
            "failurePolicy": "Fail",
            "clientConfig": {"service": {"namespace": NAMESPACE, "name": "guard", "port": port}},
            "rules": [{"operations": [operation], "apiGroups": ["*"], "resources": resources}],
        });
        let service =
            json!({"spec": {"selector": {"role": "Controller"}, "ports": [{"port": 443}]}});
        let config = json!({"webhooks": [webhook]});
        [
            object(Kind::Service, "guard", service),
            cluster_object(Kind::ValidatingWebhookConfiguration, "guard", config),
        ]
    }
}

fn definition() -> Value {
    let spec = json!({
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": CUSTOM_KIND.1, "plural": "backups"},
        "versions": [{"name": "v1", "served": true, "storage": true}],
    });
    let kind = Kind::CustomResourceDefinition;
    cluster_object(kind, "backups.example.com", json!({"spec": spec}))
}
