//! Old and new pods run side by side, so roles and bindings hold old and new together (P2).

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
    } else if body.get("aggregationRule").is_some() {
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
        let role = role_of(same_role[0]);
        let name = &binding.key.name;
        let stem = &name[..name.floor_char_boundary(200)];
        let name = format!(
            "{stem}-{}-{}",
            labels::MANAGER,
            Digest::of(&(name, role)).short()
        );
        let subjects = joined(
            &[],
            same_role.iter().map(|old| old.body().items("/subjects")),
        );
        let mut body = json!({
            "apiVersion": binding.body().at("/apiVersion"),
            "kind": binding.key.kind,
            "metadata": {"name": name},
            "roleRef": same_role[0].body().at("/roleRef"),
            "subjects": subjects,
        });
        if !binding.key.namespace.is_empty() {
            body.set("/metadata/namespace", binding.key.namespace.as_str());
        }
        Manifest::new(body)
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
