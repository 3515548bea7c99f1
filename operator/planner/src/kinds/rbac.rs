//! Old and new pods run side by side, so roles and bindings hold old and new together (P2).

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{
    desired::Desired,
    digest::Digest,
    labels,
    object::{Kind, Manifest, ObjectKey, json::Json},
    revision::Revision,
};

/// Adds what the `olds` of a role or binding grant and it does not.
pub fn union(desired: Desired, olds: &[&Manifest]) -> Desired {
    let body = desired.manifest.body();
    let list = if desired.manifest.key.class().is_binding() {
        "/subjects"
    } else if is_aggregated(&desired.manifest) {
        "/aggregationRule/clusterRoleSelectors"
    } else {
        "/rules"
    };
    let same_role = olds
        .iter()
        .filter(|old| role_of(old) == role_of(&desired.manifest));
    let items = joined(
        body.items(list),
        same_role.map(|old| old.body().items(list)),
    );
    match items.len() == body.items(list).len() {
        true => desired,
        false => desired.edited(|body| body.set(list, items)),
    }
}

/// A binding cannot change its role, so it is replaced. For each role that it had, a second binding
/// keeps that role granted in the gap, and for as long as old pods run.
pub fn bridges(binding: &Manifest, olds: &[&Manifest]) -> Vec<Manifest> {
    let mut roles: Vec<_> = olds
        .iter()
        .filter(|old| role_of(old) != role_of(binding))
        .collect();
    roles.sort_by_key(|old| role_of(old));
    let bridge = |same_role: &[&&Manifest]| {
        let subjects = joined(
            &[],
            same_role.iter().map(|old| old.body().items("/subjects")),
        );
        let body = json!({"roleRef": same_role[0].body().at("/roleRef"), "subjects": subjects});
        bridge_of(binding, role_of(same_role[0]), body)
    };
    roles
        .chunk_by(|a, b| role_of(a) == role_of(b))
        .map(bridge)
        .collect()
}

fn role_of(binding: &Manifest) -> (&str, &str) {
    let body = binding.body();
    (body.text("/roleRef/kind"), body.text("/roleRef/name"))
}

fn joined<'a>(first: &[Value], more: impl Iterator<Item = &'a [Value]>) -> Vec<Value> {
    let mut items = first.to_vec();
    for item in more.flatten() {
        if !items.contains(item) {
            items.push(item.clone());
        }
    }
    items
}

/// The roles that a revision's bindings grant to a ServiceAccount, by its name or through a group.
pub fn roles_of(revision: &Revision, account: &ObjectKey) -> impl Iterator<Item = ObjectKey> {
    let ObjectKey {
        namespace, name, ..
    } = account;
    let aliases = [
        format!("system:serviceaccount:{namespace}:{name}"),
        format!("system:serviceaccounts:{namespace}"),
        "system:serviceaccounts".into(),
        "system:authenticated".into(),
    ];
    let grants = move |binding: &&Manifest| {
        binding
            .body()
            .items("/subjects")
            .iter()
            .any(|subject| match subject.text("/kind") {
                "ServiceAccount" => {
                    subject["name"] == *name
                        && subject["namespace"]
                            .as_str()
                            .unwrap_or(&binding.key.namespace)
                            == namespace
                }
                _ => aliases.iter().any(|it| subject["name"] == *it),
            })
    };
    let bindings = revision
        .manifests()
        .filter(|it| it.key.class().is_binding());
    bindings
        .filter(grants)
        .map(|binding| match role_of(binding) {
            ("Role", name) => Kind::Role.key(&binding.key.namespace, name),
            (_, name) => Kind::ClusterRole.key("", name),
        })
}

/// Whether a revision's roles let an account read this ConfigMap or Secret through the API.
pub fn may_read(revision: &Revision, account: &ObjectKey, config: &ObjectKey) -> bool {
    let resource = format!("{}s", config.kind.to_lowercase());
    let allows = |rule: &Value| {
        let has = |list, names: &[&str]| {
            rule.items(list)
                .iter()
                .any(|it| it == "*" || names.contains(&it.text("")))
        };
        has("/apiGroups", &[""])
            && has("/resources", &[&resource])
            && has("/verbs", &["get", "list", "watch"])
            && (rule.items("/resourceNames").is_empty() || has("/resourceNames", &[&config.name]))
    };
    let roles = roles_of(revision, account)
        .filter(|it| ["", &config.namespace].contains(&it.namespace.as_str()));
    roles
        .filter_map(|key| revision.objects.get(&key))
        .any(|role| role.body().items("/rules").iter().any(allows))
}

fn is_aggregated(role: &Manifest) -> bool {
    role.body().get("aggregationRule").is_some()
}

/// A ClusterRole has either rules or an `aggregationRule`, so it cannot hold old and new together when it changes
/// from one to the other. These are a copy of the old role, and bindings of the old subjects to it.
pub fn role_bridges(role: &Manifest, olds: &[&Revision]) -> Vec<Manifest> {
    let mut bridges = Vec::new();
    for old in olds
        .iter()
        .filter(|_| role.key.class() == Kind::ClusterRole)
    {
        let Some(before) = old
            .objects
            .get(&role.key)
            .filter(|it| is_aggregated(it) != is_aggregated(role))
        else {
            continue;
        };
        let field = if is_aggregated(before) {
            "aggregationRule"
        } else {
            "rules"
        };
        let copy = bridge_of(before, before.digest, json!({field: before.body()[field]}));
        let bindings = old.manifests().filter(|it| {
            it.key.class().is_binding() && role_of(it) == ("ClusterRole", &role.key.name)
        });
        bridges.extend(bindings.map(|binding| {
            let mut body = json!({"roleRef": binding.body()["roleRef"], "subjects": binding.body()["subjects"]});
            body.set("/roleRef/name", copy.key.name.as_str());
            bridge_of(binding, (binding.digest, before.digest), body)
        }));
        bridges.push(copy);
    }
    bridges
}

/// An object with this body, that is named after `original` and what it stands for.
fn bridge_of(original: &Manifest, purpose: impl Serialize, mut body: Value) -> Manifest {
    let ObjectKey {
        kind,
        namespace,
        name,
        ..
    } = &original.key;
    let stem = &name[..name.floor_char_boundary(200)];
    body.set("/apiVersion", original.body().text("/apiVersion"));
    body.set("/kind", kind.as_str());
    body.set(
        "/metadata/name",
        format!(
            "{stem}-{}-{}",
            labels::MANAGER,
            Digest::of(&(name, purpose)).short()
        ),
    );
    if !namespace.is_empty() {
        body.set("/metadata/namespace", namespace.as_str());
    }
    Manifest::new(body)
}
