//! Items of a list that share their key, such as an env name that a chart sets twice. `kubectl apply`
//! takes them and server-side apply does not, so they are written in a form that has the same effect.

use serde_json::Value;

use super::{Kind, ObjectKey, json::Json};

/// The fields of a container that can name one of its ports.
const HANDLERS: [&str; 5] = [
    "/livenessProbe",
    "/readinessProbe",
    "/startupProbe",
    "/lifecycle/postStart",
    "/lifecycle/preStop",
];

const PORT: &str = "containerPort";

/// What a pod does not get as it was written.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Dropped {
    #[error("container {container} sets {name} more than once, and gets the last value")]
    Env { container: String, name: String },
    #[error(
        "container {container} has port {number} under too many names, so {name} is dropped; \
         the add-on's probes and Services use the number"
    )]
    PortName {
        container: String,
        name: String,
        number: u64,
    },
}

/// A list, and the field that its items are told apart by.
pub struct List {
    pub pointer: String,
    pub key: &'static str,
}

impl List {
    /// Those of its items that share their key with another.
    pub fn repeated<'a>(&self, items: &'a [Value]) -> Vec<&'a Value> {
        let is_repeated = |item: &&Value| {
            items
                .iter()
                .filter(|it| it[self.key] == item[self.key])
                .count()
                > 1
        };
        items.iter().filter(is_repeated).collect()
    }
}

fn containers(kind: Kind, object: &Value) -> Vec<String> {
    let lists = (kind.pod_spec().into_iter())
        .flat_map(|spec| ["initContainers", "containers"].map(|list| format!("{spec}/{list}")));
    lists
        .flat_map(|list| (0..object.items(&list).len()).map(move |index| format!("{list}/{index}")))
        .collect()
}

/// The lists that cannot be applied with all their items.
pub fn lists(object: &Value) -> Vec<List> {
    let kind = ObjectKey::of(object).class();
    let mut lists = Vec::from_iter(
        containers(kind, object)
            .into_iter()
            .map(|it| (it + "/env", "name")),
    );
    for container in containers(kind, object) {
        let mut resolved = object.at(&container).clone();
        tell_ports_apart(&mut resolved);
        let ports = container + "/ports";
        lists.extend(
            (resolved.items("/ports").len() < object.items(&ports).len()).then_some((ports, PORT)),
        );
    }
    if let Some(spec) = kind.pod_spec() {
        lists.push((format!("{spec}/imagePullSecrets"), "name"));
        lists.push((format!("{spec}/hostAliases"), "ip"));
    } else if kind == Kind::ServiceAccount {
        lists.push(("/secrets".into(), "name"));
    }
    let lists = lists
        .into_iter()
        .map(|(pointer, key)| List { pointer, key });
    lists
        .filter(|list| !list.repeated(object.items(&list.pointer)).is_empty())
        .collect()
}

/// Leaves each key once in every list.
pub fn resolve(object: &mut Value) -> Vec<Dropped> {
    let mut dropped = Vec::new();
    for List { pointer, key } in lists(object).into_iter().filter(|it| it.key != PORT) {
        let mut items = object.items(&pointer).to_vec();
        match pointer.strip_suffix("/env") {
            Some(container) => {
                let container = object.at(container).text("/name");
                dropped.extend(keep_last(&mut items).into_iter().map(|name| Dropped::Env {
                    container: container.into(),
                    name,
                }));
            }
            None => items = joined(items, key),
        }
        object.set(&pointer, items);
    }
    for at in containers(ObjectKey::of(object).class(), object) {
        dropped.extend(
            object
                .pointer_mut(&at)
                .map(tell_ports_apart)
                .unwrap_or_default(),
        );
    }
    dropped
}

/// A container gets the last value of a name. An earlier one that `$(NAME)` reads stays, under another
/// name. Returns the names that have lost a different value.
fn keep_last(env: &mut Vec<Value>) -> Vec<String> {
    let mut lost = Vec::new();
    let mut index = 0;
    while let Some(var) = env.get(index).cloned() {
        let Some(next) = (index + 1..env.len()).find(|it| env[*it]["name"] == var["name"]) else {
            index += 1;
            continue;
        };
        let (name, mut is_read) = (var.text("/name"), false);
        let alias = format!("{name}_HOLDFAST_{index}");
        for reader in &mut env[index + 1..=next] {
            // `$$` is a dollar sign, and begins no reference.
            let parts = reader.text("/value").split("$$");
            let value = Vec::from_iter(
                parts.map(|it| it.replace(&format!("$({name})"), &format!("$({alias})"))),
            )
            .join("$$");
            if value != reader.text("/value") {
                reader.set("/value", value);
                is_read = true;
            }
        }
        if is_read {
            env[index].set("/name", alias);
            continue;
        }
        if env[next] != var && !lost.iter().any(|it| it == name) {
            lost.push(name.into());
        }
        env.remove(index);
    }
    lost
}

