//! Random valid edits of a Deployment, a DaemonSet and a Service: by hand, by a release, or before an
//! adoption. After each, the object must be what the apiserver would create from the manifest and from
//! what others have added.

use std::collections::BTreeMap;

use fastrand::Rng;
use futures::{StreamExt, stream};
use holdfast_e2e::{condition, eventually, is_current, seeds};
use kube::api::PostParams;
use serde_json::{Value, json};

use crate::support::*;

const STEPS: usize = 8;
const AT_ONCE: usize = 6;

/// One setting of an object. Its variants exclude each other, and each is a JSON merge patch in which a
/// list adds its items.
struct Setting {
    variants: Vec<Value>,
    is_required: bool,
}

/// By the index of a setting, the index of its variant.
type Choices = BTreeMap<usize, usize>;

fn settings(kind: &str) -> Vec<Setting> {
    let optional = |variants| Setting {
        variants,
        is_required: false,
    };
    let each = |values: Value, place: &dyn Fn(&Value) -> Value| {
        optional(Vec::from_iter(items(&values).iter().map(place)))
    };
    let label = each(
        json!(["a", "b"]),
        &|it| json!({"metadata": {"labels": {"tier": it}}}),
    );
    if kind == "Service" {
        let port = |name: &'static str, numbers| {
            each(
                numbers,
                &|it| json!({"spec": {"ports": [{"name": name, "port": it, "targetPort": 8080}]}}),
            )
        };
        let spec = |field: &'static str, values| each(values, &|it| json!({"spec": {field: it}}));
        return vec![
            Setting {
                is_required: true,
                ..port("http", json!([80, 81, 83]))
            },
            port("metrics", json!([90, 91])),
            spec("type", json!(["NodePort", "LoadBalancer"])),
            spec("sessionAffinity", json!(["ClientIP"])),
            spec("selector", json!([{"app": "a"}, {"tier": "b"}])),
            label,
        ];
    }
    let pod = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let container =
        |field: &str, value: Value| pod(json!({"containers": [{"name": "main", field: value}]}));
    let env = |name: &'static str| {
        let sources = json!([
            {"value": "a"},
            {"value": "b"},
            {"valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"valueFrom": {"configMapKeyRef": {"name": "c", "key": "k", "optional": true}}},
        ]);
        each(sources, &|it| {
            container("env", json!([with(it.clone(), "/name", json!(name))]))
        })
    };
    let probes = json!([{"httpGet": {"port": 80}}, {"tcpSocket": {"port": 81}}, {"exec": {"command": ["true"]}}]);
    let volumes = json!([{"emptyDir": {}}, {"hostPath": {"path": "/mnt"}}, {"configMap": {"name": "c", "optional": true}}]);
    let accounts = json!([{"serviceAccountName": "a"}, {"serviceAccountName": "b"}, {"serviceAccount": "a"}, {"serviceAccount": "b"}]);
    let mut settings = vec![
        env("A"),
        env("B"),
        each(json!([80, 81, 83]), &|it| {
            container("ports", json!([{"name": "http", "containerPort": it}]))
        }),
        each(probes, &|it| container("livenessProbe", it.clone())),
        each(json!([["a"], ["b", "c"]]), &|it| {
            container("args", it.clone())
        }),
        each(volumes, &|it| {
            pod(json!({"volumes": [with(it.clone(), "/name", json!("v"))]}))
        }),
        each(accounts, &|it| pod(it.clone())),
        label,
    ];
    if kind == "Deployment" {
        let strategies = json!([{"type": "Recreate"}, {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}}]);
        settings.push(each(strategies, &|it| json!({"spec": {"strategy": it}})));
    }
    settings
}

/// Adds a variant to an object. Items of lists are told apart by their names.
fn add(object: &mut Value, variant: &Value) {
    match (object, variant) {
        (Value::Object(object), Value::Object(fields)) => {
            for (name, value) in fields {
                add(object.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(list), Value::Array(new)) => {
            match list.iter_mut().find(|it| it["name"] == new[0]["name"]) {
                Some(item) => add(item, &new[0]),
                None => list.push(new[0].clone()),
            }
        }
        (object, _) => *object = variant.clone(),
    }
}

/// Takes whatever stands in a variant's place out of a live object, with its defaults.
fn remove(object: &mut Value, variant: &Value) {
    for (name, value) in variant.as_object().into_iter().flatten() {
        match name.as_str() {
            "metadata" | "labels" | "spec" | "template" => object
                .get_mut(name)
                .into_iter()
                .for_each(|it| remove(it, value)),
            "containers" => remove(&mut object[name][0], &value[0]),
            "name" => {}
            "env" | "ports" | "volumes" => {
                let list = object.get_mut(name).and_then(Value::as_array_mut);
                list.into_iter()
                    .for_each(|list| list.retain(|it| it["name"] != value[0]["name"]));
            }
            _ => drop(object.as_object_mut().unwrap().remove(name)),
        }
    }
}

/// What two objects are compared by: no order of named items, and nothing that is allocated.
fn essence(object: &Value) -> Value {
    fn clean(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|name, _| {
                    !["clusterIP", "clusterIPs", "nodePort"].contains(&name.as_str())
                });
                fields.values_mut().for_each(clean);
            }
            Value::Array(list) => {
                list.sort_by_key(|it| it["name"].to_string());
                list.iter_mut().for_each(clean);
            }
            _ => {}
        }
    }
    let mut essence = json!({"tier": object["metadata"]["labels"]["tier"], "spec": object["spec"]});
    clean(&mut essence);
    essence
}

