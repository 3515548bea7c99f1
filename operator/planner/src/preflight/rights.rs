//! The rights that `spec.serviceAccount` needs for a revision, and lacks.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Age, Fact, Right, all,
    context::Context,
    daemonset,
    kinds::{namespace, secret},
    model::{
        object::{Kind, Manifest, ObjectKey, json::Json},
        revision::Revision,
    },
};

#[derive(Default)]
pub struct Missing {
    pub finding: Option<String>,
    /// The objects that cannot be written for lack of them.
    pub objects: BTreeSet<ObjectKey>,
}

pub fn missing(ctx: &Context, revision: &Revision) -> Fact<Missing> {
    let Some(account) = &ctx.spec.service_account else {
        return Ok(Missing::default());
    };
    let mut needs = Vec::new();
    let mut need = |key: &ObjectKey, resource: &str, verbs: &[&'static str]| {
        needs.extend(verbs.iter().map(|verb| {
            let right = Right {
                verb,
                group: key.group.clone(),
                resource: resource.into(),
                namespace: key.namespace.clone(),
                name: key.name.clone(),
            };
            (key.clone(), right)
        }));
    };
    for manifest in revision.written() {
        let (key, kind) = (&manifest.key, manifest.key.class());
        // A Namespace is only written if it is missing, and then the dry run tells.
        let Some(plural) = plural(ctx, revision, manifest)?.filter(|_| kind != Kind::Namespace)
        else {
            continue;
        };
        need(key, &plural, &["create", "patch"]);
        if !kind.holds_data() {
            need(key, &plural, &["delete"]);
        }
        if daemonset::surges(manifest) {
            need(&Kind::Pod.key(&key.namespace, ""), "pods", &["patch"]);
        }
        if kind.is_workload() && kind != Kind::Job {
            need(&Kind::Pod.key(&key.namespace, ""), "pods", &["delete"]);
        }
    }
    for key in namespace::implied(ctx, revision) {
        if ctx
            .facts
            .object(&Kind::Namespace.v1(), &key, Age::UNTIL_RETRY)?
            .is_none()
        {
            need(&key, "namespaces", &["create", "patch"]);
        }
    }
    for (key, _) in secret::generated(ctx.spec) {
        need(&key, "secrets", &["create", "patch"]);
    }

    let granted = all(needs.iter().map(|(_, right)| {
        let on_all = Right {
            name: String::new(),
            ..right.clone()
        };
        Ok(ctx.facts.allowed(&on_all)? || ctx.facts.allowed(right)?)
    }))?;
    let mut missing = Missing::default();
    let mut verbs: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for ((key, right), _) in needs.iter().zip(granted).filter(|(_, granted)| !granted) {
        missing.objects.insert(key.clone());
        verbs.entry(place(right)).or_default().insert(right.verb);
    }
    let lacks: Vec<_> = (verbs.into_iter())
        .map(|(place, verbs)| format!("{} {place}", Vec::from_iter(verbs).join("/")))
        .collect();
    let (namespace, name) = (&account.namespace, &account.name);
    missing.finding = (!lacks.is_empty()).then(|| {
        format!(
            "ServiceAccount {namespace}/{name} may not {}",
            lacks.join("; nor ")
        )
    });
    Ok(missing)
}

fn place(right: &Right) -> String {
    let dot = if right.group.is_empty() { "" } else { "." };
    let within = if right.namespace.is_empty() {
        ""
    } else {
        " in "
    };
    format!(
        "{}{dot}{}{within}{}",
        right.resource, right.group, right.namespace
    )
}

/// From discovery, or else from a CRD that comes with the revision.
fn plural(ctx: &Context, revision: &Revision, manifest: &Manifest) -> Fact<Option<String>> {
    if let Some(resource) = ctx.facts.served(&manifest.kind_ref())? {
        return Ok(Some(resource.plural));
    }
    let defines = |crd: &&Manifest| {
        crd.key.class() == Kind::CustomResourceDefinition
            && crd.body().text("/spec/group") == manifest.key.group
            && crd.body().text("/spec/names/kind") == manifest.key.kind
    };
    let crd = revision.manifests().find(defines);
    Ok(crd.map(|crd| crd.body().text("/spec/names/plural").into()))
}