/// The first item of each key, with the host names of them all.
fn joined(items: Vec<Value>, key: &str) -> Vec<Value> {
    let mut joined: Vec<Value> = Vec::new();
    for item in items {
        match joined.iter_mut().find(|it| it[key] == item[key]) {
            None => joined.push(item),
            Some(first) if item["hostnames"].is_array() => {
                first.set(
                    "/hostnames",
                    [first.items("/hostnames"), item.items("/hostnames")].concat(),
                );
            }
            Some(_) => {}
        }
    }
    joined
}

/// Others find a port by its name, so each name counts. An empty protocol is another key to server-side
/// apply, and is then defaulted to TCP, which gives room for a second name.
fn tell_ports_apart(container: &mut Value) -> Vec<Dropped> {
    let key = |port: &Value| {
        let protocol = port["protocol"]
            .as_str()
            .filter(|it| !it.is_empty())
            .unwrap_or("TCP");
        (port[PORT].as_u64(), protocol.to_string())
    };
    let (mut kept, mut dropped) = (Vec::<Value>::new(), Vec::new());
    for port in container.items("/ports") {
        let same = Vec::from_iter((0..kept.len()).filter(|it| key(&kept[*it]) == key(port)));
        match (same.as_slice(), key(port)) {
            ([], _) | (_, (None, _)) => kept.push(port.clone()),
            ([first], (_, protocol))
                if protocol == "TCP"
                    && !port["name"].is_null()
                    && kept[*first]["name"] != port["name"] =>
            {
                kept[*first].set("/protocol", "TCP");
                kept.push(port.clone());
                kept.last_mut()
                    .into_iter()
                    .for_each(|it| it.set("/protocol", ""));
            }
            ([first, ..], (Some(number), _)) => {
                for (field, value) in port.as_object().into_iter().flatten() {
                    if kept[*first][field].is_null() {
                        kept[*first].set(&super::json::child("", field), value.clone());
                    }
                }
                let name = port["name"]
                    .as_str()
                    .filter(|name| kept.iter().all(|it| it["name"] != *name));
                dropped.extend(name.map(|name| (name.to_string(), number)));
            }
        }
    }
    if kept != container.items("/ports") {
        container.set("/ports", kept);
    }
    for handler in HANDLERS {
        for at in ["httpGet", "tcpSocket"].map(|action| format!("{handler}/{action}/port")) {
            if let Some((_, number)) = dropped.iter().find(|(name, _)| container.text(&at) == name)
            {
                container.set(&at, *number);
            }
        }
    }
    let named = |(name, number)| Dropped::PortName {
        container: container.text("/name").into(),
        name,
        number,
    };
    dropped.into_iter().map(named).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolved(container: Value) -> (Value, usize) {
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}});
        let dropped = resolve(&mut pod).len();
        (pod.at("/spec/containers/0").clone(), dropped)
    }

    fn env(vars: &str) -> Value {
        let vars = vars.split(' ').filter_map(|it| it.split_once('='));
        json!({"env": Value::from_iter(vars.map(|(name, value)| json!({"name": name, "value": value})))})
    }

    #[test]
    fn a_container_gets_the_environment_that_the_kubelet_would_have_made() {
        for (written, applied, warnings) in [
            ("A=1 B=2", "A=1 B=2", 0),
            ("A=1 A=1", "A=1", 0),
            ("A=1 B=2 A=3 A=4", "B=2 A=4", 1),
            ("A=1 A=$(A):2", "A_HOLDFAST_0=1 A=$(A_HOLDFAST_0):2", 0),
            (
                "A=1 B=$(A) A=2 C=$(A)",
                "A_HOLDFAST_0=1 B=$(A_HOLDFAST_0) A=2 C=$(A)",
                0,
            ),
            ("A=1 B=$$(A) A=2", "B=$$(A) A=2", 1),
        ] {
            assert_eq!(
                resolved(env(written)),
                (env(applied), warnings),
                "{written}"
            );
        }
    }

    #[test]
    fn a_port_keeps_two_names_and_a_probe_finds_a_third_by_its_number() {
        let port = |name: &str| json!({"name": name, "containerPort": 80});
        let udp = json!({"containerPort": 80, "protocol": "UDP"});
        let (container, warnings) = resolved(json!({
            "ports": [port("a"), udp, port("b"), port("c"), port("a")],
            "readinessProbe": {"httpGet": {"port": "c"}},
        }));
        let protocols = Vec::from_iter(
            container
                .items("/ports")
                .iter()
                .map(|it| (it.text("/name"), it.text("/protocol"))),
        );
        assert_eq!(protocols, [("a", "TCP"), ("", "UDP"), ("b", "")]);
        assert_eq!(
            (container.count("/readinessProbe/httpGet/port"), warnings),
            (80, 1)
        );
    }

    #[test]
    fn an_address_that_is_repeated_keeps_all_its_host_names() {
        let alias = |names: Value| json!({"ip": "10.0.0.1", "hostnames": names});
        let aliases = vec![alias(json!(["a"])), alias(json!(["b"]))];
        assert_eq!(joined(aliases, "ip"), [alias(json!(["a", "b"]))]);
    }
}