struct Story<'a> {
    case: Case<'a>,
    kind: &'static str,
    settings: Vec<Setting>,
    rng: Rng,
    stated: Choices,
    /// What others have added.
    theirs: Choices,
    log: Vec<String>,
}

impl Story<'_> {
    fn object(&self, choices: &[&Choices]) -> Value {
        // They have no pods, as only the objects are judged.
        let mut object = match self.kind {
            "Service" => object("v1", "Service", "app", json!({})),
            "Deployment" => with(self.case.app("v1"), "/spec/replicas", json!(0)),
            kind => self.case.workload(kind, "app", "v1"),
        };
        for (setting, variant) in choices.iter().copied().flatten() {
            add(&mut object, &self.settings[*setting].variants[*variant]);
        }
        object
    }

    fn manifests(&self) -> [Value; 3] {
        let account = |name| object("v1", "ServiceAccount", name, json!({}));
        [self.object(&[&self.stated]), account("a"), account("b")]
    }

    fn draw_variant(&mut self, setting: usize) -> Option<usize> {
        let Setting {
            variants,
            is_required,
        } = &self.settings[setting];
        (*is_required || self.rng.u8(..3) > 0).then(|| self.rng.usize(..variants.len()))
    }

    fn draw_release(&mut self) -> Choices {
        (0..self.settings.len())
            .filter_map(|it| Some((it, self.draw_variant(it)?)))
            .collect()
    }

    async fn release(&mut self, stated: Choices) {
        self.theirs.retain(|it, _| !stated.contains_key(it));
        self.stated = stated;
        self.log
            .push(format!("release {}", self.object(&[&self.stated])));
        let spec = json!({"adopt": "Unowned", "upgrade": {"deploymentStrategy": "AsWritten"}});
        self.case.release_with(&self.manifests(), spec).await;
    }

    /// Gives one setting another variant, or none, as `kubectl edit` would.
    async fn edit(&mut self, setting: usize) {
        let variant = self.draw_variant(setting);
        if !self.stated.contains_key(&setting) {
            self.theirs.remove(&setting);
            self.theirs.extend(variant.map(|it| (setting, it)));
        }
        let variants = &self.settings[setting].variants;
        self.log.push(format!(
            "edit {} to {variant:?}",
            variants[variant.unwrap_or(0)]
        ));
        let api = self.case.api(self.kind, Some(&self.case.name)).await;
        let params = PostParams {
            field_manager: Some("kubectl-edit".into()),
            dry_run: false,
        };
        eventually("an edit that no other write overtakes", async || {
            let mut live = self.case.get(self.kind, &self.case.key("app")).await;
            variants.iter().for_each(|it| remove(&mut live, it));
            variant.iter().for_each(|it| add(&mut live, &variants[*it]));
            let edited = serde_json::from_value(live).unwrap();
            api.replace("app", &params, &edited)
                .await
                .map_err(|it| it.to_string())
        })
        .await;
    }

    async fn judge(&self) {
        let copy = with(
            self.object(&[&self.stated, &self.theirs]),
            "/metadata/name",
            json!("copy"),
        );
        let api = self.case.api(self.kind, Some(&self.case.name)).await;
        let params = PostParams {
            field_manager: None,
            dry_run: true,
        };
        let expected = essence(&json!(
            api.create(&params, &serde_json::from_value(copy).unwrap())
                .await
                .unwrap()
        ));
        eventually(
            &format!(
                "{} to be\n{expected}\nafter\n{}\n",
                self.case.name,
                self.log.join("\n")
            ),
            async || {
                let installation = self.case.get("Installation", &self.case.name).await;
                let ready = condition(&installation, "Ready");
                holds(
                    is_current(&installation) && ready["status"] == "True",
                    ready,
                )?;
                let live = essence(&self.case.get(self.kind, &self.case.key("app")).await);
                (live == expected).then_some(()).ok_or(format!("\n{live}"))
            },
        )
        .await;
    }

    async fn run(mut self) {
        let first = self.draw_release();
        if self.rng.bool() {
            self.stated = self.draw_release();
            self.log
                .push(format!("kubectl apply {}", self.object(&[&self.stated])));
            self.case.install_by_hand(&self.manifests()).await;
            for _ in 0..3 {
                // Whose a field is that was edited and is then dropped, nobody can say.
                let setting = self.rng.usize(..self.settings.len());
                if first.contains_key(&setting) || !self.stated.contains_key(&setting) {
                    self.edit(setting).await;
                }
            }
        } else {
            self.case
                .apply(&object("v1", "Namespace", &self.case.name, json!({})))
                .await;
        }
        self.release(first).await;
        self.judge().await;
        for _ in 0..STEPS {
            if self.rng.u8(..5) < 2 {
                let stated = self.draw_release();
                self.release(stated).await;
            } else {
                let setting = self.rng.usize(..self.settings.len());
                self.edit(setting).await;
            }
            self.judge().await;
        }
    }
}

#[tokio::test]
async fn p5_any_valid_edit_ends_with_the_manifest_and_what_others_added() {
    let site = Site::with_nodes(1).await;
    let stories = seeds(0..30, 0..1000).map(|seed| {
        let kind = ["Deployment", "DaemonSet", "Service"][seed as usize % 3];
        let story = Story {
            case: Case::new(&site, &format!("seed{seed}")),
            kind,
            settings: settings(kind),
            rng: Rng::with_seed(seed),
            stated: Choices::new(),
            theirs: Choices::new(),
            log: Vec::new(),
        };
        failure(format!("seed {seed}"), story.run())
    });
    assert_none_failed(
        stream::iter(stories)
            .buffer_unordered(AT_ONCE)
            .collect()
            .await,
    );
}
